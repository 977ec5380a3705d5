package flow_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func same[T any](v T) T { return v }

func odd(n int) bool { return n%2 == 1 }

func TestStatelessStepsFuse(t *testing.T) {
	var printed strings.Builder
	topology := define(func(b *topo.Builder) {
		words := flow.FlatMap(flow.Values(b, "lines", "a bb", "ccc"), func(line string, out topo.Out[string]) {
			for word := range strings.FieldsSeq(line) {
				out.Emit(word)
			}
		})
		odds, evens := flow.Map(words, func(word string) int { return len(word) }).Split(odd)
		odds.Filter(func(n int) bool { return n > 1 }).PrintTo(&printed)
		writeLines(evens, "evens")
	})
	if built, err := topology.Build(topo.Options{}); err != nil || len(built.Plan.Edges) > 0 {
		t.Fatalf("the steps did not fuse: %v", err)
	}
	sim := topotest.New(t, topology)
	for range 2 {
		sim.Step()
	}
	sim.Crash()
	sim.Drain()
	if expect(t, sim, "evens", "2"); printed.String() != "3\n" || !sim.Ended() {
		t.Errorf("printed %q, ended %v", printed.String(), sim.Ended())
	}
}

func withTask(src topo.Source[int], topic string) {
	writeLines(topo.AddBolt(src.Stream().Builder(), topic+"-task", func(t *topo.Task) (topo.BoltFunc[int, string], error) {
		return func(_ context.Context, n int, out topo.Out[string]) error {
			out.Emit(fmt.Sprint(n, "@", t.Index()))
			return nil
		}, nil
	}, topo.Chain(src)), topic)
}

func TestRegrouping(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		numbers := flow.From(flow.Values(b, "numbers", 1, 2, 3))
		spread := numbers.Rebalance("spread").Tasks(3)
		withTask(spread, "spread")
		withTask(spread.Forward("forward"), "forward")
		withTask(spread.Global("global"), "global")
		withTask(numbers.Broadcast("all"), "all")
		withTask(numbers.Union("union", spread, flow.Values(b, "more", 4)), "union")
	})
	sim.Drain()
	expect(t, sim, "spread", "1@0", "2@1", "3@2")
	expect(t, sim, "forward", "1@0", "2@1", "3@2")
	expect(t, sim, "global", "1@0", "2@0", "3@0")
	expect(t, sim, "all", "1@0", "2@0", "3@0", "1@1", "2@1", "3@1")
	expect(t, sim, "union", "1@0", "2@0", "3@0", "1@0", "2@1", "3@0", "4@0")
}

func TestAddingAFilterKeepsState(t *testing.T) {
	version := func(filters int, w flow.Window) func(*topo.Builder) {
		return func(b *topo.Builder) {
			events := flow.From(read(b, "in"))
			for range filters {
				events = events.Filter(func(e event) bool { return e.N > 0 })
			}
			writeLines(keyed(events).Count("count"), "counts")
			writeLines(keyed(events).Window(w).Count("windows"), "windows")
		}
	}
	sim := start(t, version(0, flow.Tumbling(time.Second)))
	send(sim, "in", 0, at("a", 1), at("a", 2), at("a", 3))
	sim.Drain()
	if err := sim.Deploy(define(version(2, flow.Tumbling(time.Second)))); err != nil {
		t.Fatal(err)
	}
	send(sim, "in", 0, at("a", 4), at("", 5000))
	sim.Drain()
	expect(t, sim, "counts", "a 1", "a 2", "a 3", "a 4")
	expect(t, sim, "windows", "a 0 1000 4")
	if err := sim.Deploy(define(version(2, flow.Tumbling(time.Minute)))); err == nil || !strings.Contains(err.Error(), "tumbling 1s") {
		t.Errorf("changing the window's size gave %v", err)
	}
}

func TestWrongTypeDoesNotCompile(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "build", "./testdata/wrongtype").CombinedOutput()
	if err == nil || strings.Count(string(out), "wrongtype.go:") != 3 {
		t.Errorf("want an error for each of three steps, got %v:\n%s", err, out)
	}
}

func TestMistakesNameTheirStep(t *testing.T) {
	_, err := define(func(b *topo.Builder) {
		k := keyed(read(b, "in"))
		k.Window(flow.Tumbling(0)).Count("empty")
		k.Window(flow.Sliding(time.Second, time.Minute)).Count("gaps")
		k.Window(flow.Window{}).Count("zero")
		k.Window(flow.Daily(nil)).Count("nowhere")
		k.Window(flow.TumblingCount(2).AllowLateness(time.Second)).Count("lenient")
		k.PerBatch().Count("uncut")
		flow.Aggregate(k, "top", flow.Top(0, func(_, _ event) int { return 0 }))
		flow.Aggregate(k, "hollow", flow.Aggregator[event, int, string]{})
		flow.IntervalJoin(k, k, "backwards", time.Second, 0, flow.Inner, pair)
		flow.From(read(b, "source")).Tasks(2)
	}).Build(topo.Options{})
	for name := range strings.FieldsSeq("empty gaps zero nowhere lenient uncut top hollow backwards source") {
		if err == nil || !strings.Contains(err.Error(), name+": ") {
			t.Errorf("nothing is said of %s in: %v", name, err)
		}
	}
}

