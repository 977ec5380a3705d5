package flux

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/framework/topo"
)

type postgresLookupSettings struct {
	URL      string        `flux:",required" doc:"postgres://user@host:port/database"`
	SQL      string        `flux:",required" doc:"A query for at most one row, with the key as $1."`
	Key      string        `flux:",required" doc:"The field to look up."`
	Columns  []string      `flux:",required" doc:"The query's columns, which are added to each row. They are null where it finds none."`
	TTL      time.Duration `doc:"How long an answer is used again. The default is 1m."`
	Size     int           `doc:"How many answers a task keeps. The default is 10,000."`
	Password string
}

func postgresLookup(v *Vertex, s *postgresLookupSettings) {
	url, _ := v.postgresURL(&s.URL, &s.Password)
	f := commonFields(v.in)
	v.has(f, &s.Key)
	found := newExtension(f, named(s.Columns))
	AddBolt(v, func(t *topo.Task) (relay, error) {
		lookup, err := postgres.OpenLookup[any, Row](t, postgres.Query{URL: url, SQL: s.SQL, TTL: s.TTL, Size: s.Size})
		return func(ctx context.Context, r Row, out topo.Out[Row]) error {
			key, _ := r.Get(s.Key)
			if err := v.checkKey(r, []string{s.Key}); err != nil {
				return err
			}
			if key != nil && !reflect.TypeOf(key).Comparable() {
				return v.bad(s.Key, fmt.Errorf("a %T cannot be looked up", key))
			}
			row, exists, err := lookup.Get(ctx, key)
			values := make([]any, len(s.Columns))
			for i, name := range s.Columns {
				var selected bool
				if values[i], selected = row.Get(name); exists && !selected {
					return topo.Fatal(fmt.Errorf("the query has no column %q, only %q", name, row.Names))
				}
			}
			if err == nil {
				out.Emit(found.of(r, values...))
			}
			return err
		}, err
	}, found.fields.names()...).Rehearse(false)
}

type postgresSinkSettings struct {
	URL      string   `flux:",required" doc:"postgres://user@host:port/database"`
	Table    string   `flux:",required" doc:"table or schema.table"`
	Key      []string `doc:"Upsert by these fields, whose columns need a unique index."`
	Create   string   `doc:"SQL to run if the table does not exist."`
	Password string
}

func postgresSink(v *Vertex, s *postgresSinkSettings) {
	in := v.dealt(s.Key)
	if url, ok := v.postgresURL(&s.URL, &s.Password); ok {
		size(v, postgres.Write(in, v.id, postgres.Table{URL: url, Name: s.Table, Key: s.Key, Create: s.Create}))
	}
}
