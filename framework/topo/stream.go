package topo

import (
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/engine"
)

// DefaultStream is the name of a component's main output.
const DefaultStream = "default"

// A Stream is one typed output of a component. With no subscriber, its tuples are discarded.
type Stream[T any] struct {
	*stream
	typed *engine.Stream[T]
}

type stream struct {
	from   *node
	name   string
	writes []string
	schema func() (string, error)
}

// A Source is a Stream, or a Node standing for its main output.
type Source[T any] interface{ Stream() Stream[T] }

func newStream[T any](from *node, name string) Stream[T] {
	codec, err := avro.For[T]()
	s := Stream[T]{&stream{from: from, name: name}, &engine.Stream[T]{Codec: codec}}
	s.schema = func() (string, error) {
		if s.typed.Codec == nil {
			return "", err
		}
		return s.typed.Codec.Schema(), nil
	}
	from.streams = append(from.streams, s.stream)
	return s
}

// Stream returns s.
func (s Stream[T]) Stream() Stream[T] { return s }

// Builder returns the builder that the stream belongs to.
func (s Stream[T]) Builder() *Builder { return s.from.b }

// From is the name of the spout or bolt that emits the stream.
func (s Stream[T]) From() string { return s.from.name }

// Name is the stream's name within its component.
func (s Stream[T]) Name() string { return s.name }

// Codec replaces the codec that T implies, for tuples whose schema is known only at run time.
func (s Stream[T]) Codec(codec *avro.Codec[T]) Stream[T] {
	s.typed.Codec = codec
	return s
}

// Encoding returns the stream's codec, or nil if T implies none and it was given none.
func (s Stream[T]) Encoding() *avro.Codec[T] { return s.typed.Codec }

func (s Stream[T]) open(t *Task) (Out[T], error) {
	outlet, err := engine.NewOutlet(t.op, s.typed)
	return Out[T]{outlet, t.op}, err
}

// An Out emits one task's tuples on a stream. It is good for as long as the task, but only within calls that the engine
// makes. Its methods return no error: a failure sticks to the call that emitted.
type Out[T any] struct {
	outlet *engine.Outlet[T]
	op     *engine.Op
}

func (o Out[T]) wired() *engine.Outlet[T] {
	if o.outlet == nil {
		panic("this Out is not connected: pass its field to topo.AddOutput")
	}
	return o.outlet
}

// Emit sends a tuple with the event time of the one in hand. The caller may reuse what v refers to afterwards.
func (o Out[T]) Emit(v T) { o.wired().Emit(v) }

// EmitAt sends a tuple with an event time of its own, kept to the millisecond.
func (o Out[T]) EmitAt(v T, at time.Time) { o.wired().Send(v, engine.Stamp(at), engine.NoTask) }

// EmitAlone is EmitAt for a result that sums up earlier work, as a timer's does. If it proves bad, being too large or refused
// by a chained bolt, it alone is dead-lettered. It stands, with all that the call did before it, even if the call then returns
// Bad: so check a tuple first, or a replay would count it twice. In a spout or a chained bolt, it is just EmitAt.
func (o Out[T]) EmitAlone(v T, at time.Time) { o.wired().SendAlone(v, engine.Stamp(at)) }

// EmitDirect sends a tuple to one task of each bolt that subscribes with Direct.
func (o Out[T]) EmitDirect(task int, v T) {
	if task < 0 {
		task-- // out of range, where -1 would mean a plain Emit
	}
	o.wired().Send(v, o.op.Time(), task)
}

// EmitTo is EmitDirect for just one of the bolts that subscribe with Direct.
func (o Out[T]) EmitTo(component string, task int, v T) { o.wired().SendTo(v, component, task) }
