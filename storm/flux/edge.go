package flux

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/partition"
	"github.com/freshet-stream/freshet/storm/flux/internal/formula"
	"github.com/freshet-stream/freshet/storm/tuple"
)

type edge struct {
	def      *edgeDef
	from, to *Vertex // from is nil after a mistake
	stream   string
	grouping tuple.Grouping
	faulty   bool
	source   *output
}

// resolve returns the stream that the edge reads. After a mistake that is a stand-in, whose fields are not known.
func (e *edge) resolve() *output {
	if e.source != nil {
		return e.source
	}
	v := e.to
	if e.from != nil {
		e.source = e.from.outputs[e.stream]
		switch streams := slices.Sorted(maps.Keys(e.from.outputs)); {
		case e.source != nil || e.from.faulty && (len(streams) == 0 || e.from.undecoded):
		case len(streams) == 0:
			v.failf(&e.def.From, "%s emits nothing", e.from.id)
		case e.def.Grouping.StreamID == "":
			v.failf(&e.def.From, "%s has no default stream: give the grouping a streamId, one of %q", e.from.id, streams)
		default:
			v.failf(&e.def.Grouping.StreamID, "%s has no stream %q%s", e.from.id, e.stream, v.mistakes.Nearest(e.stream, streams))
		}
	}
	if e.source == nil {
		e.source, v.faulty = &output{Source: tuple.Declare(flow.Values[Row](v.b, fmt.Sprintf("%p", e)))}, true
	}
	for i := range e.grouping.Fields {
		v.has(e.source.fields, &e.grouping.Fields[i])
	}
	return e.source
}

// input is the edge as an input of the named node. It shuffles unless the file says otherwise.
func (e *edge) input(to string) topo.Grouping[Row] {
	g, src := e.grouping, e.resolve()
	g.Type = cmp.Or(g.Type, tuple.Shuffle)
	return e.to.shell.Edge(src, src.fields.names(), to, g)
}

// subscribe calls connect for each edge, as soon as its sender has been added.
func (v *Vertex) subscribe(edges []*edge, connect func(*edge)) {
	for _, e := range edges {
		if e.grouping.Feedback {
			v.loops = append(v.loops, func() { connect(e) })
		} else {
			connect(e)
		}
	}
}

// addBolt adds a node with an input for each edge. One at least is not feedback, or the vertex would have been left out.
func addBolt[B topo.Bolt[Row, Row]](v *Vertex, name string, open func(*topo.Task) (B, error), edges []*edge,
	input func(*edge) topo.Grouping[Row]) (n *topo.Node[B, Row]) {
	v.subscribe(edges, func(e *edge) {
		if n == nil {
			n = size(v, topo.AddBolt(v.b, name, open, input(e)))
		} else {
			topo.AddInput(n, input(e).Alike(), B.Execute)
		}
	})
	return n
}

// chainable reports whether steps may run inside the tasks that send on the edges. A tuple that a chained step finds bad is
// set aside at the sender, so it must have no other reader to miss it.
func chainable(edges []*edge) bool {
	e := edges[0]
	return len(edges) == 1 && e.from != nil && !e.from.isShell &&
		!slices.ContainsFunc(e.from.out, func(other *edge) bool { return other != e && other.stream == e.stream })
}

type relay = topo.BoltFunc[Row, Row]

func pass(_ context.Context, r Row, out topo.Out[Row]) error {
	out.Emit(r)
	return nil
}

// gather adds a bolt that takes the edges as the file groups them, and gives flow one stream to go on from.
func (v *Vertex) gather(name string, edges []*edge) *output {
	f := commonFields(edges)
	n := addBolt(v, name, topo.Func(pass), edges, func(e *edge) topo.Grouping[Row] {
		back := e.resolve().fields
		if e.grouping.Feedback && f != nil && back != nil && !sameNames(f, back) {
			v.Failf(&e.def.From, "%s sends it the fields %q, and its other input has %q", e.from.id, back.names(), f.names())
		}
		if len(edges) == 1 && e.grouping.Type == "" && v.tasks == 0 && e.from != nil && !e.from.isShell {
			return topo.Forward(e.resolve()) // keeps the order of rows
		}
		return e.input(name)
	})
	return &output{v.declare(n, f), f}
}

