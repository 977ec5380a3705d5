package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A wrapper brings a task its input.
type wrapper interface {
	// start runs once the operators are open.
	start()
	// look takes in what has changed outside the task, at the beginning of each step.
	look()
	// run processes some input, and reports whether there was any.
	run() bool
	// mark is the progress of the input that has been processed.
	mark() frame.Mark
	save(c *Checkpoint, offsets map[log.Partition]int64)
	// stop takes no more input; what was already taken may still commit.
	stop()
}

// A Task is one run of the user's code for one task index, from a checkpoint until it fails or is released.
// Only the executor's goroutine uses it. Nothing it does is seen outside before the commit that follows.
type Task struct {
	exec  *Executor
	slot  *slot
	store *store.Store
	from  *Checkpoint // where it started
	ctx   context.Context
	end   context.CancelFunc

	wrapper wrapper
	ops     []*Op
	outlets map[any]any // *Stream[T] to *Outlet[T]
	links   []*link
	feeds   []*feed
	records *log.Records // for users' topics and the dead-letter topic
	effects

	states      []TaskState
	outstanding []func() int
	dropped     []string // by the constructors

	// The tuple in hand.
	tuple    uint64
	time     int64
	feed     *feed
	sender   int
	before   undoPoint
	observed *peak // the strand's that was last moved

	latest                peak
	taken, dead, lost     int64
	written               int64 // records to users' topics
	pauses, unsealed      int
	moved                 bool // something other than state and output has changed since the last seal
	buffered              bool // an operator has kept a tuple in plain memory since the last seal
	sharing               bool // and in a buffer that other tasks use too
	opened                bool
	halted                bool // it waits for a seal
	read                  int64
	delayUntil, nextMarks int64
}

// effects is what user code asks for besides state and tuples.
type effects struct {
	err           error
	commit, abort []func()
	letters       []Letter
}

type undoPoint struct {
	tuple                  uint64
	records                log.Point
	commit, abort, letters int
	written                int64
}

var startMark = frame.Mark{Watermark: frame.MinTime, State: frame.Active}

func (t *Task) open() error {
	def := t.exec.def
	t.ctx, t.end = context.WithCancel(t.exec.ctx)
	t.outlets, t.records = map[any]any{}, new(log.Records)
	t.latest.at, t.taken, t.dead, t.lost = t.from.Latest, t.from.In, t.from.Dead, t.from.Lost
	t.wrapper = newWrapper(t)
	if err := t.catchUp(); err != nil {
		return err
	}
	t.begin(frame.MinTime)
	for i, operator := range def.Operators {
		op := newOp(t, operator)
		if i > 0 {
			op.parent = t.ops[operator.Parent]
		} else if spout, ok := t.wrapper.(*SpoutWrapper); ok {
			spout.adopt(op)
		}
		t.ops = append(t.ops, op)
		if err := cmp.Or(protect(func() error { return operator.Open(op) }), op.fx.err); err != nil {
			return op.named(err)
		}
		op.opened = true
	}
	if orphans := t.store.Orphans(); len(orphans) > 0 {
		return fatalf("state %q is stored and no longer opened: open it, or give it up with Task.DropState", orphans)
	}
	t.opened = true
	t.moved = t.moved || t.from.Started && !slices.Equal(t.states, t.from.States)
	t.fail(protect(func() error { t.wrapper.start(); return nil })) // it can call hooks
	t.exec.budget++                                                 // opening is not a call
	return t.err
}

func (t *Task) follow(f *feed) {
	at := t.slot.failedAt
	f.watched = at != nil && at.Partition == f.Partition
	f.skips = t.skipsAhead(f)
	t.feeds = append(t.feeds, f)
	t.exec.reader.add(f)
}

// more reports whether the task should do another piece of work in this step.
func (t *Task) more() bool {
	e := t.exec
	return t.err == nil && e.budget > 0 && e.bytes < e.batchLimit && !e.interrupt.Load()
}

// step does a slice of work, and reports whether there was any.
func (t *Task) step() bool {
	budget, ran := t.exec.budget, false
	t.fail(protect(func() error {
		t.wrapper.look()
		for _, op := range t.ops {
			op.runClock()
		}
		for t.err == nil && t.advance() && t.more() && t.pauses == 0 && !t.halted && t.wrapper.run() {
			ran = true
			// Changes of state must fit a commit too. They count half, since larger commits write a hot key less often.
			unsealed := t.store.Unsealed() / 2
			t.exec.bytes, t.unsealed = t.exec.bytes+unsealed-t.unsealed, unsealed
		}
		return nil
	}))
	if t.err == nil {
		t.feed = nil // a later failure is no tuple's fault
	}
	return ran || budget != t.exec.budget
}

