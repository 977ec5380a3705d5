package postgres

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/freshet-stream/freshet/framework/topo"
)

// A Table says where a sink writes.
type Table struct {
	// URL is postgres://user:password@host:port/database. The usual PG* variables fill in what it leaves out.
	URL string
	// Name is "table" or "schema.table", as the catalog spells them. Set Schema too if either has a dot in it.
	Name, Schema string
	// Key makes the sink upsert: a row replaces the one with the same values in these columns, which need a unique index.
	Key []string
	// Create is SQL that is run, as it is, if the table does not exist.
	Create string
}

func (t Table) quoted() string {
	if t.Schema != "" {
		return quote(t.Schema, t.Name)
	}
	return quote(strings.SplitN(t.Name, ".", 2)...)
}

// Write adds a sink that inserts or upserts each tuple as a row, exactly once. T is a struct or a format.Row.
//
// A field fills the column that its db tag or its name gives, whatever the case and underscores; db:"-" leaves it out.
// A row that the database refuses is dead-lettered alone, and a database that is down is waited for.
// Each task has one connection, and keeps its position in the table freshet_positions, in the same schema.
func Write[T any](src topo.Source[T], name string, table Table) *topo.Node[topo.Sink[T], topo.None] {
	b, f := src.Stream().Builder(), fieldsOf(reflect.TypeFor[T]())
	config, err := parseURL(table.URL)
	if table.Name == "" {
		err = errors.Join(err, errors.New("the table has no name"))
	}
	if len(f.names) == 0 {
		err = errors.Join(err, fmt.Errorf("a row must be a struct with exported fields or a format.Row, not %v", reflect.TypeFor[T]()))
	}
	if err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	in := topo.Shuffle(src)
	if len(table.Key) > 0 {
		in = topo.Fields(src, keyOf[T](f, table.Key))
	}
	return topo.AddSink(b, name, func(t *topo.Task) (topo.Sink[T], error) {
		conn, err := connect(t, config)
		if err != nil {
			return nil, err
		}
		w := &writer[T]{task: t, fields: f}
		return w, remedy(w.open(t.Context(), conn, table))
	}, in).Executors(4) // some encode rows while others wait for the database
}

// keyOf returns a row's key as text, so that one task writes each key and keeps its rows in order.
func keyOf[T any](f fields, key []string) func(T) string {
	places := func(names []string) (places []int) {
		for _, name := range key {
			if at, err := find(name, names); err == nil { // the sink reports a key that is missing
				places = append(places, at)
			}
		}
		return places
	}
	fixed, dynamic := places(f.names), isRow[T]()
	return func(row T) string {
		names, values := cells(f, &row, make([]reflect.Value, 0, 16))
		parts, text := fixed, make([]byte, 0, 64)
		if dynamic {
			parts = places(names[:min(len(names), len(values))])
		}
		for _, at := range parts {
			var plain bool
			v := indirect(values[at])
			if text, plain = appendPlain(text, v); !plain {
				text = fmt.Append(text, v.Interface())
			}
			text = append(text, '\t')
		}
		return string(text)
	}
}
