package engine

import (
	"encoding/binary"
	"errors"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A lookahead decodes a section's tuples two batches ahead of their use, so that their state can be on its way from memory.
type lookahead[T any] struct {
	tuples    [ringLength]decoded[T]
	keys      [ringLength][]byte
	next, end uint   // tuples used and decoded
	rest      []byte // of the section, from end on
	left      int
}

const ringLength = 4 * store.WarmBatch

type decoded[T any] struct {
	value       T
	delta       int64
	start, size int // of the value, and of the whole tuple
}

// wants reports whether fill must come before the next tuple.
func (l *lookahead[T]) wants() bool { return l.next == l.end || l.next%store.WarmBatch == 0 }

func (l *lookahead[T]) fill(op *Op, s *frame.Section, codec *avro.Codec[T], keyOf func([]byte, *T) []byte) error {
	if l.next == l.end {
		l.next, l.end, l.rest, l.left = 0, 0, s.Tuples, s.Count
	}
	for l.left > 0 && l.end-l.next <= 2*store.WarmBatch {
		data, n := l.rest, uint(min(l.left, store.WarmBatch))
		tuples, keys := l.tuples[l.end%ringLength:][:n], l.keys[l.end%ringLength:][:n]
		for i := range tuples {
			d := &tuples[i]
			d.delta, d.start = binary.Varint(data)
			rest, err := codec.Decode(data[max(d.start, 0):], &d.value)
			if err != nil || d.start <= 0 {
				return Mark(errors.Join(frame.ErrCorrupt, err), StopWhole)
			}
			if d.size, data = len(data)-len(rest), rest; keyOf != nil {
				keys[i] = keyOf(keys[i][:0], &d.value)
			}
		}
		l.end, l.rest, l.left = l.end+n, data, l.left-int(n)
		for i := 0; i < len(op.byKey) && keyOf != nil; i++ {
			op.byKey[i].Warm(keys)
		}
	}
	return nil
}
