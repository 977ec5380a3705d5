package flow

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

const earliest, latest = math.MinInt64, math.MaxInt64

// contents are what the current key has in its open windows, in the order of time.
type contents interface {
	// first returns the earliest place at or after from that holds something.
	first(from int64) (at int64, ok bool)
	drop(s span)
	// join makes the sessions that begin at starts, in order, into one that begins at start.
	join(starts []int64, start int64)
}

// A windower decides which windows a tuple is in, and when they close. A key has a timer for the first open window of
// each pane, and closing a sliding window sets the timer of the next.
type windower[U any] struct {
	Window
	task     *topo.Task
	contents contents
	// show emits a window's result, if it has any contents.
	show func(s span, closed bool, out topo.Out[U]) error
	// dropped, if set, is called after some contents have gone.
	dropped func()
	// previews is set if provisional results have a reader.
	previews bool

	sessions *topo.Map[int64, int64] // start to end
	count    *topo.Value[int64]      // of the key's tuples
	reached  *topo.Value[int64]      // by the clock, which may be behind in the task's next runner
	starts   []int64
	// Where the last tuple went, as the next mostly will.
	lastPane, lastWindow span
}

func newWindower[U any](t *topo.Task, w Window, c contents, show func(span, bool, topo.Out[U]) error) *windower[U] {
	d := &windower[U]{Window: w, task: t, contents: c, show: show}
	switch w.kind {
	case session:
		d.sessions = topo.KeyedMap[int64, int64](t, "sessions")
	case counted:
		d.count = topo.KeyedValue[int64](t, "count")
	case timed:
	}
	if w.byClock {
		d.reached = topo.TaskValue[int64](t, "reached", topo.CarryMax())
	}
	t.LagWatermark(time.Duration(w.lateness) * time.Millisecond)
	return d
}

// wireWindows gives a bolt the timers of its windower.
func wireWindows[B interface{ windower() *windower[U] }, S, U any](n *topo.Node[B, U], s Stream[S], name string, w Window) {
	if err := w.check(); err != nil {
		s.failf(name, "%w", err)
	}
	n.Pin("window", w.String())
	on := func(in topo.Grouping[topo.Timer], f func(*windower[U], topo.Timer, topo.Out[U]) error) {
		topo.AddInput(n, in, func(b B, _ context.Context, timer topo.Timer, out topo.Out[U]) error {
			return f(b.windower(), timer, out)
		})
	}
	on(topo.ClockTimers(), (*windower[U]).onTimer)
	if w.byEventTime() {
		on(topo.Timers(), (*windower[U]).onTimer)
	}
	if !w.byClock {
		on(topo.SilenceTimers(), (*windower[U]).onSilence)
	}
}

// A timer's tag is how long before it its window starts, which keeps its key short, and one bit for whether it only asks for a look.
func closeTimer(at int64, s span) topo.Timer {
	return topo.Timer{Time: instant(at), Tag: (at - s.start) << 1}
}

func lookTimer(at int64, s span) topo.Timer {
	return topo.Timer{Time: instant(at), Tag: (at-s.start)<<1 | 1}
}

func startOf(timer topo.Timer) int64 { return timer.Time.UnixMilli() - timer.Tag>>1 }

// flushTimer is never reached by the clock, so it fires at the end of input.
var flushTimer = topo.Timer{Time: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)}

func (d *windower[U]) schedule(s span) {
	if d.byClock {
		d.task.SetClockTimer(closeTimer(s.end, s))
	} else {
		d.task.SetTimer(closeTimer(s.end+d.lateness, s))
	}
}

func (d *windower[U]) silenceTimer(s span) topo.Timer {
	if d.kind == counted {
		return lookTimer(0, s)
	}
	return lookTimer(s.end, s)
}

func (d *windower[U]) watch(s span) {
	if d.previews && !d.byClock {
		d.task.SetSilenceTimer(d.silenceTimer(s))
	}
}

func (d *windower[U]) unwatch(s span) {
	if !d.byClock {
		d.task.DeleteSilenceTimer(d.silenceTimer(s))
	}
}

// A place is where a tuple goes.
type place struct {
	at, pane int64
	window   span // the first to close of the open ones that it is in
	missed   bool // some of its sliding windows have closed
}

// locate finds the place of the tuple in hand. It reports false, having changed nothing, if that is in no open window.
func (d *windower[U]) locate() (p place, ok bool) {
	at, watermark := d.task.Millis()
	switch {
	case d.kind == counted:
		at, watermark = d.count.Get(), earliest
	case d.byClock:
		at, watermark = max(d.task.Now().UnixMilli(), d.reached.Get()), earliest
	}
	if d.kind == session {
		s, ok := d.extendSession(at, watermark)
		return place{at: at, pane: s.start, window: s}, ok
	}
	if at < d.lastPane.start || at >= d.lastPane.end {
		if d.lastWindow = d.first(at); d.overlaps() {
			d.lastPane = d.pane(at)
		} else {
			d.lastPane = d.lastWindow
		}
	}
	p = place{at: at, pane: d.lastPane.start, window: d.lastWindow}
	if p.window.end+d.lateness > watermark {
		return p, true
	}
	if p.missed = d.last(at).end+d.lateness > watermark; p.missed {
		p.window = d.first(watermark - d.lateness)
	}
	return p, p.missed
}

