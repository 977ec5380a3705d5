package topo_test

import (
	"context"
	"reflect"
	"slices"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestEmitToReachesOneOfTheDirectSubscribersInTheGraph(t *testing.T) {
	type arrival struct {
		component   string
		task, value int
	}
	var graph topo.Graph
	var arrivals []arrival
	sim := topotest.New(t, topo.Define("direct", "", func(b *topo.Builder) {
		spout := topo.AddSpout(b, "spout", func(task *topo.Task) (topo.SpoutFunc[int], error) {
			graph = task.Graph()
			return func(_ context.Context, out topo.Out[int]) error {
				out.EmitTo("left", 1, 10)
				out.EmitTo("right", 2, 20)
				return nil
			}, nil
		}).Limit(1)
		for i, name := range []string{"left", "right"} {
			topo.AddBolt(b, name, func(task *topo.Task) (topo.BoltFunc[int, int], error) {
				return func(_ context.Context, v int, _ topo.Out[int]) error {
					arrivals = append(arrivals, arrival{name, task.Index(), v})
					return nil
				}, nil
			}, topo.Direct(spout)).Tasks(2 + i)
		}
	}))
	sim.Drain()
	slices.SortFunc(arrivals, func(a, b arrival) int { return a.value - b.value })
	if want := []arrival{{"left", 1, 10}, {"right", 2, 20}}; !slices.Equal(arrivals, want) {
		t.Errorf("arrivals are %v, want %v", arrivals, want)
	}
	want := topo.Graph{Tasks: map[string]int{"spout": 1, "left": 2, "right": 3}, Edges: []topo.Edge{
		{From: "spout", Stream: "default", To: "left", Grouping: "direct"},
		{From: "spout", Stream: "default", To: "right", Grouping: "direct"},
	}}
	if !reflect.DeepEqual(graph, want) {
		t.Errorf("the graph is %v, want %v", graph, want)
	}
}
