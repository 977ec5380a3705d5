package topo_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// An edition is one version of a topology in which numbers are counted twice over: by "count", and then by its chained "seen".
type edition struct {
	count, seen, state, window string
	tasks                      int
	held, noSeen, ttl          bool
	middle                     bool
	renamed                    [][2]string
}

var first = edition{count: "count", seen: "seen", state: "n", window: "1s", tasks: 2}

func (e edition) with(change func(*edition)) edition {
	change(&e)
	return e
}

func counted[K any, V int32 | int64](e edition, key func(int) K) *topo.Topology {
	return topo.Define("test", "", func(b *topo.Builder) {
		numbers := readInts(b)
		if e.middle {
			numbers = topo.AddBolt(b, "middle", topo.Func(pass[int]), topo.Shuffle(numbers))
		}
		var counts topo.Source[string] = topo.AddBolt(b, e.count, func(t *topo.Task) (topo.BoltFunc[int, string], error) {
			t.PauseInput(e.held)
			n := topo.KeyedValue[V](t, e.state, topo.TTL(map[bool]time.Duration{true: time.Hour}[e.ttl]))
			return func(_ context.Context, _ int, out topo.Out[string]) error {
				*n.Edit()++
				out.Emit(fmt.Sprint(n.Get()))
				return nil
			}, nil
		}, topo.Fields(numbers, key)).Tasks(e.tasks).Pin("window", e.window)
		if !e.noSeen {
			counts = topo.AddBolt(b, e.seen, func(t *topo.Task) (topo.BoltFunc[string, string], error) {
				seen := topo.TaskValue[int](t, "all")
				return func(_ context.Context, count string, out topo.Out[string]) error {
					*seen.Edit()++
					out.Emit(fmt.Sprint(count, " of ", seen.Get()))
					return nil
				}, nil
			}, topo.Chain(counts))
		}
		writeOut(counts)
		for _, names := range e.renamed {
			b.Renamed(names[0], names[1])
		}
	})
}

// Both keys are the same bytes, and so with the same task.
func byNumber(n int) int             { return n }
func byText(n int) string            { return fmt.Sprintf("\x00\x00\x00\x00\x00\x00\x00%c", n) }
func plain(e edition) *topo.Topology { return counted[int, int64](e, byNumber) }

// started returns a topology that has counted two tuples, and has a third unread.
func started(t *testing.T, e edition) *topotest.Sim {
	sim := topotest.New(t, plain(e))
	topotest.Send(sim, "in", 0, topotest.Start, 7, 7)
	sim.Drain()
	if e.held = true; sim.Deploy(plain(e)) != nil {
		t.Fatal("the same plan was refused")
	}
	topotest.Send(sim, "in", 0, topotest.Start, 7)
	sim.Drain()
	return sim
}

func goesOn(t *testing.T, sim *topotest.Sim, next *topo.Topology, want ...string) {
	t.Helper()
	if err := sim.Deploy(next); err != nil {
		t.Fatal(err)
	}
	for range 2 { // a restart must not lose anything a second time
		topotest.Send(sim, "in", 0, topotest.Start, 7)
		sim.Drain()
		sim.Crash()
	}
	expect(t, topotest.Read[string](sim, "out")[2:], want...)
}

func TestWhatWouldBeLostIsRefusedUntilItIsGivenUp(t *testing.T) {
	for name, c := range map[string]struct {
		next       *topo.Topology
		says, part string
		after      []string
	}{
		"renamed component": {plain(first.with(func(e *edition) { e.count = "tally" })), `Builder.Renamed("count", "tally")`, "count", []string{"1 of 1", "2 of 2"}},
		"task count":        {plain(first.with(func(e *edition) { e.tasks = 3 })), "rescale test --tasks count=3", "count", []string{"1 of 1", "2 of 2"}},
		"key type":          {counted[string, int64](first, byText), "keys of type long and now has string", "count", []string{"1 of 3", "2 of 4"}},
		"window size":       {plain(first.with(func(e *edition) { e.window = "1m" })), `window "1s"`, "count", []string{"1 of 3", "2 of 4"}},
		"renamed state":     {plain(first.with(func(e *edition) { e.state = "m" })), "state n of count is no longer opened", "count/n", []string{"1 of 3", "2 of 4", "3 of 5"}},
		"state type":        {counted[int, int32](first, byNumber), "state n of count cannot read", "count/n", []string{"1 of 3", "2 of 4", "3 of 5"}},
		"renamed operator":  {plain(first.with(func(e *edition) { e.seen = "saw" })), "state seen/all of count", "count/seen/all", []string{"3 of 1", "4 of 2", "5 of 3"}},
		"removed operator":  {plain(first.with(func(e *edition) { e.noSeen = true })), "state seen/all of count", "count/seen/all", []string{"3", "4", "5"}},
		"replaced edge":     {plain(first.with(func(e *edition) { e.middle = true })), "edge in.count is gone", "in.count", []string{"3 of 3", "4 of 4"}},
	} {
		t.Run(name, func(t *testing.T) {
			sim := started(t, first)
			err := fmt.Sprint(sim.Deploy(c.next))
			if !strings.Contains(err, c.says) || !strings.HasSuffix(err, "give-up test "+c.part) || strings.Count(err, "give-up") != 1 {
				t.Fatalf("the refusal is: %s", err)
			}
			sim.GiveUp(c.part)
			goesOn(t, sim, c.next, c.after...)
		})
	}
}

