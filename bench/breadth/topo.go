//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/topo"
)

const usual = 200_000

// The plainest jobs: with no edge, and with one.
const noEdge, oneEdge = "topo/chain", "topo/fields"

var topoFeatures = []feature{
	{noEdge, usual, "", grouped(topo.Chain, 1)},
	{oneEdge, usual, "", grouped(byKey, 1)},
	{"topo/shuffle", usual, oneEdge, grouped(topo.Shuffle, 1)},
	{"topo/global", usual, oneEdge, grouped(topo.Global, 1)},
	{"topo/forward", usual, oneEdge, grouped(topo.Forward, 1)},
	{"topo/all", usual, oneEdge, grouped(topo.All, topo.DefaultTasks)},
	{"topo/local-or-shuffle", usual, oneEdge, grouped(topo.LocalOrShuffle, 1)},
	{"topo/partial-key", usual, oneEdge, grouped(func(src topo.Source[event]) topo.Grouping[event] { return topo.PartialKey(src, event.key) }, 1)},
	{"topo/custom", usual, oneEdge, grouped(func(src topo.Source[event]) topo.Grouping[event] {
		return topo.Custom(src, func(e event, tasks int, dst []int) []int { return append(dst, int(e.Key)%tasks) })
	}, 1)},
	{"topo/direct", usual, oneEdge, grouped(func(src topo.Source[event]) topo.Grouping[event] {
		return topo.Direct(topo.AddBolt(src.Stream().Builder(), "route", topo.Func(func(_ context.Context, e event, out topo.Out[event]) error {
			out.EmitDirect(int(e.Key)%topo.DefaultTasks, e)
			return nil
		}), topo.Chain(src)))
	}, 1)},

	{"state/value", usual, oneEdge, stateful(func(t *topo.Task) func(event) {
		total := topo.KeyedValue[float64](t, "total")
		return func(e event) { *total.Edit() += e.Price }
	})},
	{"state/value-ttl", usual, oneEdge, stateful(func(t *topo.Task) func(event) {
		total := topo.KeyedValue[float64](t, "total", topo.TTL(time.Hour))
		return func(e event) { *total.Edit() += e.Price }
	})},
	{"state/map", usual, oneEdge, stateful(func(t *topo.Task) func(event) {
		totals := topo.KeyedMap[int64, float64](t, "totals")
		return func(e event) { *totals.Edit(e.ID / keys % 10) += e.Price }
	})},
	{"state/list", usual, oneEdge, stateful(func(t *topo.Task) func(event) {
		last := topo.KeyedList[float64](t, "last")
		return func(e event) {
			if last.Append(e.Price); last.Len() > 10 {
				last.DropFirst(1)
			}
		}
	})},
	{"state/timer", usual, oneEdge, wired(timers)},

	{"shape/10-bytes", usual, oneEdge, sized(10)},
	{"shape/100-KB", 300, "", sized(100_000)},
	{"shape/nested", usual / 2, oneEdge, wired(nested)},
	{"shape/hot-key", usual, oneEdge, grouped(func(src topo.Source[event]) topo.Grouping[event] {
		return topo.Fields(src, func(event) int64 { return 0 })
	}, 1)},
	{"shape/64-tasks", usual, oneEdge, wired(func(j *job, b *topo.Builder) { expect(j, b, byKey(j.events(b)), j.n).Tasks(64) })},
	// These count a tuple once for each edge that it crosses.
	{"shape/10-edges", 3 * usual, oneEdge, wired(func(j *job, b *topo.Builder) { pipeline(j, b, 10) })},
	{"shape/30-components", 29 * usual / 10, oneEdge, wired(func(j *job, b *topo.Builder) { pipeline(j, b, 29) })},
}

func byKey(src topo.Source[event]) topo.Grouping[event] { return topo.Fields(src, event.key) }

func grouped(group func(topo.Source[event]) topo.Grouping[event], copies int64) func(*job) {
	return wired(func(j *job, b *topo.Builder) { expect(j, b, group(j.events(b)), copies*j.n) })
}

type step = topo.BoltFunc[event, event]

func pass(_ context.Context, e event, out topo.Out[event]) error {
	out.Emit(e)
	return nil
}

func stateful(open func(*topo.Task) func(event)) func(*job) {
	return wired(func(j *job, b *topo.Builder) {
		drain(j, topo.AddBolt(b, "keep", func(t *topo.Task) (step, error) {
			keep := open(t)
			return func(ctx context.Context, e event, out topo.Out[event]) error {
				keep(e)
				return pass(ctx, e, out)
			}, nil
		}, byKey(j.events(b))), j.n)
	})
}

// timers sets one for each tuple, and emits as each fires.
func timers(j *job, b *topo.Builder) {
	n := topo.AddBolt(b, "wait", func(t *topo.Task) (step, error) {
		return func(_ context.Context, e event, _ topo.Out[event]) error {
			t.SetTimer(topo.Timer{Time: e.time().Add(time.Second)})
			return nil
		}, nil
	}, byKey(j.events(b)))
	topo.AddInput(n, topo.Timers(), func(_ step, ctx context.Context, _ topo.Timer, out topo.Out[event]) error {
		return pass(ctx, event{}, out)
	})
	drain(j, n, j.n)
}

func sized(bytes int) func(*job) {
	return wired(func(j *job, b *topo.Builder) {
		var text strings.Builder
		for text.Len() < bytes {
			text.WriteString(rand.Text())
		}
		expect(j, b, topo.Shuffle(generator.New(b, "in", func(int64) string { return text.String()[:bytes] }, generator.Count(j.n))), j.n)
	})
}

// An order is about four times the size of an event.
type order struct {
	Lines  []event
	Gift   *event
	Labels map[string]string
}

func nested(j *job, b *topo.Builder) {
	o := order{[]event{eventAt(1), eventAt(2)}, new(eventAt(3)), map[string]string{"channel": "web", "region": "north"}}
	expect(j, b, topo.Shuffle(generator.New(b, "in", func(int64) order { return o }, generator.Count(j.n))), j.n)
}

func pipeline(j *job, b *topo.Builder, edges int64) {
	var src topo.Source[event] = generator.New(b, "in", eventAt, generator.Count(j.n/edges))
	for i := range edges - 1 {
		src = topo.AddBolt(b, fmt.Sprint("step-", i), topo.Func(pass), topo.Shuffle(src))
	}
	expect(j, b, topo.Shuffle(src), j.n/edges)
}
