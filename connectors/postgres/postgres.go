// Package postgres writes a stream to a PostgreSQL table exactly once, and looks values up in one.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/freshet-stream/freshet/framework/topo"
)

func parseURL(url string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The parser's message quotes the URL, and cannot always find the password in a malformed one.
		return nil, errors.New("the PostgreSQL URL is not valid: write postgres://user:password@host:5432/database, with special characters percent-encoded")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

// connect opens a connection that lasts as long as the task.
func connect(t *topo.Task, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(t.Context(), config)
	if err != nil {
		return nil, remedy(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = conn.Close(ctx) // the socket is closed whatever the outcome
	})
	return conn, nil
}

// A setupError is a mismatch between the topology and the database, which waiting would not mend.
type setupError struct{ error }

func setupErrorf(format string, args ...any) error { return setupError{fmt.Errorf(format, args...)} }

// inClass reports whether the server sent err, with an SQLSTATE that starts with one of the prefixes.
func inClass(err error, prefixes ...string) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, prefix := range prefixes {
			if strings.HasPrefix(e.Code, prefix) {
				return true
			}
		}
	}
	return false
}

// rowsFault reports whether the data was refused: a bad value, a constraint, a view's check, a size limit or a trigger.
func rowsFault(err error) bool { return inClass(err, "22", "23", "27", "44", "54000", "P0") }

// remedy stops the topology for a wrong password, database, name or permission, and waits for anything else.
func remedy(err error) error {
	if _, ok := errors.AsType[setupError](err); ok || inClass(err, "0A", "28", "3D", "3F", "42") {
		return topo.Fatal(err)
	}
	return topo.Temporary(err)
}

// explain adds the server's detail, which names the offending key or column, to its message.
func explain(err error) string {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err.Error()
	}
	text := e.Error()
	if _, column, ok := strings.Cut(e.Where, ", column "); ok {
		text += ", in column " + column
	}
	return strings.TrimSpace(text + " " + e.Detail)
}

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }
