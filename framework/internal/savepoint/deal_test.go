package savepoint_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lines(b *topo.Builder, topic string) *topo.Node[*kafka.Reader[string], string] {
	return kafka.Read(b, topic, kafka.Topic(topic), format.Text()).Disorder(time.Second).IdleAfter(1000 * time.Hour)
}

func same(key string) string { return key }

func say[T any](src topo.Source[T], what string) {
	kafka.Write(flow.Map(src, func(v T) string { return fmt.Sprint(what, " ", v) }), "out", format.Text())
}

// A hoarder has each kind of keyed state, with and without a TTL, and timers on both clocks. Keys come from one partition
// each, so all that it says is the same in any run.
type hoarder struct {
	task        *topo.Task
	count, seen *topo.Value[int64]
	recent      *topo.Map[int64, int64]
	pending     *topo.List[int64]
}

func newHoarder(t *topo.Task) (*hoarder, error) {
	return &hoarder{t, topo.KeyedValue[int64](t, "count"), topo.KeyedValue[int64](t, "seen", topo.TTL(90*time.Second)),
		topo.KeyedMap[int64, int64](t, "recent", topo.TTL(150*time.Second)), topo.KeyedList[int64](t, "pending", topo.TTL(150*time.Second))}, nil
}

func (h *hoarder) Execute(_ context.Context, key string, out topo.Out[string]) error {
	*h.count.Edit()++
	*h.seen.Edit()++
	*h.recent.Edit(h.count.Get() % 5)++
	if h.pending.Append(h.count.Get()); h.pending.Len() > 3 {
		h.pending.DropFirst(1)
	}
	h.task.SetTimer(topo.Timer{Time: h.task.EventTime().Add(20 * time.Second), Tag: h.count.Get()})
	h.task.SetClockTimer(topo.Timer{Time: h.task.Now().Add(100 * time.Second), Tag: -h.count.Get()})
	out.Emit(fmt.Sprint(key, " ", h.count.Get(), h.seen.Get(), maps.Collect(h.recent.All()), slices.Collect(h.pending.All())))
	return nil
}

func (h *hoarder) onTimer(_ context.Context, timer topo.Timer, out topo.Out[string]) error {
	out.Emit(fmt.Sprint(topo.CurrentKey[string](h.task), " timer ", timer, h.count.Get() >= timer.Tag))
	return nil
}

var everything = topo.Define("everything", "", func(b *topo.Builder) {
	keys := lines(b, "in")
	hoard := topo.AddBolt(b, "hoard", newHoarder, topo.Fields(keys, same))
	topo.AddInput(hoard, topo.Timers(), (*hoarder).onTimer)
	topo.AddInput(hoard, topo.ClockTimers(), (*hoarder).onTimer)
	say(hoard, "hoard")
	sliding := flow.KeyBy(keys, same).Window(flow.Sliding(15*time.Second, 5*time.Second)).Count("sliding")
	say(sliding, "sliding")
	say(flow.KeyBy(sliding, func(r flow.Result[string, int64]) int64 { return r.Value }).Window(flow.Tumbling(10*time.Second)).Count("sizes"), "sizes")
	say(flow.KeyBy(keys, same).Window(flow.Session(4*time.Second)).Count("sessions"), "sessions")
	say(flow.KeyBy(flow.From(keys).Forward("forward"), same).Window(flow.Tumbling(3*time.Minute).ByClock()).Count("clock"), "clock")
	table := flow.KeyBy(lines(b, "table"), same).Table(nil)
	say(flow.Lookup(flow.KeyBy(keys, same), table, "lookup", flow.Inner, func(key string, _ *string) string { return key }), "lookup")
	say(flow.Iterate(keys, "loop", func(loop flow.Stream[string]) (again, done flow.Stream[string]) {
		return flow.Map(loop, func(s string) string { return s + "!" }).Split(func(s string) bool { return !strings.HasSuffix(s, "!!") })
	}), "loop")
})

func send(s *topotest.Sim, topic string, partition, second int, text string) {
	s.Produce(topo.Record{Topic: topic, Partition: partition, Time: topotest.Start.Add(time.Duration(second-3600) * time.Second), Value: []byte(text)})
}

func output(s *topotest.Sim) (texts []string) {
	for _, r := range s.Records("out") {
		texts = append(texts, string(r.Value))
	}
	slices.Sort(texts)
	return texts
}

