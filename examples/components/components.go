// Package components finds a graph's connected components by iteration. Each vertex takes the lowest label that it hears
// of, and tells its neighbours, until no message is left in the loop.
package components

import (
	"context"
	"fmt"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type kind int

const (
	link   kind = iota // Value is a neighbour of To
	label              // Value is in the same component as To
	result             // Value is the lowest vertex in the component of To
)

type message struct {
	Kind      kind
	To, Value int64
}

type vertex struct {
	label      *topo.Value[int64]
	neighbours *topo.List[int64]
}

func newVertex(t *topo.Task) (*vertex, error) {
	return &vertex{topo.KeyedValue[int64](t, "label"), topo.KeyedList[int64](t, "neighbours")}, nil
}

func (v *vertex) Execute(_ context.Context, m message, out topo.Out[message]) error {
	if _, known := v.label.Lookup(); !known {
		v.label.Set(m.To)
	}
	if m.Kind == link {
		v.neighbours.Append(m.Value)
		out.Emit(message{label, m.Value, v.label.Get()})
	} else if m.Value < v.label.Get() {
		v.label.Set(m.Value)
		for neighbour := range v.neighbours.All() {
			out.Emit(message{label, neighbour, m.Value})
		}
	}
	return nil
}

func (v *vertex) OnEnd(_ context.Context, out topo.Out[message]) error {
	for id := range topo.Keys[int64](v.label) {
		out.Emit(message{result, id, v.label.Get()})
	}
	return nil
}

// Topology prints each vertex with the lowest one that it is connected to.
var Topology = topo.Define("components", "Find connected components by iteration", func(b *topo.Builder) {
	edges := generator.Values(b, "edges", [2]int64{5, 4}, [2]int64{4, 3}, [2]int64{7, 6}, [2]int64{3, 1}, [2]int64{2, 7})
	links := flow.FlatMap(edges, func(e [2]int64, out topo.Out[message]) {
		out.Emit(message{link, e[0], e[1]})
		out.Emit(message{link, e[1], e[0]})
	})
	results := flow.Iterate(links, "loop", func(loop flow.Stream[message]) (again, done flow.Stream[message]) {
		vertices := flow.Process(flow.KeyBy(loop, func(m message) int64 { return m.To }), "vertices", newVertex)
		return vertices.Split(func(m message) bool { return m.Kind != result })
	})
	flow.Map(results, func(m message) string { return fmt.Sprintf("vertex %d is in component %d", m.To, m.Value) }).Print()
})
