package flow

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A Windowed is a keyed stream, cut into windows.
type Windowed[K, T any] struct {
	keyed  Keyed[K, T]
	window Window
	whole  bool // it has one key, and so one task
}

// Window cuts each key's tuples into windows.
func (k Keyed[K, T]) Window(w Window) Windowed[K, T] { return Windowed[K, T]{keyed: k, window: w} }

func unkeyed[T any](src topo.Source[T]) Keyed[topo.None, T] {
	return KeyBy(src, func(T) topo.None { return topo.None{} })
}

// WindowAll cuts a whole stream into windows, which close in one task.
func WindowAll[T any](src topo.Source[T], w Window) Windowed[topo.None, T] {
	return Windowed[topo.None, T]{unkeyed(src), w, true}
}

// A Result is the aggregate of one key in one window. Start and End are zero for a count window.
type Result[K, V any] struct {
	Key        K
	Start, End time.Time
	Value      V
}

// String is how Print shows it.
func (r Result[K, V]) String() string {
	text := fmt.Sprintf("%+v", r.Value)
	if _, none := any(r.Key).(topo.None); !none {
		text = fmt.Sprintf("%+v %s", r.Key, text)
	}
	if r.End.IsZero() {
		return text
	}
	return fmt.Sprintf("[%s, %s) %s", r.Start.Format(time.RFC3339Nano), r.End.Format(time.RFC3339Nano), text)
}

// An Update is a result that replaces any earlier one of its key and window. One that is Closed is the last.
type Update[K, V any] struct {
	Result[K, V]
	Closed bool
}

// String is how Print shows it.
func (u Update[K, V]) String() string {
	if u.Closed {
		return u.Result.String()
	}
	return u.Result.String() + " (provisional)"
}

// Results is the stream of closed windows: each once, with the event time of its last millisecond.
type Results[K, T, V any] struct {
	results[K, V]
	sides *windowSides[K, T, V]
}

// results is an alias so that the embedded field does not hide the method Stream.
type results[K, V any] = Stream[Result[K, V]]

type windowSides[K, T, V any] struct {
	provisional side[Result[K, V]]
	updates     side[Update[K, V]]
	late        side[T]
}

// Provisional is the results so far of windows that are still open: early ones, and those whose end the clock has passed
// while all input is silent. Each is followed by a closed result, so they are for showing and not for adding up.
func (r Results[K, T, V]) Provisional() Stream[Result[K, V]] { return r.sides.provisional.get() }

// Updates is the provisional and the closed results together, in order: what a sink that upserts should take.
func (r Results[K, T, V]) Updates() Stream[Update[K, V]] { return r.sides.updates.get() }

// Late is the tuples that came after one of their windows had closed. They still count in the sliding windows that were
// open. Unless it is called, they are dead-lettered. Calling it turns off combining before the edge.
func (r Results[K, T, V]) Late() Stream[T] { return r.sides.late.get() }

// Tasks sets the task count of the window step.
func (r Results[K, T, V]) Tasks(n int) Results[K, T, V] {
	r.results.Tasks(n)
	return r
}

// Print prints Updates.
func (r Results[K, T, V]) Print() { r.PrintTo(os.Stdout) }

// PrintTo is Print to another writer.
func (r Results[K, T, V]) PrintTo(w io.Writer) { r.Updates().PrintTo(w) }

// Count counts each window's tuples.
func (w Windowed[K, T]) Count(name string) Results[K, T, int64] {
	return AggregateWindows(w, name, Count[T]())
}

// Reduce makes one tuple of each window's. f must be associative.
func (w Windowed[K, T]) Reduce(name string, f func(a, b T) T) Results[K, T, T] {
	return AggregateWindows(w, name, Reduce(f))
}

// AggregateWindows gives a result for each key and window that has tuples.
func AggregateWindows[K, T, A, R any](w Windowed[K, T], name string, a Aggregator[T, A, R]) Results[K, T, R] {
	type bolt = *aggregating[K, T, A, R]
	s, sides := w.keyed.s, new(windowSides[K, T, R])
	a = complete(a, s, name)
	a.buffered = a.buffered || a.Codec == nil || a.Merge == nil && (w.window.overlaps() || w.window.kind == session)
	single, partials := combine(w, a, &sides.late.wanted)
	n, out := component(s, name, func(t *topo.Task) (bolt, error) { return newAggregating(t, w, a, sides), nil },
		topo.Fields(single, w.keyed.key))
	if partials != nil {
		topo.AddInput(n, topo.Fields(partials, func(p KV[K, A]) K { return p.Key }).Named("partials"), bolt.merge)
	}
	if n.Pin("aggregate", a.kind); w.whole {
		n.Tasks(1)
	}
	wireWindows(n, s, name, w.window)
	addSide(&sides.provisional, n, out, "provisional", func(b bolt) *topo.Out[Result[K, R]] { return &b.provisional })
	addSide(&sides.updates, n, out, "updates", func(b bolt) *topo.Out[Update[K, R]] { return &b.updates })
	addSide(&sides.late, n, out, "late", func(b bolt) *topo.Out[T] { return &b.late.out })
	sides.late.stream.like(s)
	return Results[K, T, R]{out, sides}
}