func sameNames(a, b fields) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.names())), slices.Sorted(slices.Values(b.names())))
}

// commonFields are those of all the edges, or nil if they differ.
func commonFields(edges []*edge) (common fields) {
	for _, e := range edges {
		if e.grouping.Feedback {
			continue
		}
		f := e.resolve().fields
		if f == nil || common != nil && !sameNames(common, f) {
			return nil
		}
		if common == nil {
			common = slices.Clone(f)
		}
		for i, c := range f.pick(common.names()) {
			if c.Type != common[i].Type {
				common[i].Type = ""
			}
		}
	}
	if slices.ContainsFunc(edges, func(e *edge) bool { return e.grouping.Feedback }) {
		return named(common.names()) // the loop may change their types
	}
	return common
}

// rows is the input of a bolt that keeps no state. With no grouping and no task count, it runs inside its sender.
func (v *Vertex) rows() *output {
	if chainable(v.in) && v.in[0].grouping.Type == "" && v.tasks == 0 {
		return v.in[0].resolve()
	}
	return v.gather(v.id, v.in)
}

// merged is the input of a bolt that adds an edge of its own. chains says that it also runs a step before that.
func (v *Vertex) merged(edges []*edge, suffix string, chains bool) *output {
	if e := edges[0]; chainable(edges) || len(edges) == 1 && !chains && !e.grouping.Feedback {
		e.input(v.id) // for the handshake of a shell sender
		return e.resolve()
	}
	return v.gather(v.id+suffix, edges)
}

// key returns the fields by which the edges are grouped. With global, a GLOBAL grouping is allowed and gives none.
func (v *Vertex) key(edges []*edge, global bool) []string {
	for _, e := range edges {
		switch g := e.grouping; {
		case e.faulty:
		case g.Type != tuple.Fields && !global:
			v.Failf(e.def, "it keeps state by key, so this stream needs a FIELDS grouping")
		case g.Type != tuple.Fields && g.Type != tuple.Global:
			v.Failf(e.def, "it keeps state by key, so this stream needs a FIELDS grouping, or GLOBAL for a single key")
		case !slices.Equal(g.Fields, edges[0].grouping.Fields):
			v.Failf(e.def, "all its streams must be grouped by the same fields")
		}
	}
	return edges[0].grouping.Fields
}

var anyKeys, _ = partition.KeyFor[any]()

// keyBytes is tuple.Key as the bytes that choose the task. flow can combine, store and read back a key of this type.
func keyBytes(names []string) func(Row) []byte {
	key := tuple.Key(names...)
	return func(r Row) []byte { return anyKeys.Append(make([]byte, 0, 24), new(key(r))) }
}

// checkKey sets aside a row that lacks a field of its key, since a misspelled name would put all rows under one key.
func (v *Vertex) checkKey(r Row, key []string) error {
	for _, name := range key {
		if !slices.Contains(r.Names, name) {
			return v.bad("its key", fmt.Errorf("%w, only %q", formula.UnknownField(name), r.Names))
		}
	}
	return nil
}

// keyed groups the edges by their fields.
func (v *Vertex) keyed(edges []*edge, suffix string) (flow.Keyed[[]byte, Row], fields, []string) {
	key := v.key(edges, false)
	in := v.merged(edges, suffix, commonFields(edges) == nil)
	src := in.Source
	if in.fields == nil {
		src = tuple.Declare(flow.TryMap(src, func(r Row) (Row, error) { return r, v.checkKey(r, key) }))
	}
	return flow.KeyBy(src, keyBytes(key)), in.fields, key
}