func runEverything(t *testing.T, seed uint64, disturb func(*topotest.Sim)) []string {
	const partitions = 5
	s, rng := topotest.New(t, everything, topotest.Tasks(4), topotest.Topic("in", partitions)), rand.New(rand.NewPCG(seed, 1))
	for key := range 10 {
		send(s, "table", 0, 0, fmt.Sprint("k", key))
	}
	s.Drain()
	for second := 0; second < 60; second++ {
		for range 3 {
			key := rng.IntN(25)
			send(s, "in", key%partitions, second, fmt.Sprint("k", key))
		}
		if second%10 == 9 {
			disturb(s)
			s.Advance(time.Minute)
		}
	}
	for partition := range partitions {
		send(s, "in", partition, 1000, fmt.Sprint("end", partition))
	}
	s.Advance(time.Hour)
	if letters := s.DeadLetters(); len(letters) > 0 {
		t.Errorf("there are dead letters: %+v", letters)
	}
	return output(s)
}

func TestRescalingChangesNoResult(t *testing.T) {
	for seed := range uint64(4) {
		want := runEverything(t, seed, func(*topotest.Sim) {})
		rng := rand.New(rand.NewPCG(seed, 2))
		got := runEverything(t, seed, func(s *topotest.Sim) {
			s.Shake(rng, rng.IntN(1500))
			must(t, s.Rescale(1+rng.IntN(7)))
			if s.Shake(rng, rng.IntN(300)); rng.IntN(2) == 0 {
				must(t, s.Rescale(1+rng.IntN(7), []string{"hoard", "sliding", "in", "lookup"}[rng.IntN(4)]))
			}
		})
		for i := range max(len(got), len(want)) {
			if i >= min(len(got), len(want)) || got[i] != want[i] {
				t.Fatalf("seed %d: %d results, want %d; they part at\n%q\nwant\n%q", seed, len(got), len(want), got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
			}
		}
		for _, kind := range []string{"hoard k1 timer", "sliding", "sizes", "sessions", "clock", "lookup", "loop"} {
			if !slices.ContainsFunc(got, func(line string) bool { return strings.HasPrefix(line, kind) }) {
				t.Errorf("seed %d: there is no result from %s", seed, kind)
			}
		}
	}
}

func TestAClosedWindowStaysClosed(t *testing.T) {
	s := topotest.New(t, topo.Define("closed", "", func(b *topo.Builder) {
		counts := flow.KeyBy(lines(b, "in"), same).Window(flow.Tumbling(10 * time.Second)).Count("count")
		say(flow.Map(counts, func(r flow.Result[string, int64]) string { return fmt.Sprint(r.Key, r.Value) }), "closed")
	}), topotest.Tasks(2))
	send(s, "in", 0, 1, "a")
	send(s, "in", 0, 15, "b")
	s.Drain()
	must(t, s.Rescale(3))
	send(s, "in", 0, 2, "a")
	send(s, "in", 0, 16, "b")
	send(s, "in", 0, 30, "c")
	s.Drain()
	if got, letters := output(s), s.DeadLetters(); !slices.Equal(got, []string{"closed a1", "closed b2"}) || len(letters) != 1 {
		t.Errorf("the results are %q and the dead letters %+v; want each window once, and one tuple late", got, letters)
	}
}

// perTask has a bolt that says what its task's number is when it gets "show", and adds one to it for any other tuple.
func perTask(options ...topo.StateOption) *topo.Topology {
	return topo.Define("per-task", "", func(b *topo.Builder) {
		in := lines(b, "in")
		bolt := topo.AddBolt(b, "bolt", func(t *topo.Task) (topo.BoltFunc[string, int64], error) {
			n := topo.TaskValue[int64](t, "n", options...)
			return func(_ context.Context, text string, out topo.Out[int64]) error {
				if text == "show" {
					out.Emit(n.Get())
				} else {
					*n.Edit() += int64(t.Index() + 1)
				}
				return nil
			}, nil
		}, topo.All(in))
		say(bolt, "n")
	})
}

func TestPerTaskStateFollowsItsRule(t *testing.T) {
	for name, test := range map[string]struct {
		options []topo.StateOption
		tasks   int
		want    string
		refusal error
	}{
		"none":             {nil, 2, "[n 1 n 2 n 3]", savepoint.ErrFixed},
		"none, same count": {nil, 3, "[n 1 n 2 n 3]", nil},
		"sum down":         {[]topo.StateOption{topo.CarrySum()}, 2, "[n 2 n 4]", nil},
		"sum up":           {[]topo.StateOption{topo.CarrySum()}, 4, "[n 0 n 1 n 2 n 3]", nil},
		"max":              {[]topo.StateOption{topo.CarryMax()}, 4, "[n 3 n 3 n 3 n 3]", nil},
		"copy":             {[]topo.StateOption{topo.CarryCopy(), topo.TTL(time.Hour)}, 4, "[n 1 n 1 n 1 n 1]", nil},
		"nothing":          {[]topo.StateOption{topo.CarryNothing(), topo.TTL(time.Hour)}, 3, "[n 0 n 0 n 0]", nil},
		"drained":          {[]topo.StateOption{topo.CarryDrained()}, 2, "[n 1 n 2 n 3]", savepoint.ErrRestless},
	} {
		t.Run(name, func(t *testing.T) {
			s := topotest.New(t, perTask(test.options...), topotest.Tasks(3))
			send(s, "in", 0, 0, "add")
			s.Drain()
			err := s.Rescale(test.tasks)
			send(s, "in", 0, 0, "show")
			if s.Drain(); !errors.Is(err, test.refusal) || fmt.Sprint(output(s)) != test.want {
				t.Errorf("got %v and the error %v, want %s and %v", output(s), err, test.want, test.refusal)
			}
		})
	}
}

func TestARuleCanBeAddedToStoredState(t *testing.T) {
	s := topotest.New(t, perTask(), topotest.Tasks(3))
	send(s, "in", 0, 0, "add")
	s.Drain()
	must(t, s.Deploy(perTask(topo.CarrySum())))
	must(t, s.Rescale(1))
	send(s, "in", 0, 0, "show")
	if s.Drain(); fmt.Sprint(output(s)) != "[n 6]" {
		t.Errorf("got %v, want the sum of 1, 2 and 3", output(s))
	}
}

func TestWhatCannotMoveIsRefused(t *testing.T) {
	s := topotest.New(t, topo.Define("fixed", "", func(b *topo.Builder) {
		numbers := generator.Values(b, "numbers", 1, 2, 3)
		alarm := topo.AddBolt(b, "alarm", func(t *topo.Task) (topo.BoltFunc[string, string], error) {
			return func(context.Context, string, topo.Out[string]) error {
				t.SetClockTimer(topo.Timer{Time: t.Now().Add(time.Hour)})
				return nil
			}, nil
		}, topo.Shuffle(lines(b, "in")))
		topo.AddInput(alarm, topo.ClockTimers(), func(_ topo.BoltFunc[string, string], _ context.Context, _ topo.Timer, out topo.Out[string]) error {
			out.Emit("rings")
			return nil
		})
		say(alarm, "alarm")
		say(flow.From(numbers).Forward("next"), "number")
	}), topotest.Tasks(2))
	send(s, "in", 0, 0, "set")
	s.Drain()
	for component, want := range map[string]string{"numbers": `"made"`, "next": "--tasks numbers=1", "alarm": "no current key", "alarms": `did you mean "alarm"?`} {
		if err := s.Rescale(3, component); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %s", component, err, want)
		}
	}
	must(t, s.Rescale(3, "in"))
	if s.Advance(2 * time.Hour); fmt.Sprint(output(s)) != "[alarm rings number 1 number 2 number 3]" {
		t.Errorf("got %v", output(s))
	}
}

