package topo_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func simulate(t *testing.T, wire func(*topo.Builder), options ...topotest.Option) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", wire), options...)
}

func readInts(b *topo.Builder) topo.Source[int] {
	return kafka.Read(b, "in", kafka.Topic("in"), format.Avro[int]()).Tasks(1)
}

func writeOut[T any](src topo.Source[T]) { kafka.Write(src, "out", format.Avro[T]()) }

func expect[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// counting adds a spout that emits 0, 1, 2 and so on for as long as more says so.
func counting(b *topo.Builder, more func(int) bool) *topo.Node[topo.SpoutFunc[int], int] {
	return topo.AddSpout(b, "numbers", func(t *topo.Task) (topo.SpoutFunc[int], error) {
		next := topo.TaskValue[int](t, "next")
		return func(_ context.Context, out topo.Out[int]) error {
			if more(next.Get()) {
				out.Emit(next.Get())
				*next.Edit()++
			}
			return nil
		}, nil
	})
}

func TestALimitCountsCallsAcrossACrash(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) { writeOut(counting(b, func(int) bool { return true }).Limit(4)) })
	sim.Step()
	sim.Commit()
	sim.Step()
	sim.Crash()
	sim.Drain()
	if expect(t, topotest.Read[int](sim, "out"), 0, 1, 2, 3); !sim.Ended() {
		t.Error("it did not end")
	}
}

func TestOnlyUntilEmptyEndsAtAnEmptyCall(t *testing.T) {
	for _, untilEmpty := range []bool{false, true} {
		sim := simulate(t, func(b *topo.Builder) {
			numbers := counting(b, func(n int) bool { return n < 2 })
			if writeOut(numbers); untilEmpty {
				numbers.UntilEmpty()
			}
		})
		sim.Drain()
		if expect(t, topotest.Read[int](sim, "out"), 0, 1); sim.Ended() != untilEmpty {
			t.Errorf("UntilEmpty is %t, and Ended %t", untilEmpty, sim.Ended())
		}
	}
}

func TestASpoutHearsOfCommitsAndAborts(t *testing.T) {
	var heard []string
	sim := simulate(t, func(b *topo.Builder) {
		writeOut(topo.AddSpout(b, "queue", func(t *topo.Task) (topo.SpoutFunc[int], error) {
			next := topo.TaskValue[int](t, "next")
			t.Cleanup(func() { heard = append(heard, "cleanup") })
			return func(_ context.Context, out topo.Out[int]) error {
				n := next.Get()
				if n == 2 {
					return io.EOF
				}
				out.Emit(n)
				next.Set(n + 1)
				t.AfterCommit(func() { heard = append(heard, fmt.Sprint("ack ", n)) })
				t.AfterAbort(func() { heard = append(heard, fmt.Sprint("fail ", n)) })
				return nil
			}, nil
		}))
	})
	sim.Step()
	sim.Commit()
	sim.Step()
	sim.Crash()
	sim.Drain()
	expect(t, heard, "ack 0", "fail 1", "cleanup", "ack 1")
}

func TestShuffleIsEvenForTenTuples(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		writeOut(topo.AddBolt(b, "where", func(t *topo.Task) (topo.BoltFunc[int, int], error) {
			return func(_ context.Context, _ int, out topo.Out[int]) error { out.Emit(t.Index()); return nil }, nil
		}, topo.Shuffle(counting(b, func(int) bool { return true }).Limit(10))).Tasks(5))
	})
	sim.Drain()
	expect(t, slices.Sorted(slices.Values(topotest.Read[int](sim, "out"))), 0, 0, 1, 1, 2, 2, 3, 3, 4, 4)
}

func TestTicksFollowTheClock(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		n := topo.AddBolt(b, "ticking", topo.Func(pass[int]), topo.Global(readInts(b)))
		topo.AddInput(n, topo.Ticks(time.Minute), func(_ topo.BoltFunc[int, int], _ context.Context, now time.Time, out topo.Out[int]) error {
			out.Emit(int(now.Sub(topotest.Start).Seconds()))
			return nil
		})
		writeOut(n)
	})
	for range 5 {
		sim.Advance(30 * time.Second)
	}
	expect(t, topotest.Read[int](sim, "out"), 60, 120)
}

// summing adds a bolt that emits a running sum, and then lets check fail the tuple.
func summing(b *topo.Builder, check func(n int) error) {
	writeOut(topo.AddBolt(b, "sum", func(t *topo.Task) (topo.BoltFunc[int, int], error) {
		sum := topo.TaskValue[int](t, "sum")
		return func(_ context.Context, n int, out topo.Out[int]) error {
			*sum.Edit() += n
			out.Emit(sum.Get())
			return check(n)
		}, nil
	}, topo.Global(readInts(b))))
}

func TestAFailureIsRetriedWithoutItsEffects(t *testing.T) {
	failures := 0
	sim := simulate(t, func(b *topo.Builder) {
		summing(b, func(n int) error {
			if n != 2 {
				return nil
			}
			if failures++; failures == 1 {
				panic("once")
			} else if failures == 2 {
				return errors.New("twice")
			}
			return nil
		})
	})
	topotest.Send(sim, "in", 0, topotest.Start, 1, 2, 3)
	sim.Drain()
	expect(t, topotest.Read[int](sim, "out"), 1, 3, 6)
}

