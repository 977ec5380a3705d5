package flow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// drainUntil waits for other goroutines.
func drainUntil(t *testing.T, sim *topotest.Sim, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if sim.Drain(); time.Now().After(deadline) {
			t.Fatal("it never finished")
		}
	}
}

func numbers(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

func TestAsyncMapIsBoundedOrderedAndExact(t *testing.T) {
	trials(t, *seeds/4, func(r *trial) {
		var started atomic.Int64
		gate := make(chan struct{})
		sim := start(r.t, func(b *topo.Builder) {
			in := flow.Values(b, "in", numbers(50)...).EventTime(func(n int) time.Time { return time.Unix(int64(n), 0) }).Disorder(0)
			results := flow.AsyncMap(in, "call", flow.Async{Concurrency: 5}, func(ctx context.Context, n int) (int, error) {
				started.Add(1)
				select {
				case <-gate:
					time.Sleep(time.Duration(5-n%5) * 100 * time.Microsecond)
				case <-ctx.Done():
				}
				return n, ctx.Err()
			})
			write(notLate(results), "out")
		})
		drainUntil(r.t, sim, func() bool { return started.Load() >= 5 })
		if sim.Drain(); started.Load() != 5 || sim.Ended() {
			r.t.Fatalf("%d calls have started, want 5", started.Load())
		}
		sim.Crash()
		close(gate)
		sim.Shake(r.Rand, 1000)
		drainUntil(r.t, sim, sim.Ended)
		if got := topotest.Read[int](sim, "out"); !slices.Equal(got, numbers(50)) {
			r.t.Errorf("results = %v", got)
		}
	})
}

func TestAsyncMapRetriesTimesOutAndSetsAside(t *testing.T) {
	var tried sync.Map
	sim := start(t, func(b *topo.Builder) {
		in := flow.Values(b, "in", "flaky", "slow", "panics", "bad", "fine")
		write(flow.AsyncMap(in, "call", flow.Async{Timeout: 10 * time.Millisecond, Backoff: time.Millisecond}, func(ctx context.Context, s string) (string, error) {
			switch _, again := tried.LoadOrStore(s, true); {
			case again:
			case s == "flaky":
				return "", errors.New("not now")
			case s == "slow":
				<-ctx.Done()
				return "", ctx.Err()
			case s == "panics":
				panic("oops")
			case s == "bad":
				return "", topo.Bad(errors.New("no such thing"))
			}
			return s, nil
		}), "out")
	})
	drainUntil(t, sim, sim.Ended)
	expect(t, sim, "out", "flaky", "slow", "panics", "fine")
	expectLetters(t, sim, "no such thing")
}

func TestAsyncMapGivesUpWithTheCause(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		flow.AsyncMap(flow.Values(b, "in", 1), "call", flow.Async{Attempts: 1}, func(context.Context, int) (int, error) { return 0, errors.New("down") })
	}, topotest.MayFail())
	if drainUntil(t, sim, func() bool { return sim.Err() != nil }); !strings.Contains(sim.Err().Error(), "down") {
		t.Errorf("error = %v", sim.Err())
	}
}

func TestLookupWaitsForItsTable(t *testing.T) {
	trials(t, *seeds, func(r *trial) {
		kind := flow.JoinKind(r.IntN(2))
		sim := start(r.t, func(b *topo.Builder) {
			table := keyed(read(b, "rows")).Table(func(e event) bool { return e.N == 0 })
			write(notLate(flow.Lookup(keyed(read(b, "in")), table, "lookup", kind, func(e event, row *event) string { return pair(&e, row) })), "out")
		}, topotest.Topic("in", 2), topotest.Topic("rows", 2), topotest.Small())
		for n := range int64(300) {
			send(sim, "rows", int(n%2), event{Key: fmt.Sprint("k", n%10), N: n})
		}
		send(sim, "rows", 1, event{Key: "k9"})
		var want []string
		for n := range int64(100) {
			if send(sim, "in", int(n%2), event{Key: fmt.Sprint("k", n%10), N: n, At: n * 100}); n%10 < 9 {
				want = append(want, fmt.Sprint(n, " ", 290+n%10))
			} else if kind == flow.Left {
				want = append(want, fmt.Sprint(n, " none"))
			}
		}
		sim.Shake(r.Rand, 2000)
		sim.Drain()
		send(sim, "rows", 1, event{Key: "k9", N: 1000})
		sim.Drain()
		send(sim, "in", 0, event{Key: "k9", N: 7, At: 20_000})
		sim.Drain()
		expect(r.t, sim, "out", append(want, "7 1000")...)
	})
}

func TestTableLoadedLateGivesTheSameAnswer(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		write(flow.TableJoin(keyed(read(b, "in")), keyed(read(b, "rows")).Table(nil), "join", flow.Left,
			func(e event, row *event) string { return pair(&e, row) }), "out")
	})
	send(sim, "in", 0, event{Key: "a", N: 1, At: 999}, event{Key: "a", N: 2, At: 1000}, event{Key: "a", N: 3, At: 2500}, at("", 9000))
	sim.Advance(time.Second)
	send(sim, "rows", 0, event{Key: "a", N: 10, At: 1000}, event{Key: "a", N: 20, At: 2000}, event{Key: "a", N: 30, At: 8000})
	sim.Drain()
	expect(t, sim, "out", "1 none", "2 10", "3 20")
}

