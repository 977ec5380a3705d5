package topo

import (
	"context"

	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A Spout is a source of tuples.
//
// Next runs on a goroutine of its own, and may block until it has something to emit; ctx ends when the task closes. What
// a call emits, and the state that it changes, commit together some time after it returns. A call that emits nothing is
// followed by a short rest. Return io.EOF, unwrapped, at the end of input. Any other error drops the call's effects, and the
// spout is constructed again from its state.
type Spout[T any] interface {
	Next(ctx context.Context, out Out[T]) error
}

// A Bolt turns each tuple into any number of others.
//
// An error or a panic drops the task's uncommitted work, and the bolt is constructed again and retried from its last
// commit. Wrap the error with Bad to set just that tuple aside.
type Bolt[T, U any] interface {
	Execute(ctx context.Context, in T, out Out[U]) error
}

// A Sink is a bolt with no output.
type Sink[T any] interface {
	Write(ctx context.Context, in T) error
}

// None is the output type of a sink, and the tuple of an input that carries nothing.
type None struct{}

// SpoutFunc makes a Spout of a function.
type SpoutFunc[T any] func(ctx context.Context, out Out[T]) error

// Next calls f.
func (f SpoutFunc[T]) Next(ctx context.Context, out Out[T]) error { return f(ctx, out) }

// BoltFunc makes a Bolt of a function.
type BoltFunc[T, U any] func(ctx context.Context, in T, out Out[U]) error

// Execute calls f.
func (f BoltFunc[T, U]) Execute(ctx context.Context, in T, out Out[U]) error { return f(ctx, in, out) }

// Func returns the constructor of a bolt that needs nothing but f. All tasks share f.
//
//go:noinline
func Func[T, U any](f func(ctx context.Context, in T, out Out[U]) error) func(*Task) (BoltFunc[T, U], error) {
	return func(*Task) (BoltFunc[T, U], error) { return f, nil }
}

// AddSpout adds a spout, with one task unless it is given more. open runs for each task, and again each time the task
// starts from a commit.
func AddSpout[S Spout[T], T any](b *Builder, name string, open func(*Task) (S, error)) *Node[S, T] {
	n := newNode[S, T](b, name, plan.Spout, open)
	n.bind = append(n.bind, func(t *Task, spout S, out Out[T]) error {
		t.op.Drive(func(ctx context.Context) error { return spout.Next(ctx, out) })
		return nil
	})
	return n
}

// AddBolt adds a bolt with its first input. open runs for each task, again each time the task starts from a commit, and
// once as a rehearsal (see Node.Rehearse).
//
//go:noinline
func AddBolt[B Bolt[T, U], T, U any](b *Builder, name string, open func(*Task) (B, error), in Grouping[T]) *Node[B, U] {
	n := newNode[B, U](b, name, plan.Bolt, open)
	addInput(n, in, func(ctx context.Context, bolt B, out Out[U]) func(T) error {
		execute := Bolt[T, U](bolt)
		if f, ok := execute.(BoltFunc[T, U]); ok {
			return func(v T) error { return f(ctx, v, out) }
		}
		return func(v T) error { return execute.Execute(ctx, v, out) }
	})
	return n
}

// AddSink is AddBolt for a bolt with no output.
func AddSink[S Sink[T], T any](b *Builder, name string, open func(*Task) (S, error), in Grouping[T]) *Node[S, None] {
	n := newNode[S, None](b, name, plan.Bolt, open).Rehearse(false)
	addInput(n, in, func(ctx context.Context, sink S, _ Out[None]) func(T) error {
		return func(v T) error { return sink.Write(ctx, v) }
	})
	return n
}

// AddInput gives a bolt another input, handled by a method such as (*ledger).deposit.
//
//go:noinline
func AddInput[B, T, U any](n *Node[B, U], in Grouping[T], method func(B, context.Context, T, Out[U]) error) {
	addInput(n, in, func(ctx context.Context, bolt B, out Out[U]) func(T) error {
		return func(v T) error { return method(bolt, ctx, v, out) }
	})
}

// AddOutput gives a spout or bolt another, named, stream. field returns where a task keeps the Out for it, which is set
// when the constructor has returned.
//
//go:noinline
func AddOutput[B, T, U any](n *Node[B, U], name string, field func(B) *Out[T]) Stream[T] {
	s := newStream[T](n.node, name)
	n.bind = append(n.bind, func(t *Task, value B, _ Out[U]) (err error) {
		*field(value), err = s.open(t)
		return err
	})
	return s
}
