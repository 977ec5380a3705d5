package flow

import (
	"iter"
	"sort"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A slot orders a key's tuples by time, and then by arrival.
type slot struct{ At, Seq int64 }

// A buffer keeps each key's tuples, an entry for each, so that a commit writes only the new ones.
type buffer[T any] struct {
	codec *avro.Codec[T]
	state *topo.Map[slot, T]
}

func newBuffer[T any](t *topo.Task, name string, s Stream[T]) *buffer[T] {
	codec := s.out.Encoding()
	return &buffer[T]{codec, topo.KeyedMap[slot, T](t, name, keeping(codec)...)}
}

// add finds the first free place of a millisecond by look-ups, since the places are numbered from 0 with no gap.
// A walk would need the map's index, which costs more than all the rest.
func (b *buffer[T]) add(at int64, v T) slot {
	free := func(seq int) bool {
		_, taken := b.state.Lookup(slot{at, int64(seq)})
		return !taken
	}
	low, high := 0, 0
	for !free(high) {
		low, high = high+1, 2*high+1
	}
	to := slot{at, int64(low + sort.Search(high-low, func(i int) bool { return free(low + i) }))}
	b.state.Set(to, v)
	return to
}

// take removes the tuples of one millisecond, and shows each.
func (b *buffer[T]) take(at int64, see func(slot, T)) {
	for place := (slot{At: at}); ; place.Seq++ {
		v, ok := b.state.Lookup(place)
		if !ok {
			return
		}
		b.state.Delete(place)
		see(place, v)
	}
}

func (b *buffer[T]) slots(s span) iter.Seq2[slot, T] {
	return func(yield func(slot, T) bool) {
		for at, v := range b.state.From(slot{At: s.start}) {
			if at.At >= s.end || !yield(at, v) {
				return
			}
		}
	}
}

// tuples returns copies, which users' functions may change.
func (b *buffer[T]) tuples(s span) (all []T) {
	for _, v := range b.slots(s) {
		all = append(all, copyOf(b.codec, v))
	}
	return all
}

func (b *buffer[T]) first(from int64) (int64, bool) {
	for at := range b.slots(span{from, latest}) {
		return at.At, true
	}
	return 0, false
}

func (b *buffer[T]) drop(s span) {
	for at := range b.slots(s) {
		b.state.Delete(at)
	}
}

func (*buffer[T]) join([]int64, int64) {}

// both are the contents of a window over two streams.
type both struct{ left, right contents }

func (b both) first(from int64) (int64, bool) {
	l, hasLeft := b.left.first(from)
	if r, hasRight := b.right.first(from); hasRight && (!hasLeft || r < l) {
		return r, true
	}
	return l, hasLeft
}

func (b both) drop(s span) {
	b.left.drop(s)
	b.right.drop(s)
}

func (both) join([]int64, int64) {}

// keep puts the tuple in hand in a window's buffer, unless it is late.
func keep[T, U any](d *windower[U], b *buffer[T], late *lateOutput[T], v T, out topo.Out[U]) error {
	p, ok := d.locate()
	if !ok {
		return late.take(d.task, v)
	}
	if p.missed {
		late.note(d.task, b.codec, v)
	}
	b.add(p.at, v)
	return d.placed(p, true, out)
}
