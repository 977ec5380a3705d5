package flow_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// An event with no key only moves time.
type event struct {
	Key     string
	N       int64
	At      int64 // milliseconds since 1970
	Undated bool
	// These are set by writeLate.
	Late      bool
	Watermark int64
}

func (e event) key() string { return e.Key }
func (e event) n() int64    { return e.N }

func (e event) time() time.Time {
	if e.Undated {
		return time.Time{}
	}
	return time.UnixMilli(e.At)
}

const disorder = 40 // milliseconds

type source = topo.Node[topo.BoltFunc[*topo.Record, event], event]

func readTopics(b *topo.Builder, topics topo.Topics) *source {
	codec, _ := avro.For[event]()
	return topo.AddSource(b, topics.Names[0], topics, topo.Func(func(_ context.Context, r *topo.Record, out topo.Out[event]) error {
		var e event
		_, err := codec.Decode(r.Value, &e)
		out.Emit(e)
		return err
	})).EventTime(event.time).Disorder(disorder * time.Millisecond)
}

func keyed(src topo.Source[event]) flow.Keyed[string, event] {
	return flow.KeyBy(flow.From(src).Filter(func(e event) bool { return e.Key != "" }), event.key)
}

func read(b *topo.Builder, topic string) *source {
	return readTopics(b, topo.Topics{Names: []string{topic}})
}

func write[T any](src topo.Source[T], topic string) {
	topo.WriteTopic(src, topic, func(*topo.Task) (topo.Encoder[T], error) {
		codec, err := avro.For[T]()
		return func(_ context.Context, v *T, r *topo.Record) (err error) {
			r.Value, err = codec.Append(r.Value, v)
			return err
		}, err
	})
}

// writeLate writes a late stream, each event with the time up to which windows had closed.
func writeLate(late topo.Source[event], topic string) {
	write(topo.AddBolt(late.Stream().Builder(), topic, func(t *topo.Task) (topo.BoltFunc[event, event], error) {
		return func(_ context.Context, e event, out topo.Out[event]) error {
			_, e.Watermark = t.Millis()
			e.Late = true
			out.Emit(e)
			return nil
		}, nil
	}, topo.Chain(late)), topic)
}

// writeLines writes tuples as text. Results are written as "key start end value", with times in milliseconds.
func writeLines[T any](src topo.Source[T], topic string) {
	write(flow.Map(src, func(v T) string {
		if r, ok := any(v).(flow.Result[string, int64]); ok {
			return line(r.Key, r.Start.UnixMilli(), r.End.UnixMilli(), r.Value)
		}
		return fmt.Sprint(v)
	}), topic)
}

func line(key string, start, end, value int64) string {
	return fmt.Sprintf("%s %d %d %d", key, start, end, value)
}

func define(wire func(*topo.Builder)) *topo.Topology { return topo.Define("test", "", wire) }

func start(t *testing.T, wire func(*topo.Builder), options ...topotest.Option) *topotest.Sim {
	t.Helper()
	return topotest.New(t, define(wire), append([]topotest.Option{topotest.Tasks(2)}, options...)...)
}

func send(sim *topotest.Sim, topic string, partition int, events ...event) {
	topotest.Send(sim, topic, partition, time.Time{}, events...)
}

func at(key string, millis int64) event { return event{Key: key, N: 1, At: millis} }

// expect compares a topic's lines with those wanted, in any order.
func expect(t *testing.T, sim *topotest.Sim, topic string, want ...string) {
	t.Helper()
	got := topotest.Read[string](sim, topic)
	surplus := map[string]int{}
	for _, l := range got {
		surplus[l]++
	}
	for _, l := range want {
		surplus[l]--
	}
	var wrong []string
	for l, n := range surplus {
		if n != 0 {
			wrong = append(wrong, fmt.Sprintf("%+d %q", n, l))
		}
	}
	if slices.Sort(wrong); len(wrong) > 0 {
		t.Fatalf("%s has %d lines, want %d; the difference starts %v", topic, len(got), len(want), wrong[:min(len(wrong), 10)])
	}
}

// A trial is one seeded run: random events, task counts, pauses and faults.
type trial struct {
	*rand.Rand
	t          *testing.T
	sim        *topotest.Sim
	bounded    bool
	partitions int
	events     map[string][]event // by topic, in the order of sending
	stragglers map[int64]bool     // by N: those sent later than the disorder allows
	undated    int
}

