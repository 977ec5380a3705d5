package flow_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

// tallying counts each key in a map that it changes in place, emits the count alone, and then returns what after does.
func tallying(b *topo.Builder, after func(event) error) topo.Source[int64] {
	return topo.AddBolt(b, "tally", func(t *topo.Task) (topo.BoltFunc[event, int64], error) {
		state := topo.TaskValue[map[string]int64](t, "counts")
		return func(_ context.Context, e event, out topo.Out[int64]) error {
			counts := state.Get()
			if counts == nil {
				counts = map[string]int64{}
			}
			counts[e.Key]++
			out.EmitAlone(counts[e.Key], time.UnixMilli(e.At))
			state.Set(counts)
			return after(e)
		}, nil
	}, topo.Global(read(b, "in")))
}

func TestAResultEmittedAloneOutlivesABadTuple(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		writeLines(tallying(b, func(event) error { return topo.Bad(errors.New("unlucky")) }), "out")
	})
	send(sim, "in", 0, at("a", 0))
	sim.Drain()
	expect(t, sim, "out", "1")
	expectLetters(t, sim, "unlucky")
}

func TestARetryAfterEmitAloneStartsFromCommittedState(t *testing.T) {
	failed := false
	sim := start(t, func(b *topo.Builder) {
		writeLines(flow.Map(tallying(b, func(event) error { return nil }), func(n int64) int64 {
			if n == 2 && !failed {
				failed = true
				panic("once")
			}
			return n
		}), "out")
	})
	for range 2 {
		send(sim, "in", 0, at("a", 0))
		sim.Drain()
	}
	expect(t, sim, "out", "1", "2")
}
