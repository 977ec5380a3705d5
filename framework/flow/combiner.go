package flow

import (
	"context"
	"unsafe"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/partition"
)

// growingAdds is how many tuples go into accumulators that can grow before they are sent, so that each fits in a tuple.
const growingAdds = 1024

// A combiner aggregates tuples by key and pane in the sending task's memory. Watermarks leave a task only with a commit,
// and behind its tuples, so emptying the table before each commit is enough to keep its contents from being late.
type combiner[K, T, A, R any] struct {
	Aggregator[T, A, R]
	task    *topo.Task
	window  Window
	key     func(T) K
	text    func(T) string // the key's bytes, good until the next call
	off     bool
	growing bool
	adds    int
	pane    span
	closes  int64 // the watermark at which a tuple in pane is late
	table   table[A]
	keys    []K // by the table's ids
	own     *avro.Codec[K]
	// The table is used for a run of tuples at a time.
	waiting  int
	tuples   [runLength]T
	probes   [runLength]probe
	partials topo.Out[KV[K, A]]
}

// combine puts a combiner before a window's edge if that cannot change the result. It returns the tuples that go singly,
// and the partial aggregates if there can be any. off is read when tasks start.
func combine[K, T, A, R any](w Windowed[K, T], a Aggregator[T, A, R], off *bool) (topo.Source[T], topo.Source[KV[K, A]]) {
	s := w.keyed.s
	keys, keyErr := partition.KeyFor[K]()
	_, edgeErr := avro.For[KV[K, A]]()
	implied, _ := avro.For[A]()
	if !a.Commutative || a.Merge == nil || a.buffered || w.window.kind != timed || w.window.byClock ||
		keyErr != nil || edgeErr != nil || a.Codec != implied {
		return s, nil
	}
	n, single := fuse(s, "combine", func(t *topo.Task) (*combiner[K, T, A, R], error) {
		c := &combiner[K, T, A, R]{Aggregator: a, task: t, window: w.window, key: w.keyed.key, off: *off, growing: !a.Codec.Flat()}
		c.text = keyText(keys, c.key)
		c.own, _ = avro.For[K]() // the edge can encode it
		c.table.reset()
		t.BeforeCommit(func(context.Context) error {
			c.absorb()
			c.flush()
			return nil
		})
		return c, nil
	})
	partials := topo.AddOutput(n, "combined", func(c *combiner[K, T, A, R]) *topo.Out[KV[K, A]] { return &c.partials })
	return single.like(s), partials
}

func keyText[K, T any](codec *partition.Key[K], key func(T) K) func(T) string {
	if text, ok := any(key).(func(T) string); ok {
		return text
	}
	var k K
	var encoded []byte
	return func(v T) string {
		k = key(v)
		encoded = codec.Append(encoded[:0], &k)
		return unsafe.String(unsafe.SliceData(encoded), len(encoded))
	}
}

func (c *combiner[K, T, A, R]) Execute(_ context.Context, v T, single topo.Out[T]) error {
	at, watermark := c.task.Millis()
	if at < c.pane.start || at >= c.pane.end {
		c.pane, c.closes = c.window.pane(at), c.window.first(at).end+c.window.lateness
	}
	if c.off || c.closes <= watermark || !c.task.MayBuffer() {
		single.Emit(v)
		return nil
	}
	c.table.probe(&c.probes[c.waiting], c.text(v), c.pane.start)
	c.tuples[c.waiting] = v
	if c.waiting++; c.waiting == runLength {
		if c.absorb(); c.table.full() || c.growing && c.adds >= growingAdds {
			c.flush()
		}
	}
	return nil
}

// absorb adds the waiting tuples to their accumulators.
func (c *combiner[K, T, A, R]) absorb() {
	run := c.probes[:c.waiting]
	c.table.warm(run)
	for i := range run {
		acc, begun := c.table.find(&run[i])
		if begun && !c.growing {
			c.Add(acc, c.tuples[i])
			continue
		}
		if !begun {
			c.keys = append(c.keys, c.key(c.tuples[i]))
			c.own.Clone(&c.keys[len(c.keys)-1]) // or it would pin a whole fetch until the commit
		}
		c.take(acc, begun, c.tuples[i])
	}
	c.adds, c.waiting = c.adds+c.waiting, 0
}

func (c *combiner[K, T, A, R]) flush() {
	for id, key := range c.keys {
		e := &c.table.entries[id]
		c.partials.EmitAt(KV[K, A]{key, e.value}, instant(e.pane()))
	}
	clear(c.keys)
	c.keys, c.adds = c.keys[:0], 0
	c.table.reset()
}