func TestDistinctForgetsAfterItsTTL(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		writeLines(flow.Map(keyed(read(b, "in")).Distinct("distinct", time.Minute), func(e event) int64 { return e.At }), "out")
	})
	for i := range int64(4) {
		send(sim, "in", 0, at("a", i))
		sim.Advance(40 * time.Second)
		sim.Crash()
	}
	sim.Drain()
	expect(t, sim, "out", "0", "2")
	if n := sim.StateEntries(); n != 0 {
		t.Errorf("%d entries of state are left", n)
	}
}

// A reminder sets one timer of each kind for each tuple, and takes those of a negative N back.
type reminder struct {
	task *topo.Task
	seen *topo.Value[int64]
}

func newReminder(t *topo.Task) (*reminder, error) {
	return &reminder{t, topo.KeyedValue[int64](t, "seen", topo.TTL(time.Hour))}, nil
}

func (r *reminder) Execute(_ context.Context, e event, _ topo.Out[string]) error {
	timer, clock := topo.Timer{Time: e.time().Add(time.Second), Tag: 7}, topo.Timer{Time: r.task.Now().Add(time.Minute)}
	if *r.seen.Edit()++; e.N < 0 {
		r.task.DeleteTimer(timer)
		r.task.DeleteClockTimer(clock)
	} else {
		r.task.SetTimer(timer)
		r.task.SetClockTimer(clock)
	}
	return nil
}

func (r *reminder) OnTimer(_ context.Context, timer topo.Timer, out topo.Out[string]) error {
	out.Emit(fmt.Sprint("event ", topo.CurrentKey[string](r.task), " ", timer.Time.UnixMilli(), " ", timer.Tag))
	return nil
}

func (r *reminder) OnClockTimer(_ context.Context, _ topo.Timer, out topo.Out[string]) error {
	out.Emit(fmt.Sprint("clock ", topo.CurrentKey[string](r.task), " ", r.seen.Get()))
	return nil
}

func TestTimersAndTTLSurviveFaults(t *testing.T) {
	trials(t, *seeds/2, func(r *trial) {
		t := r.t
		sim := start(t, func(b *topo.Builder) { write(flow.Process(keyed(read(b, "in")), "remind", newReminder), "out") })
		send(sim, "in", 0, at("a", 0), at("a", 0), at("b", 10), at("c", 10), event{Key: "c", N: -1, At: 10}, at("", 1000+disorder))
		sim.Shake(r.Rand, 400)
		sim.Advance(59 * time.Second)
		expect(t, sim, "out", "event a 1000 7")
		send(sim, "in", 0, at("", 2000))
		sim.Shake(r.Rand, 400)
		sim.Advance(time.Second)
		expect(t, sim, "out", "event a 1000 7", "event b 1010 7", "clock a 2", "clock b 1")

		sim.Advance(58 * time.Minute)
		send(sim, "in", 0, at("a", 3000))
		sim.Shake(r.Rand, 400)
		sim.Advance(2 * time.Minute)
		send(sim, "in", 0, at("b", 3000), at("", 9000))
		sim.Advance(2 * time.Minute)
		expect(t, sim, "out", "event a 1000 7", "event b 1010 7", "clock a 2", "clock b 1", "event a 4000 7", "event b 4000 7", "clock a 3", "clock b 1")
		if sim.Advance(time.Hour); sim.StateEntries() != 0 {
			t.Errorf("%d entries of state are left", sim.StateEntries())
		}
	})
}

func TestBadResultCostsOnlyItself(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		results := keyed(read(b, "in")).Window(flow.Sliding(3*time.Second, time.Second)).Count("count")
		writeLines(flow.TryMap(results, func(r flow.Result[string, int64]) (flow.Result[string, int64], error) {
			if r.End.UnixMilli() == 2000 {
				return r, topo.Bad(errors.New("unlucky"))
			}
			return r, nil
		}), "out")
	})
	send(sim, "in", 0, at("a", 0), at("", 9000))
	sim.Drain()
	expect(t, sim, "out", "a -2000 1000 1", "a 0 3000 1")
	if expectLetters(t, sim, "unlucky"); sim.StateEntries() != 0 {
		t.Errorf("%d entries of state are left", sim.StateEntries())
	}
}

