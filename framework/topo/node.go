package topo

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Generic code is compiled again for each tuple type in each package that uses it, and once more wherever it is inlined.
// So wiring keeps its logic on node, and marks the functions that make closures noinline.

// node is what the builder knows of a spout or bolt, whatever its types.
type node struct {
	b         *Builder
	name      string
	kind      plan.Kind
	parent    *node  // if it is chained,
	chainedTo string // and to which of its streams
	inputs    []*input
	streams   []*stream
	open      func(*engine.Op) error
	construct func(*Task) error
	rehearsed bool

	tasks, executors int
	reads            *plan.Topics
	time             engine.TimeRules
	limit            int64
	delayLimit       int64
	untilEmpty       bool
	finite, usesTime bool
	timers           [4]bool // by engine.Clock
	pinned           map[string]string
	keyType          string // of its fields groupings
}

func (n *node) failf(format string, args ...any) {
	n.b.Fail(fmt.Errorf("%s: %w", n.name, fmt.Errorf(format, args...)))
}

//go:noinline
func (n *node) only(what string, allowed bool) {
	if !allowed {
		n.failf("%s does not apply to a %s", what, n.kind)
	}
}

func (n *node) setTasks(tasks int) {
	if n.tasks = tasks; tasks < 1 || tasks > maxTasks {
		n.failf("it has %d tasks, and needs 1 to %d", tasks, maxTasks)
	}
}

func (n *node) setExecutors(executors int) {
	if n.executors = executors; executors < 1 {
		n.failf("it has %d executors, and needs at least 1", executors)
	}
}

func (n *node) setLimit(calls int64) {
	n.only("Limit", n.kind == plan.Spout)
	if n.limit = calls; calls < 1 {
		n.failf("its limit is %d calls, and must be at least 1", calls)
	}
}

func (n *node) timeRule(name string, rule *time.Duration, d time.Duration) {
	n.only(name, n.kind != plan.Bolt)
	if *rule = d; d < 0 {
		n.failf("%s is %s, and must not be negative", name, d)
	}
}

// head is the node whose component this one is part of.
func (n *node) head() *node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// A Node is a spout or bolt of type B whose main output is a stream of U.
type Node[B, U any] struct {
	node *node // not embedded, since each instance of Node would then get a copy of its methods
	main Stream[U]
	bind []func(*Task, B, Out[U]) error
}

// The defaults of event time.
const (
	DefaultDisorder  = 5 * time.Second
	DefaultIdleAfter = 10 * time.Second
	DefaultMaxFuture = 10 * time.Minute
)

func newNode[B, U any](b *Builder, name string, kind plan.Kind, open func(*Task) (B, error)) *Node[B, U] {
	n := &Node[B, U]{node: &node{b: b, name: name, kind: kind, pinned: map[string]string{},
		time: engine.TimeRules{Disorder: DefaultDisorder, Idle: DefaultIdleAfter, Future: DefaultMaxFuture}}}
	n.main = newStream[U](n.node, DefaultStream)
	n.node.rehearsed, n.node.construct = kind != plan.Spout, func(t *Task) error {
		_, err := open(t)
		return err
	}
	n.node.open = func(op *engine.Op) error {
		t := newTask(op, n.node)
		value, err := open(t)
		if err != nil {
			return err
		}
		out, err := n.main.open(t)
		for i := 0; i < len(n.bind) && err == nil; i++ {
			err = n.bind[i](t, value, out)
		}
		for i := 0; i < len(t.afterInputs) && err == nil; i++ {
			t.afterInputs[i]()
		}
		return err
	}
	b.nodes = append(b.nodes, n.node)
	return n
}

func addInput[B, T, U any](n *Node[B, U], in Grouping[T], handler func(context.Context, B, Out[U]) func(T) error) {
	if in.connect == nil {
		n.node.failf("an input is the zero Grouping")
		return
	}
	if n.node.kind == plan.Spout {
		n.node.failf("a spout can have no input")
		return
	}
	edges := len(n.node.inputs)
	listen := in.connect(n.node, in.feedback)
	if len(n.node.inputs) > edges {
		n.node.inputs[edges].edge.Timeless, n.node.inputs[edges].identity = in.timeless, in.identity
	} else if in.timeless || in.name != nil {
		n.node.failf("Timeless and Named apply to an edge, and not to Chain or a signal")
	}
	n.bind = append(n.bind, func(t *Task, value B, out Out[U]) error { return listen(t, handler(t.Context(), value, out)) })
}

