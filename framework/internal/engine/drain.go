package engine

import (
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/frame"
)

// A Rule says what becomes of a per-task state in a new generation.
type Rule string

// The rules. The Carry options of topo describe them.
const (
	Stay    Rule = "stay"
	Discard Rule = "discard"
	Drain   Rule = "drain"
	Copy    Rule = "copy"
	Sum     Rule = "sum"
	Max     Rule = "max"
)

// A TaskState is a per-task state that a task has opened. Checkpoints list them, since a savepoint is made without the code.
type TaskState struct {
	Name string `json:"name"`
	Rule Rule   `json:"rule"`
}

// DeclareState records the rule of a per-task state, whose number of entries size returns.
func (op *Op) DeclareState(name string, rule Rule, size func() int) {
	t := op.task
	if rule == Drain && op.spout != nil {
		op.Fail(fatalf("state %q cannot be drained, since a spout is not called while its topology drains", name))
	} else if rule == Drain {
		t.outstanding = append(t.outstanding, size)
	}
	t.states = append(t.states, TaskState{op.stateName(name), rule})
}

// unsettled reports whether the task has work that cannot move to a new generation half done.
func (t *Task) unsettled(c *Checkpoint) bool {
	return c.Mark.State == frame.Ended && !c.Ended || slices.ContainsFunc(t.outstanding, func(size func() int) bool { return size() > 0 })
}

// draining reports whether the topology is being brought to rest, and has the executor look again in a while if so.
// Calls that only the clock causes then wait, since each could put another tuple on an edge.
func (e *Executor) draining() bool {
	if !e.env.Board.Orders().Draining {
		return false
	}
	e.wakeAt(e.now + ordersPeriod)
	return true
}
