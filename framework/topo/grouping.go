package topo

import (
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/partition"
)

// A Grouping is an input of a bolt: a stream, and the rule for which tasks get each tuple. Each is a Kafka topic, apart
// from Chain and the signals such as Ticks. Tuples from one task reach one task in the order in which they were emitted.
type Grouping[T any] struct {
	connect  func(to *node, feedback bool) listener[T]
	feedback bool
	timeless bool
	identity
}

// An identity tells an edge from others between the same two components.
type identity struct {
	name  *string
	alike bool
}

// A listener has one task's handler called with the input's tuples.
type listener[T any] func(t *Task, handle func(T) error) error

type input struct {
	from *stream
	edge *plan.Edge
	identity
}

// Feedback marks the edge that closes a cycle. It carries no watermarks, and ends when nothing is left in the loop.
func (g Grouping[T]) Feedback() Grouping[T] {
	g.feedback = true
	return g
}

// Timeless marks an edge, such as that of a table or of rules, whose event times neither move the bolt's watermark nor
// hold it back.
func (g Grouping[T]) Timeless() Grouping[T] {
	g.timeless = true
	return g
}

// Named gives the edge a name of its own, in place of its stream's. Two inputs from one component need that if they have
// the same grouping and their streams have the same name, so that unread tuples reach the right one after an upgrade.
func (g Grouping[T]) Named(name string) Grouping[T] {
	g.name = &name
	return g
}

// Alike says that the bolt treats this input just as it does its others, so that it needs no name.
func (g Grouping[T]) Alike() Grouping[T] {
	g.alike = true
	return g
}

// edge returns a grouping that is a topic. With a key, complete also returns the key's type.
//
//go:noinline
func edge[T any](src Source[T], kind plan.Grouping, complete func(*engine.Route[T]) (string, error)) Grouping[T] {
	return Grouping[T]{connect: func(to *node, feedback bool) listener[T] {
		s := src.Stream()
		route := engine.Route[T]{Edge: &plan.Edge{Grouping: kind, Feedback: feedback}}
		if complete != nil {
			var err error
			if route.Edge.Key, err = complete(&route); err != nil {
				to.failf("its key cannot be encoded: %w", err)
			}
		}
		s.typed.Routes = append(s.typed.Routes, route)
		to.inputs = append(to.inputs, &input{from: s.stream, edge: route.Edge})
		return func(t *Task, handle func(T) error) error {
			var keyOf func([]byte, *T) []byte
			if kind == plan.Fields {
				keyOf = route.Key()
			}
			return engine.Listen(t.op, route.Edge, s.typed.Codec, keyOf, handle)
		}
	}}
}

//go:noinline
func byKey[T, K any](key func(T) K) func(*engine.Route[T]) (string, error) {
	return func(route *engine.Route[T]) (string, error) {
		codec, err := partition.KeyFor[K]()
		if err != nil {
			return "", err
		}
		route.Key = func() func([]byte, *T) []byte {
			var k K
			return func(dst []byte, v *T) []byte {
				k = key(*v)
				return codec.Append(dst, &k)
			}
		}
		return codec.Type(), nil
	}
}

// Shuffle deals tuples to the tasks in turn.
func Shuffle[T any](src Source[T]) Grouping[T] { return edge(src, plan.Shuffle, nil) }

// Fields sends tuples with equal keys to the same task, where the key is current for keyed state and timers.
// For several fields, return a struct. The task is the partition that Kafka's Java client would choose.
func Fields[T, K any](src Source[T], key func(T) K) Grouping[T] {
	return edge(src, plan.Fields, byKey(key))
}

// PartialKey sends each key to the less loaded of two tasks, which evens out hot keys. There is no keyed state behind it.
func PartialKey[T, K any](src Source[T], key func(T) K) Grouping[T] {
	return edge(src, plan.PartialKey, byKey(key))
}

// All sends every tuple to every task.
func All[T any](src Source[T]) Grouping[T] { return edge(src, plan.All, nil) }

// Global sends every tuple to task 0. A bolt with only global inputs has one task by default.
func Global[T any](src Source[T]) Grouping[T] { return edge(src, plan.Global, nil) }

// Direct sends each tuple to the task that Out.EmitDirect names.
func Direct[T any](src Source[T]) Grouping[T] { return edge(src, plan.Direct, nil) }

// LocalOrShuffle shuffles between the tasks in the sender's runner, or between all of them if it has none.
func LocalOrShuffle[T any](src Source[T]) Grouping[T] { return edge(src, plan.LocalOrShuffle, nil) }

// NoGrouping is Storm's none grouping: any task will do. It shuffles.
func NoGrouping[T any](src Source[T]) Grouping[T] { return edge(src, plan.None, nil) }

// Forward sends from task i to task i. The bolt takes its sender's task count.
func Forward[T any](src Source[T]) Grouping[T] { return edge(src, plan.Forward, nil) }

// Custom sends each tuple to the tasks, none or several, that choose appends to dst. All sending tasks share choose.
func Custom[T any](src Source[T], choose func(v T, tasks int, dst []int) []int) Grouping[T] {
	return edge(src, plan.Custom, func(route *engine.Route[T]) (string, error) {
		route.Custom = choose
		return "", nil
	})
}

// Chain runs the bolt inside its sender's tasks, as a function call with no topic in between. It can be a bolt's only
// stream input. The two commit and fail as one, and a tuple that either finds bad is set aside at the sender's input.
//
//go:noinline
func Chain[T any](src Source[T]) Grouping[T] {
	return Grouping[T]{connect: func(to *node, feedback bool) listener[T] {
		s := src.Stream()
		if to.parent != nil || len(to.inputs) > 0 || feedback || to.kind != plan.Bolt || !s.from.before(to) {
			to.failf("Chain must be its only stream input, from a component that was added before it")
		} else {
			to.parent, to.chainedTo = s.from, s.name
		}
		return func(t *Task, handle func(T) error) error {
			engine.Chain(t.op, s.typed, handle)
			return nil
		}
	}}
}
