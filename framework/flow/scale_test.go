package flow_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// Step commits only when the engine finds the commit full, so the sizes seen here are the engine's own bound.
func TestMillionKeysCloseOverManyCommits(t *testing.T) {
	t.Parallel()
	const keys, perEvent = 1_000_000, 10_000
	var commits []int
	sim := start(t, func(b *topo.Builder) {
		ids := flow.FlatMap(read(b, "in"), func(e event, out topo.Out[int64]) {
			for i := int64(0); i < perEvent && e.Key != ""; i++ {
				out.Emit(e.N*perEvent + i)
			}
		})
		results := flow.KeyBy(ids, same).Window(flow.Tumbling(time.Second)).Count("count")
		topo.AddBolt(b, "watch", func(task *topo.Task) (topo.BoltFunc[flow.Result[int64, int64], topo.None], error) {
			sum := 0
			task.BeforeCommit(func(context.Context) error {
				if n := sum; n > 0 {
					task.AfterCommit(func() { commits = append(commits, n) })
				}
				sum = 0
				return nil
			})
			return func(_ context.Context, r flow.Result[int64, int64], _ topo.Out[topo.None]) error {
				sum += int(r.Value)
				return nil
			}, nil
		}, topo.Chain(results))
	}, topotest.Tasks(1))
	for n := range int64(keys / perEvent) {
		send(sim, "in", 0, event{Key: "a", N: n})
	}
	sim.Drain()
	send(sim, "in", 0, at("", 9000))
	for len(commits) == 0 && sim.Step() {
	}
	sim.Drain()
	total := 0
	for _, n := range commits {
		if total += n; n > keys*2/3 {
			t.Errorf("one commit closed %d windows", n)
		}
	}
	if total != keys || sim.StateEntries() != 0 {
		t.Errorf("%d windows closed, and %d entries of state are left", total, sim.StateEntries())
	}
}

// BenchmarkWordCount counts words that are split beforehand, and commits after each two million. Its ns/op include the
// edge, the window's state and its changelog, on a log in memory.
func BenchmarkWordCount(b *testing.B) {
	const distinct, perCommit = 100_000, 2_000_000
	rng := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(rng, 1.05, 1, distinct-1)
	var text strings.Builder
	for range perCommit {
		n := int(zipf.Uint64())
		text.WriteString("word"[:1+n%4] + strconv.Itoa(n) + " ")
	}
	words := strings.Fields(text.String())
	var combining time.Duration
	sim := topotest.New(b, define(func(builder *topo.Builder) {
		split := flow.FlatMap(read(builder, "in"), func(e event, out topo.Out[string]) {
			began := time.Now()
			for _, word := range words[:e.N] {
				out.Emit(word)
			}
			combining += time.Since(began)
		})
		flow.KeyBy(split, same).Window(flow.Tumbling(5 * time.Minute)).Count("count")
	}), topotest.Tasks(1))
	round := func(n int) {
		send(sim, "in", 0, event{N: int64(n)})
		sim.Drain()
	}
	round(perCommit)
	combining = 0
	b.ReportAllocs()
	b.ResetTimer()
	for left := b.N; left > 0; left -= perCommit {
		round(min(left, perCommit))
	}
	b.ReportMetric(float64(combining)/float64(b.N), "ns/word-to-combiner")
}
