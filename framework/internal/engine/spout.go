package engine

import (
	"context"
	"sync"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A SpoutWrapper runs a spout on a goroutine of its own, the pump, so that a call that blocks holds up nothing.
//
// What a call does (tuples, state, callbacks) is the pump's alone until the call returns. It then joins what is ready, under
// the lock, and the executor takes all that is ready at once. So a commit always holds whole calls.
type SpoutWrapper struct {
	task   *Task
	op     *Op
	next   func(context.Context) error
	queues []queue
	relays []store.Relay

	// The pump's.
	call   yield
	callAt int64
	pump

	mu        sync.Mutex
	changed   sync.Cond
	ready     yield
	failure   *effects // of the call that failed, after all that is ready
	room      int      // tuples that may be ready before the pump waits
	throttled bool
	abandoned bool

	// The executor's.
	strand
	calls     int64
	exhausted bool
	loaded    bool
	halted    bool // it has waited once for a seal before failing
}

// A yield is what some calls of a spout did, apart from their tuples and state.
type yield struct {
	effects
	calls     int64
	tuples    int
	hold      int64
	edited    bool
	exhausted bool
}

func (y *yield) empty() bool {
	return y.tuples+len(y.commit)+len(y.abort)+len(y.letters) == 0 && !y.edited && !y.exhausted
}

// A queue holds one stream's tuples on their way from the pump to the executor.
type queue interface {
	stage()
	swap()
	flush()
}

func newSpoutWrapper(t *Task) *SpoutWrapper {
	w := &SpoutWrapper{task: t, room: 1, strand: strand{latest: peak{at: t.from.Latest}, heard: t.exec.now},
		calls: t.from.Calls, exhausted: t.from.Exhausted, loaded: t.from.Mark.Loaded, callAt: frame.MinTime}
	w.changed.L = &w.mu
	w.call.hold, w.ready.hold = frame.MaxTime, frame.MaxTime
	return w
}

func (w *SpoutWrapper) adopt(op *Op) {
	never := new(int64(frame.MinTime))
	w.op, op.spout, op.fx, op.timeAt, op.watermarkAt = op, w, &w.call.effects, never, never
}

// Drive names the function that a spout's operator is called through.
func (op *Op) Drive(next func(context.Context) error) { op.spout.next = next }

// callTime is the event time of a call's tuples unless they are given one: the moment of the first.
func (w *SpoutWrapper) callTime() int64 {
	if w.callAt == frame.MinTime {
		w.callAt = w.task.exec.env.Now().UnixMilli()
	}
	return w.callAt
}

func (w *SpoutWrapper) start() {
	if w.exhausted {
		w.call.hold = frame.MaxTime // no call will come to release it
	}
	w.op.hold = w.call.hold
	w.publish() // what the constructor did
	if !w.exhausted {
		w.look() // a spout that starts paused makes no call
		w.startPump(w.calls)
	}
}

// publish makes the finished call ready.
func (w *SpoutWrapper) publish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	call, ready := &w.call, &w.ready
	if w.abandoned {
		runAll(w.op.Logger(), call.abort)
		return
	}
	if call.err != nil {
		w.failure = &call.effects
		w.task.exec.ring()
		return
	}
	if call.exhausted {
		call.hold = frame.MaxTime
	}
	was := ready.empty()
	for _, q := range w.queues {
		q.stage()
	}
	for _, r := range w.relays {
		ready.edited = r.Stage() || ready.edited
	}
	ready.commit, ready.abort = append(ready.commit, call.commit...), append(ready.abort, call.abort...)
	ready.letters = append(ready.letters, call.letters...)
	ready.edited, ready.exhausted = ready.edited || ready.hold != call.hold, call.exhausted
	ready.calls, ready.tuples, ready.hold = ready.calls+call.calls, ready.tuples+call.tuples, call.hold
	*call, w.callAt = yield{hold: call.hold}, frame.MinTime
	if was && !ready.empty() {
		w.task.exec.ring()
	}
}

