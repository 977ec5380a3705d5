package flow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestBadTupleIsTakenOutOfTheCombiner(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		twice := flow.FlatMap(read(b, "in"), func(e event, out topo.Out[event]) {
			out.Emit(e)
			e.N--
			out.Emit(e)
		})
		checked := flow.TryMap(twice, func(e event) (event, error) {
			if e.N == 12 {
				return e, topo.Bad(errors.New("unlucky"))
			}
			return e, nil
		})
		writeLines(keyed(checked).Window(flow.Tumbling(time.Second)).Count("count"), "out")
	})
	send(sim, "in", 0, at("a", 0), event{Key: "a", N: 13}, at("a", 1), at("", 9000))
	sim.Drain()
	expect(t, sim, "out", "a 0 1000 4")
	expectLetters(t, sim, "unlucky")
}

func TestCombinerTellsKeysApart(t *testing.T) {
	var keys []string
	for size := range 40 {
		for i := range size + 1 {
			key := []byte(strings.Repeat("\x00", size))
			if i < size {
				key[i] = 1
			}
			keys = append(keys, string(key))
		}
	}
	var merges int
	sim := start(t, func(b *topo.Builder) {
		all := flow.FlatMap(flow.Values(b, "once", 0), func(_ int, out topo.Out[string]) {
			for _, key := range slices.Concat(keys, keys, keys) {
				out.Emit(key)
			}
		})
		count := flow.Count[string]()
		count.Merge = func(n *int64, more int64) { *n += more; merges++ }
		writeLines(flow.AggregateWindows(flow.KeyBy(all, same).Window(flow.Tumbling(time.Second)), "count", count), "out")
		type composite struct{ Size, Ones int }
		byShape := flow.KeyBy(all, func(key string) composite { return composite{len(key) / 20, strings.Count(key, "\x01")} })
		writeLines(flow.Map(byShape.Window(flow.Tumbling(time.Second)).Count("shapes"),
			func(r flow.Result[composite, int64]) string { return fmt.Sprint(r.Key, r.Value) }), "shapes")
	})
	sim.Drain()
	var want []string
	for _, key := range keys {
		want = append(want, line(key, topotest.Start.UnixMilli(), topotest.Start.UnixMilli()+1000, 3))
	}
	expect(t, sim, "out", want...)
	if expect(t, sim, "shapes", "{0 0} 60", "{1 0} 60", "{0 1} 570", "{1 1} 1770"); merges != 0 {
		t.Errorf("%d merges: each key should have crossed the edge once", merges)
	}
}

func TestPanicInTheCombinerIsBlamedOnItsOwnRecord(t *testing.T) {
	for _, records := range []int{6, 200} {
		sim := start(t, func(b *topo.Builder) {
			in := readTopics(b, topo.Topics{Names: []string{"in"}, Bounded: true})
			flow.KeyBy(in, func(e event) int64 { return 100 / e.N }).Window(flow.Tumbling(time.Second)).Count("count")
		}, topotest.MayFail())
		for n := range records {
			send(sim, "in", 0, event{N: int64(n - 3)})
		}
		if drainUntil(t, sim, func() bool { return sim.Err() != nil }); !strings.Contains(sim.Err().Error(), "offset 3") {
			t.Errorf("error = %v, want one at offset 3", sim.Err())
		}
	}
}

// countAfter counts in seconds behind a chained bolt, in two tasks that each read a partition. It returns how many partial
// counts have met another after the edge.
func countAfter(t *testing.T, open func(*topo.Task) (topo.BoltFunc[event, event], error)) (*topotest.Sim, *int) {
	merges := new(int)
	return start(t, func(b *topo.Builder) {
		count := flow.Count[event]()
		count.Merge = func(n *int64, more int64) { *n += more; *merges++ }
		before := topo.AddBolt(b, "before", open, topo.Chain(read(b, "in")))
		writeLines(flow.AggregateWindows(keyed(before).Window(flow.Tumbling(time.Second)), "count", count), "out")
	}, topotest.Topic("in", 2), topotest.MayFail()), merges
}

func pass(_ context.Context, e event, out topo.Out[event]) error {
	out.Emit(e)
	return nil
}

func TestTasksCombineTogetherUnlessTheyHaveState(t *testing.T) {
	for want, open := range []func(*topo.Task) (topo.BoltFunc[event, event], error){
		topo.Func(pass),
		func(task *topo.Task) (topo.BoltFunc[event, event], error) {
			topo.TaskValue[int](task, "state")
			return pass, nil
		},
	} {
		sim, merges := countAfter(t, open)
		sim.Drain()
		send(sim, "in", 0, at("a", 0), at("", 9000))
		send(sim, "in", 1, at("a", 1), at("", 9000))
		sim.Drain()
		if expect(t, sim, "out", "a 0 1000 2"); *merges != want {
			t.Errorf("%d merges, want %d", *merges, want)
		}
	}
}

