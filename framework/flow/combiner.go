package flow

import (
	"context"
	"unsafe"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/partition"
)

// A combiner aggregates tuples by key and pane in the sender's memory. Watermarks leave a task only with a commit, and
// behind all its tuples, so emptying the table before each commit is enough to keep its contents from being late.
type combiner[K, T, A, R any] struct {
	Aggregator[T, A, R]
	task     *topo.Task
	window   Window
	key      func(T) K
	text     func(T) string // the key's bytes, good until the next call
	off      bool
	growing  bool
	pane     span
	closes   int64 // the watermark at which a tuple in pane is late
	buffer   *topo.Buffer[combined[T, A]]
	own      *avro.Codec[K]
	scratch  K
	partials topo.Out[KV[K, A]]
}

// combined is what has been taken in since the last commit.
type combined[T, A any] struct {
	table  table[A]
	keys   []byte // encoded, in the order of the table's entries
	growth growth
	// Tuples wait in a ring for two runs, while their places in the table are fetched from memory.
	next, done uint
	tuples     [ringLength]T
	probes     [ringLength]probe
}

func newCombined[T, A any]() *combined[T, A] {
	m := new(combined[T, A])
	m.table.reset()
	return m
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
		c.buffer = topo.NewBuffer(t, newCombined[T, A], c.flush)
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
	var m *combined[T, A]
	if !c.off && c.closes > watermark {
		m = c.buffer.Use()
	}
	if m == nil {
		single.Emit(v)
		return nil
	}
	m.tuples[m.next%ringLength], m.probes[m.next%ringLength].rest = v, c.pane.start
	if m.next++; m.next%runLength != 0 {
		return nil
	}
	return c.endRun(m)
}

// runBefore returns the probes of the run that ends at a count of tuples.
func (m *combined[T, A]) runBefore(end uint) *[runLength]probe {
	return (*[runLength]probe)(m.probes[(end-runLength)%ringLength:])
}

// prepare makes the probes of the last n tuples.
func (c *combiner[K, T, A, R]) prepare(m *combined[T, A], n uint) {
	from := (m.next - n) % ringLength
	prepare(&m.table, m.probes[from:from+n], m.tuples[from:], c.text)
}

func (c *combiner[K, T, A, R]) endRun(m *combined[T, A]) error {
	c.prepare(m, runLength)
	m.table.warm(m.runBefore(m.next), m.runBefore(m.next-runLength))
	if m.table.full() || c.growing && m.growth.full(m.next) {
		return c.flush(m)
	}
	return c.absorb(m, max(m.next, 2*runLength)-2*runLength)
}

// absorb adds waiting tuples to their accumulators, until that many are done.
func (c *combiner[K, T, A, R]) absorb(m *combined[T, A], until uint) error {
	for n := m.done; n < until; n++ {
		v, p := &m.tuples[n%ringLength], &m.probes[n%ringLength]
		acc, begun := m.table.guessed(p), true
		if acc == nil {
			acc, begun = m.table.find(p)
		}
		if begun && !c.growing {
			c.Add(acc, *v)
			continue
		}
		if !begun {
			var err error
			c.scratch = c.key(*v)
			if m.keys, err = c.own.Append(m.keys, &c.scratch); err != nil {
				return topo.Bad(err)
			}
		}
		if c.take(acc, begun, *v); c.growing && n%weighEvery == 0 {
			c.weigh(m, acc)
		}
	}
	m.done = until
	return nil
}

func (c *combiner[K, T, A, R]) flush(m *combined[T, A]) error {
	if m.next == 0 {
		return nil // another task has sent it, and a second reset would take the table for little used
	}
	c.prepare(m, m.next%runLength)
	err := c.absorb(m, m.next)
	keys := m.keys
	for id := 0; id < len(m.table.entries) && err == nil; id++ {
		e := &m.table.entries[id]
		if keys, err = c.own.Decode(keys, &c.scratch); err == nil {
			c.partials.EmitAt(KV[K, A]{c.scratch, e.value}, instant(e.pane()))
		}
	}
	m.keys, m.next, m.done, m.growth.heavy = m.keys[:0], 0, 0, false
	m.table.reset()
	return err
}