// extendSession merges the sessions that a time touches.
func (d *windower[U]) extendSession(at, watermark int64) (span, bool) {
	merged, inside := span{at, at + d.size}, false
	d.starts = d.starts[:0]
	for start, end := range d.sessions.BackFrom(merged.end - 1) {
		if end <= at {
			break
		}
		d.starts, inside = slices.Insert(d.starts, 0, start), inside || start <= at
	}
	// Behind the watermark, only an open session is sure not to touch one that has closed.
	if at+d.lateness < watermark && !inside {
		return span{}, false
	}
	for _, start := range d.starts {
		old := span{start, d.sessions.Get(start)}
		if merged = (span{min(merged.start, old.start), max(merged.end, old.end)}); start != merged.start {
			d.sessions.Delete(start)
		}
		if d.unwatch(old); d.byClock {
			d.task.DeleteClockTimer(closeTimer(old.end, old))
		} else {
			d.task.DeleteTimer(closeTimer(old.end+d.lateness, old))
		}
	}
	d.contents.join(d.starts, merged.start)
	d.sessions.Set(merged.start, merged.end)
	return merged, true
}

// placed follows up a tuple that has been put in its place. fresh may be false if its pane held something before.
func (d *windower[U]) placed(p place, fresh bool, out topo.Out[U]) error {
	if d.watch(p.window); d.previews && d.early > 0 {
		d.task.SetClockTimer(lookTimer(floorTo(d.task.Now().UnixMilli(), d.early)+d.early, p.window))
	}
	switch {
	case d.kind == counted:
		return d.counted(p, out)
	case fresh || d.kind == session:
		if d.schedule(p.window); d.byClock && d.overlaps() {
			d.schedule(d.last(p.at)) // the end of input fires clock timers only as far as the last one that is set
		}
	}
	return nil
}

func (d *windower[U]) counted(p place, out topo.Out[U]) error {
	if d.count.Set(p.at + 1); p.at == 0 {
		d.task.SetClockTimer(flushTimer)
	}
	if p.at+1 < p.window.end {
		return nil
	}
	if !d.overlaps() {
		d.count.Delete()
		d.task.DeleteClockTimer(flushTimer)
	}
	return d.close(p.window, out)
}

// open returns the window that begins at start, and false if it is known to have closed.
func (d *windower[U]) open(start int64) (span, bool) {
	if d.kind == session {
		end, ok := d.sessions.Lookup(start)
		return span{start, end}, ok
	}
	s := d.last(start)
	switch _, watermark := d.task.Millis(); {
	case d.kind == counted:
		return s, s.end > d.count.Get()
	case d.byClock:
		return s, s.end > d.reached.Get()
	default:
		return s, s.end+d.lateness > watermark
	}
}

func (d *windower[U]) onTimer(timer topo.Timer, out topo.Out[U]) error {
	s, open := d.open(startOf(timer))
	switch {
	case timer.Tag&1 == 1 && open:
		return d.show(s, false, out)
	case timer.Tag&1 == 1:
		return nil
	case d.kind == counted:
		return d.flush(out)
	case d.byClock:
		d.reached.Set(max(d.reached.Get(), s.end))
	}
	return d.close(s, out)
}

func (d *windower[U]) onSilence(timer topo.Timer, out topo.Out[U]) error {
	s, open := d.open(startOf(timer))
	if !open {
		return nil
	}
	if next, ok := d.next(s); ok {
		d.watch(next)
	}
	return d.show(s, false, out)
}

// next returns the first sliding time window after s that has contents.
func (d *windower[U]) next(s span) (span, bool) {
	if !d.overlaps() || d.kind == counted {
		return span{}, false
	}
	at, ok := d.contents.first(s.start + d.slide)
	return d.first(max(at, s.end)), ok
}

func (d *windower[U]) close(s span, out topo.Out[U]) error {
	if err := d.show(s, true, out); err != nil {
		return err
	}
	if d.unwatch(s); d.kind == session {
		d.sessions.Delete(s.start)
	}
	if next, ok := d.next(s); ok {
		d.schedule(next)
		d.watch(next)
	}
	if d.overlaps() {
		s.end = s.start + d.slide
	}
	d.discard(s)
	return nil
}

func (d *windower[U]) discard(s span) {
	if d.contents.drop(s); d.dropped != nil {
		d.dropped()
	}
}

// flush closes the count window that the end of input has left unfinished.
func (d *windower[U]) flush(out topo.Out[U]) (err error) {
	count := d.count.Get()
	if count%d.slide != 0 {
		err = d.close(d.first(count-1), out)
	}
	d.count.Delete()
	d.discard(span{earliest, latest})
	return err
}

// stamp is the event time of a window's result.
func (d *windower[U]) stamp(s span) time.Time {
	switch at, _ := d.task.Millis(); {
	case d.kind == counted:
		return instant(at)
	case d.byClock:
		return instant(max(at, s.end-1))
	}
	return instant(s.end - 1)
}

// A lateOutput takes one input's late tuples.
type lateOutput[T any] struct {
	out    topo.Out[T]
	wanted bool
}

func (l *lateOutput[T]) take(t *topo.Task, v T) error {
	if !l.wanted {
		return topo.Bad(lateError(t, "it is late"))
	}
	l.out.Emit(v)
	return nil
}

// note reports a tuple that has missed only some of its windows. Its dead letter cannot be replayed, which would count it twice.
func (l *lateOutput[T]) note(t *topo.Task, codec *avro.Codec[T], v T) {
	if l.wanted {
		l.out.Emit(v)
	} else {
		setAside(t, codec, v, lateError(t, partlyLate))
	}
}

const partlyLate = "it counts only in those of its windows that were still open"

func lateError(t *topo.Task, what string) error {
	at, watermark := t.Millis()
	return fmt.Errorf("%s: its event time is %s, and the watermark has reached %s", what,
		instant(at).Format(time.RFC3339Nano), instant(watermark).Format(time.RFC3339Nano))
}
