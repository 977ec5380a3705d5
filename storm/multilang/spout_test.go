package multilang_test

import (
	"context"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
)

func simulateSpout(t *testing.T, spec multilang.Spec) *topotest.Sim {
	t.Helper()
	return simulate(t, func(_ *topo.Builder, shell *multilang.Topology) { record(shell.AddSpout("spout", spec)) })
}

// simulateHeld commits nothing until the clock moves on a second. Step alone would commit whenever the child is slow.
func simulateHeld(t *testing.T, spec multilang.Spec) *topotest.Sim {
	t.Helper()
	return simulate(t, func(b *topo.Builder, shell *multilang.Topology) {
		spout := shell.AddSpout("spout", spec)
		record(spout)
		topo.AddBolt(b, "hold", func(t *topo.Task) (topo.BoltFunc[tuple.Row, tuple.Row], error) {
			t.DelayCommit(topotest.Start.Add(time.Second))
			return func(context.Context, tuple.Row, topo.Out[tuple.Row]) error { return nil }, nil
		}, topo.Chain(spout))
	})
}

// stepUntil lets the spout work.
func stepUntil(t *testing.T, sim *topotest.Sim, what string, done func() bool) {
	t.Helper()
	eventually(t, what, func() bool { sim.Step(); return done() })
}

func TestSpoutGetsAckOnlyOnceItsTupleIsDurable(t *testing.T) {
	spec, j := puppetSpec(t, "spout")
	spec.Conf = object{"topology.max.spout.pending": 3}
	sim := simulateHeld(t, spec)
	stepUntil(t, sim, "three tuples", func() bool { return len(j.lines("emit")) >= 3 })
	for range 10 {
		sim.Step()
	}
	equal(t, "before the commit", j.lines("")[1:], `activate ""`, "emit 0", "emit 1", "emit 2")
	sim.Advance(time.Second)
	drainUntil(t, sim, "the acks", func() bool { return len(j.lines("ack")) >= 5 })
	equal(t, "acks", j.lines("ack"), "ack 0", "ack 1", "ack 2", "ack 3", "ack 4")
	equal(t, "output", recorded(sim), "0", "1", "2", "3", "4")

	must(0, sim.Deploy(topo.Define("test", "", func(b *topo.Builder) { record(multilang.New(b, nil).AddSpout("spout", spec)) })))
	all := j.lines("")
	equal(t, "a clean stop", all[len(all)-2:], `deactivate ""`, "eof")
}

func TestSpoutGetsFailAfterAnAbortAndEmitsAgain(t *testing.T) {
	spec, j := puppetSpec(t, "spout")
	sim := simulateHeld(t, spec)
	stepUntil(t, sim, "all tuples", func() bool { return len(j.lines("emit")) >= 5 })
	sim.Crash()
	sim.Advance(time.Second)
	drainUntil(t, sim, "the acks", func() bool { return len(j.lines("ack")) >= 5 })
	equal(t, "the first fails", sorted(j.lines("fail"))[:4], "fail 0", "fail 1", "fail 2", "fail 3")
	equal(t, "output", sorted(recorded(sim)), "0", "1", "2", "3", "4")
	if starts := j.lines("start"); len(starts) != 1 {
		t.Errorf("children: %q, want one", starts)
	}
}

func TestSpoutWhoseTaskIsGoneHearsOfItsFailsAndIsStopped(t *testing.T) {
	spec, j := puppetSpec(t, "spout")
	spec.AckTimeout = time.Millisecond
	sim := simulateHeld(t, spec)
	stepUntil(t, sim, "two tuples", func() bool { return len(j.lines("emit")) >= 2 })
	sim.Crash()
	eventually(t, "its end", func() bool { return len(j.lines("eof")) > 0 })
	equal(t, "fails", j.lines("fail 0"), "fail 0")
	equal(t, "acks", j.lines("ack"))
}

func TestSpoutThatPrintsGarbageIsRestarted(t *testing.T) {
	spec, j := puppetSpec(t, "frail")
	sim := simulateSpout(t, spec)
	drainUntil(t, sim, "the last ack", func() bool { return len(j.lines("ack 4")) > 0 })
	equal(t, "output", recorded(sim), "0", "1", "0", "1", "2", "3", "4")
}

func TestSilentSpoutFailsItsTask(t *testing.T) {
	spec, j := puppetSpec(t, "mute")
	spec.Timeout = 10 * time.Millisecond
	sim := simulateSpout(t, spec)
	eventually(t, "an error", func() bool { sim.Drain(); return sim.Err() != nil })
	contains(t, sim.Err().Error(), "said nothing for 10ms", "handshake")
	equal(t, "commands", j.lines("activate"))
}