func TestAPoisonTupleIsNamedAndBlocksOnlyWhatFollows(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		summing(b, func(n int) error { return map[int]error{3: errors.New("poison")}[n] })
	}, topotest.MayFail())
	topotest.Send(sim, "in", 0, topotest.Start, 1, 2, 3, 4)
	sim.Drain()
	expect(t, topotest.Read[int](sim, "out"), 1, 3)
	if err := fmt.Sprint(sim.Err()); !strings.Contains(err, "sum task 0, at freshet.test.g1.edge.in.sum[0] offset") || !strings.Contains(err, "poison") {
		t.Errorf("the error is %s", err)
	}
}

func TestABadTupleIsUndoneAndDeadLettered(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		summing(b, func(n int) error { return topo.Bad(map[int]error{2: errors.New("too even")}[n]) })
	})
	topotest.Send(sim, "in", 0, topotest.Start, 1, 2, 3)
	sim.Drain()
	expect(t, topotest.Read[int](sim, "out"), 1, 4)
	if dead := sim.DeadLetters(); len(dead) != 1 || dead[0].Cause != "too even" || string(dead[0].Value) != "\x04" {
		t.Errorf("dead letters: %+v", dead)
	}
}

func TestBackPressureHoldsASpoutUntilItsReaderGetsOn(t *testing.T) {
	down := true
	sim := simulate(t, func(b *topo.Builder) {
		numbers := counting(b, func(n int) bool { return n < 5000 })
		kafka.Write(numbers, "sent", format.Avro[int]())
		writeOut(topo.AddBolt(b, "slow", topo.Func(func(ctx context.Context, n int, out topo.Out[int]) error {
			if down {
				return topo.Temporary(errors.New("down"))
			}
			return pass(ctx, n, out)
		}), topo.Global(numbers)))
	}, topotest.Small())
	if sim.Drain(); len(sim.Records("sent")) > 1000 {
		t.Errorf("the spout sent %d tuples past a reader that is down", len(sim.Records("sent")))
	}
	down = false
	if sim.Advance(time.Minute); len(sim.Records("out")) != 5000 {
		t.Errorf("%d tuples came through", len(sim.Records("out")))
	}
}

func TestChangingOneElementCostsOneElement(t *testing.T) {
	sim := simulate(t, func(b *topo.Builder) {
		topo.AddBolt(b, "keep", func(t *topo.Task) (topo.BoltFunc[int, int], error) {
			list, byNumber := topo.KeyedList[int](t, "list"), topo.KeyedMap[int, int](t, "map")
			return func(_ context.Context, n int, _ topo.Out[int]) error {
				for i := range n {
					list.Append(i)
					*byNumber.Edit(i)++
				}
				return nil
			}, nil
		}, topo.Fields(readInts(b), func(int) string { return "one key" })).Tasks(1)
	})
	for _, n := range []int{10_000, 1} {
		topotest.Send(sim, "in", 0, topotest.Start, n)
		sim.Drain()
	}
	changelog := sim.Records("freshet.test.g1.state.keep")
	if size := len(changelog[len(changelog)-1].Value); size > 500 || sim.StateEntries() != 20_002 {
		t.Errorf("the last commit has %d bytes, and the state %d entries", size, sim.StateEntries())
	}
}

func TestStateThatIsNoLongerOpenedIsRefusedUnlessDropped(t *testing.T) {
	version := func(open func(*topo.Task)) *topo.Topology {
		return topo.Define("test", "", func(b *topo.Builder) {
			topo.AddBolt(b, "sum", func(t *topo.Task) (topo.BoltFunc[int, int], error) { open(t); return pass[int], nil }, topo.Global(readInts(b))).
				Rehearse(false)
		})
	}
	for want, open := range map[string]func(*topo.Task){"no longer opened": func(*topo.Task) {}, "<nil>": func(t *topo.Task) { t.DropState("old") }} {
		sim := topotest.New(t, version(func(t *topo.Task) { topo.TaskValue[int](t, "old").Set(1) }), topotest.MayFail())
		sim.Drain()
		if err := sim.Deploy(version(open)); err != nil {
			t.Fatal(err)
		}
		if sim.Drain(); !strings.Contains(fmt.Sprint(sim.Err()), want) {
			t.Errorf("the error is %v, want %s", sim.Err(), want)
		}
	}
}

func TestWhatHasArrivedOfATableGoesFirst(t *testing.T) {
	type bolt = topo.BoltFunc[string, topo.None]
	rows, early := 0, 0
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		read := func(topic string) topo.Source[string] {
			return topo.AddSource(b, topic, topo.Topics{Names: []string{topic}}, topo.Func(func(_ context.Context, r *topo.Record, out topo.Out[string]) error {
				out.Emit(string(r.Value))
				return nil
			}))
		}
		table := read("rows")
		n := topo.AddBolt(b, "join", topo.Func(func(context.Context, string, topo.Out[topo.None]) error {
			early = max(early, 50-rows)
			return nil
		}), topo.Shuffle(read("in")))
		topo.AddInput(n, topo.All(table), func(bolt, context.Context, string, topo.Out[topo.None]) error { rows++; return nil })
		topo.AddInput(n, topo.Loaded(table), func(bolt, context.Context, topo.None, topo.Out[topo.None]) error { return nil })
	}), topotest.Tasks(1))
	many := slices.Repeat([]string{strings.Repeat("x", 10_000)}, 50) // so that they fill many frames
	topotest.Send(sim, "rows", 0, time.Time{}, many...)
	topotest.Send(sim, "in", 0, time.Time{}, many...)
	if sim.Drain(); rows != 50 || early > 0 {
		t.Errorf("%d rows were read, %d of them after a tuple", rows, early)
	}
}
