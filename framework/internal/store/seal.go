package store

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// A commit is one byte string, cut into records by Pieces:
//
//	commit = from:u64 checkpoint:bytes group*
//	group  = name:bytes kind:bytes fingerprint:u64 schema:bytes size:u32 entry*
//	entry  = uvarint(len(key)<<1 | deleted) key [value:bytes]
//	bytes  = uvarint(len) data
//
// The schema is empty where the log already has it. A group with no kind drops its table.
const (
	// Version is the first byte of each changelog record's key. The second is one of the three below.
	Version = 1

	pieceMore    = 'm'
	pieceLast    = 'c'
	pieceBarrier = 'b'

	pieceSize = 120 << 10
	// A sweep starts when the log is this many times the live state, and writes sweepPace bytes for each byte of changes.
	// The log then peaks below three times the live state.
	sweepAbove = 1.7
	sweepPace  = 4
)

// BarrierKey is the key of the record with which a new owner ends the log that it must restore.
var BarrierKey = []byte{Version, pieceBarrier}

var moreKey, lastKey = []byte{Version, pieceMore}, []byte{Version, pieceLast}

// trail is the store's account of its changelog.
type trail struct {
	floor     int
	from      int64 // where the last finished sweep began
	size      int   // bytes since from
	landed    int64 // the offset of a record that starts a commit, no later than the next one
	sweeping  bool
	sweepFrom int64
	sweepSize int
	dropped   []string
}

// From is the offset before which the log is not needed, once the last sealed commit is durable.
func (s *Store) From() int64 { return s.from }

// Landed tells the store the offset of its latest durable commit or barrier.
func (s *Store) Landed(offset int64) { s.landed = offset }

// Size estimates the live entries' number and encoded bytes.
func (s *Store) Size() (entries, bytes int) {
	for _, t := range s.tables {
		info := t.describe()
		entries, bytes = entries+t.Len(), bytes+t.Len()*info.bytes/max(info.entries, 1)
	}
	return entries, bytes
}

// Seal appends a commit: the checkpoint, each entry changed since the last one, and a slice of the sweep.
// After an error the store is of no more use.
func (s *Store) Seal(dst, checkpoint []byte) ([]byte, error) {
	start := len(dst)
	dst = appendBytes(binary.LittleEndian.AppendUint64(dst, 0), checkpoint)
	for _, name := range s.dropped {
		dst = appendHeader(dst, &tableInfo{name: name})
	}
	if _, bytes := s.Size(); !s.sweeping && s.size > max(s.floor, int(sweepAbove*float64(bytes))) {
		s.sweeping, s.sweepFrom, s.sweepSize = true, s.landed, 0
		for _, t := range s.tables {
			t.beginSweep()
		}
	}
	var err error
	for _, t := range s.tables {
		if dst, _, _, err = t.encode(dst, 0); err != nil {
			return nil, err
		}
	}
	finished := s.sweeping
	for i, budget := 0, sweepPace*(len(dst)-start); finished && i < len(s.tables); i++ {
		var swept int
		if dst, swept, finished, err = s.tables[i].encode(dst, max(budget, 1)); err != nil {
			return nil, err
		}
		budget -= swept
	}
	s.size, s.sweepSize = s.size+len(dst)-start, s.sweepSize+len(dst)-start
	if finished {
		s.sweeping, s.from, s.size = false, s.sweepFrom, s.sweepSize
	}
	binary.LittleEndian.PutUint64(dst[start:], uint64(s.from))
	s.clean, s.editsBefore, s.dropped = s.edits, s.edits, nil
	return dst, nil
}

// Pieces cuts a commit into the keys and values of records, so that no value of state is too large for Kafka.
func Pieces(commit []byte, add func(key, value []byte)) {
	for ; len(commit) > pieceSize; commit = commit[pieceSize:] {
		add(moreKey, commit[:pieceSize])
	}
	add(lastKey, commit)
}

func appendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func appendHeader(dst []byte, info *tableInfo) []byte {
	dst = binary.LittleEndian.AppendUint64(appendBytes(appendBytes(dst, info.name), info.kind), info.fingerprint)
	if info.declared {
		return append(dst, 0, 0, 0, 0, 0)
	}
	return append(appendBytes(dst, info.schema), 0, 0, 0, 0)
}

func (t *Table[V]) describe() *tableInfo { return &t.info }

func (t *Table[V]) beginSweep() { t.sweepAt, t.sweepEnd, t.info.declared = 0, t.ids, false }

// encode appends a group: the changed entries if sweep is 0, and otherwise about that many bytes of the sweep.
func (t *Table[V]) encode(dst []byte, sweep int) (out []byte, size int, finished bool, err error) {
	if sweep == 0 && len(t.dirty) == 0 && t.info.declared || sweep > 0 && t.sweepAt == t.sweepEnd {
		return dst, 0, true, nil
	}
	dst = appendHeader(dst, &t.info)
	t.info.declared = true
	body, entries, shares := len(dst), 0, t.codec.Shares()
	if sweep == 0 {
		err = t.drain(func(e *entry[V]) (err error) {
			if e.flags&live != 0 {
				if shares {
					t.codec.Clone(&e.value) // so that it pins no fetch buffer
				}
				entries++
				dst, err = t.appendPut(dst, e)
			} else if key := t.keyOf(e); e.flags&logged != 0 {
				dst = append(binary.AppendUvarint(dst, uint64(len(key))<<1|1), key...)
			}
			return err
		})
	}
	for ; err == nil && len(dst)-body < sweep && t.sweepAt < t.sweepEnd; t.sweepAt++ {
		if e := t.at(t.sweepAt); e.flags&live != 0 {
			entries++
			dst, err = t.appendPut(dst, e)
		}
	}
	if size = len(dst) - body; err == nil && int64(size) > math.MaxUint32 {
		err = fmt.Errorf("one commit changes %d bytes, and the limit is 4 GiB", size)
	}
	if err != nil {
		return nil, 0, false, fmt.Errorf("state %q: %w", t.info.name, err)
	}
	binary.LittleEndian.PutUint32(dst[body-4:], uint32(size))
	if entries > 0 {
		t.info.entries, t.info.bytes = t.info.entries/2+entries, t.info.bytes/2+size
	}
	return dst, size, t.sweepAt == t.sweepEnd, nil
}

func (t *Table[V]) appendPut(dst []byte, e *entry[V]) ([]byte, error) {
	e.flags |= logged
	key := t.keyOf(e)
	dst = append(append(binary.AppendUvarint(dst, uint64(len(key))<<1), key...), 0)
	at := len(dst)
	dst, err := t.codec.Append(dst, &e.value)
	if err != nil {
		return nil, err
	}
	// One byte was left for the length, which is nearly always enough.
	if size := len(dst) - at; size >= 0x80 {
		var length [binary.MaxVarintLen64]byte
		return slices.Replace(dst, at-1, at, length[:binary.PutUvarint(length[:], uint64(size))]...), nil
	}
	dst[at-1] = byte(len(dst) - at)
	return dst, nil
}
