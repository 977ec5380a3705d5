package flow_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

type counted = flow.Results[string, event, int64]

// countTens counts the topic "in" by key in windows of ten seconds.
func countTens(more func(counted)) func(*topo.Builder) {
	return func(b *topo.Builder) {
		results := keyed(read(b, "in")).Window(flow.Tumbling(10 * time.Second)).Count("count")
		if writeLines(results, "out"); more != nil {
			more(results)
		}
	}
}

func wait(sim *topotest.Sim, d time.Duration) {
	for end := sim.Now().Add(d); sim.Now().Before(end); {
		sim.Advance(max(d/30, time.Second))
	}
}

func expectLetters(t *testing.T, sim *topotest.Sim, causes ...string) {
	t.Helper()
	letters := sim.DeadLetters()
	if len(letters) != len(causes) {
		t.Fatalf("dead letters = %+v, want %d", letters, len(causes))
	}
	for i, cause := range causes {
		if !strings.Contains(letters[i].Cause, cause) {
			t.Errorf("cause = %q, want one with %q", letters[i].Cause, cause)
		}
	}
}

func TestEmptyPartitionDoesNotStallWindows(t *testing.T) {
	for _, tasks := range []int{1, 2, 4} {
		sim := start(t, countTens(nil), topotest.Topic("in", 2), topotest.Tasks(tasks))
		send(sim, "in", 0, at("a", 1000), at("a", 25_000))
		sim.Drain()
		expect(t, sim, "out")
		wait(sim, topo.DefaultIdleAfter+time.Second)
		expect(t, sim, "out", "a 0 10000 1")
	}
}

func TestSilenceGivesAProvisionalResultOnce(t *testing.T) {
	var printed strings.Builder
	sim := start(t, countTens(func(r counted) {
		writeLines(r.Provisional(), "provisional")
		r.PrintTo(&printed)
	}))
	now := topotest.Start.UnixMilli()
	send(sim, "in", 0, at("a", now))
	wait(sim, 9*time.Second)
	expect(t, sim, "provisional")
	wait(sim, time.Minute)
	sim.Crash()
	wait(sim, time.Minute)
	expect(t, sim, "provisional", line("a", now, now+10_000, 1))
	expect(t, sim, "out")

	send(sim, "in", 0, at("a", now+1), at("", now+20_000))
	sim.Drain()
	expect(t, sim, "out", line("a", now, now+10_000, 2))
	const window = "[2030-01-01T00:00:00Z, 2030-01-01T00:00:10Z) "
	if want := window + "a 1 (provisional)\n" + window + "a 2\n"; printed.String() != want {
		t.Errorf("printed %q, want %q", printed.String(), want)
	}
}

func TestSilenceShowsEverySlidingWindowAndSession(t *testing.T) {
	for w, want := range map[flow.Window][]string{
		flow.Sliding(20*time.Second, 10*time.Second): {"a -10000 10000 1", "a 0 20000 2", "a 10000 30000 1"},
		flow.Session(15 * time.Second):               {"a 1000 26000 2"},
	} {
		sim := start(t, func(b *topo.Builder) {
			results := keyed(read(b, "in")).Window(w).Count("count")
			writeLines(results.Provisional(), "provisional")
			writeLines(results, "out")
		})
		send(sim, "in", 0, at("a", 1000), at("a", 11_000))
		wait(sim, time.Minute)
		closed := topotest.Read[string](sim, "out")
		expect(t, sim, "provisional", want[len(closed):]...)
	}
}

func TestFollowClockLetsSilenceCloseWindows(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		writeLines(keyed(read(b, "in").FollowClock()).Window(flow.Tumbling(10*time.Second)).Count("count"), "out")
	})
	now := topotest.Start.UnixMilli()
	send(sim, "in", 0, at("a", now))
	wait(sim, 30*time.Second)
	expect(t, sim, "out", line("a", now, now+10_000, 1))
}

