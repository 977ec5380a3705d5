// Package postgrestest gives a test a schema of its own on the PostgreSQL server whose URL is in FRESHET_TEST_POSTGRES.
package postgrestest

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// A Schema is dropped when its test ends.
type Schema struct {
	// URL connects with the schema as its search path.
	URL  string
	t    testing.TB
	conn *pgx.Conn
}

// New makes a schema and runs setup in it. With no server it skips the test, or fails it under CI=true.
func New(t testing.TB, setup string) *Schema {
	t.Helper()
	server := os.Getenv("FRESHET_TEST_POSTGRES")
	if server == "" && os.Getenv("CI") == "true" {
		t.Fatal("FRESHET_TEST_POSTGRES is not set")
	} else if server == "" {
		t.Skip("needs a PostgreSQL URL in FRESHET_TEST_POSTGRES")
	}
	name := "test_" + strings.ToLower(rand.Text())
	server, options, _ := strings.Cut(server, "?")
	s := &Schema{URL: server + "?" + strings.TrimPrefix(options+"&search_path="+name, "&"), t: t}
	var err error
	if s.conn, err = pgx.Connect(t.Context(), s.URL+"&timezone=UTC"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Exec("drop schema " + name + " cascade")
		_ = s.conn.Close(context.Background()) // the socket is closed whatever the outcome
	})
	s.Exec("create schema " + name + ";" + setup)
	return s
}

// Exec runs statements.
func (s *Schema) Exec(sql string) {
	s.t.Helper()
	if _, err := s.conn.Exec(context.Background(), sql); err != nil {
		s.t.Fatal(err)
	}
}

// Rows returns a query's rows as the server prints them in UTC, such as (1,"two words",).
func (s *Schema) Rows(sql string) []string {
	s.t.Helper()
	return Column[string](s, "select r::text from ("+sql+") r")
}

// Column returns the values of a query with one column.
func Column[T any](s *Schema, sql string) []T {
	s.t.Helper()
	rows, _ := s.conn.Query(context.Background(), sql) // rows holds the error
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	if err != nil {
		s.t.Fatal(err)
	}
	return values
}
