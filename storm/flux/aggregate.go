package flux

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/partition"
	"github.com/freshet-stream/freshet/storm/flux/internal/formula"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

type aggregateSettings struct {
	Fields source.Pairs[string] `flux:",required" doc:"For each field of the result: count(), or count, sum, avg, min or max of an expression."`
	Window *windowSettings      `doc:"Without one, each row gives its key's result so far."`
}

type windowSettings struct {
	source.Short
	Size     time.Duration `doc:"The length of tumbling or sliding windows."`
	Slide    time.Duration `doc:"How often a window of that size starts."`
	Gap      time.Duration `doc:"The silence that ends a session."`
	Daily    string        `doc:"A time zone, whose days are the windows."`
	Count    int           `doc:"The number of a key's rows in a window."`
	Every    int           `doc:"After how many rows a window of that count closes."`
	Lateness time.Duration `doc:"How long a window stays open after its end."`
	Early    time.Duration `doc:"How often open windows show on the stream updates."`
	ByClock  bool          `doc:"Go by the time of arrival."`
}

func (v *Vertex) window(s *windowSettings) flow.Window {
	w, kinds := flow.Tumbling(time.Second), 0
	if s.Size != 0 {
		w, kinds = flow.Sliding(s.Size, cmp.Or(s.Slide, s.Size)), kinds+1
	}
	if s.Gap != 0 {
		w, kinds = flow.Session(s.Gap), kinds+1
	}
	if s.Daily != "" {
		w, kinds = flow.Daily(v.zone(&s.Daily)), kinds+1
	}
	if s.Count != 0 {
		w, kinds = flow.SlidingCount(s.Count, cmp.Or(s.Every, s.Count)), kinds+1
	}
	if (kinds != 1 || s.Slide != 0 && s.Size == 0 || s.Every != 0 && s.Count == 0) && !v.undecoded {
		v.Failf(s, "a window has just one of these: size (and slide), gap, daily, count (and every)")
	}
	if s.Lateness != 0 {
		w = w.AllowLateness(s.Lateness)
	}
	if s.Early != 0 {
		w = w.Early(s.Early)
	}
	if s.ByClock {
		w = w.ByClock()
	}
	return w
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

// totals is the accumulator of a key.
type totals struct {
	Key   []byte // its values, packed
	Cells []cell
}

// A cell is the accumulator of a measure. Nulls count for nothing, as in SQL.
type cell struct {
	Count        int64
	Sum          formula.Sum
	Order, Value []byte // of a minimum or maximum: bytes that sort as it does, and itself, packed
}

func (c *cell) beatenBy(order []byte, function string) bool {
	sign := bytes.Compare(order, c.Order)
	return c.Count == 0 || sign < 0 && function == "min" || sign > 0 && function == "max"
}

var ordered, _ = partition.OrderedKeyFor[any]()

// argumentPrefix starts the names of the fields that carry measures' arguments, at the end of a row.
const argumentPrefix = "$argument "

// aggregator takes rows that end with a value for each measure, which prepare has checked. Each result has the key's
// values and then the measures'.
func aggregator(key, names []string, measures []measure) flow.Aggregator[Row, totals, Row] {
	add := func(t *totals, r Row) {
		for i, value := range r.Values[len(r.Values)-len(measures):] {
			c, m := &t.Cells[i], &measures[i]
			switch {
			case value == nil && m.argument != nil:
				continue
			case m.adds():
				c.Sum.Add(value)
			case m.function != "count":
				if order := ordered.Append(nil, new(value)); c.beatenBy(order, m.function) {
					c.Order = order
					c.Value, _ = formula.Pack(nil, value)
				}
			}
			c.Count++
		}
	}
	return flow.Aggregator[Row, totals, Row]{
		Commutative: true,
		Add:         add,
		Start: func(r Row) totals {
			t := totals{Cells: make([]cell, len(measures))}
			for _, name := range key {
				value, _ := r.Get(name)
				t.Key, _ = formula.Pack(t.Key, value) // the row has a codec, or was made of values that have one
			}
			add(&t, r)
			return t
		},
		Merge: func(t *totals, later totals) {
			for i, other := range later.Cells {
				c := &t.Cells[i]
				if other.Count > 0 && c.beatenBy(other.Order, measures[i].function) {
					c.Order, c.Value = other.Order, other.Value
				}
				c.Sum.Merge(other.Sum)
				c.Count += other.Count
			}
		},
		Result: func(t totals) Row {
			values := formula.Unpack(t.Key, make([]any, 0, len(names)))
			for i := range t.Cells {
				values = append(values, t.Cells[i].result(measures[i].function))
			}
			return Row{Names: names, Values: values}
		},
	}
}

func (c *cell) result(function string) any {
	switch {
	case function == "count":
		return c.Count
	case c.Count == 0:
		return nil
	case function == "sum":
		return c.Sum.Total()
	case function == "avg":
		return c.Sum.Mean(c.Count)
	}
	return formula.Unpack(c.Value, nil)[0]
}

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
