package frame

import (
	"encoding/binary"
	"iter"
)

// Target is the size at which sections and frames are cut. One larger tuple gets a frame of its own.
const Target = 256 << 10

// A Buffer collects one task's tuples for one partition until the next commit.
type Buffer struct {
	data []byte
	now  Point
	cuts []Point
	from int // where the open section starts
}

// A Point is a place between two tuples of a Buffer.
type Point struct {
	size, count int
	time        int64
}

// Add appends an encoded tuple.
func (b *Buffer) Add(time int64, value []byte) {
	if len(b.data)-b.from+len(value) > Target && len(b.data) > b.from {
		b.cuts, b.from = append(b.cuts, b.now), len(b.data)
	}
	b.data = append(binary.AppendVarint(b.data, time-b.now.time), value...)
	b.now = Point{len(b.data), b.now.count + 1, time}
}

// Len is the number of tuples.
func (b *Buffer) Len() int { return b.now.count }

// Size is the number of bytes that the tuples take in their sections.
func (b *Buffer) Size() int { return len(b.data) }

// Point returns the buffer's present end.
func (b *Buffer) Point() Point { return b.now }

// Rewind drops what was added after p. The zero Point empties the buffer.
func (b *Buffer) Rewind(p Point) {
	b.data, b.now, b.from = b.data[:p.size], p, 0
	for i, cut := range b.cuts {
		if cut.size >= p.size {
			b.cuts = b.cuts[:i]
			break
		}
		b.from = cut.size
	}
}

// Reset empties the buffer, and lets go of memory that the last batch came nowhere near needing.
func (b *Buffer) Reset() {
	if cap(b.data) > Target && cap(b.data) > 16*len(b.data) {
		b.data = nil
	}
	b.Rewind(Point{})
}

// Sections yields the buffer as sections from a task, the last of which carries the mark.
func (b *Buffer) Sections(task int, mark Mark) iter.Seq[Section] {
	return func(yield func(Section) bool) {
		var from Point
		for _, to := range b.cuts {
			if !yield(Section{task, from.time, to.count - from.count, b.data[from.size:to.size], Mark{}}) {
				return
			}
			from = to
		}
		yield(Section{task, from.time, b.now.count - from.count, b.data[from.size:], mark})
	}
}