func (w *SpoutWrapper) look() {
	t, e := w.task, w.task.exec
	if w.exhausted {
		e.env.Board.pace(e.def.Name, t.slot.index, w.mark(), nil) // or its peers would wait for it for ever
		return
	}
	held := e.throttled()
	if e.def.Timed {
		held = w.ahead(e.env.Board.pace(e.def.Name, t.slot.index, w.mark(), e.peers), e.env.Limits.Ahead, e.def.Time) || held
	}
	if held != w.throttled {
		w.mu.Lock()
		w.throttled = held
		w.mu.Unlock()
		w.changed.Broadcast()
	}
	if held || t.pauses > 0 {
		w.heard = e.now
		e.wakeAt(e.now + pollPeriod)
	}
	w.mu.Lock()
	if w.ready.tuples > 0 { // it is the executor that has been slow
		w.heard = e.now
	}
	w.mu.Unlock()
	quiet := w.heard + millis(e.def.Time.Idle)
	if w.idle = w.idle || e.now >= quiet; !w.idle {
		e.wakeAt(quiet)
	} else if w.loaded = true; e.def.Time.FollowClock {
		e.wakeAt(e.now + silencePeriod)
	}
}

// The pump may get this far ahead of the executor.
const (
	maxReadyTuples = 4096
	maxReadyBytes  = 1 << 20
)

func (w *SpoutWrapper) run() bool {
	if w.exhausted {
		return false
	}
	if w.task.exec.env.Lockstep && !w.throttled {
		w.grant()
	}
	return w.take()
}

// take moves all that is ready into the task.
func (w *SpoutWrapper) take() bool {
	t, e := w.task, w.task.exec
	w.mu.Lock()
	y := w.ready
	if y.empty() {
		failure := w.failure
		w.mu.Unlock()
		// What came before a failed call commits first.
		if failure != nil {
			if t.halted = t.changed(); !t.halted || w.halted {
				t.fail(failure.err)
			}
			w.halted = true
		}
		return false
	}
	w.ready = yield{hold: y.hold}
	for _, q := range w.queues {
		q.swap()
	}
	for _, r := range w.relays {
		r.Swap()
	}
	w.mu.Unlock()
	w.changed.Broadcast()

	t.commit, t.abort, t.letters = append(t.commit, y.commit...), append(t.abort, y.abort...), append(t.letters, y.letters...)
	bytes := e.bytes
	for _, q := range w.queues {
		q.flush()
	}
	t.store.Begin()
	for _, r := range w.relays {
		r.Apply()
	}
	t.store.Spoil()
	if y.tuples == 0 {
		e.budget--
	}
	w.op.hold, w.calls, w.exhausted, t.moved = y.hold, w.calls+y.calls, y.exhausted, true
	if y.tuples > 0 {
		bytes = max(e.bytes-bytes, y.tuples)
		w.idle, w.heard, w.read, t.taken = false, e.now, w.read+int64(bytes), t.taken+int64(y.tuples)
		t.read += int64(bytes)
		w.mu.Lock()
		// Chained bolts may be slow, and a commit waits for all that was taken.
		if w.room = min(2*w.room, maxReadyTuples, 1+maxReadyBytes*y.tuples/bytes); e.overtime.Load() {
			w.room = 1 + y.tuples/2
		}
		w.mu.Unlock()
	}
	return true
}

func (w *SpoutWrapper) mark() frame.Mark {
	mark := w.strand.mark(w.task.exec.def.Time, w.task.exec.now)
	if mark.Loaded = w.loaded || w.exhausted; w.exhausted {
		mark.State = frame.Ended
	}
	return mark
}

func (w *SpoutWrapper) save(c *Checkpoint, _ map[log.Partition]int64) {
	c.Calls, c.Exhausted = w.calls, w.exhausted
}

// stop takes what the spout has finished, since its source may not be able to give it again.
func (w *SpoutWrapper) stop() {
	w.stopPump()
	w.mu.Lock()
	ready := !w.ready.empty()
	w.mu.Unlock()
	if ready {
		w.take()
	}
}

// abandon drops what was not taken.
func (w *SpoutWrapper) abandon() {
	w.stopPump()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.abandoned = true
	w.task.abort = append(w.task.abort, w.ready.abort...)
	if w.failure != nil {
		w.task.abort = append(w.task.abort, w.failure.abort...)
	}
}
