package flow_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type group struct {
	start, end int64
	events     []event
}

// A shape is a window, and its naive twin for the events of one key.
type shape struct {
	window     flow.Window
	cut        func([]event) []group
	from, unit int64
	counted    bool
	slides     bool
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func sliding(size, slide int64) shape {
	return shape{window: flow.Sliding(ms(size), ms(slide)), from: -600, unit: 5, slides: true, cut: func(events []event) (groups []group) {
		events = byTime(events)
		for start := (events[0].At-size)/slide*slide - slide; start <= events[len(events)-1].At; start += slide {
			inside := slices.DeleteFunc(slices.Clone(events), func(e event) bool {
				return e.At < start || e.At >= start+size || e.Late && e.Watermark >= start+size
			})
			if len(inside) > 0 {
				groups = append(groups, group{start, start + size, inside})
			}
		}
		return groups
	}}
}

func sessions(gap int64) shape {
	return shape{window: flow.Session(ms(gap)), from: -600, unit: 5, cut: func(events []event) (groups []group) {
		for _, e := range byTime(events) {
			if len(groups) == 0 || e.At >= groups[len(groups)-1].end {
				groups = append(groups, group{start: e.At})
			}
			last := &groups[len(groups)-1]
			last.end, last.events = e.At+gap, append(last.events, e)
		}
		return groups
	}}
}

func daily(t *testing.T, name string, around time.Time) shape {
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	const step = 30 * 60_000
	date := func(at int64) int { return time.UnixMilli(at).In(zone).YearDay() }
	return shape{window: flow.Daily(zone), from: around.Add(-48 * time.Hour).UnixMilli(), unit: step, cut: func(events []event) (groups []group) {
		for _, e := range byTime(events) {
			if len(groups) == 0 || e.At >= groups[len(groups)-1].end {
				g := group{start: e.At / step * step, end: e.At / step * step}
				for date(g.start-1) == date(e.At) {
					g.start -= step
				}
				for date(g.end) == date(e.At) {
					g.end += step
				}
				groups = append(groups, g)
			}
			last := &groups[len(groups)-1]
			last.events = append(last.events, e)
		}
		return groups
	}}
}

func counts(size, slide int) shape {
	zero := time.Time{}.UnixMilli()
	return shape{window: flow.SlidingCount(size, slide), from: -600, unit: 5, counted: true, cut: func(events []event) (groups []group) {
		for end := slide; end-slide < len(events); end += slide {
			groups = append(groups, group{zero, zero, events[max(end-size, 0):min(end, len(events))]})
		}
		return groups
	}}
}

func timeShapes(t *testing.T) map[string]func(*trial) shape {
	day := func(y int, m time.Month, d int) time.Time { return time.Date(y, m, d, 0, 0, 0, 0, time.UTC) }
	days := []shape{daily(t, "Europe/Berlin", day(2024, 3, 31)), daily(t, "Europe/Berlin", day(2024, 10, 27)),
		daily(t, "America/Sao_Paulo", day(2018, 11, 4)), daily(t, "America/Havana", day(2023, 11, 5))}
	return map[string]func(*trial) shape{
		"tumbling": func(r *trial) shape { size := 10 * (1 + r.Int64N(10)); return sliding(size, size) },
		"sliding":  func(r *trial) shape { slide := 5 * (1 + r.Int64N(6)); return sliding(slide+5*(1+r.Int64N(30)), slide) },
		"session":  func(r *trial) shape { return sessions(5 * (1 + r.Int64N(12))) },
		"daily":    func(r *trial) shape { return days[r.IntN(len(days))] },
	}
}

func sum(events []event) (total int64) {
	for _, e := range events {
		total += e.N
	}
	return total
}

// sumWindows adds up N in one of the ways that take different paths: combined, in panes, in a growing accumulator, or buffered.
func sumWindows(way int, w flow.Windowed[string, event]) flow.Results[string, event, int64] {
	switch way {
	case 0, 1:
		return flow.AggregateWindows(w, "sum", flow.Sum(event.n))
	case 2:
		return flow.AggregateWindows(w, "sum", flow.Fold(int64(0), func(total int64, e event) int64 { return total + e.N }))
	}
	return flow.AggregateWindows(w, "sum", flow.Aggregator[event, []event, int64]{Commutative: way == 3, Result: sum,
		Add:   func(all *[]event, e event) { *all = append(*all, e) },
		Merge: func(all *[]event, more []event) { *all = append(*all, more...) }})
}

func TestWindowsMatchTheirTwin(t *testing.T) {
	shapes := timeShapes(t)
	shapes["count"] = func(r *trial) shape { slide := 1 + r.IntN(6); return counts(slide+r.IntN(2)*r.IntN(12), slide) }
	for name, choose := range shapes {
		t.Run(name, func(t *testing.T) {
			trials(t, *seeds, func(r *trial) {
				s, stragglers, previews := choose(r), r.IntN(2) == 0, r.IntN(2) == 0
				if r.bounded = r.bounded || s.counted; !s.counted {
					s.window = s.window.AllowLateness(ms(r.Int64N(2) * 10 * s.unit))
				}
				r.run(func(b *topo.Builder) {
					results := sumWindows(r.IntN(5), r.read(b, "in").Window(s.window.Early(time.Second)))
					writeLines(results, "out")
					writeLines(notLate(results), "timely")
					if stragglers {
						writeLate(results.Late(), "in-late")
					}
					if previews {
						writeLines(results.Provisional(), "provisional")
					}
				}, s.from, s.unit, stragglers, "in")
				var want []string
				for key, events := range byKey(r.taken("in", s)) {
					for _, g := range s.cut(events) {
						want = append(want, line(key, g.start, g.end, sum(g.events)))
					}
				}
				expect(r.t, r.sim, "out", want...)
				expect(r.t, r.sim, "timely", want...)
				r.expectNoState()
			})
		})
	}
}

// notLate passes tuples over an edge, and drops those behind the watermark. Nothing that a step emits should be.
func notLate[T any](src topo.Source[T]) topo.Source[T] {
	return topo.AddBolt(src.Stream().Builder(), "timely", func(t *topo.Task) (topo.BoltFunc[T, T], error) {
		return func(_ context.Context, v T, out topo.Out[T]) error {
			if r, ok := any(v).(flow.Result[string, int64]); !t.Late(0) || ok && r.End.IsZero() { // a count window passes lateness on
				out.Emit(v)
			}
			return nil
		}, nil
	}, topo.Forward(src)).UsesTime()
}

func pair(l, r *event) string {
	text := func(e *event) string {
		if e == nil {
			return "none"
		}
		return fmt.Sprint(e.N)
	}
	return text(l) + " " + text(r)
}

func naiveJoin(kind flow.JoinKind, left, right []event, match func(l, r event) bool) (pairs []string) {
	matched := map[event]bool{}
	for _, l := range left {
		for _, r := range right {
			if l.Key == r.Key && match(l, r) {
				pairs, matched[l], matched[r] = append(pairs, pair(&l, &r)), true, true
			}
		}
		if !matched[l] && kind != flow.Inner {
			pairs = append(pairs, pair(&l, nil))
		}
	}
	for _, r := range right {
		if !matched[r] && kind == flow.Outer {
			pairs = append(pairs, pair(nil, &r))
		}
	}
	return pairs
}

func writeJoin(j flow.Joined[event, event, string]) {
	write(notLate(j), "out")
	writeLate(j.LateLeft(), "left-late")
	writeLate(j.LateRight(), "right-late")
}

func TestWindowJoinsMatchTheirTwin(t *testing.T) {
	for name, choose := range timeShapes(t) {
		t.Run(name, func(t *testing.T) {
			trials(t, *seeds/2, func(r *trial) {
				s, kind := choose(r), flow.JoinKind(r.IntN(3))
				r.run(func(b *topo.Builder) {
					writeJoin(flow.WindowJoin(r.read(b, "left"), r.read(b, "right"), "join", s.window, kind,
						func(w flow.Span, l, r *event) string { return fmt.Sprint(w.Start.UnixMilli(), " ", pair(l, r)) }))
				}, s.from, s.unit, true, "left", "right")
				left, want := r.taken("left", s), []string{}
				isLeft := func(e event) bool { return slices.Contains(left, e) }
				for _, events := range byKey(append(r.taken("right", s), left...)) {
					for _, g := range s.cut(events) {
						ls := slices.DeleteFunc(slices.Clone(g.events), func(e event) bool { return !isLeft(e) })
						for _, p := range naiveJoin(kind, ls, slices.DeleteFunc(g.events, isLeft), func(_, _ event) bool { return true }) {
							want = append(want, fmt.Sprint(g.start, " ", p))
						}
					}
				}
				expect(r.t, r.sim, "out", want...)
				r.expectNoState()
			})
		})
	}
}

func TestIntervalJoinMatchesItsTwin(t *testing.T) {
	trials(t, 2**seeds, func(r *trial) {
		from, kind := 5*(r.Int64N(30)-20), flow.JoinKind(r.IntN(3))
		to := from + 5*r.Int64N(20)
		r.run(func(b *topo.Builder) {
			writeJoin(flow.IntervalJoin(r.read(b, "left"), r.read(b, "right"), "join", ms(from), ms(to), kind, pair))
		}, -600, 5, true, "left", "right")
		expect(r.t, r.sim, "out", naiveJoin(kind, r.onTime("left"), r.onTime("right"),
			func(l, r event) bool { return r.At >= l.At+from && r.At <= l.At+to })...)
		r.expectNoState()
	})
}

func TestTableJoinMatchesItsTwin(t *testing.T) {
	deletes := func(e event) bool { return e.N%5 == 0 }
	trials(t, *seeds, func(r *trial) {
		kind := flow.JoinKind(r.IntN(2))
		r.run(func(b *topo.Builder) {
			writeJoin(flow.TableJoin(r.read(b, "left"), r.read(b, "right").Table(deletes), "join", kind,
				func(e event, row *event) string { return pair(&e, row) }))
		}, -600, 5, false, "left", "right")
		asOf := func(key string, at int64) (current event) {
			for _, row := range byTime(r.events["right"]) {
				if row.Key == key && row.At <= at {
					current = row
				}
			}
			return current
		}
		expect(r.t, r.sim, "out", naiveJoin(kind, r.events["left"], r.events["right"],
			func(l, row event) bool { return row == asOf(l.Key, l.At) && !deletes(row) })...)
		if n := r.sim.StateEntries(); n > 4 {
			r.t.Errorf("%d entries of state are left for 4 keys", n)
		}
	})
}

func TestClockWindowsMatchTheirTwin(t *testing.T) {
	shapes := timeShapes(t)
	delete(shapes, "daily")
	for name, choose := range shapes {
		t.Run(name, func(t *testing.T) {
			trials(t, *seeds/4, func(r *trial) {
				s := choose(r)
				sim := start(r.t, func(b *topo.Builder) {
					writeLines(sumWindows(r.IntN(5), keyed(read(b, "in")).Window(s.window.ByClock())), "out")
				})
				var events []event
				for range 40 {
					e := event{Key: fmt.Sprint("k", r.IntN(3)), N: r.Int64N(1 << 40), Undated: true}
					send(sim, "in", 0, e)
					e.At = sim.Now().UnixMilli()
					events = append(events, e)
					sim.Shake(r.Rand, 40)
					sim.Advance(ms(5 * r.Int64N(5)))
				}
				sim.Advance(time.Second)
				var want []string
				for key, events := range byKey(events) {
					for _, g := range s.cut(events) {
						want = append(want, line(key, g.start, g.end, sum(g.events)))
					}
				}
				expect(r.t, sim, "out", want...)
			})
		})
	}
}

func TestRunningAggregatesMatchTheirTwin(t *testing.T) {
	trials(t, *seeds/4, func(r *trial) {
		r.run(func(b *topo.Builder) {
			k := r.read(b, "in")
			writeLines(notLate(k.Count("count")), "count")
			writeLines(flow.Aggregate(k, "sum", flow.Sum(event.n)), "sum")
			writeLines(flow.Aggregate(k, "min", flow.Min(event.n)), "min")
			writeLines(flow.Aggregate(k, "max", flow.Max(event.n)), "max")
			writeLines(k.Reduce("last", func(_, e event) event { return e }), "last")
			writeLines(flow.Aggregate(k, "top", flow.Top(3, func(a, b event) int { return int(a.N - b.N) })), "top")
			writeLines(k.Distinct("distinct", 0), "distinct")
		}, 0, 5, false, "in")
		want := map[string][]string{}
		for key, events := range byKey(r.events["in"]) {
			want["distinct"] = append(want["distinct"], fmt.Sprint(events[0]))
			for i, e := range events {
				ranked := slices.SortedFunc(slices.Values(events[:i+1]), func(a, b event) int { return int(b.N - a.N) })
				for topic, value := range map[string]any{"count": i + 1, "sum": sum(ranked), "min": ranked[i].N, "max": ranked[0].N, "last": e, "top": ranked[:min(i+1, 3)]} {
					want[topic] = append(want[topic], fmt.Sprintf("%s %+v", key, value))
				}
			}
		}
		for topic, lines := range want {
			expect(r.t, r.sim, topic, lines...)
		}
	})
}
