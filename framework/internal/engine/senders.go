package engine

import (
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// pollPeriod is how often a task looks at the board while it waits on other tasks, in milliseconds.
const pollPeriod = 10

// senders is a bolt's account of the progress of all the tasks that send to it.
type senders struct {
	merged frame.Mark
	// After a silence, senders wake one by one. Until this time those still idle count as active, so that their backlog is not late.
	wakingUntil int64
	wasPassive  bool
}

// A merge folds marks into one: the slowest active watermark or, if none is active, the furthest of the rest.
type merge struct {
	active, idle, open, unloaded bool
	slowest, furthest            int64
}

func newMerge() merge { return merge{slowest: frame.MaxTime, furthest: frame.MinTime} }

func (m *merge) add(mark frame.Mark) {
	m.unloaded = m.unloaded || !mark.Loaded
	m.open = m.open || mark.State != frame.Ended
	m.idle = m.idle || mark.State == frame.Idle
	m.furthest = max(m.furthest, mark.Watermark)
	if mark.State == frame.Active {
		m.active, m.slowest = true, min(m.slowest, mark.Watermark)
	}
}

func (m *merge) mark() frame.Mark {
	mark := frame.Mark{Watermark: m.furthest, State: frame.Ended, Loaded: !m.unloaded}
	switch {
	case m.active:
		mark.Watermark, mark.State = m.slowest, frame.Active
	case m.idle:
		mark.State = frame.Idle
	case m.open:
		mark.State = frame.Vacant
	}
	return mark
}

func (w *BoltWrapper) mark() frame.Mark { return w.merged }

func (w *BoltWrapper) begin() {
	if w.wasPassive = w.task.from.Passive; w.task.from.Waking {
		w.wakingUntil = w.task.exec.now + w.task.exec.grace
	}
	w.remerge()
}

func (w *BoltWrapper) hear(in *inlet, sender int, mark frame.Mark) {
	if mark.State == frame.Unchanged {
		return
	}
	if in.edge.Grouping == plan.Forward {
		sender = 0
	}
	if sender >= len(in.state.Marks) {
		w.task.fail(fatalf("the frame is from task %d of %s, which has no such task", sender, in.edge.From))
		return
	}
	old := &in.state.Marks[sender]
	if old.State == frame.Ended {
		return
	}
	if w.merged.State == frame.Idle && mark.State == frame.Active {
		w.wakingUntil = w.task.exec.now + w.task.exec.grace
	}
	*old = frame.Mark{Watermark: max(old.Watermark, mark.Watermark), State: mark.State, Loaded: old.Loaded || mark.Loaded}
	w.remerge()
}

func (w *BoltWrapper) remerge() {
	all, waking, looping, timedEnd := newMerge(), newMerge(), false, true
	for _, in := range w.inlets {
		if in.edge.Feedback {
			looping = looping || in.state.Marks[0].State != frame.Ended
			continue
		}
		for _, mark := range in.state.Marks {
			timedEnd = timedEnd && (in.edge.Timeless || mark.State == frame.Ended)
			if in.edge.Timeless {
				if mark.Watermark = frame.MinTime; mark.State != frame.Ended {
					mark.State = frame.Vacant
				}
			}
			all.add(mark)
			if mark.State == frame.Idle {
				mark.State = frame.Active
			}
			waking.add(mark)
		}
	}
	if !all.active || !all.idle {
		w.wakingUntil = 0
	}
	if w.merged = all.mark(); w.wakingUntil != 0 {
		w.merged = waking.mark()
	}
	if timedEnd && w.merged.State == frame.Vacant {
		w.merged.State = frame.Idle // only timeless edges are open, so this is a silence that lasts
	}
	if looping && w.merged.State == frame.Ended {
		w.merged = frame.Mark{Watermark: frame.MaxTime, State: frame.Active, Loaded: true}
	}
	for _, in := range w.inlets {
		if hooks := in.onLoaded; len(hooks) > 0 && !slices.ContainsFunc(in.state.Marks, func(m frame.Mark) bool { return !m.Loaded }) {
			in.onLoaded = nil
			w.task.ops[0].callAll(hooks)
		}
	}
}

// review deals with what depends on the clock or on other tasks.
func (w *BoltWrapper) review() {
	t, e := w.task, w.task.exec
	if w.wakingUntil != 0 {
		// An idle sender that is not running, or whose news is still unread, has had no chance to wake.
		if !e.upstreamRunning() || slices.ContainsFunc(w.inlets, func(in *inlet) bool { return in.next < in.stable || len(in.queue) > 1 }) {
			w.wakingUntil = max(w.wakingUntil, e.now+e.grace/2)
		}
		if e.wakeAt(min(w.wakingUntil, e.now+silencePeriod)); e.now >= w.wakingUntil {
			w.wakingUntil, t.moved = 0, true
			w.remerge()
		}
	}
	if len(e.loop) == 0 || w.merged.State == frame.Ended {
		return
	}
	passive := w.passive()
	t.moved, w.wasPassive = t.moved || passive != w.wasPassive, passive
	if e.wakeAt(e.now + pollPeriod*5); !passive || !e.env.Board.loopDone(e.loop) {
		return
	}
	for _, in := range w.inlets {
		if in.edge.Feedback && in.state.Marks[0].State != frame.Ended {
			in.state.Marks[0].State, t.moved = frame.Ended, true
			w.remerge()
		}
	}
}

// passive reports whether a task in a loop has nothing left to do but what the loop sends it.
func (w *BoltWrapper) passive() bool {
	loop := w.task.exec.loop
	for _, in := range w.inlets {
		if !loop[in.edge.From] && slices.ContainsFunc(in.state.Marks, func(m frame.Mark) bool { return m.State != frame.Ended }) {
			return false
		}
		if in.index > 0 {
			return false
		}
	}
	for _, op := range w.task.ops {
		due := func(s *Timers) bool { return s.clock == EventClock && s.due(op.watermark) }
		if op.hold != frame.MaxTime || slices.ContainsFunc(op.timers, due) {
			return false
		}
	}
	return len(loop) > 0
}
