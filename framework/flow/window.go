package flow

import (
	"errors"
	"fmt"
	"time"
)

// A Window says how a stream is cut up. A time window includes its start and not its end, and goes by event time.
type Window struct {
	kind                windowKind
	size, slide, offset int64 // milliseconds, or tuples; a session's size is its gap
	zone                *time.Location
	byClock             bool
	lateness, early     int64
	err                 error
}

type windowKind int

const (
	timed windowKind = iota + 1
	session
	counted
)

// millis converts a length of time, and notes if it is not whole or is less than least.
func (w *Window) millis(what string, d, least time.Duration) int64 {
	if d < least || d%time.Millisecond != 0 {
		w.err = errors.Join(w.err, fmt.Errorf("%s is %s, and must be whole milliseconds, at least %s", what, d, least))
	}
	return d.Milliseconds()
}

// Tumbling windows follow one another, counted from the start of 1970 in UTC.
func Tumbling(size time.Duration) Window {
	w := Window{kind: timed}
	w.size = w.millis("its window's size", size, time.Millisecond)
	w.slide = w.size
	return w
}

// Sliding windows overlap: one starts every slide. A tuple updates one accumulator, however many windows it is in.
func Sliding(size, slide time.Duration) Window {
	w := Tumbling(size)
	w.slide = w.millis("its window's slide", slide, time.Millisecond)
	return w
}

// Daily windows run from midnight to midnight in a zone, so they are shorter or longer when its clocks change.
func Daily(zone *time.Location) Window {
	w := Tumbling(24 * time.Hour)
	if w.zone = zone; zone == nil {
		w.err = errors.New("its daily window has no time zone")
	}
	return w
}

// Session windows hold a key's tuples that are less than gap apart, and end gap after the last one.
func Session(gap time.Duration) Window {
	w := Window{kind: session}
	w.size = w.millis("its session's gap", gap, time.Millisecond)
	w.slide = w.size
	return w
}

// TumblingCount windows close at every nth tuple of a key. The end of input closes one that is not full.
func TumblingCount(n int) Window { return SlidingCount(n, n) }

// SlidingCount windows close after every slide tuples of a key, and hold its last size tuples.
func SlidingCount(size, slide int) Window {
	w := Window{kind: counted, size: int64(size), slide: int64(slide), offset: -int64(size)}
	if size < 1 || slide < 1 {
		w.err = fmt.Errorf("its window has a size of %d tuples and a slide of %d, and both must be at least 1", size, slide)
	}
	return w
}

// ByClock places tuples by the wall clock when they arrive, and closes windows by it. A replay gives other results.
func (w Window) ByClock() Window {
	w.byClock = true
	return w
}

// AllowLateness keeps each window open until the watermark is d past its end. Its one closed result comes that much later.
func (w Window) AllowLateness(d time.Duration) Window {
	w.lateness = w.millis("its allowed lateness", d, 0)
	return w
}

// Early gives provisional results, at most that often by the wall clock, of windows that have changed.
// Of the sliding windows that a tuple is in, it shows the first to close.
func (w Window) Early(every time.Duration) Window {
	w.early = w.millis("the period of its early results", every, time.Millisecond)
	return w
}

func (w Window) check() error {
	switch {
	case w.err != nil:
		return w.err
	case w.kind == 0:
		return errors.New("its window is the zero Window")
	case w.slide > w.size:
		return errors.New("its window's slide is more than its size, so some tuples would be in no window")
	case w.kind == counted && w.byClock:
		return errors.New("a count window cannot go by the clock")
	case w.lateness > 0 && !w.byEventTime():
		return errors.New("only a window by event time can allow lateness")
	}
	return nil
}

// String describes all that gives a window's stored state its meaning.
func (w Window) String() string {
	length := func(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
	var text string
	switch {
	case w.kind == counted:
		text = fmt.Sprintf("%d tuples every %d", w.size, w.slide)
	case w.kind == session:
		text = fmt.Sprint("session with a gap of ", length(w.size))
	case w.zone != nil:
		text = fmt.Sprint("daily in ", w.zone)
	case w.overlaps():
		text = fmt.Sprint("sliding ", length(w.size), " every ", length(w.slide))
	default:
		text = fmt.Sprint("tumbling ", length(w.size))
	}
	if w.byClock {
		text += " by the clock"
	}
	if w.lateness > 0 {
		text += fmt.Sprint(", open ", length(w.lateness), " longer")
	}
	return text
}

func (w *Window) byEventTime() bool { return w.kind != counted && !w.byClock }

func (w *Window) overlaps() bool { return w.slide < w.size }

// A span runs from start up to end, in milliseconds or in a key's count of tuples.
type span struct{ start, end int64 }

// A Span is the time that a window covers. It is zero for a count window.
type Span struct{ Start, End time.Time }

func (w *Window) export(s span) Span {
	if w.kind == counted {
		return Span{}
	}
	return Span{instant(s.start), instant(s.end)}
}

func floorTo(at, step int64) int64 {
	over := at % step
	if over < 0 {
		over += step
	}
	return at - over
}

// last returns the latest window that holds a time.
func (w *Window) last(at int64) span {
	if w.zone != nil {
		return dayOf(at, w.zone)
	}
	start := floorTo(at-w.offset, w.slide) + w.offset
	return span{start, start + w.size}
}

// first returns the earliest window that holds a time.
func (w *Window) first(at int64) span {
	if !w.overlaps() {
		return w.last(at)
	}
	return w.last(at - w.size + w.slide)
}

// pane returns the stretch around a time in which no window starts or ends.
func (w *Window) pane(at int64) span {
	if !w.overlaps() {
		return w.last(at)
	}
	start, end := w.last(at).start, w.first(at).end
	return span{max(start, end-w.slide), min(start+w.slide, end)}
}

func dayOf(at int64, zone *time.Location) span {
	year, month, day := time.UnixMilli(at).In(zone).Date()
	for {
		// A date can come round again when clocks go back across midnight.
		s := span{midnight(year, month, day, zone), midnight(year, month, day+1, zone)}
		switch {
		case at < s.start:
			day--
		case at >= s.end:
			day++
		default:
			return s
		}
	}
}

// midnight is the first instant of a date, also where clocks skip 00:00 or show it twice.
func midnight(year int, month time.Month, day int, zone *time.Location) int64 {
	wall := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	for t := wall.Add(-24 * time.Hour).In(zone); ; {
		_, offset := t.Zone()
		_, change := t.ZoneBounds()
		if at := wall.Add(-time.Duration(offset) * time.Second); change.IsZero() || at.Before(change) {
			return max(at.UnixMilli(), t.UnixMilli())
		}
		t = change
	}
}