// A bolt that has ended keeps its state, and must not be told of the end again.
func TestTheEndOfInputComesOnce(t *testing.T) {
	type totals struct {
		topo.BoltFunc[string, string]
		n *topo.Value[int64]
	}
	ending := topo.Define("ending", "", func(b *topo.Builder) {
		in := kafka.Read(b, "in", topo.Topics{Names: []string{"in"}, Bounded: true}, format.Text())
		bolt := topo.AddBolt(b, "totals", func(t *topo.Task) (totals, error) {
			n := topo.KeyedValue[int64](t, "n")
			return totals{func(context.Context, string, topo.Out[string]) error { *n.Edit()++; return nil }, n}, nil
		}, topo.Fields(in, same))
		topo.AddInput(bolt, topo.EndOfInput(), func(b totals, _ context.Context, _ topo.None, out topo.Out[string]) error {
			for key := range topo.Keys[string](b.n) {
				out.Emit(fmt.Sprint(key, b.n.Get()))
			}
			return nil
		})
		say(bolt, "total")
	})
	for steps := range 30 {
		s := topotest.New(t, ending, topotest.Tasks(3), topotest.Topic("in", 3))
		for i := range 12 {
			send(s, "in", i%3, i, string(rune('a'+i%4)))
		}
		for range steps {
			s.Step()
		}
		must(t, s.Rescale(2+steps%2*3))
		if s.Drain(); fmt.Sprint(output(s)) != "[total a3 total b3 total c3 total d3]" || !s.Ended() {
			t.Errorf("with a rescale after %d steps: got %v, ended: %t", steps, output(s), s.Ended())
		}
	}
}
