package topotest_test

import (
	"context"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func holdingSpout(t *topo.Task) (topo.SpoutFunc[int], error) {
	t.HoldWatermark(topotest.Start)
	return func(_ context.Context, out topo.Out[int]) error { out.Emit(1); return nil }, nil
}

func TestASpoutsHoldEndsWithItsInput(t *testing.T) {
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) { topo.AddSpout(b, "in", holdingSpout).Limit(3) }))
	for range 2 {
		if sim.Drain(); !sim.Ended() {
			t.Fatal("it has not ended")
		}
		sim.Crash()
	}
}

func TestDelayedCommitsDoNotStopTheSpout(t *testing.T) {
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		topo.AddBolt(b, "delay", func(t *topo.Task) (topo.BoltFunc[int, topo.None], error) {
			return func(context.Context, int, topo.Out[topo.None]) error {
				t.DelayCommit(t.Now().Add(time.Hour))
				return nil
			}, nil
		}, topo.Shuffle(topo.AddSpout(b, "in", holdingSpout).Limit(3000)))
	}), topotest.Small())
	if sim.Drain(); !sim.Ended() {
		t.Fatal("it has not ended")
	}
}
