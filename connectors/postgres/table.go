package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A target is a table as one connection found it.
type target struct {
	conn   *pgx.Conn
	schema string
	name   string // quoted, with its schema
	// COPY can neither upsert, nor write to a view or under row security. Such rows go by way of a temporary table.
	staged  bool
	used    bool // the temporary table has had rows in this transaction
	columns []string
	types   []uint32
	key     []int
}

const (
	stage      = "pg_temp.freshet_stage"
	stageOrder = "freshet_order"
)

func describe(ctx context.Context, conn *pgx.Conn, table Table) (*target, error) {
	t := &target{conn: conn}
	var name string
	err := conn.QueryRow(ctx, `
		select nspname, relname, relkind = 'v' or relrowsecurity
		from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = to_regclass($1)`, table.quoted()).Scan(&t.schema, &name, &t.staged)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, setupErrorf("there is no table %s: create it, or set Create; its name's case counts", table.quoted())
	} else if err != nil {
		return nil, err
	}
	t.name, t.staged = quote(t.schema, name), t.staged || len(table.Key) > 0
	described, err := conn.PgConn().Prepare(ctx, "", "select * from "+t.name, nil)
	if err != nil {
		return nil, err
	}
	for _, f := range described.Fields {
		t.columns, t.types = append(t.columns, f.Name), append(t.types, f.DataTypeOID)
	}
	if t.key, err = t.places(table.Key); err != nil {
		return nil, setupErrorf("its key: %w", err)
	}
	if t.staged {
		_, err = conn.Exec(ctx, fmt.Sprintf(`
			create temporary table %[1]s on commit delete rows as select * from %[2]s with no data;
			alter table %[1]s add %[3]s bigint generated always as identity (cache 10000)`, stage, t.name, stageOrder))
	}
	return t, err
}

func (t *target) places(names []string) (places []int, _ error) {
	for _, name := range names {
		at, err := find(name, t.columns)
		if err != nil {
			return nil, fmt.Errorf("the columns of %s: %w", t.name, err)
		}
		if slices.Contains(places, at) {
			return nil, fmt.Errorf("column %q of %s is given twice", t.columns[at], t.name)
		}
		places = append(places, at)
	}
	return places, nil
}

func (t *target) list(places []int, prefix string) string {
	names := make([]string, len(places))
	for i, at := range places {
		names[i] = prefix + quote(t.columns[at])
	}
	return strings.Join(names, ", ")
}

// A shape is the columns that a row fills, and the statements that write such rows.
type shape struct {
	names        []string
	places       []int
	copy, insert string
}

func (t *target) shapeOf(names []string) (*shape, error) {
	places, err := t.places(names)
	if err != nil {
		return nil, err
	}
	if len(places) == 0 {
		return nil, errors.New("the row has no columns")
	}
	for _, at := range t.key {
		if !slices.Contains(places, at) {
			return nil, fmt.Errorf("the row lacks the key column %q", t.columns[at])
		}
	}
	s, all, key, into := &shape{names: names, places: places}, t.list(places, ""), t.list(t.key, ""), t.name
	switch {
	case len(t.key) > 0:
		action := "nothing"
		if rest := slices.DeleteFunc(slices.Clone(places), func(at int) bool { return slices.Contains(t.key, at) }); len(rest) > 0 {
			action = fmt.Sprintf("update set (%s) = row(%s)", t.list(rest, ""), t.list(rest, "excluded."))
		}
		// One statement may not change a row twice, so only the last of each key goes in.
		into, s.insert = stage, fmt.Sprintf(`insert into %[1]s (%[2]s) overriding system value
			select distinct on (%[3]s) %[2]s from %[4]s order by %[3]s, %[5]s desc on conflict (%[3]s) do %[6]s`, t.name, all, key, stage, stageOrder, action)
	case t.staged:
		into, s.insert = stage, fmt.Sprintf("insert into %[1]s (%[2]s) overriding system value select %[2]s from %[3]s order by %[4]s", t.name, all, stage, stageOrder)
	}
	s.copy = fmt.Sprintf("copy %s (%s) from stdin", into, all)
	return s, nil
}

// appendLine appends a row as a line for COPY.
func (t *target) appendLine(dst []byte, s *shape, values []reflect.Value) (_ []byte, err error) {
	if len(values) != len(s.places) {
		return nil, fmt.Errorf("the row has %d names and %d values", len(s.places), len(values))
	}
	for i, at := range s.places {
		start := len(dst)
		if dst, err = appendValue(dst, values[i], t.conn.TypeMap(), t.types[at]); err != nil {
			return nil, fmt.Errorf("column %q: %w", t.columns[at], err)
		}
		if string(dst[start:]) == null && slices.Contains(t.key, at) {
			return nil, fmt.Errorf("the key column %q is null", t.columns[at])
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst, nil
}

// try writes lines within the open transaction, all or none. If the rows are at fault, the transaction can go on.
func (t *target) try(ctx context.Context, s *shape, lines []byte) (refusal, err error) {
	before := "savepoint attempt"
	if t.used {
		before += "; truncate " + stage
	}
	if _, err := t.conn.Exec(ctx, before); err != nil {
		return nil, err
	}
	t.used = t.staged
	if _, err = t.conn.PgConn().CopyFrom(ctx, bytes.NewReader(lines), s.copy); err == nil {
		_, err = t.conn.Exec(ctx, s.insert+"; release attempt")
	}
	if rowsFault(err) {
		refusal = err
		_, err = t.conn.Exec(ctx, "rollback to attempt; release attempt")
	}
	return refusal, err
}