func TestEarlyResults(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		results := keyed(read(b, "in")).Window(flow.Tumbling(time.Hour).Early(time.Second)).Count("count")
		writeLines(results.Provisional(), "early")
	})
	now := topotest.Start.UnixMilli()
	send(sim, "in", 0, at("a", now), at("a", now))
	wait(sim, 3*time.Second)
	send(sim, "in", 0, at("a", now))
	wait(sim, 3*time.Second)
	expect(t, sim, "early", line("a", now, now+3_600_000, 2), line("a", now, now+3_600_000, 3))
}

func TestFarFutureTimestampIsSetAside(t *testing.T) {
	sim := start(t, countTens(nil))
	now := topotest.Start.UnixMilli()
	send(sim, "in", 0, at("a", now), at("a", time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()))
	sim.Drain()
	send(sim, "in", 0, at("a", now+1000), at("", now+20_000))
	sim.Drain()
	expect(t, sim, "out", line("a", now, now+10_000, 2))
	expectLetters(t, sim, "ahead of the clock")
}

func TestFastSenderDoesNotMakeASlowOneLate(t *testing.T) {
	sim := start(t, countTens(nil), topotest.Topic("in", 2))
	send(sim, "in", 0, at("a", 100_000))
	sim.Drain()
	send(sim, "in", 1, at("a", 1000), at("", 50_000))
	sim.Drain()
	expect(t, sim, "out", "a 0 10000 1")
	expectLetters(t, sim)
}

func TestEventTimeSurvivesEdges(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		regrouped := flow.KeyBy(flow.From(read(b, "in")).Rebalance("spread"), event.n).Distinct("distinct", 0)
		writeLines(keyed(regrouped).Window(flow.Tumbling(10*time.Second)).Count("count"), "out")
	})
	then := topotest.Start.Add(-time.Hour).UnixMilli()
	send(sim, "in", 0, at("a", then), at("", then+20_000))
	sim.Drain()
	expect(t, sim, "out", line("a", then, then+10_000, 1))
}

func TestLateTupleIsHandledOnce(t *testing.T) {
	for _, stream := range []bool{false, true} {
		sim := start(t, countTens(func(r counted) {
			if stream {
				writeLines(r.Late(), "late")
			}
		}))
		send(sim, "in", 0, at("a", 25_000))
		sim.Drain()
		send(sim, "in", 0, at("a", 1000))
		sim.Drain()
		sim.Crash()
		send(sim, "in", 0, at("", 50_000))
		wait(sim, time.Minute)
		if expect(t, sim, "out", "a 20000 30000 1"); stream {
			expect(t, sim, "late", fmt.Sprint(at("a", 1000)))
			expectLetters(t, sim)
		} else {
			expectLetters(t, sim, "it is late")
		}
	}
}

func TestLateTupleTakesItsPlaceInTheOpenSlidingWindows(t *testing.T) {
	digits := flow.Aggregator[event, int64, int64]{Add: func(n *int64, e event) { *n = *n*10 + e.N }, Merge: func(n *int64, later int64) {
		for rest := later; rest > 0; rest /= 10 {
			*n *= 10
		}
		*n += later
	}}
	sim := start(t, func(b *topo.Builder) {
		writeLines(flow.AggregateWindows(keyed(read(b, "in")).Window(flow.Sliding(40*time.Second, 10*time.Second)), "digits", digits), "out")
	})
	digit := func(n, second int64) event { return event{Key: "a", N: n, At: second * 1000} }
	for _, e := range []event{digit(1, 5), digit(2, 25), digit(3, 45), at("", 51_000), digit(4, 35), digit(5, 15), at("", 200_000)} {
		send(sim, "in", 0, e)
		sim.Drain()
	}
	var want []string
	for i, n := range []int64{1, 1, 12, 12, 23, 243, 43, 3} {
		want = append(want, line("a", int64(i-3)*10_000, int64(i+1)*10_000, n))
	}
	expect(t, sim, "out", want...)
	expectLetters(t, sim, "still open", "it is late")
}