// advance passes the input's progress down the operators, and reports whether they have all caught up with it.
func (t *Task) advance() bool {
	t.feed = nil
	done := true
	for _, op := range t.ops {
		if op.parent == nil {
			in := t.wrapper.mark()
			// Other runners keep pace with a spout or source by its checkpoint, so they must hear that it has gone idle.
			t.moved = t.moved || in.State != t.slot.sealed.Mark.State && t.exec.def.Timed && t.exec.def.Kind != plan.Bolt
			done = op.advance(in)
		} else {
			done = op.advance(op.parent.out) && done
		}
	}
	return done
}

// begin starts a call of user code that can be undone as one.
func (t *Task) begin(time int64) {
	t.tuple, t.time = t.store.Begin(), time
	t.exec.budget--
}

// note remembers where the task's effects stood before the tuple in hand added to them.
func (t *Task) note() {
	if b := &t.before; b.tuple != t.tuple { // field by field, since copying a struct that was just made stalls
		b.tuple, b.records, b.written = t.tuple, t.records.Point(), t.written
		b.commit, b.abort, b.letters = len(t.commit), len(t.abort), len(t.letters)
	}
}

func (fx *effects) fail(err error) {
	if fx.err == nil {
		fx.err = err
	}
}

// errCareless asks for the task to be restored and run again in a way that can undo any tuple.
var errCareless = fmt.Errorf("a bad tuple has made changes that must be undone from the checkpoint")

// reject deals with the error of the tuple in hand. If it is a bad tuple, it is undone and dead-lettered, and the task goes on.
func (t *Task) reject(err error, letter Letter) bool {
	t.fail(err)
	if RemedyFor(t.err) != SetAside {
		return false
	}
	if !t.store.Undo() {
		t.err = errCareless
		return false
	}
	t.note()
	t.records.Rewind(t.before.records)
	runAll(t.exec.log, t.abort[t.before.abort:])
	t.commit, t.abort, t.letters = t.commit[:t.before.commit], t.abort[:t.before.abort], t.letters[:t.before.letters]
	t.written = t.before.written
	for _, l := range t.links {
		l.undo(t.tuple)
	}
	if t.latest.undo(t.tuple); t.observed != nil {
		t.observed.undo(t.tuple)
	}
	letter.Cause, letter.time, t.err = t.err, t.time, nil
	t.exec.bytes += len(letter.Value) + recordOverhead
	t.letters = append(t.letters, letter)
	t.slot.lastBad = t.exec.now
	return true
}

// admit looks at a tuple's position before it is processed. The work before a tuple that failed commits first,
// so that the tuple blocks only what comes after it, and a retry need not restore.
func (t *Task) admit(f *feed) bool {
	if at := t.slot.failedAt; at == nil || at.Offset == f.offset && at.Step == f.index {
		f.watched, t.halted = false, at != nil && t.changed()
	}
	return !t.halted
}

// hook calls user code that has no tuple in hand, so no tuple can be blamed for its errors.
func (t *Task) hook(op *Op, call func() error) {
	if t.err != nil {
		return // the failed call must stay the last, since that is the one that is undone
	}
	t.begin(max(t.latest.at, op.out.Watermark))
	if t.time == frame.MinTime {
		t.time = t.exec.now
	}
	t.feed, op.keyed = nil, false
	if err := call(); err != nil {
		t.fail(op.named(err))
	}
}

// changed reports whether a commit would have anything to record, marks apart.
func (t *Task) changed() bool {
	if t.moved || t.buffered || t.store.Dirty() || t.records.Len()+len(t.commit)+len(t.abort)+len(t.letters) > 0 {
		return true
	}
	for _, l := range t.links {
		if l.used {
			return true
		}
	}
	return false
}

// close lets go of the task's input and calls the user's cleanups. Work that was not sealed is lost.
func (t *Task) close() {
	t.end()
	if spout, ok := t.wrapper.(*SpoutWrapper); ok {
		spout.abandon()
	}
	for _, f := range t.feeds {
		t.exec.reader.remove(f)
	}
	runAll(t.exec.log, t.abort)
	for i := len(t.ops) - 1; i >= 0; i-- {
		runAll(t.exec.log, t.ops[i].cleanups)
	}
}

func millis(d time.Duration) int64 { return d.Milliseconds() }
