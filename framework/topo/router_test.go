package topo_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestTupleGoesWhereItsRouterSaid(t *testing.T) {
	promised, reached := make([]int, 7), make([]int, 7)
	topotest.New(t, topo.Define("routed", "", func(b *topo.Builder) {
		spout := topo.AddSpout(b, "spout", func(*topo.Task) (topo.SpoutFunc[int], error) {
			return func(_ context.Context, out topo.Out[int]) error {
				route, routes := out.Router(), make([]topo.Route, len(promised))
				var other sync.WaitGroup
				other.Go(func() {
					for i := range routes {
						var err error
						if routes[i], err = route(i, func(_ string, task int) { promised[i] = task }); err != nil {
							t.Error(err)
						}
					}
				})
				other.Wait()
				for i, r := range slices.Backward(routes) {
					out.EmitRouted(i, r)
				}
				return nil
			}, nil
		}).Limit(1)
		topo.AddBolt(b, "bolt", func(task *topo.Task) (topo.BoltFunc[int, int], error) {
			return func(_ context.Context, i int, _ topo.Out[int]) error { reached[i] = task.Index(); return nil }, nil
		}, topo.Shuffle(spout)).Tasks(4)
	})).Drain()
	if want := []int{0, 1, 2, 3, 0, 1, 2}; !slices.Equal(promised, want) || !slices.Equal(reached, want) {
		t.Errorf("promised %v and reached %v, want %v", promised, reached, want)
	}
}