// Stream returns the main output.
func (n *Node[B, U]) Stream() Stream[U] { return n.main }

// Tasks sets how many tasks the component has in all runners together. It is part of the stored plan.
func (n *Node[B, U]) Tasks(tasks int) *Node[B, U] {
	n.node.setTasks(tasks)
	return n
}

// Executors sets how many goroutines each runner shares the component's tasks between. The default follows the number of
// cores; a bolt that mostly waits wants as many as it has tasks.
func (n *Node[B, U]) Executors(executors int) *Node[B, U] {
	n.node.setExecutors(executors)
	return n
}

// Limit ends each task of a spout after that many calls.
func (n *Node[B, U]) Limit(calls int64) *Node[B, U] {
	n.node.setLimit(calls)
	return n.Finite()
}

// UntilEmpty ends each task of a spout at its first call that emits nothing.
func (n *Node[B, U]) UntilEmpty() *Node[B, U] {
	n.node.only("UntilEmpty", n.node.kind == plan.Spout)
	n.node.untilEmpty = true
	return n.Finite()
}

// Finite says that a spout will return io.EOF, so that a job that keeps failing gives up and does not retry for ever.
func (n *Node[B, U]) Finite() *Node[B, U] {
	n.node.only("Finite", n.node.kind == plan.Spout)
	n.node.finite = true
	return n
}

// EventTime takes the event time of a spout's or source's main output from each tuple. Without it, a source uses the
// record's timestamp, and a spout the time given to EmitAt or else the clock.
func (n *Node[B, U]) EventTime(of func(U) time.Time) *Node[B, U] {
	n.node.only("EventTime", n.node.kind != plan.Bolt)
	n.main.typed.Stamp = of
	return n
}

// Disorder sets how far behind the latest event time of its partition a tuple may be without being late.
func (n *Node[B, U]) Disorder(d time.Duration) *Node[B, U] {
	n.node.timeRule("Disorder", &n.node.time.Disorder, d)
	return n
}

// IdleAfter sets how long a partition that has been read to its end stays quiet before it stops holding time back.
func (n *Node[B, U]) IdleAfter(d time.Duration) *Node[B, U] {
	n.node.timeRule("IdleAfter", &n.node.time.Idle, d)
	return n
}

// MaxFuture sets how far ahead of the clock an event time may be. A tuple beyond that is dead-lettered, and does not move time.
func (n *Node[B, U]) MaxFuture(d time.Duration) *Node[B, U] {
	n.node.timeRule("MaxFuture", &n.node.time.Future, d)
	return n
}

// FollowClock lets silence close windows: while the input is idle, its watermark follows the clock.
// A backlog that arrives after an outage upstream is then late.
func (n *Node[B, U]) FollowClock() *Node[B, U] {
	n.node.only("FollowClock", n.node.kind != plan.Bolt)
	n.node.time.FollowClock = true
	return n
}

// UsesTime has watermarks sent to a bolt that asks for Task.Watermark and has no input that implies them.
func (n *Node[B, U]) UsesTime() *Node[B, U] {
	n.node.usesTime = true
	return n
}

// DelayLimit raises how many bytes each task of a bolt may read under Task.DelayCommit, up to 1 GiB. Kafka keeps that much
// more for each task before back pressure acts, and a crash has it read again.
func (n *Node[B, U]) DelayLimit(bytes int64) *Node[B, U] {
	n.node.only("DelayLimit", n.node.kind == plan.Bolt && n.node.parent == nil)
	n.node.delayLimit = min(max(bytes, 0), 1<<30)
	return n
}

// Pin records a setting that gives the component's state its meaning, such as a window's size.
// A deployment that changes it is refused.
func (n *Node[B, U]) Pin(setting, value string) *Node[B, U] {
	n.node.pinned[setting] = value
	return n
}
