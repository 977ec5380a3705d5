package topo

import (
	"fmt"
	"iter"
	"reflect"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A StateOption changes how a state is kept.
type StateOption func(*stateOptions)

type stateOptions struct {
	ttl   time.Duration
	codec any
	carry engine.Rule
}

// TTL deletes a value, a map's entry or a whole list when the wall clock has gone on that long since it was last written.
func TTL(d time.Duration) StateOption { return func(o *stateOptions) { o.ttl = d } }

// StateCodec replaces the codec that the values' type implies.
func StateCodec[V any](codec *avro.Codec[V]) StateOption {
	return func(o *stateOptions) { o.codec = codec }
}

// scope is what all kinds of state share: whose state is current, and when it expires.
type scope struct {
	task    *Task
	keyed   bool
	options stateOptions

	deadlines *store.Table[int64]
	timers    *engine.Timers
}

func newScope(t *Task, name string, keyed bool, options []StateOption) scope {
	s := scope{task: t, keyed: keyed, options: stateOptions{carry: engine.Stay}}
	for _, set := range options {
		set(&s.options)
	}
	t.op.Fail(Fatal(plan.CheckName("state", name)))
	if keyed && t.node.keyType == "" {
		t.op.Fail(Fatal(fmt.Errorf("state %q is keyed, and %s has no fields grouping: use a per-task state", name, t.node.name)))
	}
	return s
}

// owner is the current key, or nothing for per-task state.
func (s *scope) owner() []byte {
	if s.keyed {
		return s.task.op.Key()
	}
	return nil
}

func openTable[V any](s *scope, name, shape string) *store.Table[V] {
	codec, ok := s.options.codec.(*avro.Codec[V])
	if !ok {
		var err error
		if codec, err = avro.For[V](); err != nil {
			s.task.op.Fail(Fatal(fmt.Errorf("state %q: %w", name, err)))
			return store.Scratch[V]()
		}
	}
	return engine.OpenTable(s.task.op, name, s.kind(shape), codec)
}

func (s *scope) kind(shape string) string {
	if s.keyed {
		return shape + " keyed by " + s.task.node.keyType
	}
	return shape + " per task"
}

// expireWith sets up the state's TTL, if it has one. Each entry has one timer, which sets itself again if the entry was written since.
func (s *scope) expireWith(name, shape string, remove func(key []byte)) {
	op := s.task.op
	if s.options.ttl <= 0 {
		op.DropState(name + "#deadlines")
		op.DropState(name + "#expiry")
		return
	}
	s.deadlines = openTable[int64](&scope{task: s.task, keyed: s.keyed}, name+"#deadlines", shape)
	s.timers = op.OpenTimers(name+"#expiry", store.ExpiryOf+s.kind(shape), engine.ExpiryClock, func(at, _ int64) error {
		if deadline := s.deadlines.Get(op.Key()); deadline != nil && *deadline > at {
			s.timers.Set(*deadline, 0)
		} else {
			s.deadlines.Delete(op.Key())
			remove(op.Key())
		}
		return nil
	})
}

// written restarts an entry's TTL.
func (s *scope) written(key []byte) {
	if s.deadlines != nil {
		s.extend(key)
	}
}

func (s *scope) extend(key []byte) {
	deadline := s.deadlines.Edit(key)
	first := *deadline == 0
	if *deadline = s.task.Now().Add(s.options.ttl).UnixMilli(); first {
		s.task.op.WithKey(key, func() { s.timers.Set(*deadline, 0) })
	}
}

// DropState gives up a stored state that the code no longer opens, which is otherwise refused. Call it from the constructor.
func (t *Task) DropState(name string) {
	for _, part := range []string{"", "#bounds", "#deadlines", "#expiry"} {
		t.op.DropState(name + part)
	}
}

// A Value is durable state that holds one V, for each key or for the task. Like all state it is opened in a constructor,
// commits with the task's input and output, and owns the maps and slices that are put in it.
type Value[V any] struct {
	scope
	table *store.Table[V]
}

// KeyedValue opens a value for each key of the bolt's fields groupings. Its methods concern the current key.
func KeyedValue[V any](t *Task, name string, options ...StateOption) *Value[V] {
	return newValue[V](newScope(t, name, true, options), name)
}

// TaskValue opens a value that belongs to the task.
func TaskValue[V any](t *Task, name string, options ...StateOption) *Value[V] {
	return newValue[V](newScope(t, name, false, options), name)
}

func newValue[V any](s scope, name string) *Value[V] {
	v := &Value[V]{scope: s}
	v.table = openTable[V](&v.scope, name, "value")
	v.expireWith(name, "value", v.table.Delete)
	v.declare(name, reflect.TypeFor[V](), v.table.Len)
	if s.keyed {
		s.task.op.ExpectByKey(v.table)
	}
	return v
}

func found[V any](p *V) (v V, ok bool) {
	if p != nil {
		v = *p
	}
	return v, p != nil
}

// Get returns the value, or the zero V.
func (v *Value[V]) Get() V {
	value, _ := v.Lookup()
	return value
}

// Lookup returns the value, and whether there is one.
func (v *Value[V]) Lookup() (V, bool) { return found(v.table.Get(v.owner())) }

// Set replaces the value.
func (v *Value[V]) Set(value V) { *v.Edit() = value }

// Edit returns the value to be changed in place, adding a zero one if need be. The pointer is good until the call that
// the engine made returns.
func (v *Value[V]) Edit() *V {
	key := v.owner()
	v.written(key)
	return v.table.Edit(key)
}

// Delete removes the value.
func (v *Value[V]) Delete() { v.table.Delete(v.owner()) }

func (v *Value[V]) owners() (*scope, iter.Seq[[]byte]) { return &v.scope, v.table.Keys }