func TestCombinedLateTuplesCountInTheOpenSlidingWindows(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		writeLines(keyed(read(b, "in")).Window(flow.Sliding(20*time.Second, 10*time.Second)).Count("count"), "out")
	}, topotest.Topic("in", 2))
	send(sim, "in", 0, at("", 15_000))
	wait(sim, time.Minute)
	send(sim, "in", 1, at("a", 1000), at("a", 2000))
	sim.Drain()
	send(sim, "in", 0, at("", 90_000))
	wait(sim, time.Minute)
	expect(t, sim, "out", "a 0 20000 2")
	expectLetters(t, sim, "had been idle, and it counts only")
}

func TestTuplesOfASenderThatWasIdleAreNotDroppedUnseen(t *testing.T) {
	sim := start(t, countTens(nil), topotest.Topic("in", 2))
	send(sim, "in", 0, at("a", 25_000))
	wait(sim, time.Minute)
	send(sim, "in", 1, at("a", 1000), at("a", 2000))
	sim.Drain()
	expectLetters(t, sim, "aggregate of late tuples")
}

func TestAWindowClosedByTheEndOfInputMakesNoLiveTupleLate(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		history := readTopics(b, topo.Topics{Names: []string{"history"}, Bounded: true})
		days := keyed(history).Window(flow.Daily(time.UTC)).Count("days")
		closed := flow.Map(days, func(r flow.Result[string, int64]) event { return event{Key: "history"} })
		writeLines(keyed(closed.Union("both", read(b, "in"))).Window(flow.Tumbling(10*time.Second)).Count("count"), "out")
	})
	now := sim.Now().UnixMilli()
	send(sim, "history", 0, at("a", now))
	send(sim, "in", 0, at("a", now))
	wait(sim, time.Minute)
	send(sim, "in", 0, at("a", now+60_000), at("a", now+80_000))
	wait(sim, time.Minute)
	expect(t, sim, "out", fmt.Sprint("a ", now, now+10_000, 1), fmt.Sprint("a ", now+60_000, now+70_000, 1))
	expectLetters(t, sim)
}

func TestAllowedLatenessKeepsAWindowOpen(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		writeLines(keyed(read(b, "in")).Window(flow.Tumbling(10*time.Second).AllowLateness(20*time.Second)).Count("count"), "out")
	})
	for _, e := range []event{at("a", 1000), at("", 29_999+disorder), at("a", 2000), at("", 30_000+disorder), at("a", 3000)} {
		send(sim, "in", 0, e)
		sim.Drain()
	}
	expect(t, sim, "out", "a 0 10000 2")
	expectLetters(t, sim, "it is late")
}

// The second window adds up the first, so it would show a provisional result that was counted.
func TestOutageGivesTheSameClosedWindows(t *testing.T) {
	const minute, minutes = 60_000, 80
	origin := topotest.Start.UnixMilli()
	var perMinute, perTen []string
	for m := int64(0); m < minutes; m++ {
		perMinute = append(perMinute, line("a", origin+m*minute, origin+(m+1)*minute, 4))
		if m%10 == 0 {
			perTen = append(perTen, line("a", origin+m*minute, origin+(m+10)*minute, 40))
		}
	}
	for _, tasks := range []int{1, 2, 3} {
		sim := start(t, func(b *topo.Builder) {
			first := keyed(read(b, "in")).Window(flow.Tumbling(time.Minute)).Count("minutes")
			writeLines(first, "minutes")
			writeLines(first.Provisional(), "provisional")
			type result = flow.Result[string, int64]
			second := flow.KeyBy(first, func(r result) string { return r.Key }).Window(flow.Tumbling(10 * time.Minute))
			writeLines(flow.AggregateWindows(second, "tens", flow.Sum(func(r result) int64 { return r.Value })), "tens")
		}, topotest.Topic("in", 2), topotest.Tasks(tasks))
		produce := func(partition int, from, to int64) {
			for half := from; half < to; half++ {
				send(sim, "in", partition, at("a", origin+half*minute/2))
			}
		}
		for half := range int64(11) {
			produce(0, half, half+1)
			produce(1, half, half+1)
			sim.Advance(30 * time.Second)
		}
		wait(sim, 80*time.Minute)
		if got := topotest.Read[string](sim, "provisional"); len(got) == 0 || got[len(got)-1] != line("a", origin+5*minute, origin+6*minute, 2) {
			t.Fatalf("provisional results = %q, want the sixth minute last, half full", got)
		}
		produce(0, 11, 2*minutes+1+1)
		wait(sim, 3*time.Second)
		produce(1, 11, 2*minutes+1+1)
		sim.Drain()
		expect(t, sim, "minutes", perMinute...)
		expect(t, sim, "tens", perTen...)
		expectLetters(t, sim)
	}
}

