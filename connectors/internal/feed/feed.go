// Package feed brings rows from sources that cannot replay, such as sockets, to a spout.
//
// Rows stay in memory until they have committed, and the spout's state counts them. So a task that fails or is restored in
// the same process loses and repeats none. What had not committed is lost when the process dies.
package feed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Sources wait while this much is yet to be emitted.
const (
	maxRows  = 4096
	maxBytes = 4 << 20
)

// A Feed holds the rows of one spout, for the life of the process. Any goroutine may use it.
type Feed[T any] struct {
	id      string
	arrived chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	items   []item[T]
	first   int64 // the number of items[0]
	emitted int64 // items that some task has emitted
	bytes   int64 // of the others
	end     error
}

type item[T any] struct {
	row    T
	size   int64
	bad    *format.RowError
	origin string
}

// New returns an empty feed.
func New[T any]() *Feed[T] {
	f := &Feed[T]{id: rand.Text(), arrived: make(chan struct{}, 1)}
	f.room.L = &f.mu
	return f
}

// Check returns the reason why a format cannot be read from a pipe or a socket, if there is one.
func Check[T any](f format.Stream[T]) error {
	_, err := f.NewReader(io.MultiReader(), format.ReadOptions{})
	return err
}

// Copy adds the rows of src until it ends, which is no error. The name is for dead letters.
// Once ctx has ended it no longer waits for room, so the caller must then close src.
func (f *Feed[T]) Copy(ctx context.Context, name string, src io.Reader, stream format.Stream[T]) error {
	reader, err := stream.NewReader(src, format.ReadOptions{})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.room.Broadcast()
	})()
	var next item[T]
	for offset := int64(0); ; offset += next.size {
		next = item[T]{}
		if err := reader.Read(&next.row); err == io.EOF { // a wrapped one is a stream that is cut short
			return nil
		} else if err != nil {
			if next.bad, _ = errors.AsType[*format.RowError](err); next.bad == nil {
				return err
			}
			next.origin = fmt.Sprintf("%s line %d", name, next.bad.Line)
		}
		next.size = reader.Position().Offset - offset
		f.add(ctx, &next)
	}
}

// Refuse adds a dead letter for a whole stream.
func (f *Feed[T]) Refuse(ctx context.Context, name string, cause error) {
	f.add(ctx, &item[T]{bad: &format.RowError{Err: cause}, origin: name})
}

func (f *Feed[T]) add(ctx context.Context, it *item[T]) {
	f.mu.Lock()
	for (f.first+int64(len(f.items))-f.emitted >= maxRows || f.bytes >= maxBytes) && ctx.Err() == nil {
		f.room.Wait()
	}
	f.items, f.bytes = append(f.items, *it), f.bytes+it.size
	f.mu.Unlock()
	f.announce()
}

// End has the spout return an error, such as io.EOF, after the last row.
func (f *Feed[T]) End(err error) {
	f.mu.Lock()
	f.end = err
	f.mu.Unlock()
	f.announce()
}

func (f *Feed[T]) announce() {
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}

// take returns the items from a number on, the number after them, and the feed's end if it has come.
func (f *Feed[T]) take(from int64) (items []item[T], next int64, end error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.emitted, f.bytes = f.first+int64(len(f.items)), 0
	f.room.Broadcast()
	return f.items[max(from-f.first, 0):], f.emitted, f.end
}

// forget drops the items before a number. It leaves their memory alone, since a task that is closing may be reading it.
func (f *Feed[T]) forget(before int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if before > f.first {
		f.items, f.first = f.items[before-f.first:], before
	}
}

// Spout returns a spout of the feed's rows. Call it from a constructor.
func (f *Feed[T]) Spout(t *topo.Task) (topo.Spout[T], error) {
	if t.Count() > 1 {
		return nil, topo.Fatal(fmt.Errorf("it has %d tasks, and can have only one: shuffle its output to share the work", t.Count()))
	}
	// Each process's feed has a count of its own, since the task may come back to one that never heard how its last commit ended.
	emitted := topo.TaskMap[string, int64](t, "emitted")
	return topo.SpoutFunc[T](func(ctx context.Context, out topo.Out[T]) error {
		from := emitted.Get(f.id)
		items, next, end := f.take(from)
		for len(items) == 0 && end == nil {
			select {
			case <-f.arrived:
			case <-ctx.Done():
				return nil
			}
			items, next, end = f.take(from)
		}
		if len(items) == 0 {
			return end
		}
		for i := range items {
			if it := &items[i]; it.bad != nil {
				t.DeadLetter(it.origin, it.bad.Raw, it.bad.Err)
			} else {
				out.Emit(it.row)
			}
		}
		emitted.Set(f.id, next)
		t.AfterCommit(func() { f.forget(next) })
		return nil
	}), nil
}