// aggregating is one task of AggregateWindows. It has either panes or a buffer.
type aggregating[K, T, A, R any] struct {
	Aggregator[T, A, R]
	windows *windower[Result[K, R]]
	panes   *panes[A]
	buffer  *buffer[T]
	key     func(T) K
	keys    keyring[K]
	tuples  *avro.Codec[T]

	sides       *windowSides[K, T, R]
	provisional topo.Out[Result[K, R]]
	updates     topo.Out[Update[K, R]]
	late        lateOutput[T]
}

func newAggregating[K, T, A, R any](t *topo.Task, w Windowed[K, T], a Aggregator[T, A, R], sides *windowSides[K, T, R]) *aggregating[K, T, A, R] {
	b := &aggregating[K, T, A, R]{Aggregator: a, key: w.keyed.key, keys: newKeyring[K](t), tuples: w.keyed.s.out.Encoding(), sides: sides}
	if a.buffered {
		b.buffer = newBuffer(t, "tuples", w.keyed.s)
		b.windows = newWindower(t, w.window, b.buffer, b.show)
	} else {
		b.panes = newPanes(t, w.window, a.Codec, a.Merge)
		b.windows = newWindower(t, w.window, b.panes, b.show)
	}
	b.windows.previews, b.late.wanted = sides.provisional.wanted || sides.updates.wanted, sides.late.wanted
	b.windows.dropped = func() { b.keys.release(b.windows.contents) }
	return b
}

func (b *aggregating[K, T, A, R]) windower() *windower[Result[K, R]] { return b.windows }

func (b *aggregating[K, T, A, R]) Execute(_ context.Context, v T, out topo.Out[Result[K, R]]) error {
	p, ok := b.windows.locate()
	if !ok {
		return b.late.take(b.windows.task, v)
	}
	if err := remember(b.keys, b.key, v); err != nil {
		return err
	}
	if p.missed {
		b.late.note(b.windows.task, b.tuples, v)
	}
	var begun bool
	if b.buffered {
		b.buffer.add(p.at, v)
	} else {
		var acc *A
		acc, begun = b.panes.enter(p)
		b.take(acc, begun, v)
	}
	return b.windows.placed(p, !begun, out)
}

// merge takes in what a combiner has made of several tuples.
func (b *aggregating[K, T, A, R]) merge(_ context.Context, partial KV[K, A], out topo.Out[Result[K, R]]) error {
	const what = "it is an aggregate of late tuples, from a sender that had been idle"
	p, ok := b.windows.locate()
	if !ok {
		return topo.Bad(lateError(b.windows.task, what))
	}
	if p.missed {
		codec, _ := avro.For[KV[K, A]]() // that of its edge
		setAside(b.windows.task, codec, partial, lateError(b.windows.task, what+", and "+partlyLate))
	}
	acc, begun := b.panes.enter(p)
	b.panes.absorb(acc, begun, partial.Value)
	return b.windows.placed(p, !begun, out)
}

func (b *aggregating[K, T, A, R]) total(s span, closed bool) (acc A, ok bool) {
	if !b.buffered {
		return b.panes.total(s, closed)
	}
	for _, v := range b.buffer.slots(s) {
		b.take(&acc, ok, copyOf(b.buffer.codec, v))
		ok = true
	}
	return acc, ok
}

func (b *aggregating[K, T, A, R]) show(s span, closed bool, out topo.Out[Result[K, R]]) error {
	acc, ok := b.total(s, closed)
	if !ok {
		return nil
	}
	key, err := b.keys.current()
	if err != nil {
		return err
	}
	covers, at := b.windows.export(s), b.windows.stamp(s)
	if b.sides.updates.wanted {
		b.updates.EmitAlone(Update[K, R]{Result[K, R]{key, covers.Start, covers.End, b.result(acc)}, closed}, at)
	}
	if !closed {
		out = b.provisional
	}
	out.EmitAlone(Result[K, R]{key, covers.Start, covers.End, b.result(acc)}, at)
	return nil
}
