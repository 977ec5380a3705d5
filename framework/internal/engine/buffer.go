package engine

import (
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Tasks with no state share their buffers within an executor, since starting one again is cheap. Those that have used a
// shared buffer since the last seal stand or fall together: any of them may hold or have sent another's tuples.

// A BufferName tells an executor's buffers apart.
type BufferName struct {
	Operator string
	Index    int
}

// Buffer reports whether the tuple in hand may be kept in plain memory until the next commit, where it cannot be undone.
func (op *Op) Buffer() bool {
	t := op.task
	if t.store.Careful {
		return false
	}
	t.store.Spoil()
	t.buffered = true
	return true
}

// Tuple is a number that is new for each call that can be undone as one.
func (op *Op) Tuple() uint64 { return op.task.tuple }

// Sealing reports whether the operator's hooks have been called for the commit that is being sealed.
func (op *Op) Sealing() bool { return op.sealing }

// mayShare is false where what an operator emits would meet the watermark of its own task alone.
func (op *Op) mayShare() bool {
	t := op.task
	_, spout := t.wrapper.(*SpoutWrapper)
	return !spout && t.opened && !t.store.InUse() &&
		!slices.ContainsFunc(t.ops, func(other *Op) bool { return other.parent == op }) &&
		!slices.ContainsFunc(t.links, func(l *link) bool { return l.op == op && l.edge.Grouping == plan.Forward })
}

// SharedBuffer returns the executor's buffer of that name, which is good until the next seal. It returns nil if the task
// cannot share.
func SharedBuffer[T any](op *Op, name BufferName, fresh func() *T) *T {
	t, e := op.task, op.task.exec
	if op.shares = op.mayShare(); !op.shares {
		return nil
	}
	if t.sharing = true; e.buffers == nil {
		e.buffers = map[BufferName]any{}
	}
	if e.buffers[name] == nil {
		e.buffers[name] = fresh()
	}
	return e.buffers[name].(*T)
}

// dropBuffers starts every task that has a share in them again. It could be any of their tuples that was at fault.
func (e *Executor) dropBuffers() {
	e.buffers = nil
	for _, s := range e.slots {
		if s != nil && s.task != nil && s.task.sharing {
			s.fail(errCareless)
		}
	}
}
