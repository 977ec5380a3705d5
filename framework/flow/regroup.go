package flow

import (
	"context"

	"github.com/freshet-stream/freshet/framework/topo"
)

type passer[T any] = topo.BoltFunc[T, T]

//go:noinline
func (s Stream[T]) regroup(name string, in topo.Grouping[T]) (*topo.Node[passer[T], T], Stream[T]) {
	n, next := component(s, name, topo.Func(pass[T]), in)
	return n, next.like(s)
}

// Rebalance deals the tuples in turn to the tasks of a new component, in which the steps that follow run.
//
//go:noinline
func (s Stream[T]) Rebalance(name string) Stream[T] {
	_, next := s.regroup(name, topo.Shuffle(s))
	return next
}

// Broadcast sends every tuple to every task of a new component.
//
//go:noinline
func (s Stream[T]) Broadcast(name string) Stream[T] {
	_, next := s.regroup(name, topo.All(s))
	return next
}

// Global sends every tuple to the one task of a new component.
//
//go:noinline
func (s Stream[T]) Global(name string) Stream[T] {
	_, next := s.regroup(name, topo.Global(s))
	return next
}

// Forward sends from task i to task i of a new component, which keeps the steps on its two sides from fusing.
//
//go:noinline
func (s Stream[T]) Forward(name string) Stream[T] {
	_, next := s.regroup(name, topo.Forward(s))
	return next
}

// inOrder sends all of a task's tuples to one task of the named component, whatever the two task counts are.
//
//go:noinline
func (s Stream[T]) inOrder(to string) topo.Grouping[T] {
	_, routed := fuse(s, "route", func(t *topo.Task) (passer[T], error) {
		task := t.Index() % t.TasksOf(to)
		return func(_ context.Context, v T, out topo.Out[T]) error {
			out.EmitDirect(task, v)
			return nil
		}, nil
	})
	return topo.Direct(routed.like(s))
}

// Union merges streams in a new component. The tuples of each sending task keep their order.
func (s Stream[T]) Union(name string, others ...topo.Source[T]) Stream[T] {
	n, next := s.regroup(name, s.inOrder(name))
	for _, other := range others {
		if From(other).batch != s.batch {
			next.batch = 0
		}
		topo.AddInput(n, From(other).inOrder(name).Alike(), passer[T].Execute)
	}
	return next
}

// Iterate builds a loop. body gets the tuples of src together with those that it returns as again, and Iterate returns done.
// The way back is a topic, so the loop cannot deadlock. It carries no watermarks, so windows inside the loop may find its
// tuples late. On finite input the loop ends when nothing is left in it.
func Iterate[T, U any](src topo.Source[T], name string, body func(loop Stream[T]) (again Stream[T], done Stream[U])) Stream[U] {
	s := From(src)
	n, loop := s.regroup(name, topo.Shuffle(s))
	again, done := body(loop)
	topo.AddInput(n, topo.Shuffle(again).Feedback(), passer[T].Execute)
	return done
}
