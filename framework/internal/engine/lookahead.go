package engine

import (
	"encoding/binary"
	"errors"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A lookahead decodes a section's tuples a few ahead of their use, so that their state can be fetched from memory together.
type lookahead[T any] struct {
	tuples    [store.WarmBatch]decoded[T]
	keys      [store.WarmBatch][]byte
	next, end int
}

type decoded[T any] struct {
	value       T
	delta       int64
	start, size int // of the value, and of the whole tuple
}

func (l *lookahead[T]) fill(op *Op, s *frame.Section, codec *avro.Codec[T], keyOf func([]byte, *T) []byte) error {
	data := s.Tuples
	l.next, l.end = 0, min(s.Count, len(l.tuples))
	for i := range l.end {
		d := &l.tuples[i]
		d.delta, d.start = binary.Varint(data)
		rest, err := codec.Decode(data[max(d.start, 0):], &d.value)
		if err != nil || d.start <= 0 {
			return Mark(errors.Join(frame.ErrCorrupt, err), StopWhole)
		}
		if d.size, data = len(data)-len(rest), rest; keyOf != nil {
			l.keys[i] = keyOf(l.keys[i][:0], &d.value)
		}
	}
	for i := 0; i < len(op.byKey) && keyOf != nil; i++ {
		op.byKey[i].Warm(l.keys[:l.end])
	}
	return nil
}
