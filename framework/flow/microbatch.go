package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// MicroBatch cuts the stream into batches by the wall clock, as Spark Streaming does. Each tuple's event time becomes the
// start of its batch, which commits with it, so every later step agrees on the batches, also after a crash.
// It runs inside the step before it, and remembers under its name how far the clock has got.
func (s Stream[T]) MicroBatch(name string, interval time.Duration) Stream[T] {
	var w Window
	every := max(w.millis("its interval", interval, time.Millisecond), 1)
	if w.err != nil {
		s.failf(name, "%w", w.err)
	}
	n := topo.AddBolt(s.builder(), name, func(t *topo.Task) (*cutter[T], error) {
		c := &cutter[T]{task: t, every: every}
		c.cut(t.Now())
		return c, nil
	}, topo.Chain(s))
	topo.AddInput(n, topo.Ticks(min(max(interval/20, time.Millisecond), time.Second)), func(c *cutter[T], _ context.Context, now time.Time, _ topo.Out[T]) error {
		c.cut(now)
		return nil
	})
	n.Pin("interval", interval.String())
	return Stream[T]{n.Stream(), traits{s.setTasks, interval}}.like(s)
}

type cutter[T any] struct {
	task    *topo.Task
	every   int64
	current time.Time
}

func (c *cutter[T]) cut(now time.Time) {
	c.current = c.task.SetWatermark(instant(floorTo(now.UnixMilli(), c.every)))
}

func (c *cutter[T]) Execute(_ context.Context, v T, out topo.Out[T]) error {
	out.EmitAt(v, c.current)
	return nil
}

func (s Stream[T]) batches(size, slide int) Window {
	if s.batch == 0 {
		return Window{err: errors.New("it works on batches, and follows no MicroBatch")}
	}
	return Sliding(time.Duration(size)*s.batch, time.Duration(slide)*s.batch)
}

// PerBatch makes a window of each micro-batch, to reduce by key within it.
func (k Keyed[K, T]) PerBatch() Windowed[K, T] { return k.OverBatches(1, 1) }

// OverBatches makes a window of the last size micro-batches, after every slide of them.
func (k Keyed[K, T]) OverBatches(size, slide int) Windowed[K, T] {
	return k.Window(k.s.batches(size, slide))
}

// A batcher hands a function the tuples of each key and batch.
type batcher[T, U any] struct {
	half[T]
	windows *windower[U]
}

func (b *batcher[T, U]) windower() *windower[U] { return b.windows }

func (b *batcher[T, U]) Execute(_ context.Context, v T, out topo.Out[U]) error {
	return keep(b.windows, b.buffer, &b.late, v, out)
}

func eachBatch[K, T, U any](k Keyed[K, T], name string, open func(*topo.Task) func(span, []T, topo.Out[U]) error) Stream[U] {
	w := k.s.batches(1, 1)
	n, out := component(k.s, name, func(t *topo.Task) (*batcher[T, U], error) {
		b, f := &batcher[T, U]{half: half[T]{buffer: newBuffer(t, "tuples", k.s)}}, open(t)
		b.windows = newWindower(t, w, b.buffer, func(s span, _ bool, out topo.Out[U]) error { return f(s, b.tuples(s), out) })
		return b, nil
	}, k.Grouping())
	wireWindows(n, k.s, name, w)
	return out
}

// UpdateState carries a state for each key across micro-batches. After each batch, update gets the state, zero at first,
// of each key that has tuples in it. The new state is emitted, and kept unless update says otherwise.
func UpdateState[K, T, S any](k Keyed[K, T], name string, update func(state S, batch []T) (next S, keep bool)) Stream[KV[K, S]] {
	return eachBatch(k, name, func(t *topo.Task) func(span, []T, topo.Out[KV[K, S]]) error {
		state := topo.KeyedValue[S](t, "state")
		return func(s span, batch []T, out topo.Out[KV[K, S]]) error {
			key := k.key(batch[0])
			next, keep := update(state.Get(), batch)
			if keep {
				state.Set(next)
			} else {
				state.Delete()
			}
			out.EmitAlone(KV[K, S]{key, next}, instant(s.end-1))
			return nil
		}
	})
}

// A Batch names one micro-batch. IDs rise with time, and skip the batches that had no tuples.
type Batch struct {
	ID int64
	Span
}

// ForEachBatch calls f, in one task and in order, with all the tuples of each micro-batch that has any. After an error or a
// crash it may be called again for a batch, with the same ID and tuples: a store that keeps the last ID with its data gets
// each batch exactly once. An error marked by topo.Bad dead-letters the batch's tuples.
func ForEachBatch[T any](src topo.Source[T], name string, f func(ctx context.Context, batch Batch, tuples []T) error) {
	s := From(src)
	eachBatch(unkeyed(s), name, func(t *topo.Task) func(span, []T, topo.Out[topo.None]) error {
		return func(w span, tuples []T, _ topo.Out[topo.None]) error {
			id := w.start / (w.end - w.start)
			err := f(t.Context(), Batch{id, Span{instant(w.start), instant(w.end)}}, tuples)
			if err == nil {
				return nil
			}
			if err = fmt.Errorf("batch %d: %w", id, err); !topo.IsBad(err) {
				return err
			}
			for _, v := range tuples {
				setAside(t, s.out.Encoding(), v, err)
			}
			return nil
		}
	}).Tasks(1)
}
