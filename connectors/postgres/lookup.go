package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A Query finds at most one row for a key.
type Query struct {
	// URL is as in Table.
	URL string
	// SQL has the key as $1. For several parameters, the key is a struct or an array with one part for each.
	SQL string
	// TTL is how long an answer is used again, "no row" included. The default is a minute; a negative one turns the cache off.
	TTL time.Duration
	// Size is the most answers that a task keeps. The default is 10,000.
	Size int
}

// A Lookup answers one task's queries through a cache. V is a struct with a field for each column, a format.Row, or the
// type of the only column. A replay after a crash asks again, and sees the table as it is then.
type Lookup[K comparable, V any] struct {
	task      *topo.Task
	conn      *pgx.Conn
	statement *pgconn.StatementDescription
	ttl       time.Duration
	cache     *simplelru.LRU[K, answer[V]]
	spread    func(K) []any
	scan      func(pgx.CollectableRow) (V, error)
}

type answer[V any] struct {
	value   V
	found   bool
	expires time.Time
}

// OpenLookup connects and checks the query. Call it from a bolt's constructor, and return its error as it is.
func OpenLookup[K comparable, V any](t *topo.Task, q Query) (*Lookup[K, V], error) {
	l := &Lookup[K, V]{task: t, ttl: cmp.Or(q.TTL, time.Minute)}
	config, err := parseURL(q.URL)
	if err == nil {
		l.cache, err = simplelru.NewLRU[K, answer[V]](cmp.Or(q.Size, 10_000), nil)
	}
	if err != nil {
		return nil, topo.Fatal(err)
	}
	if l.conn, err = connect(t, config); err != nil {
		return nil, err
	}
	if l.statement, err = l.conn.Prepare(t.Context(), "lookup", q.SQL); err != nil {
		return nil, remedy(fmt.Errorf("the lookup's query: %w", err))
	}
	if l.spread, err = spreader[K](len(l.statement.ParamOIDs)); err == nil {
		l.scan, err = scanner[V](l.statement.Fields)
	}
	return l, topo.Fatal(err)
}

// Get returns the key's row, which is shared with later callers, and whether there is one. Return its error as it is: a
// database that is down is waited for, and a key that is refused, or has several rows, has its tuple dead-lettered.
func (l *Lookup[K, V]) Get(ctx context.Context, key K) (V, bool, error) {
	now := l.task.Now()
	if a, ok := l.cache.Get(key); ok && now.Before(a.expires) {
		return a.value, a.found, nil
	}
	// In text form, a column of any type can be read as a string.
	rows, _ := l.conn.Query(ctx, l.statement.Name, append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, l.spread(key)...)...) // rows holds the error
	value, err := pgx.CollectExactlyOneRow(rows, l.scan)
	if err == nil || errors.Is(err, pgx.ErrNoRows) {
		l.cache.Add(key, answer[V]{value, err == nil, now.Add(l.ttl)})
		return value, err == nil, nil
	}
	err = fmt.Errorf("looking up %v: %w", key, err)
	switch fromServer := inClass(err, ""); {
	case rowsFault(err) || !fromServer && !l.conn.IsClosed() && ctx.Err() == nil:
		return value, false, topo.Bad(err)
	case inClass(err, "0A000"): // the table was altered under the prepared statement, which the next start prepares again
		return value, false, err
	}
	return value, false, remedy(err)
}

func spreader[K any](parameters int) (func(K) []any, error) {
	t := reflect.TypeFor[K]()
	switch f := fieldsOf(t); {
	case parameters == 1 && len(f.names) != 1:
		return func(key K) []any { return []any{key} }, nil
	case parameters > 0 && parameters == len(f.names):
		return func(key K) (args []any) {
			for _, index := range f.indexes {
				args = append(args, reflect.ValueOf(key).FieldByIndex(index).Interface())
			}
			return args
		}, nil
	case t.Kind() == reflect.Array && parameters == t.Len():
		return func(key K) (args []any) {
			for _, part := range reflect.ValueOf(key).Seq2() {
				args = append(args, part.Interface())
			}
			return args
		}, nil
	}
	return nil, fmt.Errorf("the lookup's query has %d parameters, which a key of type %v does not fill", parameters, t)
}

func scanner[V any](columns []pgconn.FieldDescription) (func(pgx.CollectableRow) (V, error), error) {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	if isRow[V]() {
		return func(row pgx.CollectableRow) (V, error) {
			values, err := rowValues(row)
			return any(format.Row{Names: names, Values: values}).(V), err
		}, nil
	}
	f := fieldsOf(reflect.TypeFor[V]())
	if _, whole := any(new(V)).(sql.Scanner); whole || len(f.names) == 0 {
		if len(columns) != 1 {
			return nil, fmt.Errorf("the lookup's query has %d columns, and a %v takes one", len(columns), reflect.TypeFor[V]())
		}
		return pgx.RowTo[V], nil
	}
	places := make([]int, len(f.names))
	for i, name := range f.names {
		var err error
		if places[i], err = find(name, names); err != nil {
			return nil, fmt.Errorf("the columns of the lookup's query do not fit %v: %w", reflect.TypeFor[V](), err)
		}
	}
	return func(row pgx.CollectableRow) (v V, err error) {
		into := make([]any, len(columns))
		for i, at := range places {
			into[at] = reflect.ValueOf(&v).Elem().FieldByIndex(f.indexes[i]).Addr().Interface()
		}
		err = row.Scan(into...)
		return v, err
	}, nil
}

// rowValues gives the types that a format.Row holds, and the server's text for any other.
func rowValues(row pgx.CollectableRow) ([]any, error) {
	values, err := row.Values()
	for i, value := range values {
		text := string(row.RawValues()[i])
		switch v := value.(type) {
		case nil, bool, int64, float64, string, []byte, map[string]any:
		case time.Time:
			values[i] = v.UTC()
		case int16, int32:
			values[i] = reflect.ValueOf(v).Int()
		case float32:
			values[i], _ = json.Number(text).Float64() // the server wrote it
		case pgtype.Numeric:
			if values[i] = text; json.Valid([]byte(text)) { // NaN and Infinity are not
				values[i] = json.Number(text)
			}
		default:
			values[i] = text
		}
	}
	return values, err
}

// Enrich adds a bolt that looks up each tuple's key, and emits what join makes of the two. row is nil if there is none.
// Equal keys go to one task, so that each is cached once.
func Enrich[T any, K comparable, V, U any](src topo.Source[T], name string, q Query, key func(T) K, join func(in T, row *V) U) *topo.Node[topo.BoltFunc[T, U], U] {
	b := src.Stream().Builder()
	if _, err := parseURL(q.URL); err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	return topo.AddBolt(b, name, func(t *topo.Task) (topo.BoltFunc[T, U], error) {
		lookup, err := OpenLookup[K, V](t, q)
		return func(ctx context.Context, in T, out topo.Out[U]) error {
			value, found, err := lookup.Get(ctx, key(in))
			if found {
				out.Emit(join(in, &value))
			} else if err == nil {
				out.Emit(join(in, nil))
			}
			return err
		}, err
	}, topo.Fields(src, key)).Rehearse(false)
}
