package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

const tasks = 8

// A batch is one input record, which stands for Size visits to keys numbered from 0 to Keys.
type batch struct {
	Order      string // "each" goes through the keys from Seed on; "uniform" and "skewed" draw them
	Seed, Keys int64
	Size       int
}

func (b batch) keys() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		rng := rand.New(rand.NewPCG(uint64(b.Seed), 0))
		zipf := rand.NewZipf(rng, 1.1, 1, uint64(b.Keys-1))
		for i := range int64(b.Size) {
			key := b.Seed + i
			switch b.Order {
			case "uniform":
				key = rng.Int64N(b.Keys)
			case "skewed":
				key = int64(zipf.Uint64())
			}
			if !yield(key) {
				return
			}
		}
	}
}

// mix scatters numbers, so that keys do not arrive in the disk's order and values do not compress.
func mix(n int64) int64 {
	x := uint64(n+1) * 0x9E3779B97F4A7C15
	return int64(x ^ x>>31)
}

// A report is a task's totals. Sum takes in each visit's key and count, so any wrong value of state changes it.
type report struct {
	Task        int
	Visits, Sum int64
}

func term(key, count int64) int64 { return mix(mix(key) + count) }

// A profile takes 57 bytes with its key.
type profile struct{ Count, A, B, C, D int64 }

var (
	large = counting("large", func(key int64) string { return fmt.Sprintf("%016x", uint64(mix(key))) }, func(p *profile, key int64) *int64 {
		if p.Count == 0 {
			*p = profile{0, mix(key), mix(key + 1), mix(key + 2), mix(key + 3)}
		}
		return &p.Count
	})
	small = counting("small", func(key int64) int64 { return key }, func(count *int64, _ int64) *int64 { return count })
)

func counting[K, V any](name string, keyOf func(int64) K, countIn func(*V, int64) *int64) *topo.Topology {
	return topo.Define(name, "", func(b *topo.Builder) {
		prefix := topo.Setting(b, "topics", "")
		batches := kafka.Read(b, "read", kafka.Topic(prefix+"-in"), format.Avro[batch]())
		visits := topo.AddBolt(b, "expand", topo.Func(func(_ context.Context, in batch, out topo.Out[int64]) error {
			for key := range in.keys() {
				out.Emit(key)
			}
			return nil
		}), topo.Chain(batches))
		counts := topo.AddBolt(b, "count", func(t *topo.Task) (*counter[V], error) {
			return &counter[V]{task: t.Index(), state: topo.KeyedValue[V](t, "state"), totals: topo.TaskValue[report](t, "totals"), countIn: countIn}, nil
		}, topo.Fields(visits, keyOf)).Tasks(tasks)
		topo.AddInput(counts, topo.Ticks(10*time.Millisecond), (*counter[V]).tell)
		kafka.Write(counts, prefix+"-out", format.Avro[report]())
	})
}

type counter[V any] struct {
	task    int
	state   *topo.Value[V]
	totals  *topo.Value[report]
	countIn func(*V, int64) *int64
	told    int64
}

func (c *counter[V]) Execute(_ context.Context, key int64, _ topo.Out[report]) error {
	count, totals := c.countIn(c.state.Edit(), key), c.totals.Edit()
	*count++
	*totals = report{c.task, totals.Visits + 1, totals.Sum + term(key, *count)}
	return nil
}

func (c *counter[V]) tell(_ context.Context, _ time.Time, out topo.Out[report]) error {
	if totals := c.totals.Get(); totals.Visits != c.told {
		c.told = totals.Visits
		out.Emit(totals)
	}
	return nil
}