func TestTasksThatCombineTogetherFailTogether(t *testing.T) {
	for _, failing := range []int{0, 1} {
		for _, place := range []string{"tuple", "commit"} {
			taken, failed := 0, false
			sim, _ := countAfter(t, func(task *topo.Task) (topo.BoltFunc[event, event], error) {
				trip := func(here string) error {
					if failed || taken < 3 || here != place || task.Index() != failing {
						return nil
					}
					failed = true
					return errors.New("once")
				}
				task.BeforeCommit(func(context.Context) error { return trip("commit") })
				return func(_ context.Context, e event, out topo.Out[event]) error {
					taken++
					out.Emit(e)
					return trip("tuple")
				}, nil
			})
			sim.Drain()
			for p := range 2 {
				send(sim, "in", p, at("a", 0), at("a", 1), at("a", 2), at("", 9000))
			}
			for sim.Step() {
				continue
			}
			sim.Drain()
			if expect(t, sim, "out", "a 0 1000 6"); !failed {
				t.Errorf("task %d did not fail in a %s", failing, place)
			}
		}
	}
}

func TestTaskThatCombinesWithOthersDoesNotCommitLater(t *testing.T) {
	sim, _ := countAfter(t, func(task *topo.Task) (topo.BoltFunc[event, event], error) {
		return func(ctx context.Context, e event, out topo.Out[event]) error {
			if task.Index() == 1 && e.Key != "" {
				task.DelayCommit(task.Now().Add(time.Second))
			}
			return pass(ctx, e, out)
		}, nil
	})
	sim.Drain()
	send(sim, "in", 0, at("a", 0))
	send(sim, "in", 1, at("a", 1))
	sim.Drain()
	sim.Crash()
	for p := range 2 {
		send(sim, "in", p, at("", 9000))
	}
	wait(sim, 3*time.Second)
	expect(t, sim, "out", "a 0 1000 2")
}

func TestAnotherTasksTuplesGoBeforeItsWatermark(t *testing.T) {
	taken := 0
	sim := start(t, func(b *topo.Builder) {
		in := flow.Map(read(b, "in"), func(e event) event { taken++; return e })
		top := flow.Top(1, func(a, b event) int { return int(a.N - b.N) })
		results := flow.AggregateWindows(keyed(in).Window(flow.Tumbling(time.Second)), "top", top)
		writeLines(flow.Map(results, func(r flow.Result[string, []event]) string { return r.Key }), "out")
	}, topotest.Topic("in", 2))
	send(sim, "in", 1, at("", 9000))
	sim.Drain()
	send(sim, "in", 0, at("slow", 0), at("", 9000))
	for taken < 3 && sim.Step() {
		continue
	}
	// So many make the task that is ahead send all that the two have combined.
	send(sim, "in", 1, slices.Repeat([]event{at("fast", 9000)}, 2000)...)
	for sim.Step() {
		continue
	}
	sim.Drain()
	expect(t, sim, "out", "slow")
	expectLetters(t, sim)
}

func TestAccumulatorsThatCanGrowAreSentByWhatTheyWeigh(t *testing.T) {
	type (
		phase struct{ keys, tuples, bytes int }
		load  struct{ Key, Bytes int }
		kept  struct {
			N    int
			Data []byte
		}
	)
	light := phase{500, 80_000, 0}
	for name, c := range map[string]struct {
		then         phase
		fewest, most int
	}{
		"light":            {light, 500, 1500},
		"many heavy keys":  {phase{500, 10_000, 2000}, 4000, 7000},
		"a few heavy keys": {phase{2, 10_000, 1500}, 1016, 1030},
	} {
		var partials int
		sim := start(t, func(b *topo.Builder) {
			all := flow.FlatMap(flow.Values(b, "once", 0), func(_ int, out topo.Out[load]) {
				for _, p := range []phase{light, c.then} {
					for i := range p.tuples {
						out.Emit(load{i % p.keys, p.bytes})
					}
				}
			})
			sums := flow.AggregateWindows(flow.KeyBy(all, func(l load) int { return l.Key }).Window(flow.Tumbling(time.Second)), "sum",
				flow.Aggregator[load, kept, int]{Commutative: true, Result: func(k kept) int { return k.N },
					Add: func(k *kept, l load) {
						if k.N, k.Data = k.N+1, append(k.Data, make([]byte, l.Bytes)...); k.N == 1 {
							partials++
						}
					},
					Merge: func(k *kept, more kept) { k.N += more.N }})
			writeLines(flow.Map(sums, func(r flow.Result[int, int]) int { return r.Value }), "out")
		})
		sim.Drain()
		each := light.tuples / light.keys
		want := append(slices.Repeat([]string{fmt.Sprint(each + c.then.tuples/c.then.keys)}, c.then.keys),
			slices.Repeat([]string{fmt.Sprint(each)}, light.keys-c.then.keys)...)
		if expect(t, sim, "out", want...); partials < c.fewest || partials > c.most {
			t.Errorf("%s: %d partial aggregates, want %d to %d", name, partials, c.fewest, c.most)
		}
	}
}
