package flow

import (
	"iter"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

// panes keep an accumulator for each pane or session, by its start.
//
// A sliding window closes in a constant number of merges on average. Each pane before split has a tail, which is the total
// from it up to split, and back is the total from split to the end of the last closed window. A window is then its first
// tail and back. When the panes before split have all gone, the next window to close moves split to its own end.
type panes[A any] struct {
	window Window
	codec  *avro.Codec[A]
	merge  func(*A, A)
	state  *topo.Map[int64, A]
	tails  *topo.Map[int64, A]
	split  *topo.Value[int64]
	back   *topo.Value[A]
}

func newPanes[A any](t *topo.Task, w Window, codec *avro.Codec[A], merge func(*A, A)) *panes[A] {
	p := &panes[A]{window: w, codec: codec, merge: merge, state: topo.KeyedMap[int64, A](t, "panes", keeping(codec)...)}
	if w.overlaps() {
		p.tails = topo.KeyedMap[int64, A](t, "tails", keeping(codec)...)
		p.split, p.back = topo.KeyedValue[int64](t, "split"), topo.KeyedValue[A](t, "back", keeping(codec)...)
	}
	return p
}

// edit returns a pane's accumulator, and whether it has begun.
func (p *panes[A]) edit(pane int64) (*A, bool) {
	_, begun := p.state.Lookup(pane)
	return p.state.Edit(pane), begun
}

// enter is edit for a tuple. One that has missed a window spoils the totals that hold its pane.
func (p *panes[A]) enter(to place) (*A, bool) {
	if to.missed {
		p.back.Delete()
		if split, ok := p.split.Lookup(); ok && to.pane < split {
			p.resplit(to.window.start + (to.pane-to.window.start)/2) // far enough back that the next such tuple is spared this
		}
	}
	return p.edit(to.pane)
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
		p.tails.Delete(at)
	}
	if at, ok := p.first(s.end); !ok || at >= p.split.Get() {
		p.split.Delete()
		p.back.Delete()
	}
}

func (p *panes[A]) join(starts []int64, start int64) {
	for _, old := range starts {
		if old != start {
			later := p.state.Get(old)
			p.state.Delete(old)
			acc, begun := p.edit(start)
			p.absorb(acc, begun, later)
		}
	}
}

// total returns a window's accumulator. Sliding windows must close in order.
func (p *panes[A]) total(s span, closed bool) (total A, ok bool) {
	if !p.window.overlaps() {
		return p.state.Lookup(s.start)
	}
	take := func(acc A) {
		p.absorb(&total, ok, copyOf(p.codec, acc))
		ok = true
	}
	split, isSplit := p.split.Lookup()
	if closed && !isSplit {
		p.resplit(s.end)
		split, isSplit = s.end, true
	}
	if isSplit {
		for at, tail := range p.tails.From(s.start) {
			if at < split {
				take(tail)
			}
			break
		}
		s.start = max(s.start, split)
	}
	if !closed {
		for _, acc := range p.within(s) {
			take(acc)
		}
		return total, ok
	}
	if _, begun := p.back.Lookup(); begun {
		s.start = max(s.start, s.end-p.window.slide)
	}
	for _, acc := range p.within(s) {
		_, begun := p.back.Lookup()
		p.absorb(p.back.Edit(), begun, copyOf(p.codec, acc))
	}
	if back, begun := p.back.Lookup(); begun {
		take(back)
	}
	return total, ok
}

func (p *panes[A]) resplit(split int64) {
	var later *A
	for at, acc := range p.state.BackFrom(split - 1) {
		tail := p.tails.Edit(at)
		if *tail = copyOf(p.codec, acc); later != nil {
			p.merge(tail, copyOf(p.codec, *later))
		}
		later = tail
	}
	p.split.Set(split)
}
