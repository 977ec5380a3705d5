package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// A JoinKind says what becomes of a tuple with no match.
type JoinKind int

// The kinds of join. A join's function gets nil for the missing side.
const (
	Inner JoinKind = iota // it gives nothing
	Left                  // one of the left stream gives a result
	Outer                 // one of either stream gives a result
)

// Joined is the stream of a join's results.
type Joined[L, R, U any] struct {
	joined[U]
	sides *joinSides[L, R]
}

type joined[U any] = Stream[U]

type joinSides[L, R any] struct {
	left  side[L]
	right side[R]
}

// LateLeft is the left tuples that came too late to be joined. Unless it is called, they are dead-lettered.
func (j Joined[L, R, U]) LateLeft() Stream[L] { return j.sides.left.get() }

// LateRight is LateLeft for the right stream.
func (j Joined[L, R, U]) LateRight() Stream[R] { return j.sides.right.get() }

// Tasks sets the task count of the join.
func (j Joined[L, R, U]) Tasks(n int) Joined[L, R, U] {
	j.joined.Tasks(n)
	return j
}

// A half is what a join's task has for one of its inputs.
type half[T any] struct {
	*buffer[T]
	late lateOutput[T]
}

func newHalf[T any](t *topo.Task, name string, s Stream[T], late *side[T]) *half[T] {
	return &half[T]{newBuffer(t, name, s), lateOutput[T]{wanted: late.wanted}}
}

type joiner[L, R, U any] interface {
	topo.Bolt[L, U]
	executeRight(context.Context, R, topo.Out[U]) error
	lateOutputs() (*topo.Out[L], *topo.Out[R])
}

func addJoin[B joiner[L, R, U], K, L, R, U any](name string, left Keyed[K, L], right Keyed[K, R], sides *joinSides[L, R],
	open func(*topo.Task) (B, error)) (*topo.Node[B, U], Joined[L, R, U]) {
	n, out := component(left.s, name, open, left.Grouping())
	topo.AddInput(n, right.Grouping().Named("right"), B.executeRight)
	addSide(&sides.left, n, out, "late-left", func(b B) *topo.Out[L] {
		l, _ := b.lateOutputs()
		return l
	})
	addSide(&sides.right, n, out, "late-right", func(b B) *topo.Out[R] {
		_, r := b.lateOutputs()
		return r
	})
	sides.left.stream.like(left.s)
	sides.right.stream.like(right.s)
	return n, Joined[L, R, U]{out, sides}
}

type halves[L, R any] struct {
	left  *half[L]
	right *half[R]
}

func (h halves[L, R]) lateOutputs() (*topo.Out[L], *topo.Out[R]) {
	return &h.left.late.out, &h.right.late.out
}

type coGrouper[L, R, U any] struct {
	halves[L, R]
	windows *windower[U]
}

func (c *coGrouper[L, R, U]) windower() *windower[U] { return c.windows }

func (c *coGrouper[L, R, U]) Execute(_ context.Context, v L, out topo.Out[U]) error {
	return keep(c.windows, c.left.buffer, &c.left.late, v, out)
}

func (c *coGrouper[L, R, U]) executeRight(_ context.Context, v R, out topo.Out[U]) error {
	return keep(c.windows, c.right.buffer, &c.right.late, v, out)
}

// CoGroup calls f once for each key and closed window, with the tuples of both streams in the order of their times.
// One of the two lists may be empty.
func CoGroup[K, L, R, U any](left Keyed[K, L], right Keyed[K, R], name string, w Window, f func(window Span, left []L, right []R, emit func(U))) Joined[L, R, U] {
	sides := new(joinSides[L, R])
	n, out := addJoin(name, left, right, sides, func(t *topo.Task) (*coGrouper[L, R, U], error) {
		c := &coGrouper[L, R, U]{halves: halves[L, R]{newHalf(t, "left", left.s, &sides.left), newHalf(t, "right", right.s, &sides.right)}}
		c.windows = newWindower(t, w, both{c.left, c.right}, func(s span, closed bool, out topo.Out[U]) error {
			if closed {
				at := c.windows.stamp(s)
				f(w.export(s), c.left.tuples(s), c.right.tuples(s), func(u U) { out.EmitAlone(u, at) })
			}
			return nil
		})
		return c, nil
	})
	if w.early > 0 {
		left.s.failf(name, "a join has no early results")
	}
	wireWindows(n, left.s, name, w)
	return out
}

// WindowJoin joins each left tuple with each right one of its key and window, when the window closes.
func WindowJoin[K, L, R, U any](left Keyed[K, L], right Keyed[K, R], name string, w Window, kind JoinKind, join func(window Span, l *L, r *R) U) Joined[L, R, U] {
	return CoGroup(left, right, name, w, func(window Span, ls []L, rs []R, emit func(U)) {
		for i := range ls {
			if len(rs) == 0 && kind != Inner {
				emit(join(window, &ls[i], nil))
			}
			for j := range rs {
				emit(join(window, &ls[i], &rs[j]))
			}
		}
		if len(ls) == 0 && kind == Outer {
			for j := range rs {
				emit(join(window, nil, &rs[j]))
			}
		}
	})
}

