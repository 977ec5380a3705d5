package flux

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/formula"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

type aggregateSettings struct {
	Fields source.Pairs[string] `flux:",required" doc:"For each field of the result: count(), or count, sum, avg, min or max of an expression."`
	Window *windowSettings      `doc:"Without one, each row gives its key's result so far."`
}

// A measure is one aggregate, such as sum(units * price).
type measure struct {
	name, function string
	argument       *formula.Formula // nil for count()
}

var (
	functions = []string{"count", "sum", "avg", "min", "max"}
	call      = regexp.MustCompile(`(?s)^\s*(\w+)\s*\((.*)\)\s*$`)
)

func (m measure) adds() bool { return m.function == "sum" || m.function == "avg" }

func (v *Vertex) measure(field *source.Pair[string], f fields) (m measure, result format.Type) {
	m.name = field.Key
	parts := call.FindStringSubmatch(field.Value)
	if parts == nil {
		v.Failf(&field.Value, "write one aggregate, like count() or sum(units * price); a Map after it can combine several")
		return m, ""
	}
	if m.function = parts[1]; !slices.Contains(functions, m.function) {
		v.Failf(&field.Value, "there is no aggregate %q%s", m.function, v.mistakes.Nearest(m.function, functions))
	}
	if text := strings.TrimSpace(parts[2]); m.function != "count" || text != "" && text != "*" {
		if m.argument = v.compile(&field.Value, text, f); m.argument != nil {
			result = m.argument.Type
		}
	}
	if m.adds() && result != "" && result != format.Int && result != format.Float {
		v.Failf(&field.Value, "%s needs numbers, and this is a %s; a format declares its columns' types", m.function, result)
	}
	return m, cmp.Or(map[string]format.Type{"count": format.Int, "avg": format.Float}[m.function], result)
}

// argumentPrefix starts the names of the fields that carry measures' arguments, at the end of a row.
const argumentPrefix = "$argument "

// prepare evaluates the measures' arguments before the edge, where a row that has none can still be set aside.
func (v *Vertex) prepare(in *output, key []string, measures []measure) topo.Source[Row] {
	var arguments fields
	for i := range measures {
		arguments = append(arguments, format.Column{Name: fmt.Sprint(argumentPrefix, i)})
	}
	names, suffix := slices.Concat(in.fields, arguments).names(), arguments.names()
	n := topo.AddBolt(v.b, v.id+"-args", topo.Func(func(_ context.Context, r Row, out topo.Out[Row]) (err error) {
		if err = v.checkKey(r, key); err != nil {
			return err
		}
		with := Row{Names: names, Values: append(make([]any, 0, len(r.Values)+len(measures)), r.Values...)}
		if !slices.Equal(r.Names, names[:len(in.fields)]) {
			with.Names = slices.Concat(r.Names, suffix)
		}
		for _, m := range measures {
			var value any
			if m.argument != nil {
				value, err = m.argument.Eval(r)
			}
			if err == nil && value != nil && m.adds() {
				err = formula.Addable(value)
			}
			if with.Values = append(with.Values, value); err != nil {
				return v.bad(m.name, err)
			}
		}
		out.Emit(with)
		return nil
	}), topo.Chain(in))
	if in.fields == nil {
		return v.declare(n, nil)
	}
	return v.declare(n, named(names))
}

var windowFields = fields{{Name: "window_start", Type: format.Time}, {Name: "window_end", Type: format.Time}}

func aggregateBolt(v *Vertex, s *aggregateSettings) {
	key := v.key(v.in, true)
	if len(key) == 0 {
		v.tasks = 1
	}
	in := v.merged(v.in, "-in", true)
	f, measures := in.fields.pick(key), make([]measure, len(s.Fields))
	var meaning []string
	for i, field := range s.Fields {
		column := format.Column{Name: field.Key}
		measures[i], column.Type = v.measure(&s.Fields[i], in.fields)
		f, meaning = append(f, column), append(meaning, measures[i].name+" "+measures[i].function)
	}
	defer v.b.Pin(v.id, "aggregates", strings.Join(meaning, ", "))
	defer v.b.Pin(v.id, "key", strings.Join(key, ", "))
	prepared := v.prepare(in, key, measures)
	keyed, a := flow.KeyBy(prepared, keyBytes(key)), aggregator(key, f.names(), measures)
	if s.Window == nil {
		running := flow.Aggregate(keyed, v.id, a)
		v.sizeWith(func(n int) { running.Tasks(n) }, nil)
		v.offer(topo.DefaultStream, flow.Map(running, func(kv flow.KV[[]byte, Row]) Row { return kv.Value }), f)
		return
	}
	windows := flow.AggregateWindows(keyed.Window(v.window(s.Window)), v.id, a)
	v.sizeWith(func(n int) { windows.Tasks(n) }, nil)
	if (s.Window.Size != 0 || s.Window.Daily != "") && !s.Window.ByClock {
		// Only flow's combiner reads these rows, and it has taken their codec for its own edge. With one, each would be cloned.
		prepared.Stream().Codec(nil)
	}
	if s.Window.Count == 0 {
		f = slices.Concat(windowFields, f)
	}
	names := f.names()
	closed := func(r flow.Result[[]byte, Row]) Row {
		if s.Window.Count != 0 {
			return r.Value
		}
		return Row{Names: names, Values: append([]any{r.Start, r.End}, r.Value.Values...)}
	}
	v.offer(topo.DefaultStream, flow.Map(windows, closed), f)
	// These two cost something, and so are added only for a reader.
	if v.outputs["updates"] = new(output); v.wanted("updates") {
		marked := newExtension(f, fields{{Name: "closed", Type: format.Bool}})
		v.offer("updates", flow.Map(windows.Updates(), func(u flow.Update[[]byte, Row]) Row { return marked.of(closed(u.Result), u.Closed) }), marked.fields)
	}
	if v.outputs["late"] = new(output); v.wanted("late") {
		v.offer("late", flow.Map(windows.Late(), func(r Row) Row {
			n := len(r.Names) - len(measures)
			return Row{Names: r.Names[:n:n], Values: r.Values[:n]}
		}), in.fields)
	}
}
