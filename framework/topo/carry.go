package topo

import (
	"fmt"
	"reflect"

	"github.com/freshet-stream/freshet/framework/internal/engine"
)

// The Carry options say what becomes of a per-task state when its topology is rescaled or started from a savepoint. A state
// with none stays with its task, so its component's task count cannot change. Keyed state needs none: it moves with its keys.

// CarryCopy is for state that is the same in every task, such as a table built from an all grouping. With another task
// count, each task gets that of task 0.
func CarryCopy() StateOption { return carry(engine.Copy) }

// CarrySum is for an integer Value that counts. With another task count n, task i's is added to that of task i mod n.
func CarrySum() StateOption { return carry(engine.Sum) }

// CarryMax is for an integer Value that only rises. With another task count, each task gets the highest.
func CarryMax() StateOption { return carry(engine.Max) }

// CarryDrained is for a bolt's work in progress. A rescale or a savepoint waits until the state is empty.
func CarryDrained() StateOption { return carry(engine.Drain) }

// CarryNothing is for state that means nothing outside its Task.Deployment, such as a tuple's Origin. Every rescale and
// every start from a savepoint drops it, whether or not the task count changes.
func CarryNothing() StateOption { return carry(engine.Discard) }

func carry(rule engine.Rule) StateOption { return func(o *stateOptions) { o.carry = rule } }

// declare tells the engine the rule of a state. value is the type of a Value, and nil for a collection.
func (s *scope) declare(name string, value reflect.Type, size func() int) {
	op, rule := s.task.op, s.options.carry
	integer := value != nil && (value.Kind() == reflect.Int || value.Kind() == reflect.Int64) && s.options.codec == nil
	switch {
	case s.keyed && rule != engine.Stay:
		op.Fail(Fatal(fmt.Errorf("state %q is keyed, so it moves with its keys and takes no Carry option", name)))
	case (rule == engine.Sum || rule == engine.Max) && (!integer || s.options.ttl > 0):
		op.Fail(Fatal(fmt.Errorf("state %q: CarrySum and CarryMax are for a Value of int or int64, with no TTL or codec", name)))
	case !s.keyed:
		op.DeclareState(name, rule, size)
	}
}
