// Package flow is Freshet's fluent API: streams, windows, joins and micro-batches, which compile to ordinary topo bolts.
//
// Any topo.Source starts a flow, and a Stream is a topo.Source, so the two styles mix. A step that brings in a new type is
// a function, and the others are methods. Stateless steps have no name and run inside the step before them. Any other step
// takes a name, under which its state and topics are stored: keep it the same from one deployment to the next.
//
// All tasks share the functions given to steps, so those must be safe for concurrent use.
package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A Stream is the output of a step. Any number of steps can follow it.
type Stream[T any] struct {
	out topo.Stream[T]
	traits
}

// traits are what a stream hands on to the steps chained to it.
type traits struct {
	setTasks func(int)     // of the component, if flow added it
	batch    time.Duration // the interval, behind MicroBatch
}

// From starts a flow at a spout, source or bolt. The functions of this package do so by themselves.
func From[T any](src topo.Source[T]) Stream[T] {
	if s, ok := src.(interface{ flow() Stream[T] }); ok {
		return s.flow()
	}
	return Stream[T]{out: src.Stream()}
}

func (s Stream[T]) flow() Stream[T] { return s }

// Stream makes s a topo.Source, for sinks and bolts.
func (s Stream[T]) Stream() topo.Stream[T] { return s.out }

// Codec replaces the codec that T implies, for tuples whose schema is known only at run time. Steps that pass the tuples
// on unchanged, or keep them in state, use it too, so call it before adding those.
func (s Stream[T]) Codec(codec *avro.Codec[T]) Stream[T] {
	s.out.Codec(codec)
	return s
}

// Tasks sets the task count of the last named step, and so of the stateless steps that run inside it.
func (s Stream[T]) Tasks(n int) Stream[T] {
	if s.setTasks == nil {
		s.failf(s.out.From(), "Tasks follows no named step: call it on the source, or after Rebalance")
	} else {
		s.setTasks(n)
	}
	return s
}

func (s Stream[T]) builder() *topo.Builder { return s.out.Builder() }

//go:noinline
func (s Stream[T]) failf(step, format string, args ...any) {
	s.builder().Fail(fmt.Errorf("%s: %w", step, fmt.Errorf(format, args...)))
}

// like gives s the codec of the stream whose tuples it passes on.
func (s Stream[T]) like(other Stream[T]) Stream[T] { return s.Codec(other.out.Encoding()) }

// freshName names a chained step. Nothing is stored under such a name, since it shifts when a step is added.
func freshName(b *topo.Builder, kind string) string {
	for i := 1; ; i++ {
		if name := fmt.Sprint(kind, "-", i); !b.Has(name) {
			return name
		}
	}
}

// fuse runs a bolt inside the tasks that emit s.
//
//go:noinline
func fuse[B topo.Bolt[T, U], T, U any](s Stream[T], kind string, open func(*topo.Task) (B, error)) (*topo.Node[B, U], Stream[U]) {
	n := topo.AddBolt(s.builder(), freshName(s.builder(), kind), open, topo.Chain(s))
	return n, Stream[U]{n.Stream(), s.traits}
}

//go:noinline
func step[T, U any](s Stream[T], kind string, f func(context.Context, T, topo.Out[U]) error) Stream[U] {
	_, next := fuse(s, kind, topo.Func(f))
	return next
}

// component adds a named step that follows s.
//
//go:noinline
func component[B topo.Bolt[T, U], S, T, U any](s Stream[S], name string, open func(*topo.Task) (B, error), in topo.Grouping[T]) (*topo.Node[B, U], Stream[U]) {
	n := topo.AddBolt(s.builder(), name, open, in)
	return n, Stream[U]{n.Stream(), traits{func(tasks int) { n.Tasks(tasks) }, s.batch}}
}

func pass[T any](_ context.Context, v T, out topo.Out[T]) error {
	out.Emit(v)
	return nil
}

// A side is a further output of a step, which costs nothing until it is asked for.
type side[T any] struct {
	stream Stream[T]
	wanted bool
}

func addSide[B, T, U any](s *side[T], n *topo.Node[B, U], main Stream[U], name string, field func(B) *topo.Out[T]) {
	s.stream = Stream[T]{topo.AddOutput(n, name, field), main.traits}
}

// get passes the output through a step, so that an edge from it has the same name with or without a filter in between.
func (s *side[T]) get() Stream[T] {
	s.wanted = true
	return step(s.stream, "side", pass[T]).like(s.stream)
}

// keeping returns the option for state that holds values of a codec, which may be nil.
func keeping[V any](codec *avro.Codec[V]) []topo.StateOption {
	if codec == nil {
		return nil
	}
	return []topo.StateOption{topo.StateCodec(codec)}
}

// copyOf returns a value that shares nothing changeable with v.
func copyOf[V any](codec *avro.Codec[V], v V) V {
	if codec != nil && !codec.Flat() {
		codec.Detach(&v)
	}
	return v
}

// setAside dead-letters a tuple, and undoes nothing.
func setAside[T any](t *topo.Task, codec *avro.Codec[T], v T, cause error) {
	data, _ := codec.Append(nil, &v) // it has come over an edge, so it can be encoded
	t.DeadLetter("a tuple in "+t.Component(), data, cause)
}

func instant(millis int64) time.Time { return time.UnixMilli(millis).UTC() }