// An intervalSide keeps one stream's tuples for as long as the other can match them.
type intervalSide[T any] struct {
	*half[T]
	from, to  int64                      // where its matches lie, from its own time
	unmatched *topo.Map[slot, topo.None] // nil unless those give a result
	tag       int64
}

func (s *intervalSide[T]) lifetime() int64 { return max(s.to, 0) + 1 }

// match joins the tuple in hand with those of the other side, and keeps it.
func match[T, O, U any](t *topo.Task, own *intervalSide[T], other *intervalSide[O], v T, join func(*T, *O) U, out topo.Out[U]) error {
	at, watermark := t.Millis()
	if at < watermark {
		return own.late.take(t, v)
	}
	matched := false
	for place, o := range other.slots(span{at + own.from, at + own.to + 1}) {
		if matched = true; other.unmatched != nil {
			other.unmatched.Delete(place)
		}
		out.EmitAt(join(new(copyOf(own.codec, v)), new(copyOf(other.codec, o))), instant(max(at, place.At)))
	}
	if place := own.add(at, v); !matched && own.unmatched != nil {
		own.unmatched.Set(place, topo.None{})
	}
	t.SetTimer(topo.Timer{Time: instant(at + own.lifetime()), Tag: own.tag})
	return nil
}

func expire[T, U any](s *intervalSide[T], timer topo.Timer, alone func(*T) U, out topo.Out[U]) {
	at := timer.Time.UnixMilli() - s.lifetime()
	s.take(at, func(place slot, v T) {
		if s.unmatched == nil {
			return
		}
		if _, ok := s.unmatched.Lookup(place); ok {
			s.unmatched.Delete(place)
			out.EmitAlone(alone(new(v)), instant(at))
		}
	})
}

type intervalJoiner[L, R, U any] struct {
	halves[L, R]
	task *topo.Task
	l    intervalSide[L]
	r    intervalSide[R]
	join func(*L, *R) U
}

func (j *intervalJoiner[L, R, U]) Execute(_ context.Context, v L, out topo.Out[U]) error {
	return match(j.task, &j.l, &j.r, v, j.join, out)
}

func (j *intervalJoiner[L, R, U]) executeRight(_ context.Context, v R, out topo.Out[U]) error {
	return match(j.task, &j.r, &j.l, v, func(r *R, l *L) U { return j.join(l, r) }, out)
}

func (j *intervalJoiner[L, R, U]) onTimer(_ context.Context, timer topo.Timer, out topo.Out[U]) error {
	if timer.Tag == j.l.tag {
		expire(&j.l, timer, func(l *L) U { return j.join(l, nil) }, out)
	} else {
		expire(&j.r, timer, func(r *R) U { return j.join(nil, r) }, out)
	}
	return nil
}

// IntervalJoin joins each left tuple with each right one of its key whose time lies between from and to after its own, both
// included; either may be negative. A pair goes out at once, with the later of its times. A tuple with no match goes out,
// with its own time, when the watermark shows that there will be none.
func IntervalJoin[K, L, R, U any](left Keyed[K, L], right Keyed[K, R], name string, from, to time.Duration, kind JoinKind, join func(l *L, r *R) U) Joined[L, R, U] {
	if from > to || from%time.Millisecond != 0 || to%time.Millisecond != 0 {
		left.s.failf(name, "its interval is from %s to %s, and must be whole milliseconds, in rising order", from, to)
	}
	sides := new(joinSides[L, R])
	n, out := addJoin(name, left, right, sides, func(t *topo.Task) (*intervalJoiner[L, R, U], error) {
		j := &intervalJoiner[L, R, U]{task: t, join: join,
			halves: halves[L, R]{newHalf(t, "left", left.s, &sides.left), newHalf(t, "right", right.s, &sides.right)}}
		j.l = intervalSide[L]{half: j.left, from: from.Milliseconds(), to: to.Milliseconds()}
		j.r = intervalSide[R]{half: j.right, from: -j.l.to, to: -j.l.from, tag: 1}
		if kind != Inner {
			j.l.unmatched = topo.KeyedMap[slot, topo.None](t, "unmatched-left")
			t.LagWatermark(to)
		}
		if kind == Outer {
			j.r.unmatched = topo.KeyedMap[slot, topo.None](t, "unmatched-right")
			t.LagWatermark(max(to, -from))
		}
		return j, nil
	})
	topo.AddInput(n, topo.Timers(), (*intervalJoiner[L, R, U]).onTimer)
	n.Pin("interval", fmt.Sprint(from, " to ", to)).Pin("join", kind.String())
	return out
}

// String is the kind's name.
func (k JoinKind) String() string {
	return map[JoinKind]string{Inner: "inner", Left: "left", Outer: "outer"}[k]
}