func TestMicroBatches(t *testing.T) {
	trials(t, *seeds/2, func(r *trial) {
		t, seen := r.t, map[int64]string{}
		sim := start(t, func(b *topo.Builder) {
			batches := flow.From(read(b, "in")).MicroBatch("cut", time.Second)
			k := keyed(batches)
			writeLines(k.PerBatch().Count("each"), "each")
			writeLines(k.OverBatches(2, 1).Count("over"), "over")
			writeLines(flow.UpdateState(k, "total", func(total int, batch []event) (int, bool) { return total + len(batch), total == 0 }), "total")
			flow.ForEachBatch(flow.Map(batches, event.key), "save", func(_ context.Context, batch flow.Batch, keys []string) error {
				text := strings.Join(keys, "")
				if before, again := seen[batch.ID]; again && before != text {
					t.Errorf("batch %d was %q and is now %q", batch.ID, before, text)
				}
				seen[batch.ID] = text
				return nil
			})
		})
		for i, keys := range []string{"aab", "a", "", "a"} {
			for _, key := range keys {
				send(sim, "in", 0, at(string(key), int64(-i)*100_000))
			}
			sim.Shake(r.Rand, 500)
			sim.Advance(time.Second)
		}
		sim.Advance(time.Second)
		first := topotest.Start.Unix()
		window := func(key string, from, to, n int64) string { return line(key, (first+from)*1000, (first+to)*1000, n) }
		expect(t, sim, "each", window("a", 0, 1, 2), window("b", 0, 1, 1), window("a", 1, 2, 1), window("a", 3, 4, 1))
		expect(t, sim, "over", window("a", -1, 1, 2), window("a", 0, 2, 3), window("a", 1, 3, 1), window("a", 2, 4, 1), window("a", 3, 5, 1),
			window("b", -1, 1, 1), window("b", 0, 2, 1))
		expect(t, sim, "total", "a 2", "b 1", "a 3", "a 1")
		if len(seen) != 3 || seen[first] != "aab" || seen[first+1] != "a" || seen[first+3] != "a" {
			t.Errorf("batches = %v", seen)
		}
		expectLetters(t, sim)
	})
}

func TestBatchKeepsItsIDAcrossAFailure(t *testing.T) {
	var calls []string
	sim := start(t, func(b *topo.Builder) {
		flow.ForEachBatch(flow.From(flow.Values(b, "in", 1, 2)).MicroBatch("cut", time.Second), "save", func(_ context.Context, batch flow.Batch, ns []int) error {
			if calls = append(calls, fmt.Sprint(batch.ID, ns)); len(calls) == 1 {
				return errors.New("the store is away")
			}
			return nil
		})
	})
	sim.Drain()
	if call := fmt.Sprint(topotest.Start.Unix(), []int{1, 2}); !slices.Equal(calls, []string{call, call}) || !sim.Ended() {
		t.Errorf("calls = %q, ended %v", calls, sim.Ended())
	}
}

// A tally counts what passes through a loop, and tells at the end.
type tally struct{ n *topo.Value[int] }

func (c *tally) Execute(_ context.Context, n int, out topo.Out[int]) error {
	*c.n.Edit()++
	out.Emit(n - 1)
	out.Emit(n - 1)
	return nil
}

func (c *tally) OnEnd(_ context.Context, out topo.Out[int]) error {
	if n := c.n.Get(); n > 0 {
		out.Emit(-n)
	}
	return nil
}

// Each tuple doubles on each round, so the loop's edges go far past the limit on backlog.
func TestLoopNeitherDeadlocksNorEndsEarly(t *testing.T) {
	trials(t, *seeds, func(r *trial) {
		const inputs, rounds = 20, 6
		sim := start(r.t, func(b *topo.Builder) {
			in := flow.Values(b, "in", slices.Repeat([]int{rounds}, inputs)...)
			write(flow.Iterate(in, "loop", func(loop flow.Stream[int]) (again, done flow.Stream[int]) {
				return flow.Process(flow.KeyBy(loop, same), "double", func(t *topo.Task) (*tally, error) {
					return &tally{topo.TaskValue[int](t, "n")}, nil
				}).Split(func(n int) bool { return n > 0 })
			}), "out")
		}, topotest.Small(), topotest.Tasks(1+r.IntN(3)))
		for range 20 {
			sim.Shake(r.Rand, 300)
			if sim.Step(); r.IntN(4) == 0 {
				sim.Crash()
			}
		}
		sim.Drain()
		var zeros, passes int
		for _, n := range topotest.Read[int](sim, "out") {
			if passes -= n; n == 0 {
				zeros++
			}
		}
		if zeros != inputs<<rounds || passes != inputs<<rounds-inputs || !sim.Ended() {
			r.t.Errorf("%d results of %d passes, ended %v", zeros, passes, sim.Ended())
		}
		expectLetters(r.t, sim)
	})
}

func TestLoopInOneComponentFeedsAWindow(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		done := flow.Iterate(flow.Values(b, "in", 3, 50), "loop", func(loop flow.Stream[int]) (again, done flow.Stream[int]) {
			return flow.Map(loop, func(n int) int { return n - 1 }).Split(func(n int) bool { return n > 0 })
		})
		writeLines(flow.Map(flow.WindowAll(done, flow.Tumbling(time.Second)).Count("count"), func(r flow.Result[topo.None, int64]) int64 { return r.Value }), "out")
	})
	sim.Drain()
	if expect(t, sim, "out", "2"); !sim.Ended() {
		t.Error("it has not ended")
	}
}
