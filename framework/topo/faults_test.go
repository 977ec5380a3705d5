package topo_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func hoursAgo(n int) time.Time { return topotest.Start.Add(-time.Duration(n) * time.Hour) }

func TestASpoutTaskThatHasEndedHoldsNoOtherBack(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		uneven := topo.AddSpout(b, "uneven", func(t *topo.Task) (topo.SpoutFunc[int], error) {
			left := 500 * t.Index()
			return func(_ context.Context, out topo.Out[int]) error {
				if left--; left < 0 {
					return io.EOF
				}
				out.EmitAt(left, hoursAgo(left))
				return nil
			}, nil
		}).Tasks(2)
		writeOut(topo.AddBolt(b, "timed", topo.Func(pass[int]), topo.Global(uneven)).UsesTime())
	}, topotest.Small())
	if sim.Drain(); !sim.Ended() {
		t.Errorf("it stalled after %d tuples", len(sim.Records("out")))
	}
}

func TestAnIdleSourceTaskHoldsNoOtherRunnerBack(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		in := kafka.Read(b, "in", kafka.Topic("in"), format.Avro[int]()).Tasks(2)
		writeOut(topo.AddBolt(b, "timed", topo.Func(pass[int]), topo.Chain(in)).UsesTime())
	}, topotest.Small(), topotest.Topic("in", 2))
	sim.AddRunner()
	sim.Drain()
	for n := range 500 {
		topotest.Send(sim, "in", 0, hoursAgo(500-n), n)
	}
	if sim.Advance(time.Minute); len(sim.Records("out")) != 500 {
		t.Errorf("it stalled after %d tuples", len(sim.Records("out")))
	}
}

func TestAFailureNamesTheInputThatCausedIt(t *testing.T) {
	for _, poisoned := range []string{"a", "b"} {
		sim := simulate(t, func(b *topo.Builder) {
			read := func(name string) topo.Grouping[int] {
				return topo.Global(kafka.Read(b, name, kafka.Topic(name), format.Avro[int]()).Tasks(1))
			}
			both := topo.AddBolt(b, "both", topo.Func(func(context.Context, int, topo.Out[int]) error { return errors.New("poison") }), read("a"))
			topo.AddInput(both, read("b"), topo.BoltFunc[int, int].Execute)
		}, topotest.MayFail())
		sim.Drain()
		topotest.Send(sim, poisoned, 0, topotest.Start, 1)
		if sim.Drain(); !strings.Contains(fmt.Sprint(sim.Err()), "edge."+poisoned+".both") {
			t.Errorf("the poison is in %s, and the error is %v", poisoned, sim.Err())
		}
	}
}

func TestCommittingOnlyMarksIsNoRecovery(t *testing.T) {
	attempts := 0
	sim := simulate(t, func(b *topo.Builder) {
		broken := topo.AddSpout(b, "broken", func(*topo.Task) (topo.SpoutFunc[int], error) {
			return func(context.Context, topo.Out[int]) error {
				if attempts++; attempts > 20 {
					return io.EOF
				}
				return errors.New("no such file")
			}, nil
		}).Finite()
		topo.AddBolt(b, "timed", topo.Func(pass[int]), topo.Global(broken)).UsesTime()
	}, topotest.MayFail())
	if sim.Drain(); !strings.Contains(fmt.Sprint(sim.Err()), "giving up after 4 attempts") {
		t.Errorf("after %d attempts the error is %v", attempts, sim.Err())
	}
}

func TestAChainedBoltCannotDelayCommitsWithoutBound(t *testing.T) {
	for name, from := range map[string]func(*topo.Builder) topo.Source[int]{"source": readInts,
		"spout": func(b *topo.Builder) topo.Source[int] { return counting(b, func(n int) bool { return n < 500 }) }} {
		committed := 0
		sim := simulate(t, func(b *topo.Builder) {
			topo.AddBolt(b, "delay", func(t *topo.Task) (topo.BoltFunc[int, int], error) {
				return func(context.Context, int, topo.Out[int]) error {
					t.DelayCommit(t.Now().Add(time.Hour))
					t.AfterCommit(func() { committed++ })
					return nil
				}, nil
			}, topo.Chain(from(b)))
		}, topotest.Small())
		topotest.Send(sim, "in", 0, topotest.Start, make([]int, 500)...)
		if sim.Drain(); committed < 250 {
			t.Errorf("%s: %d of 500 tuples have committed", name, committed)
		}
	}
}

func TestChainedBoltsDoNotSeeEachOthersChangesToATuple(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		lists := topo.AddBolt(b, "lists", topo.Func(func(_ context.Context, n int, out topo.Out[[]int]) error {
			out.Emit([]int{n})
			return nil
		}), topo.Chain(readInts(b)))
		for _, name := range []string{"first", "second"} {
			writeOut(topo.AddBolt(b, name, topo.Func(func(_ context.Context, list []int, out topo.Out[int]) error {
				list[0]++
				out.Emit(list[0])
				return nil
			}), topo.Chain(lists)))
		}
	})
	topotest.Send(sim, "in", 0, topotest.Start, 1)
	sim.Drain()
	expect(t, topotest.Read[int](sim, "out"), 2, 2)
}

func TestABadSignalIsUndoneAndSetAside(t *testing.T) {
	type tally = topo.Value[[]int]
	spoil := func(seen *tally, out topo.Out[int]) error {
		*seen.Edit() = append(seen.Get(), -1)
		out.Emit(-1)
		return topo.Bad(errors.New("spoilt"))
	}
	sim := simulate(t, func(b *topo.Builder) {
		var seen *tally
		in := kafka.Read(b, "in", topo.Topics{Names: []string{"in"}, Bounded: true}, format.Avro[int]()).Tasks(1)
		bolt := topo.AddBolt(b, "bolt", func(t *topo.Task) (topo.BoltFunc[int, int], error) {
			seen = topo.TaskValue[[]int](t, "seen")
			return pass[int], nil
		}, topo.Global(in))
		topo.AddInput(bolt, topo.EndOfInput(), func(_ topo.BoltFunc[int, int], _ context.Context, _ topo.None, out topo.Out[int]) error {
			return spoil(seen, out)
		})
		writeOut(bolt)
	})
	if sim.Drain(); !sim.Ended() || len(sim.Records("out")) > 0 || sim.StateEntries() > 0 ||
		len(sim.DeadLetters()) != 1 || sim.DeadLetters()[0].Origin != "the end of input" {
		t.Errorf("ended %t, with %d results, %d entries and letters %v", sim.Ended(), len(sim.Records("out")), sim.StateEntries(), sim.DeadLetters())
	}

	sim = simulate(t, func(b *topo.Builder) {
		var seen *tally
		bolt := topo.AddBolt(b, "bolt", func(t *topo.Task) (topo.BoltFunc[int, int], error) {
			seen = topo.TaskValue[[]int](t, "seen")
			return pass[int], nil
		}, topo.Global(kafka.Read(b, "in", kafka.Topic("in"), format.Avro[int]()).Tasks(1)))
		topo.AddInput(bolt, topo.Ticks(time.Second), func(_ topo.BoltFunc[int, int], _ context.Context, _ time.Time, out topo.Out[int]) error {
			return spoil(seen, out)
		})
		writeOut(bolt)
	})
	for range 4 {
		sim.Advance(time.Second)
	}
	if letters := sim.DeadLetters(); len(sim.Records("out")) > 0 || sim.StateEntries() > 0 || len(letters) == 0 || letters[0].Origin != "a tick" {
		t.Errorf("%d results, %d entries and letters %v", len(sim.Records("out")), sim.StateEntries(), letters)
	}
}
