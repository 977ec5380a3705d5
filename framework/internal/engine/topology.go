// Package engine runs tasks and commits their work exactly once. It opens no socket and reads the time only from its Env.
//
// An Executor owns some tasks of one component. Each Task is a wrapper (SpoutWrapper, SourceWrapper or BoltWrapper) that
// brings input to a tree of operators: the user's spout or bolt, and the bolts chained onto it.
package engine

import (
	"log/slog"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A Topology is a plan with its code.
type Topology struct {
	Plan       *plan.Plan
	Components []*Component
}

// A Component is the code of one of a plan's components.
type Component struct {
	*plan.Component
	// Operators starts with the component's own, and has each chained one after its parent.
	Operators []*Operator
	Executors int // per runner; 0 leaves it to the runner
	Time      TimeRules
	// Limit ends each task of a spout after that many calls, and UntilEmpty at the first call that emits nothing.
	Limit      int64
	UntilEmpty bool
	// DelayLimit is how many bytes each task may read while it delays a commit. Its edges may hold that much more.
	DelayLimit int64
}

// An Operator is one spout or bolt as the user declared it.
type Operator struct {
	// Name is what its state is stored under, and Label what it is called now.
	Name, Label string
	Parent      int // an index into Operators; unused for the first
	// Open builds the user's value for a task and connects its inputs and outputs.
	Open func(*Op) error
	// Rehearse only builds the value. It is nil if that could have an effect outside the task.
	Rehearse func(*Op) error
}

// TimeRules say how a spout or source turns event times into a watermark.
type TimeRules struct {
	Disorder    time.Duration // how far behind the latest time a tuple may be
	Idle        time.Duration // how long a caught-up partition is quiet before it stops holding time back
	Future      time.Duration // how far ahead of the clock a time may be
	FollowClock bool          // while idle, the watermark follows the clock
}

// An Env is what the executors of one topology in one runner share.
type Env struct {
	*Topology
	Names   plan.Names
	Lineage plan.Lineage
	// Deployment is unique to this generation of this topology, on any cluster.
	Deployment string
	Board      *Board
	Log        *slog.Logger
	Now        func() time.Time
	// Schema returns the tuple schema of frames with the given fingerprint.
	Schema func(fingerprint uint64) (string, error)
	// Redact, if it is set, takes secrets out of the text of an error.
	Redact func(string) string
	// MaxRecord holds the limits of the users' topics that take less than log.MaxRecord.
	MaxRecord map[string]int
	Limits    Limits
	// Budget is the runner's memory for state. Without one, all state stays in memory.
	Budget   *store.Budget
	Standbys int
	// Lockstep makes spouts run one call at a time, when the executor asks, so that a simulation is repeatable.
	Lockstep bool
	// GiveUp treats the topology as finite when its code keeps failing.
	GiveUp bool
}

// Limits bound memory and disk. Tests shrink them to reach the same paths with little data.
type Limits struct {
	Batch      int   // bytes of output in one commit
	Backlog    int64 // unread bytes on an edge before the spouts upstream are held
	SweepFloor int   // bytes of changelog per task under which it is not rewritten
	Ahead      int64 // bytes that a partition may read beyond the slowest source's event time
}

// DefaultLimits returns the limits of a real runner.
func DefaultLimits() Limits {
	return Limits{Batch: 12 << 20, Backlog: 128 << 20, SweepFloor: 4 << 20, Ahead: 16 << 20}
}

// With returns the topology's code under a plan that differs from its own in task counts alone.
func (t *Topology) With(p *plan.Plan) *Topology {
	next := &Topology{Plan: p}
	for _, old := range t.Components {
		c := *old
		c.Component = p.Component(c.Name)
		next.Components = append(next.Components, &c)
	}
	return next
}