func TestSourceFarAheadIsPaused(t *testing.T) {
	const events = 2000
	sim := start(t, countTens(nil), topotest.Topic("in", 2), topotest.Small())
	var want []string
	for i := range int64(events) {
		send(sim, "in", 0, at("a", i*10_000))
		want = append(want, line("a", i*10_000, (i+1)*10_000, 1))
	}
	send(sim, "in", 0, at("", events*20_000))
	send(sim, "in", 1, at("", 0))
	sim.Drain()
	if n := sim.StateEntries(); n == 0 || n > events/10 {
		t.Fatalf("%d entries of state, want a few of the %d windows", n, events)
	}
	send(sim, "in", 1, at("", events*20_000))
	sim.Drain()
	expect(t, sim, "out", want...)
}

func TestSlidingWindowCostsFewMerges(t *testing.T) {
	const seconds = 7200
	var adds, merges int
	sim := start(t, func(b *topo.Builder) {
		w := keyed(readTopics(b, topo.Topics{Names: []string{"in"}, Bounded: true})).Window(flow.Sliding(time.Hour, time.Second))
		writeLines(flow.AggregateWindows(w, "count", flow.Aggregator[event, int64, int64]{
			Add:   func(n *int64, _ event) { *n++; adds++ },
			Merge: func(n *int64, more int64) { *n += more; merges++ }}), "out")
	})
	for i := range int64(seconds) {
		send(sim, "in", 0, at("a", i*1000))
	}
	sim.Drain()
	if windows := len(sim.Records("out")); windows != seconds+3599 || adds != seconds || merges > 3*windows {
		t.Errorf("%d windows took %d adds and %d merges", windows, adds, merges)
	}
}

func TestSilenceShowsSlidingWindowsInFewMerges(t *testing.T) {
	const seconds, size = 900, 600
	merges := 0
	sim := start(t, func(b *topo.Builder) {
		w := keyed(read(b, "in")).Window(flow.Sliding(size*time.Second, time.Second))
		writeLines(flow.AggregateWindows(w, "count", flow.Aggregator[event, int64, int64]{
			Add:   func(n *int64, _ event) { *n++ },
			Merge: func(n *int64, more int64) { *n += more; merges++ }}).Provisional(), "provisional")
	})
	for i := range int64(seconds) {
		send(sim, "in", 0, at("a", i*1000))
	}
	sim.Drain()
	merges = 0
	wait(sim, time.Minute)
	if windows := len(sim.Records("provisional")); windows != size+1 || merges > 4*windows {
		t.Errorf("%d windows took %d merges", windows, merges)
	}
}

// Each silence must show every open window as it then is, whatever earlier ones and closed windows have left in state.
func TestProvisionalSlidingResultsMatchTheirTwin(t *testing.T) {
	trials(t, *seeds, func(r *trial) {
		slide, lateness := 10*(1+r.Int64N(3)), 100*r.Int64N(4)
		size := slide + 10*(1+r.Int64N(12))
		sim := start(r.t, func(b *topo.Builder) {
			w := flow.Sliding(time.Duration(size)*time.Millisecond, time.Duration(slide)*time.Millisecond).AllowLateness(time.Duration(lateness) * time.Millisecond)
			write(flow.AggregateWindows(keyed(read(b, "in")).Window(w), "sum", flow.Sum(event.n)).Updates(), "updates")
		})
		want, now := map[int64]int64{}, int64(10_000)
		for range 6 {
			for range 1 + r.IntN(25) {
				if now += r.Int64N(20); r.IntN(20) == 0 {
					now += r.Int64N(2 * size)
				}
				e := event{Key: "a", N: 1 + r.Int64N(1<<40), At: now - r.Int64N(disorder)}
				send(sim, "in", 0, e)
				for from := e.At / slide * slide; from+size > e.At; from -= slide {
					want[from] += e.N
				}
			}
			wait(sim, 30*time.Second)
			got := map[int64]int64{}
			for _, u := range topotest.Read[flow.Update[string, int64]](sim, "updates") {
				got[u.Start.UnixMilli()] = u.Value
			}
			if !maps.Equal(got, want) {
				r.t.Fatalf("the latest results are\n%v\nwant\n%v", got, want)
			}
		}
		send(sim, "in", 0, at("", now+10_000))
		r.sim = sim
		r.expectNoState()
	})
}

