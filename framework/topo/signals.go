package topo

import (
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
)

// signal returns an input that the engine feeds. check runs when it is wired, and hook for each task.
func signal[T any](check func(*node), hook func(t *Task, handle func(T) error)) Grouping[T] {
	return Grouping[T]{connect: func(to *node, _ bool) listener[T] {
		if check != nil {
			check(to)
		}
		return func(t *Task, handle func(T) error) error {
			hook(t, handle)
			return nil
		}
	}}
}

func usesTime(n *node) { n.usesTime = true }

// Ticks is an input that gives each task the clock's time once a period.
func Ticks(period time.Duration) Grouping[time.Time] {
	return signal(func(n *node) {
		if period < time.Millisecond {
			n.failf("its ticks are %s apart, and the least is 1ms", period)
		}
	}, func(t *Task, handle func(time.Time) error) {
		t.op.Every(period, func() error { return handle(t.Now()) })
	})
}

// EndOfInput is an input that calls each task once, when every spout upstream has ended and all their tuples and its
// timers are done. Stopping a topology is not an end of input.
func EndOfInput() Grouping[None] {
	return signal(nil, func(t *Task, handle func(None) error) {
		t.op.End = append(t.op.End, func() error { return handle(None{}) })
	})
}

// Wakeups is an input that calls a task soon after Task.Wake, which is how work done on other goroutines gets back in.
func Wakeups() Grouping[None] {
	return signal(nil, func(t *Task, handle func(None) error) {
		t.op.Wake = append(t.op.Wake, func() error { return handle(None{}) })
	})
}

// Watermarks is an input that gives a task each new watermark, after the timers that it fires and before it goes downstream.
func Watermarks() Grouping[time.Time] {
	return signal(usesTime, func(t *Task, handle func(time.Time) error) {
		t.op.Watermark = append(t.op.Watermark, func(at int64) error { return handle(time.UnixMilli(at).UTC()) })
	})
}

// Silences is an input that gives a task the clock's time once a second while all its input is idle.
func Silences() Grouping[time.Time] {
	return signal(usesTime, func(t *Task, handle func(time.Time) error) {
		t.op.Silence = append(t.op.Silence, func() error { return handle(t.Now()) })
	})
}

// Loaded is an input that calls a task when another of its inputs, src, has delivered all that it had when it first
// started: a source up to the end offsets of that moment, a spout up to its end or its first idle spell. It calls again
// each time the task is constructed after that.
func Loaded[T any](src Source[T]) Grouping[None] {
	return signal(nil, func(t *Task, handle func(None) error) {
		for _, in := range t.node.inputs {
			if in.from == src.Stream().stream {
				t.afterInputs = append(t.afterInputs, func() { t.op.OnLoaded(in.edge, func() error { return handle(None{}) }) })
				return
			}
		}
		t.op.Fail(Fatal(errNotAnInput))
	})
}

// A Timer calls a task back once, with the key that was current when it was set. It survives crashes.
// Setting the same time and tag twice for a key gives one timer.
type Timer struct {
	Time time.Time // kept to the millisecond
	Tag  int64
}

// Timers is the input of the timers set with Task.SetTimer. They fire in order as the watermark reaches them, and all
// that are left fire at the end of input, so one that always sets another never ends.
func Timers() Grouping[Timer] { return timers(engine.EventClock) }

// ClockTimers is the input of the timers set with Task.SetClockTimer. Those that are left fire at the end of input.
func ClockTimers() Grouping[Timer] { return timers(engine.WallClock) }

// SilenceTimers is the input of the timers set with Task.SetSilenceTimer. Each fires once the wall clock has reached it
// and all the task's input is idle. Those that are left at the end of input do not fire.
func SilenceTimers() Grouping[Timer] { return timers(engine.SilenceClock) }

func timers(clock engine.Clock) Grouping[Timer] {
	return signal(func(n *node) {
		if n.timers[clock] {
			n.failf("it has the same timers as an input twice")
		}
		n.timers[clock], n.usesTime = true, n.usesTime || clock != engine.WallClock
	}, func(t *Task, handle func(Timer) error) { t.onTimer[clock] = handle })
}
