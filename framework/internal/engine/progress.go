package engine

import (
	"time"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// silencePeriod is how often an operator whose input is idle hears of it, in milliseconds.
const silencePeriod = 1000

type tick struct {
	period, next int64
	call         func() error
}

// Every calls f once a period until the operator ends. Ticks that are missed are not made up.
func (op *Op) Every(period time.Duration, f func() error) {
	op.ticks = append(op.ticks, tick{millis(period), op.task.exec.now + millis(period), f})
}

func (op *Op) callAll(hooks []func() error) {
	for _, call := range hooks {
		op.task.hook(op, call)
	}
}

// signal is hook for a call that can be bad, as a tuple can. A wake-up or a flush cannot, since the work that it was for would be left undone.
func (t *Task) signal(op *Op, origin string, call func() error) {
	if t.err != nil {
		return
	}
	if t.hook(op, call); t.err != nil {
		t.reject(nil, Letter{Origin: origin})
	}
}

func (op *Op) signalAll(origin string, hooks []func() error) {
	for _, call := range hooks {
		op.task.signal(op, origin, call)
	}
}

// runClock makes the calls that the wall clock, or another goroutine, has made due.
func (op *Op) runClock() {
	t, e := op.task, op.task.exec
	if op.out.State == frame.Ended {
		return
	}
	if op.woken.Swap(false) {
		op.callAll(op.Wake)
	}
	// Work that is outstanding may need the clock in order to finish.
	if op.hold == frame.MaxTime && e.draining() {
		return
	}
	for i := range op.ticks {
		tick := &op.ticks[i]
		if e.now >= tick.next && t.err == nil {
			tick.next += (1 + (e.now-tick.next)/tick.period) * tick.period
			t.signal(op, "a tick", tick.call)
		}
		e.wakeAt(tick.next)
	}
	for _, timers := range op.timers {
		if timers.clock == WallClock || timers.clock == ExpiryClock {
			timers.fireUntil(e.now)
		}
	}
}

// advance takes in the progress of the operator's input: it fires timers, ends the operator, and works out what to tell
// those downstream. It reports false if the step ended before all that was due was done.
func (op *Op) advance(in frame.Mark) bool {
	t := op.task
	if op.out.State == frame.Ended {
		return true
	}
	if op.watermark = max(op.watermark, in.Watermark); in.State == frame.Ended {
		op.watermark = frame.MaxTime
	}
	done, limit := true, op.hold
	for _, timers := range op.timers {
		if timers.clock == EventClock {
			done = timers.fireUntil(op.watermark) && done
			if next := timers.next(); next != frame.MaxTime {
				limit = min(limit, op.lagging(max(next, frame.MinTime+1)-1))
			}
		} else if timers.clock != SilenceClock && (op.hold != frame.MaxTime || !t.exec.draining()) {
			t.exec.wakeAt(timers.next())
		}
	}
	if done && op.watermark > op.announced {
		op.announced = op.watermark
		for _, call := range op.Watermark {
			t.signal(op, "a watermark", func() error { return call(op.watermark) })
		}
		limit = min(limit, op.hold)
	}
	if done && in.State == frame.Ended {
		done = op.finish()
	}
	// The end of time is passed on only with the end itself, so that what the End hooks emit is not late.
	if op.ownsTime {
		if in.State != frame.Ended {
			in.State = frame.Active
		}
	} else if limit = min(limit, op.lagging(op.watermark)); limit != frame.MaxTime {
		op.out.Watermark = max(op.out.Watermark, op.vouched(limit, in))
	}
	busy := !done || op.hold != frame.MaxTime
	op.out.Loaded = op.out.Loaded || in.Loaded && (!busy || op.spout != nil)
	switch {
	case in.State == frame.Ended && !busy && op.endCalled && t.err == nil:
		op.out = frame.Mark{Watermark: max(op.out.Watermark, op.vouched(t.latest.at, in)), State: frame.Ended, Loaded: true}
		t.moved = t.moved || !t.slot.sealed.Ended
	case in.State == frame.Active || in.State == frame.Ended:
		op.out.State = frame.Active
	case !busy:
		op.out.State = in.State
	}
	if done {
		op.runSilence(in.State == frame.Idle && !t.exec.draining())
	}
	return done
}

// vouched keeps the results of windows that the end of input has closed ahead of their time from taking the watermark into
// the future, where it would make a live stream downstream late.
func (op *Op) vouched(watermark int64, in frame.Mark) int64 {
	if e := op.task.exec; in.State == frame.Ended && e.def.Kind == plan.Bolt {
		return min(watermark, max(in.Watermark, e.now))
	}
	return watermark
}

// lagging is the watermark that the operator may send when it has dealt with all before the given one.
func (op *Op) lagging(watermark int64) int64 {
	if watermark == frame.MaxTime {
		return watermark
	}
	return max(watermark, frame.MinTime+op.lag) - op.lag
}

// Lag keeps the output's watermark that many milliseconds behind the input's.
func (op *Op) Lag(by int64) { op.lag = max(by, 0) }

// OwnTime cuts the output's watermark loose from the input's, moves it forward, and returns where it stands.
func (op *Op) OwnTime(watermark int64) int64 {
	op.ownsTime, op.out.Watermark = true, max(op.out.Watermark, watermark)
	return op.out.Watermark
}

// Full reports whether the next commit holds as much as it should.
func (op *Op) Full() bool { return op.spout == nil && op.task.exec.bytes >= op.task.exec.batchLimit }

func (op *Op) runSilence(idle bool) {
	e := op.task.exec
	for _, timers := range op.timers {
		if idle && timers.clock == SilenceClock {
			timers.fireUntil(e.now)
			e.wakeAt(timers.next())
		}
	}
	if !idle || len(op.Silence) == 0 {
		op.nextSilence = 0
		return
	}
	if e.now >= op.nextSilence {
		op.nextSilence = e.now + silencePeriod
		op.signalAll("a silence", op.Silence)
	}
	e.wakeAt(op.nextSilence)
}

// finish fires the wall-clock timers that are left, and makes the end-of-input call once no work is outstanding.
func (op *Op) finish() bool {
	if op.endCalled || op.hold != frame.MaxTime {
		return true
	}
	for _, timers := range op.timers {
		if timers.clock == WallClock {
			// Timers set from now on for later still are dropped, or one that sets itself again would never stop.
			if op.flushUntil == frame.MinTime {
				op.flushUntil = timers.last()
			}
			if !timers.fireUntil(op.flushUntil) {
				return false
			}
		}
	}
	if op.task.err != nil {
		return false
	}
	if op.hold == frame.MaxTime {
		op.signalAll("the end of input", op.End)
		op.endCalled, op.task.moved = true, true
	}
	return true
}