func TestChangesThatLoseNothing(t *testing.T) {
	renamed := edition{count: "tally", seen: "saw", state: "n", window: "1s", tasks: 2, renamed: [][2]string{{"count", "tally"}, {"seen", "saw"}}}
	goesOn(t, started(t, first), plain(renamed), "3 of 3", "4 of 4", "5 of 5")
	goesOn(t, started(t, first.with(func(e *edition) { e.ttl = true })), plain(first), "3 of 3", "4 of 4", "5 of 5")
}

func TestAComponentThatComesBackStartsAfresh(t *testing.T) {
	sim := started(t, first)
	sim.GiveUp("count")
	if err := sim.Deploy(plain(first.with(func(e *edition) { e.count = "tally" }))); err != nil {
		t.Fatal(err)
	}
	if sim.Drain(); sim.Deploy(plain(first)) == nil {
		t.Error("what was given up for one upgrade held for the next")
	}
	sim.GiveUp("tally")
	goesOn(t, sim, plain(first), "1 of 1", "2 of 2")
}

func TestMistakenRenames(t *testing.T) {
	for want, names := range map[string][2]string{"no such component": {"a", "b"}, "stored under that name too": {"in", "count"}, "former name": {"a.b", "count"}} {
		_, err := plain(first.with(func(e *edition) { e.renamed = [][2]string{names} })).Build(topo.Options{})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v gave %v", names, err)
		}
	}
}

func TestOnlyBoltsAreRehearsedUnlessOthersAsk(t *testing.T) {
	var log []string
	note := func(t *topo.Task) {
		log = append(log, fmt.Sprint(t.Component(), " ", t.Context().Err()))
		t.Cleanup(func() { log = append(log, "closed") })
	}
	sink := func(t *topo.Task) (topo.Sink[int], error) { note(t); return nil, nil }
	bolt := func(t *topo.Task) (topo.BoltFunc[int, int], error) { note(t); panic("down") }
	built, err := topo.Define("test", "", func(b *topo.Builder) {
		numbers := topo.AddSpout(b, "spout", func(t *topo.Task) (topo.SpoutFunc[int], error) { note(t); return nil, nil })
		topo.AddBolt(b, "bolt", bolt, topo.Shuffle(numbers))
		topo.AddBolt(b, "shy", bolt, topo.Shuffle(numbers)).Rehearse(false)
		topo.AddSink(b, "sink", sink, topo.Shuffle(numbers))
		topo.AddSink(b, "keen", sink, topo.Shuffle(numbers)).Rehearse(true)
	}).Build(topo.Options{})
	if err != nil {
		t.Fatal(err)
	}
	built.Rehearse()
	expect(t, log, "bolt context canceled", "closed", "keen context canceled", "closed")
	expect(t, built.Plan.Component("bolt").Unrehearsed, "")
	expect(t, built.Plan.Component("keen").Unrehearsed)
}

func keeping[V any](rehearsed bool) *topo.Topology {
	return topo.Define("test", "", func(b *topo.Builder) {
		topo.AddSpout(b, "spout", func(t *topo.Task) (topo.SpoutFunc[int], error) {
			place := topo.TaskValue[V](t, "place")
			return func(context.Context, topo.Out[int]) error { place.Edit(); return io.EOF }, nil
		}).Rehearse(rehearsed)
	})
}

func TestStateThatIsNotRehearsedLosesNoField(t *testing.T) {
	for rehearsed, want := range map[bool]string{false: "would strip (B)", true: "<nil>"} {
		sim := topotest.New(t, keeping[struct{ A, B int }](false), topotest.MayFail())
		sim.Drain()
		if err := sim.Deploy(keeping[struct{ A int }](rehearsed)); err != nil {
			t.Fatal(err)
		}
		if sim.Drain(); !strings.Contains(fmt.Sprint(sim.Err()), want) {
			t.Errorf("the error is %v, want %s", sim.Err(), want)
		}
	}
}

func TestAStateThatIsDroppedCannotBeOpened(t *testing.T) {
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		topo.AddBolt(b, "bolt", func(t *topo.Task) (topo.BoltFunc[int, int], error) {
			t.DropState("n")
			topo.TaskValue[int](t, "n")
			return pass[int], nil
		}, topo.Shuffle(readInts(b)))
	}), topotest.MayFail())
	if sim.Drain(); !strings.Contains(fmt.Sprint(sim.Err()), "every restart would lose it") {
		t.Errorf("the error is %v", sim.Err())
	}
}
