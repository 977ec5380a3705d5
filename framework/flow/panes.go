package flow

import (
	"iter"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

// panes keep an accumulator for each pane or session, by its start.
type panes[A any] struct {
	window Window
	codec  *avro.Codec[A]
	merge  func(*A, A)
	state  *topo.Map[int64, A]
	// Sliding windows close in order, and a silence shows the open ones in order too.
	closing, showing totals[A]
	shown            *topo.Value[int64] // the start of the last window shown, if no tuple has come since
}

// totals give each of a run of sliding windows in a constant number of merges on average. Each pane before split has a
// tail, which is the total from it up to split, and back is the total from split to the end of the last window. A window is
// then its first tail and back. When the panes before split have all gone, the next window moves split to its own end.
type totals[A any] struct {
	tails *topo.Map[int64, A]
	split *topo.Value[int64]
	back  *topo.Value[A]
}

func newTotals[A any](t *topo.Task, prefix string, codec *avro.Codec[A]) totals[A] {
	return totals[A]{topo.KeyedMap[int64, A](t, prefix+"tails", keeping(codec)...),
		topo.KeyedValue[int64](t, prefix+"split"), topo.KeyedValue[A](t, prefix+"back", keeping(codec)...)}
}

// forget leaves only tails, which mean nothing without a split.
func (t totals[A]) forget() {
	t.split.Delete()
	t.back.Delete()
}

func newPanes[A any](t *topo.Task, w Window, codec *avro.Codec[A], merge func(*A, A)) *panes[A] {
	p := &panes[A]{window: w, codec: codec, merge: merge, state: topo.KeyedMap[int64, A](t, "panes", keeping(codec)...)}
	if w.overlaps() {
		p.closing, p.showing, p.shown = newTotals(t, "", codec), newTotals(t, "shown-", codec), topo.KeyedValue[int64](t, "shown")
	}
	return p
}

// enter returns a tuple's accumulator, and whether it has begun. A tuple that has missed a window spoils the totals that hold its pane.
func (p *panes[A]) enter(to place) (*A, bool) {
	if p.shown != nil {
		p.shown.Delete()
	}
	if to.missed {
		p.closing.back.Delete()
		if split, ok := p.closing.split.Lookup(); ok && to.pane < split {
			p.resplit(p.closing, span{earliest, to.window.start + (to.pane-to.window.start)/2}) // far enough back that the next such tuple is spared this
		}
	}
	return p.state.Enter(to.pane)
}

// absorb merges a value that nothing else refers to.
func (p *panes[A]) absorb(acc *A, begun bool, later A) {
	if begun {
		p.merge(acc, later)
	} else {
		*acc = later
	}
}

func (p *panes[A]) within(s span) iter.Seq2[int64, A] {
	return func(yield func(int64, A) bool) {
		for at, acc := range p.state.From(s.start) {
			if at >= s.end || !yield(at, acc) {
				return
			}
		}
	}
}

func (p *panes[A]) first(from int64) (int64, bool) {
	for at := range p.state.From(from) {
		return at, true
	}
	return 0, false
}

func (p *panes[A]) drop(s span) {
	if !p.window.overlaps() {
		p.state.Delete(s.start)
		return
	}
	for at := range p.within(s) {
		p.state.Delete(at)
		p.closing.tails.Delete(at)
		p.showing.tails.Delete(at)
	}
	at, ok := p.first(s.end)
	if !ok || at >= p.closing.split.Get() {
		p.closing.forget()
	}
	if !ok {
		p.showing.forget()
		p.shown.Delete()
	}
}

func (p *panes[A]) join(starts []int64, start int64) {
	for _, old := range starts {
		if old != start {
			later := p.state.Get(old)
			p.state.Delete(old)
			acc, begun := p.state.Enter(start)
			p.absorb(acc, begun, later)
		}
	}
}

// total returns a window's accumulator. Sliding windows must close in order.
func (p *panes[A]) total(s span, closed bool) (total A, ok bool) {
	if !p.window.overlaps() {
		return p.state.Lookup(s.start)
	}
	if closed {
		return p.slide(p.closing, s)
	}
	last, again := p.shown.Lookup()
	if p.shown.Set(s.start); again && last == s.start-p.window.slide {
		if p.showing.split.Get() <= s.start {
			p.showing.forget()
		}
		return p.slide(p.showing, s)
	}
	p.showing.forget()
	total, ok, rest := p.front(p.closing, s)
	for _, acc := range p.within(rest) {
		p.absorb(&total, ok, copyOf(p.codec, acc))
		ok = true
	}
	return total, ok
}

// front returns the total of a window's panes before the split, and the rest of the window.
func (p *panes[A]) front(t totals[A], s span) (total A, ok bool, rest span) {
	split, isSplit := t.split.Lookup()
	if !isSplit {
		return total, false, s
	}
	for at, tail := range t.tails.From(s.start) {
		if ok = at < split; ok {
			total = copyOf(p.codec, tail)
		}
		break
	}
	return total, ok, span{max(s.start, split), s.end}
}

// slide moves totals on to the next window, and returns its accumulator.
func (p *panes[A]) slide(t totals[A], s span) (A, bool) {
	if _, isSplit := t.split.Lookup(); !isSplit {
		p.resplit(t, s)
	}
	total, ok, rest := p.front(t, s)
	if _, begun := t.back.Lookup(); begun {
		rest.start = max(rest.start, s.end-p.window.slide)
	}
	for _, acc := range p.within(rest) {
		_, begun := t.back.Lookup()
		p.absorb(t.back.Edit(), begun, copyOf(p.codec, acc))
	}
	if back, begun := t.back.Lookup(); begun {
		p.absorb(&total, ok, copyOf(p.codec, back))
		ok = true
	}
	return total, ok
}

// resplit puts the split at the end of s, and gives the panes in s their tails.
func (p *panes[A]) resplit(t totals[A], s span) {
	var later *A
	for at, acc := range p.state.BackFrom(s.end - 1) {
		if at < s.start {
			break
		}
		tail := t.tails.Edit(at)
		if *tail = copyOf(p.codec, acc); later != nil {
			p.merge(tail, copyOf(p.codec, *later))
		}
		later = tail
	}
	t.split.Set(s.end)
}
