package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// An Op is one operator within one task: what the user's code sees as its task.
// A spout's calls come from its own goroutine, and reach the task through its SpoutWrapper.
type Op struct {
	Name, Label string
	Hooks

	task   *Task
	parent *Op
	spout  *SpoutWrapper
	fx     *effects
	opened bool
	// Where a bolt finds its event time and watermark. A spout, on its own goroutine, must not look there.
	timeAt, watermarkAt *int64

	rehearsal *rehearsal // nil in a real task

	key   []byte
	keyed bool
	byKey []store.Warmer

	watermark, announced int64
	hold, lag            int64
	ownsTime             bool
	out                  frame.Mark
	endCalled            bool
	timers               []*Timers
	flushUntil           int64
	ticks                []tick
	nextSilence          int64
	woken                atomic.Bool
	paused, sealing      bool
	shares               bool // it may emit the tuples of other tasks
	cleanups             []func()
}

// Hooks are an operator's calls that no tuple causes. They are set while it opens.
type Hooks struct {
	End          []func() error
	Watermark    []func(watermark int64) error
	Silence      []func() error
	Wake         []func() error
	BeforeCommit []func() error
}

func newOp(t *Task, def *Operator) *Op {
	s := t.from.operator(def.Name)
	op := &Op{Name: def.Name, Label: def.Label, task: t, fx: &t.effects, watermark: s.Watermark, announced: frame.MinTime, hold: frame.MaxTime,
		out: frame.Mark{Watermark: s.Sent, State: frame.Active}, endCalled: s.EndCalled, flushUntil: frame.MinTime}
	op.timeAt, op.watermarkAt = &t.time, &op.watermark
	return op
}

func (op *Op) named(err error) error {
	if op.parent == nil {
		return err
	}
	return fmt.Errorf("%s: %w", op.Label, err)
}

// Context ends when the task is closed.
func (op *Op) Context() context.Context { return op.task.ctx }

// Index is the task's number within its component.
func (op *Op) Index() int { return op.task.slot.index }

// Component is the plan of the component that the operator is part of.
func (op *Op) Component() *plan.Component { return op.task.exec.def.Component }

// Env is what the topology's executors share.
func (op *Op) Env() *Env { return op.task.exec.env }

// Epoch rises each time the task is restored, anywhere.
func (op *Op) Epoch() int64 { return op.task.slot.barrier }

// Logger names the task in each line.
func (op *Op) Logger() *slog.Logger {
	return op.Env().Log.With("component", op.Label, "task", op.Index())
}

// SetProgress tells operators what share of its input the task has read. Any goroutine may call it.
func (op *Op) SetProgress(share float64) {
	if share >= 0 { // and so not NaN, which a report could not hold
		op.task.slot.progress.Store(new(min(share, 1)))
	}
}

// Fail makes the present call of user code fail, whatever it returns.
func (op *Op) Fail(err error) { op.fx.fail(err) }

// Time is the event time of the tuple in hand.
func (op *Op) Time() int64 {
	if op.spout != nil {
		return op.spout.callTime()
	}
	return op.task.time
}

// WithTime runs f in a bolt with another event time.
func (op *Op) WithTime(at int64, f func()) {
	if op.spout != nil {
		op.Fail(fatalf("a spout has no tuple in hand: give the time to EmitAt"))
		return
	}
	was := op.task.time
	op.task.time = at
	f()
	op.task.time = was
}

// Times is a bolt's event time, and the time before which no more input is expected.
func (op *Op) Times() (eventTime, watermark int64) { return *op.timeAt, *op.watermarkAt }

// Hold keeps the output's watermark at or below a time, and the operator from ending. frame.MaxTime lets go.
func (op *Op) Hold(time int64) {
	if op.spout != nil {
		op.spout.call.hold = time
	} else {
		op.hold = time
	}
}

// Rouse has the Wake hooks called soon. Any goroutine may call it.
func (op *Op) Rouse() {
	if !op.woken.Swap(true) {
		op.task.exec.ring()
	}
}

// Pause stops or resumes the task's input.
func (op *Op) Pause(paused bool) {
	if paused == op.paused || op.spout != nil {
		return
	}
	if op.paused = paused; paused {
		op.task.pauses++
	} else {
		op.task.pauses--
	}
}