func TestBadResultDoesNotBlockACountWindow(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		letters := flow.Map(flow.Values(b, "in", at("a", 1), at("!", 2), at("b", 3), at("c", 4), at("d", 5)), event.key)
		pairs := flow.WindowAll(letters, flow.TumblingCount(2)).Reduce("pairs", func(a, b string) string { return a + b })
		writeLines(flow.TryMap(pairs, func(r flow.Result[topo.None, string]) (string, error) {
			if strings.HasPrefix(r.Value, "a") {
				return "", topo.Bad(errors.New("unlucky"))
			}
			return r.Value, nil
		}), "out")
	})
	sim.Drain()
	expect(t, sim, "out", "bc", "d")
	expectLetters(t, sim, "unlucky")
}

func TestWindowAllCollectsInOrderOfTime(t *testing.T) {
	sim := start(t, func(b *topo.Builder) {
		letters := flow.Map(flow.Values(b, "in", at("b", 2), at("a", 1), at("c", 2)).EventTime(event.time), event.key)
		writeLines(flow.AggregateWindows(flow.WindowAll(letters, flow.Tumbling(time.Second)), "all", flow.Collect[string]()).Updates(), "out")
		writeLines(flow.WindowAll(letters, flow.Tumbling(time.Second)).Count("count").Updates(), "out")
		writeLines(flow.WindowAll(letters, flow.TumblingCount(2)).Reduce("pairs", func(a, b string) string { return a + b }).Updates(), "out")
	})
	sim.Drain()
	const window = "[1970-01-01T00:00:00Z, 1970-01-01T00:00:01Z) "
	expect(t, sim, "out", window+"[a b c]", window+"3", "ba", "c")
}

func TestRunTimeRowsAndKeys(t *testing.T) {
	codec, err := avro.Parse(`{"type":"record","name":"Row","fields":[{"name":"k","type":"long"},{"name":"v","type":"long"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	field := func(row any, name string) any { return row.(map[string]any)[name] }
	sim := start(t, func(b *topo.Builder) {
		rows := flow.Map(flow.Values[int64](b, "in", 1, 2, 3), func(n int64) any { return map[string]any{"k": n % 2, "v": n} }).Codec(codec)
		k := flow.KeyBy(rows.Filter(func(any) bool { return true }).Rebalance("spread"), func(row any) any { return field(row, "k") })
		larger := func(a, b any) int { return int(field(a, "v").(int64) - field(b, "v").(int64)) }
		w := k.Window(flow.Session(time.Second))
		writeLines(flow.Map(k.Window(flow.Tumbling(time.Hour)).Count("count"), func(r flow.Result[any, int64]) string { return fmt.Sprintf("%T %v: %d", r.Key, r.Key, r.Value) }), "count")
		writeLines(flow.Map(w.Reduce("max", func(a, b any) any { return slices.MaxFunc([]any{a, b}, larger) }),
			func(r flow.Result[any, any]) any { return field(r.Value, "v") }), "max")
		writeLines(flow.Map(flow.AggregateWindows(w, "top", flow.Top(1, larger)), func(r flow.Result[any, []any]) any { return field(r.Value[0], "v") }), "top")
	})
	sim.Shake(rand.New(rand.NewPCG(1, 1)), 1000)
	sim.Drain()
	expect(t, sim, "count", "int64 1: 2", "int64 0: 1")
	expect(t, sim, "max", "3", "2")
	if expect(t, sim, "top", "3", "2"); sim.StateEntries() != 1 {
		t.Errorf("%d entries of state, want only the spout's", sim.StateEntries())
	}
}

func TestAWindowsKeyMayBeADecimal(t *testing.T) {
	keys := []any{json.Number("1.5"), big.NewRat(1, 4)}
	sim := start(t, func(b *topo.Builder) {
		counts := flow.KeyBy(flow.Values(b, "in", 0, 1, 1), func(i int) any { return keys[i] }).Window(flow.Tumbling(time.Hour)).Count("count")
		writeLines(flow.Map(counts, func(r flow.Result[any, int64]) string { return fmt.Sprint(r.Key, ": ", r.Value) }), "out")
	})
	sim.Drain()
	expect(t, sim, "out", "1.5: 1", "1/4: 2")
}

func TestPrintedTextStaysText(t *testing.T) {
	var printed strings.Builder
	start(t, func(b *topo.Builder) { flow.From(flow.Values(b, "in", "née\t\x1b[2J\nx")).PrintTo(&printed) }).Drain()
	if want := "née\t" + `\u001b[2J\nx` + "\n"; printed.String() != want {
		t.Errorf("printed %q, want %q", printed.String(), want)
	}
}

// The combiner calls the key function some tuples later, and an operator who skips the wrong record loses it.
