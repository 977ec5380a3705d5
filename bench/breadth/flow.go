//go:build linux

package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/examples/nexmark"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

// All flows here have the same few types, since each combination is compiled anew.
type (
	stream = flow.Stream[event]
	keyed  = flow.Keyed[int64, event]
)

const window = 10 * time.Second

var flowFeatures = []feature{
	{"flow/map-filter", usual, noEdge, flowing(func(j *job, in stream) {
		drain(j, flow.Map(in, func(e event) event { return e }).Filter(func(e event) bool { return e.ID%2 == 1 }), j.n/2)
	})},
	{"flow/union", usual, oneEdge, flowing(func(j *job, in stream) {
		odd, even := in.Split(func(e event) bool { return e.ID%2 == 1 })
		drain(j, odd.Union("union", even), j.n)
	})},
	{"flow/count", usual, oneEdge, flowing(func(j *job, in stream) { drain(j, flow.KeyBy(in, event.key).Count("count"), j.n) })},
	{"flow/distinct", usual, oneEdge, flowing(func(j *job, in stream) {
		drain(j, flow.KeyBy(in, event.key).Distinct("distinct", time.Hour), min(j.n, keys))
	})},
	{"flow/async", usual / 10, oneEdge, flowing(func(j *job, in stream) {
		drain(j, flow.AsyncMap(in, "async", flow.Async{Concurrency: 100}, func(_ context.Context, e event) (event, error) { return e, nil }), j.n)
	})},
	{"flow/iterate", usual, oneEdge, flowing(func(j *job, in stream) {
		drain(j, flow.Iterate(in, "twice", func(loop stream) (again, done stream) {
			return flow.Map(loop, func(e event) event { e.Key = -1 - e.Key; return e }).Split(func(e event) bool { return e.Key < 0 })
		}), j.n)
	})},
	{"flow/micro-batch", usual, oneEdge, flowing(func(j *job, in stream) {
		drain(j, flow.KeyBy(in.MicroBatch("cut", time.Second), event.key).PerBatch().Count("count"), some)
	})},

	{"window/tumbling", usual, oneEdge, windowed(flow.Tumbling(window))},
	{"window/sliding", usual, oneEdge, windowed(flow.Sliding(6*window, window))},
	{"window/daily", usual, oneEdge, windowed(flow.Daily(time.UTC))},
	{"window/session", usual / 4, oneEdge, windowed(flow.Session(window))},
	{"window/by-clock", usual, oneEdge, windowed(flow.Tumbling(time.Second).ByClock())},
	{"window/count", usual, oneEdge, windowed(flow.TumblingCount(10))},
	{"window/sliding-count", usual, oneEdge, windowed(flow.SlidingCount(60, 10))},

	{"join/window", usual / 4, oneEdge, joined(func(left, right keyed) topo.Source[event] {
		return flow.WindowJoin(left, right, "join", flow.Tumbling(window), flow.Inner, func(_ flow.Span, l, _ *event) event { return *l })
	})},
	{"join/interval", usual / 4, oneEdge, joined(func(left, right keyed) topo.Source[event] {
		return flow.IntervalJoin(left, right, "join", -window, 0, flow.Inner, func(l, _ *event) event { return *l })
	})},
	{"join/table", usual / 4, oneEdge, joined(func(left, right keyed) topo.Source[event] {
		return flow.TableJoin(left, right.Table(nil), "join", flow.Inner, func(l event, _ *event) event { return l })
	})},
	{"join/lookup", usual, oneEdge, joined(func(left, right keyed) topo.Source[event] {
		return flow.Lookup(left, right.Table(nil), "join", flow.Inner, func(l event, _ *event) event { return l })
	})},
}

func flowing(wire func(*job, stream)) func(*job) {
	return wired(func(j *job, b *topo.Builder) { wire(j, flow.From(j.events(b))) })
}

func windowed(w flow.Window) func(*job) {
	return flowing(func(j *job, in stream) { drain(j, flow.KeyBy(in, event.key).Window(w).Count("count"), some) })
}

const eventsPerWindow = keys * int64(window/time.Second)

// The right side of a join has a tuple for each key at the start of each window, which is one for ten on the left.
func rightAt(n int64) event  { return event{ID: n / keys * eventsPerWindow, Key: n % keys} }
func (j *job) rights() int64 { return (j.n + eventsPerWindow - 1) / eventsPerWindow * keys }

func joined(join func(left, right keyed) topo.Source[event]) func(*job) {
	return wired(func(j *job, b *topo.Builder) {
		right := generator.New(b, "right", rightAt, generator.Count(j.rights())).EventTime(event.time)
		drain(j, join(flow.KeyBy(j.events(b), event.key), flow.KeyBy(right, event.key)), some)
	})
}

// nexmarkFeatures are the example's queries, which also turn each result into text.
func nexmarkFeatures() (all []feature) {
	for _, name := range slices.Sorted(maps.Keys(nexmark.Queries)) {
		all = append(all, feature{"nexmark/" + name, usual / 4, oneEdge, wired(func(j *job, b *topo.Builder) {
			drain(j, nexmark.Queries[name](nexmark.Events{Builder: b, Count: j.n}), some)
		})})
	}
	return all
}
