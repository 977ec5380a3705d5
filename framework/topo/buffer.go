package topo

import (
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A Buffer is plain memory in which a bolt keeps tuples, or what it makes of them, until the next commit.
//
// The tasks of one executor share the memory, unless the component has state or a spout, or the bolt has a Forward or
// chained subscriber. So one task may emit what came to another, and those that have used it commit together, whatever
// DelayCommit asks. If one fails, they all start again from their last commit.
type Buffer[T any] struct {
	op       *engine.Op
	name     engine.BufferName
	fresh    func() *T
	own, now *T     // now is nil unless it has been used since the last commit
	tuple    uint64 // the last that used it
}

// NewBuffer is for the constructor of a bolt. fresh returns empty memory. flush must empty it, and is called before a
// commit if this task has used it.
func NewBuffer[T any](t *Task, fresh func() *T, flush func(*T) error) *Buffer[T] {
	if t.node.kind == plan.Spout {
		t.op.Fail(Fatal(errSpoutFlush))
	}
	b := &Buffer[T]{op: t.op, name: engine.BufferName{Operator: t.op.Name, Index: len(t.op.BeforeCommit)}, fresh: fresh}
	t.op.BeforeCommit = append(t.op.BeforeCommit, func() error {
		used := b.now
		if b.now = nil; used == nil {
			return nil
		}
		return flush(used)
	})
	return b
}

// Use returns the memory, for the tuple in hand. If it returns nil, pass the tuple straight on. It does so once the bolt is
// committing, and for a minute after a bad tuple or a failure, when the engine must be able to undo each call.
func (b *Buffer[T]) Use() *T {
	if b.tuple == b.op.Tuple() {
		return b.now
	}
	return b.begin()
}

// begin is the first Use in a call of the task.
func (b *Buffer[T]) begin() *T {
	if !b.op.Buffer() {
		return nil
	}
	if b.now == nil && !b.op.Sealing() {
		b.take()
	}
	b.tuple = b.op.Tuple()
	return b.now
}

func (b *Buffer[T]) take() {
	if b.now = engine.SharedBuffer(b.op, b.name, b.fresh); b.now != nil {
		return
	}
	if b.own == nil {
		b.own = b.fresh()
	}
	b.now = b.own
}