func TestTupleThatAChainedBoltRejectsDoesNotMoveTime(t *testing.T) {
	events := []event{at("a", 1000), at("bad", 50_000), at("a", 2000), at("", 20_000)}
	for name, open := range map[string]func(*topo.Builder) topo.Source[event]{
		"source": func(b *topo.Builder) topo.Source[event] { return read(b, "in") },
		"spout": func(b *topo.Builder) topo.Source[event] {
			return flow.Values(b, "values", events...).EventTime(event.time)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim := start(t, func(b *topo.Builder) {
				checked := topo.AddBolt(b, "check", func(task *topo.Task) (topo.BoltFunc[event, event], error) {
					return func(_ context.Context, e event, out topo.Out[event]) error {
						if e.Key == "bad" || task.Late(0) {
							return topo.Bad(errors.New("refused " + e.Key))
						}
						out.Emit(e)
						return nil
					}, nil
				}, topo.Chain(open(b))).UsesTime()
				writeLines(keyed(checked).Window(flow.Tumbling(10*time.Second)).Count("count"), "out")
			})
			for _, e := range events {
				send(sim, "in", 0, e)
				sim.Drain()
			}
			expect(t, sim, "out", "a 0 10000 2")
			expectLetters(t, sim, "refused bad")
		})
	}
}

func TestLookupsTableHasNoSayInTime(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		found := flow.Lookup(keyed(read(b, "in")), keyed(read(b, "rows")).Table(nil), "lookup", flow.Inner, func(e event, _ *event) event { return e })
		writeLines(keyed(found).Window(flow.Tumbling(10*time.Second)).Count("count"), "out")
	})
	send(sim, "rows", 0, event{Key: "a", Undated: true})
	sim.Drain()
	send(sim, "in", 0, at("a", 1000))
	wait(sim, time.Minute)
	send(sim, "rows", 0, at("a", 500_000))
	wait(sim, time.Minute)
	expect(t, sim, "out")

	send(sim, "rows", 0, at("b", 0))
	send(sim, "in", 0, at("a", 2000), at("", 20_000))
	sim.Drain()
	expect(t, sim, "out", "a 0 10000 2")
	expectLetters(t, sim)
}

func TestABoltHearsOfWatermarksAndSilence(t *testing.T) {
	type bolt = topo.BoltFunc[event, string]
	var marks []int64
	silences := 0
	sim := start(t, func(b *topo.Builder) {
		n := topo.AddBolt(b, "listen", topo.Func(func(context.Context, event, topo.Out[string]) error { return nil }), topo.Shuffle(read(b, "in"))).Tasks(1)
		topo.AddInput(n, topo.Watermarks(), func(_ bolt, _ context.Context, at time.Time, _ topo.Out[string]) error {
			marks = append(marks, at.UnixMilli())
			return nil
		})
		topo.AddInput(n, topo.Silences(), func(bolt, context.Context, time.Time, topo.Out[string]) error {
			silences++
			return nil
		})
	}, topotest.Topic("in", 1))
	send(sim, "in", 0, at("a", 1000))
	if sim.Drain(); !slices.Contains(marks, 1000-disorder) || silences > 0 {
		t.Errorf("watermarks %v and %d silences", marks, silences)
	}
	for range 3 {
		sim.Advance(time.Minute)
	}
	if silences == 0 {
		t.Error("no silence was heard")
	}
}
