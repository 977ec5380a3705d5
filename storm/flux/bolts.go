package flux

import (
	"fmt"
	"reflect"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/formula"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

var boltClasses = stock(
	Bolt("freshet.Map", mapBolt),
	Bolt("freshet.Filter", filterBolt),
	Bolt("freshet.FlatMap", flatMapBolt),
	Bolt("freshet.Split", splitBolt),
	Bolt("freshet.Distinct", distinctBolt),
	Bolt("freshet.Aggregate", aggregateBolt),
	Bolt("freshet.Join", joinBolt),
	Bolt("freshet.PostgresLookup", postgresLookup),
)

type mapSettings struct {
	Fields source.Pairs[string] `flux:",required" doc:"An expression for each field of the result."`
	Keep   bool                 `doc:"The result also has the fields of the input."`
}

func mapBolt(v *Vertex, s *mapSettings) {
	in := v.rows()
	made, formulas := named(s.Fields.Keys()), make([]*formula.Formula, len(s.Fields))
	for i, field := range s.Fields {
		if formulas[i] = v.compile(&s.Fields[i].Value, field.Value, in.fields); formulas[i] != nil {
			made[i].Type = formulas[i].Type
		}
	}
	names, kept := made.names(), newExtension(in.fields, made)
	if s.Keep {
		made = kept.fields
	}
	v.offer(topo.DefaultStream, flow.TryMap(in, func(r Row) (_ Row, err error) {
		values := make([]any, len(formulas))
		for i, f := range formulas {
			if values[i], err = f.Eval(r); err != nil {
				return r, v.bad(names[i], err)
			}
		}
		if s.Keep {
			return kept.of(r, values...), nil
		}
		return Row{Names: names, Values: values}, nil
	}), made)
}

// test compiles an expression that must be true or false.
func (v *Vertex) test(text *string, f fields) func(Row) (bool, error) {
	compiled := v.compile(text, *text, f)
	if compiled != nil && compiled.Kind != reflect.Bool && compiled.Kind != reflect.Interface {
		v.Failf(text, "this gives a %s, and must give true or false", compiled.Kind)
	}
	return func(r Row) (bool, error) {
		value, err := compiled.Eval(r)
		holds, ok := value.(bool)
		if err == nil && !ok {
			err = fmt.Errorf("it gives %.40s, and not true or false", fmt.Sprint(value))
		}
		if err != nil {
			return false, v.bad(*text, err)
		}
		return holds, nil
	}
}

// A verdict is a row and the first of some tests that it passes.
type verdict struct {
	row   Row
	first int
}

func judge(in topo.Source[Row], tests ...func(Row) (bool, error)) flow.Stream[verdict] {
	return flow.TryMap(in, func(r Row) (verdict, error) {
		for i, test := range tests {
			if holds, err := test(r); holds || err != nil {
				return verdict{r, i}, err
			}
		}
		return verdict{r, len(tests)}, nil
	})
}

func passed(verdicts flow.Stream[verdict], test int) flow.Stream[Row] {
	return flow.Map(verdicts.Filter(func(v verdict) bool { return v.first == test }), func(v verdict) Row { return v.row })
}

type filterSettings struct {
	Where string `flux:",required" doc:"An expression that is true for the rows to keep."`
}

func filterBolt(v *Vertex, s *filterSettings) {
	in := v.rows()
	v.offer(topo.DefaultStream, passed(judge(in, v.test(&s.Where, in.fields)), 0), in.fields)
}

type splitSettings struct {
	Streams source.Pairs[string] `flux:",required" doc:"A row goes to the first stream whose expression is true, or else to the default one."`
}

func splitBolt(v *Vertex, s *splitSettings) {
	in := v.rows()
	var tests []func(Row) (bool, error)
	for i, stream := range s.Streams {
		if tests = append(tests, v.test(&s.Streams[i].Value, in.fields)); stream.Key == topo.DefaultStream {
			v.Failf(&s.Streams[i].Key, "the default stream has the rows that go to no other")
		}
	}
	verdicts := judge(in, tests...)
	for i, stream := range append(s.Streams.Keys(), topo.DefaultStream) {
		if v.outputs[stream] = new(output); v.wanted(stream) {
			v.offer(stream, passed(verdicts, i), in.fields)
		}
	}
}

type flatMapSettings struct {
	Each string `flux:",required" doc:"An expression that gives a list."`
	As   string `flux:",required" doc:"The field for each of its items."`
	Keep bool   `doc:"The result also has the fields of the input."`
}

func flatMapBolt(v *Vertex, s *flatMapSettings) {
	in := v.rows()
	each := v.compile(&s.Each, s.Each, in.fields)
	if each != nil && each.Kind != reflect.Slice && each.Kind != reflect.Interface {
		v.Failf(&s.Each, "this gives a %s, and must give a list", each.Kind)
	}
	type listed struct {
		base  Row
		items []any
	}
	lists := flow.TryMap(in, func(r Row) (listed, error) {
		value, err := each.Eval(r)
		items, ok := value.([]any)
		if err == nil && !ok && value != nil {
			err = fmt.Errorf("it gives %.40s, and not a list", fmt.Sprint(value))
		}
		if err != nil {
			return listed{}, v.bad(s.Each, err)
		}
		if !s.Keep {
			r = Row{}
		}
		return listed{r, items}, nil
	})
	given := fields{}
	if s.Keep {
		given = in.fields
	}
	item := newExtension(given, named([]string{s.As}))
	v.offer(topo.DefaultStream, flow.FlatMap(lists, func(l listed, out topo.Out[Row]) {
		for _, value := range l.items {
			out.Emit(item.of(l.base, value))
		}
	}), item.fields)
}

type distinctSettings struct {
	TTL time.Duration `doc:"How long a key is remembered, by the clock. The default is for ever."`
}

func distinctBolt(v *Vertex, s *distinctSettings) {
	in, f, _ := v.keyed(v.in, "-in")
	first := in.Distinct(v.id, s.TTL)
	v.sizeWith(func(n int) { first.Tasks(n) }, nil)
	v.offer(topo.DefaultStream, first, f)
}
