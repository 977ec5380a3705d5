package topo

import (
	"context"
	"log/slog"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A Task is one instance of a spout or bolt, from its constructor to its cleanup. Unless a method says otherwise, call it
// only from the constructor or from a call that the engine makes; those never overlap.
type Task struct {
	op          *engine.Op
	node        *node
	timers      [4]*engine.Timers
	onTimer     [4]func(Timer) error
	afterInputs []func()
	keys        any // the *partition.Key that was last used
}

func newTask(op *engine.Op, n *node) *Task {
	t := &Task{op: op, node: n}
	for clock, name := range []string{engine.EventClock: "#timers", engine.WallClock: "#clock-timers", engine.SilenceClock: "#silence-timers"} {
		if n.timers[clock] {
			t.timers[clock] = op.OpenTimers(name, store.TimersKind, engine.Clock(clock), func(at, tag int64) error {
				return t.onTimer[clock](Timer{time.UnixMilli(at).UTC(), tag})
			})
		}
	}
	return t
}

// Component is the name of the spout or bolt.
func (t *Task) Component() string { return t.node.name }

// Index is the task's number, from 0.
func (t *Task) Index() int { return t.op.Index() }

// Count is the number of tasks that the component has.
func (t *Task) Count() int { return t.op.Component().Tasks }

// TasksOf is the number of tasks of another component, as EmitDirect needs. It is 0 for an unknown or a chained one.
func (t *Task) TasksOf(component string) int {
	if c := t.op.Env().Plan.Component(component); c != nil {
		return c.Tasks
	}
	return 0
}

// Topology is the topology's name.
func (t *Task) Topology() string { return t.op.Env().Names.Topology }

// Deployment identifies this run of the topology from its beginning. It is the same in every runner and across restarts,
// and differs after a reset, a rescale or a restore, on another Kafka cluster, and for each run on the embedded broker.
// A sink that stores its position outside Kafka stores this with it.
func (t *Task) Deployment() string { return t.op.Env().Deployment }

// SetProgress says what share of its input a finite spout's task has read, from 0 to 1, for progress bars.
func (t *Task) SetProgress(share float64) { t.op.SetProgress(share) }

// Epoch is higher in each later owner of this task within a deployment. A sink can use it to fence a stale runner.
func (t *Task) Epoch() int64 { return t.op.Epoch() }

// Context ends when the task closes. Any goroutine may call it.
func (t *Task) Context() context.Context { return t.op.Context() }

// Log returns a logger that names the task. Any goroutine may call it.
func (t *Task) Log() *slog.Logger { return t.op.Logger() }

// Now reads the runner's clock, which topotest controls. Any goroutine may call it.
func (t *Task) Now() time.Time { return t.op.Env().Now() }

// Cleanup calls f when the task closes for any reason but the death of the process; the last one added runs first.
// For a spout it may run while Next is still blocked, and is the place to unblock it. Call it from the constructor.
func (t *Task) Cleanup(f func()) { t.op.Cleanup(f) }

// An Origin says where a tuple came from.
type Origin struct {
	Component string
	Stream    string
	Task      int
	// Its place in Kafka. Within a deployment, Offset and then Index rise along a partition and are the same in a replay.
	Topic     string
	Partition int
	Offset    int64
	Index     int
}

// Origin returns where the tuple in hand came from. For a chained bolt, its place is that of the sender's input.
func (t *Task) Origin() Origin {
	from := t.op.Origin()
	o := Origin{Topic: from.Topic, Partition: int(from.Index), Offset: from.Offset, Index: from.Step}
	if t.node.parent != nil {
		o.Component, o.Stream, o.Task = t.node.parent.name, t.node.chainedTo, t.Index()
	} else if from.Edge != nil {
		o.Component, o.Stream, o.Task = from.Edge.Operator, from.Edge.Stream, from.Sender
	}
	return o
}

// DeadLetter sets aside some input that is not the tuple in hand, such as a row of a file. It commits with the task's work.
// data must not change afterwards.
func (t *Task) DeadLetter(origin string, data []byte, cause error) {
	t.op.SetAside(engine.Letter{Origin: origin, Value: data, Cause: cause})
}

// BeforeCommit calls f before each commit of the task, to flush what it holds in memory. f may emit and change state,
// and its error fails the task. Call it from the constructor of a bolt.
func (t *Task) BeforeCommit(f func(ctx context.Context) error) {
	if t.node.kind == plan.Spout {
		t.op.Fail(Fatal(errSpoutFlush))
	}
	t.op.BeforeCommit = append(t.op.BeforeCommit, func() error { return f(t.Context()) })
}

// AfterCommit calls f once, when what the task has done so far is durable: the moment to acknowledge an outside system.
// A crash can come before it. For a spout, f may run at the same time as Next. It must not use the Task or block for long.
func (t *Task) AfterCommit(f func()) { t.op.AfterCommit(f) }

// AfterAbort calls f once, if what the task has done so far is dropped or its fate is unknown. It runs as AfterCommit does.
func (t *Task) AfterAbort(f func()) { t.op.AfterAbort(f) }

// DelayCommit keeps a bolt's task out of commits until a time, so that it can fill a file, say. The commit comes sooner if
// the task is ending or moving, shares a Buffer, or has read 32 MB (its share of 64 MB, with more than two tasks) and its
// Node.DelayLimit. It applies until the next commit.
func (t *Task) DelayCommit(until time.Time) { t.op.DelayCommit(until) }

// Wake has the task's Wakeups input called soon. Any goroutine may call it.
func (t *Task) Wake() { t.op.Rouse() }

// PauseInput stops or resumes the tuples to a bolt's task while its outstanding work is at a limit. Signals still come.
func (t *Task) PauseInput(paused bool) { t.op.Pause(paused) }

// EventTime is the time of the tuple in hand or of the timer that is firing. In other signals it is the latest seen.
func (t *Task) EventTime() time.Time { return time.UnixMilli(t.op.Time()).UTC() }

// WithEventTime runs f in a bolt as if the tuple in hand had that event time, for work that finishes after its tuple's call.
func (t *Task) WithEventTime(at time.Time, f func()) { t.op.WithTime(at.UnixMilli(), f) }

// Watermark is the event time before which no more tuples are expected. In milliseconds since 1970, it starts at
// math.MinInt64 and is math.MaxInt64 at the end of input.
func (t *Task) Watermark() time.Time {
	if !t.op.Component().Timed {
		t.op.Fail(Fatal(errNoTime))
	}
	_, watermark := t.Millis()
	return time.UnixMilli(watermark).UTC()
}

// Late reports whether the tuple in hand is behind the watermark by more than allowed.
// Emit such a tuple on a stream of its own, or return Bad.
func (t *Task) Late(allowed time.Duration) bool {
	return t.op.Time()+allowed.Milliseconds() < t.Watermark().UnixMilli()
}

// HoldWatermark keeps the watermark that the task sends at or before a time, and the task from ending, while work for
// that time is outstanding. It lasts until it is moved or released, and a constructor must set it again from state.
// A spout's hold ends with its input.
func (t *Task) HoldWatermark(at time.Time) { t.op.Hold(min(at.UnixMilli(), frame.MaxTime-1)) }

// ReleaseWatermark ends the hold.
func (t *Task) ReleaseWatermark() { t.op.Hold(frame.MaxTime) }

// LagWatermark keeps the watermark that a bolt sends that far behind its own, so that it can emit that far into the past.
// Unlike a hold, it lets the task go idle and end. Call it from the constructor.
func (t *Task) LagWatermark(d time.Duration) { t.op.Lag(d.Milliseconds()) }

// SetWatermark is for a bolt that gives its output new event times. From the first call, which belongs in the constructor,
// it sends this watermark and not its input's, and is never idle. A watermark never goes back: the one in force is returned.
func (t *Task) SetWatermark(at time.Time) time.Time {
	return time.UnixMilli(t.op.OwnTime(at.UnixMilli())).UTC()
}

// Millis is a bolt's EventTime and Watermark in milliseconds since 1970, for hot paths. It needs no UsesTime: where no watermark
// is sent, that stays at its start until the end of input.
func (t *Task) Millis() (eventTime, watermark int64) { return t.op.Times() }

// CommitFull reports whether the next commit holds as much as it should. A signal with much to emit stops then, and calls Wake.
func (t *Task) CommitFull() bool { return t.op.Full() }

// SetSilenceTimer sets one of SilenceTimers for the current key, or for the task if there is none.
func (t *Task) SetSilenceTimer(timer Timer) {
	t.withTimers(engine.SilenceClock, timer, (*engine.Timers).Set)
}

// DeleteSilenceTimer removes one of SilenceTimers, if it is set.
func (t *Task) DeleteSilenceTimer(timer Timer) {
	t.withTimers(engine.SilenceClock, timer, (*engine.Timers).Delete)
}

func (t *Task) withTimers(clock engine.Clock, timer Timer, do func(s *engine.Timers, at, tag int64)) {
	if t.timers[clock] == nil {
		t.op.Fail(Fatal(errNoTimers))
		return
	}
	do(t.timers[clock], timer.Time.UnixMilli(), timer.Tag)
}

// SetTimer sets an event-time timer for the current key, or for the task if there is none.
func (t *Task) SetTimer(timer Timer) { t.withTimers(engine.EventClock, timer, (*engine.Timers).Set) }

// DeleteTimer removes an event-time timer, if it is set.
func (t *Task) DeleteTimer(timer Timer) {
	t.withTimers(engine.EventClock, timer, (*engine.Timers).Delete)
}

// SetClockTimer sets a wall-clock timer for the current key, or for the task if there is none.
func (t *Task) SetClockTimer(timer Timer) {
	t.withTimers(engine.WallClock, timer, (*engine.Timers).Set)
}

// DeleteClockTimer removes a wall-clock timer, if it is set.
func (t *Task) DeleteClockTimer(timer Timer) {
	t.withTimers(engine.WallClock, timer, (*engine.Timers).Delete)
}