func trials(t *testing.T, seeds int, run func(*trial)) {
	t.Parallel()
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 4))
			run(&trial{Rand: rng, t: t, bounded: rng.IntN(3) == 0, partitions: 1 + rng.IntN(3),
				events: map[string][]event{}, stragglers: map[int64]bool{}})
		})
	}
}

func (r *trial) read(b *topo.Builder, topic string) flow.Keyed[string, event] {
	return keyed(readTopics(b, topo.Topics{Names: []string{topic}, Bounded: r.bounded}).Tasks(1 + r.IntN(3)))
}

// run sends events from time from on, in multiples of unit so that many are on an edge, and lets every window close.
func (r *trial) run(wire func(*topo.Builder), from, unit int64, stragglers bool, topics ...string) {
	options := []topotest.Option{topotest.Tasks(1 + r.IntN(4))}
	for _, topic := range topics {
		options = append(options, topotest.Topic(topic, r.partitions))
	}
	if r.IntN(2) == 0 {
		options = append(options, topotest.Small())
	}
	r.sim = start(r.t, wire, options...)
	now := from
	for range 150 {
		if now += unit * r.Int64N(3); r.IntN(25) == 0 {
			now += unit * r.Int64N(40)
		}
		key := r.IntN(4)
		e := event{Key: fmt.Sprint("k", key), N: r.Int64N(1 << 40), At: now - []int64{0, 0, 1, disorder, r.Int64N(disorder)}[r.IntN(5)]}
		topic := topics[r.IntN(len(topics))]
		switch roll := r.IntN(40); {
		case roll == 0:
			e.Undated = true
			r.undated++
		case roll < 4 && stragglers:
			e.At -= unit * r.Int64N(40)
			r.stragglers[e.N] = true
		}
		if send(r.sim, topic, key%r.partitions, e); !e.Undated {
			r.events[topic] = append(r.events[topic], e)
		}
		switch roll := r.IntN(30); {
		case r.bounded:
		case roll < 4:
			r.sim.Shake(r.Rand, 150)
		case roll == 4:
			r.sim.Advance(time.Duration(r.IntN(30)) * time.Second)
		}
	}
	for _, topic := range topics {
		for p := 0; p < r.partitions && !r.bounded; p++ {
			send(r.sim, topic, p, at("", now+1000*unit))
		}
	}
	r.sim.Shake(r.Rand, 1500)
	r.sim.Drain()
	if r.sim.Ended() != r.bounded {
		r.t.Fatalf("ended = %v, want %v", r.sim.Ended(), r.bounded)
	}
	if letters := r.sim.DeadLetters(); len(letters) != r.undated {
		r.t.Fatalf("%d events had no time, and the dead letters are %+v", r.undated, letters)
	}
}

// onTime returns a topic's events without those on its late stream, which must all be stragglers.
func (r *trial) onTime(topic string) []event {
	events := slices.Clone(r.events[topic])
	for _, late := range topotest.Read[event](r.sim, topic+"-late") {
		late.Late, late.Watermark = false, 0
		i := slices.Index(events, late)
		if i < 0 || !r.stragglers[late.N] {
			r.t.Fatalf("%+v is late twice, or was on time", late)
		}
		events = slices.Delete(events, i, i+1)
	}
	return events
}

// taken returns the events of a topic that may count in a shape's windows.
func (r *trial) taken(topic string, s shape) []event {
	if s.slides {
		return append(r.onTime(topic), topotest.Read[event](r.sim, topic+"-late")...)
	}
	return r.onTime(topic)
}

func (r *trial) expectNoState() {
	r.t.Helper()
	r.sim.Advance(time.Second) // for the timers of early results
	if n := r.sim.StateEntries(); n != 0 {
		r.t.Errorf("%d entries of state are left", n)
	}
}

func byKey(events []event) map[string][]event {
	groups := map[string][]event{}
	for _, e := range events {
		groups[e.Key] = append(groups[e.Key], e)
	}
	return groups
}

func byTime(events []event) []event {
	return slices.SortedStableFunc(slices.Values(events), func(a, b event) int { return cmp.Compare(a.At, b.At) })
}

var seeds = flag.Int("seeds", 12, "how many trials a comparison with a twin makes")