// DelayCommit keeps the task out of commits until a time, unless it is ending, leaving, sharing a buffer or holding spouts back.
func (op *Op) DelayCommit(until time.Time) {
	if op.spout == nil {
		op.task.delayUntil = until.UnixMilli()
	}
}

func (op *Op) effects() *effects {
	if op.spout == nil {
		op.task.note()
	}
	return op.fx
}

// AfterCommit calls f once the work done so far is durable.
func (op *Op) AfterCommit(f func()) { op.effects().commit = append(op.fx.commit, f) }

// AfterAbort calls f if the work done so far is dropped, or its fate is unknown.
func (op *Op) AfterAbort(f func()) { op.effects().abort = append(op.fx.abort, f) }

// SetAside adds a dead letter to the next commit.
func (op *Op) SetAside(l Letter) {
	l.time = op.Time()
	op.effects().letters = append(op.fx.letters, l)
}

// Cleanup calls f when the task closes, before those that were added earlier.
func (op *Op) Cleanup(f func()) { op.cleanups = slices.Insert(op.cleanups, 0, f) }

var errNoKey = errors.New("keyed state was used with no current key: only a fields-grouped tuple or a keyed timer has one")

// Key returns the current key's bytes, and fails the call if there is none.
func (op *Op) Key() []byte {
	if !op.keyed {
		op.Fail(errNoKey)
	}
	return op.key
}

// WithKey runs f with another current key.
func (op *Op) WithKey(key []byte, f func()) {
	was, keyed := op.key, op.keyed
	op.key, op.keyed = key, true
	f()
	op.key, op.keyed = was, keyed
}

// ExpectByKey notes a table that is looked up by the current key, so that it can be warmed for the tuples to come.
func (op *Op) ExpectByKey(table store.Warmer) { op.byKey = append(op.byKey, table) }

// An Origin says where the tuple in hand came from.
type Origin struct {
	Edge   *plan.Edge // nil unless it came over one
	Sender int
	Position
}

// Origin returns where the task's tuple in hand came from. It is zero in a hook.
func (op *Op) Origin() (o Origin) {
	if op.spout != nil || op.task.feed == nil {
		return o
	}
	t := op.task
	if bolt, ok := t.wrapper.(*BoltWrapper); ok {
		o.Edge, o.Sender = bolt.current.edge, t.sender
	}
	o.Position = t.feed.position()
	return o
}

func (op *Op) stateName(name string) string {
	if op.parent == nil {
		return name
	}
	return op.Name + "/" + name
}

// DropState gives up stored state. A name with a slash in it is that of a chained operator that is gone.
func (op *Op) DropState(name string) {
	if !strings.Contains(name, "/") {
		name = op.stateName(name)
	}
	op.rehearsal.drop(name)
	op.task.store.Drop(name)
	op.task.dropped = append(op.task.dropped, name)
}

// OpenTable opens one of the operator's states. After a failure it returns a table that is never stored.
func OpenTable[V any](op *Op, name, kind string, codec *avro.Codec[V]) *store.Table[V] {
	if op.opened {
		op.Fail(fatalf("state %q is opened after its constructor has returned", name))
		return store.Scratch[V]()
	}
	if slices.Contains(op.task.dropped, op.stateName(name)) {
		op.Fail(fatalf("state %q is dropped and then opened, so every restart would lose it: open it under another name", name))
		return store.Scratch[V]()
	}
	stored := op.task.store.StoredSchema(op.stateName(name))
	table, err := store.Open(op.task.store, op.stateName(name), kind, codec)
	if err == nil {
		err = op.keepsFields(op.stateName(name), stored, codec.Schema())
	}
	if err != nil {
		op.Fail(Mark(err, StopWhole))
		return store.Scratch[V]()
	}
	op.rehearsal.open(op.stateName(name), kind, codec.Schema())
	if op.spout != nil {
		shadow, relay := table.Shadow()
		op.spout.relays = append(op.spout.relays, relay)
		return shadow
	}
	return table
}

func runAll(logger *slog.Logger, callbacks []func()) {
	for _, f := range callbacks {
		if err := protect(func() error { f(); return nil }); err != nil {
			logger.Error("a callback failed", "error", err)
		}
	}
}
