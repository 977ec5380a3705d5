package flow

import (
	"iter"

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

func (b *buffer[T]) add(at int64, v T) slot {
	to := slot{At: at}
	if _, taken := b.state.Lookup(to); taken {
		for last := range b.state.BackFrom(slot{at, latest}) {
			to.Seq = last.Seq + 1
			break
		}
	}
	b.state.Set(to, v)
	return to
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
