package frame

import (
	"encoding/binary"
	"iter"
	"slices"
	"sync"
)

// Target is the size at which sections and frames are cut. One larger tuple gets a frame of its own.
const Target = 40 << 10

// A Buffer collects one task's tuples for one partition until the next commit. It starts small, since most of a wide
// edge's buffers stay so, and goes on in blocks that all buffers share.
type Buffer struct {
	full []block
	open block
	now  Point
}

// A block becomes one section.
type block struct {
	data []byte
	from Point
}

// A Point is a place between two tuples of a Buffer.
type Point struct {
	size, count int
	time        int64
}

var blocks = sync.Pool{New: func() any { return new([Target]byte) }}

// Add appends an encoded tuple.
func (b *Buffer) Add(time int64, value []byte) {
	if len(b.open.data)+binary.MaxVarintLen64+len(value) > Target && len(b.open.data) > 0 {
		b.full = append(b.full, b.open)
		b.open = block{blocks.Get().(*[Target]byte)[:0], b.now}
	}
	b.open.data = append(binary.AppendVarint(b.open.data, time-b.now.time), value...)
	b.now = Point{b.open.from.size + len(b.open.data), b.now.count + 1, time}
}

// Len is the number of tuples.
func (b *Buffer) Len() int { return b.now.count }

// Size is the number of bytes that the tuples take in their sections.
func (b *Buffer) Size() int { return b.now.size }

// Point returns the buffer's present end.
func (b *Buffer) Point() Point { return b.now }

// Rewind drops what was added after p.
func (b *Buffer) Rewind(p Point) {
	for n := len(b.full); n > 0 && b.open.from.count >= p.count; n-- {
		if cap(b.open.data) == Target {
			blocks.Put((*[Target]byte)(b.open.data[:Target]))
		}
		b.open = b.full[n-1]
		b.full = slices.Delete(b.full, n-1, n)
	}
	b.open.data, b.now = b.open.data[:p.size-b.open.from.size], p
}

// Reset empties the buffer, and lets go of memory that the last batch came nowhere near needing.
func (b *Buffer) Reset() {
	size := b.Size()
	if b.Rewind(Point{}); cap(b.open.data) > min(2*Target, 4096+16*size) {
		b.open.data = nil
	}
}

// Sections yields the buffer as sections from a task.
func (b *Buffer) Sections(task int) iter.Seq[Section] {
	return func(yield func(Section) bool) {
		for i, full := range b.full {
			end := b.open.from
			if i+1 < len(b.full) {
				end = b.full[i+1].from
			}
			if !yield(Section{task, full.from.time, end.count - full.from.count, full.data, Mark{}}) {
				return
			}
		}
		yield(Section{task, b.open.from.time, b.now.count - b.open.from.count, b.open.data, Mark{}})
	}
}
