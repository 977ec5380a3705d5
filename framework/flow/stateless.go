package flow

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/internal/printable"
)

// Values adds a spout that emits the values and ends.
func Values[T any](b *topo.Builder, name string, values ...T) *topo.Node[topo.SpoutFunc[T], T] {
	return topo.AddSpout(b, name, func(t *topo.Task) (topo.SpoutFunc[T], error) {
		sent := topo.TaskValue[int](t, "sent")
		return func(_ context.Context, out topo.Out[T]) error {
			i := sent.Get()*t.Count() + t.Index()
			if i >= len(values) {
				return io.EOF
			}
			out.Emit(values[i])
			*sent.Edit()++
			return nil
		}, nil
	}).Finite()
}

// Map turns each tuple into another.
func Map[T, U any](src topo.Source[T], f func(T) U) Stream[U] {
	return step(From(src), "map", func(_ context.Context, v T, out topo.Out[U]) error {
		out.Emit(f(v))
		return nil
	})
}

// TryMap is Map with a function that can fail. The task is then retried, unless topo.Bad marks the error.
func TryMap[T, U any](src topo.Source[T], f func(T) (U, error)) Stream[U] {
	return step(From(src), "map", func(_ context.Context, v T, out topo.Out[U]) error {
		u, err := f(v)
		if err == nil {
			out.Emit(u)
		}
		return err
	})
}

// FlatMap turns each tuple into any number of others.
func FlatMap[T, U any](src topo.Source[T], f func(v T, out topo.Out[U])) Stream[U] {
	return step(From(src), "flatmap", func(_ context.Context, v T, out topo.Out[U]) error {
		f(v, out)
		return nil
	})
}

// Filter passes on the tuples for which keep is true.
//
//go:noinline
func (s Stream[T]) Filter(keep func(T) bool) Stream[T] {
	return step(s, "filter", func(_ context.Context, v T, out topo.Out[T]) error {
		if keep(v) {
			out.Emit(v)
		}
		return nil
	}).like(s)
}

type forker[T, U, V any] struct {
	f    func(T, topo.Out[U], topo.Out[V])
	side topo.Out[V]
}

func (f *forker[T, U, V]) Execute(_ context.Context, v T, out topo.Out[U]) error {
	f.f(v, out, f.side)
	return nil
}

// Fork is FlatMap with a side output.
func Fork[T, U, V any](src topo.Source[T], f func(v T, main topo.Out[U], side topo.Out[V])) (Stream[U], Stream[V]) {
	n, main := fuse(From(src), "fork", func(*topo.Task) (*forker[T, U, V], error) { return &forker[T, U, V]{f: f}, nil })
	var other side[V]
	addSide(&other, n, main, "side", func(f *forker[T, U, V]) *topo.Out[V] { return &f.side })
	return main, other.get()
}

// Split parts the tuples for which test is true from the rest.
//
//go:noinline
func (s Stream[T]) Split(test func(T) bool) (matching, rest Stream[T]) {
	matching, rest = Fork(s, func(v T, yes, no topo.Out[T]) {
		if test(v) {
			yes.Emit(v)
		} else {
			no.Emit(v)
		}
	})
	return matching.like(s), rest.like(s)
}

// printing is one lock for all steps, since several may be given the same writer.
var printing sync.Mutex

// Print writes each tuple to standard output, on a line of its own, once it has committed.
// Control characters other than tab are escaped, so that a terminal obeys nothing in the data.
func (s Stream[T]) Print() { s.PrintTo(os.Stdout) }

// PrintTo is Print to another writer. A crash just after a commit can lose lines, and none is written twice.
//
//go:noinline
func (s Stream[T]) PrintTo(w io.Writer) {
	fuse(s, "print", func(t *topo.Task) (passer[T], error) {
		return func(_ context.Context, v T, _ topo.Out[T]) error {
			line := append(printable.Append(nil, fmt.Appendf(nil, "%+v", v)), '\n')
			t.AfterCommit(func() {
				printing.Lock()
				defer printing.Unlock()
				if _, err := w.Write(line); err != nil {
					t.Log().Error("a line could not be printed", "error", err)
				}
			})
			return nil
		}, nil
	})
}
