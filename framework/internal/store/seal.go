package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// A sweep starts when the log is this many times the live state, and writes sweepPace bytes for each byte of changes.
// The log then peaks below three times the live state.
const sweepAbove, sweepPace = 1.5, 5

// trail is the store's account of its changelog.
type trail struct {
	floor     int
	from      int64 // where the last finished sweep began
	size      int   // bytes since from
	landed    int64 // the offset of a record that starts a commit, no later than the next one
	sweeping  bool
	sweepFrom int64
	sweepSize int
	cutShort  bool // the last owner left a sweep unfinished, which the two above describe
	dropped   []string
	unplaced  bool // the copy has taken a commit whose offset is not known yet
}

// From is the offset before which the log is not needed, once the last sealed commit is durable.
func (s *Store) From() int64 { return s.from }

// Landed tells the store the offset of its latest durable commit or barrier.
func (s *Store) Landed(offset int64) {
	if s.journal != nil && s.inFlight != nil {
		s.journal = s.journal.add(offset, s.inFlight)
	}
	s.inFlight = nil
	if s.landed = offset; s.copy != nil && s.unplaced {
		s.copy.Position, s.unplaced = offset, false
	}
}

// Size estimates the live entries' number and encoded bytes.
func (s *Store) Size() (entries, bytes int) {
	for _, t := range s.tables {
		info := t.describe()
		entries, bytes = entries+t.Len(), bytes+t.Len()*info.sample.usual()
	}
	return entries, bytes
}

// Unsealed estimates what the changes since the last seal weigh in a commit.
func (s *Store) Unsealed() (bytes int) {
	for _, t := range s.tables {
		bytes += t.changes()
	}
	if s.copy != nil {
		bytes *= 3 // the copy holds them too, with an entry for each
	}
	return bytes
}

func (t *Table[V]) changes() int {
	if t.info.sample.entries == 0 || len(t.dirty) == 0 {
		return len(t.dirty) * int(unsafe.Sizeof(entry[V]{}))
	}
	return len(t.dirty) * t.info.sample.usual()
}

// Seal appends a commit: the checkpoint, each entry changed since the last one, and a slice of the sweep.
// After an error the store is of no more use.
func (s *Store) Seal(dst, checkpoint []byte) ([]byte, error) {
	if s.fault != nil {
		return nil, s.fault
	}
	start := len(dst)
	dst, err := s.appendCommit(dst, checkpoint)
	if s.spilling = s.spilling && !s.home.Taken(); err == nil && s.spilling {
		err = s.spill()
	}
	if err == nil && s.copy != nil {
		err = s.copy.take(dst[start:])
		s.copy.LogSize, s.unplaced = s.size, true
	}
	if err == nil && s.journal != nil {
		s.inFlight = journalEntry(dst[start:])
	}
	if errors.Is(err, ErrDisk) {
		s.fault = err
	}
	return dst, err
}

func (s *Store) wantsSweep() bool {
	_, bytes := s.Size()
	return !s.sweeping && (s.cutShort || s.size > max(s.floor, int(sweepAbove*float64(bytes))) || s.journalWantsSweep())
}

func (s *Store) beginSweep() {
	if !s.cutShort {
		if s.sweepFrom, s.sweepSize = s.landed, 0; s.copy != nil {
			s.sweepFrom = s.copy.Position
		}
	}
	for _, t := range s.tables {
		t.beginSweep(s.cutShort)
	}
	s.sweeping, s.cutShort = true, false
}

func (s *Store) appendCommit(dst, checkpoint []byte) ([]byte, error) {
	start := len(dst)
	dst = appendBytes(binary.LittleEndian.AppendUint64(dst, 0), checkpoint)
	for _, name := range s.dropped {
		dst = appendHeader(dst, &tableInfo{name: name}, 0, ofChanges)
	}
	// With a copy, a sweep goes through the disk, which must have every entry. The log is then never trimmed past the disk.
	if s.wantsSweep() && (s.copy == nil || s.copy.tail == 0 && len(s.dropped) == 0) {
		s.beginSweep()
	}
	var err error
	for _, t := range s.tables {
		if dst, _, _, err = t.encode(dst, 0); err != nil {
			return nil, err
		}
	}
	finished := s.sweeping
	budget := sweepPace * (len(dst) - start)
	if s.journalWantsSweep() {
		budget = max(budget, s.home.JournalAbove/64) // or a quiet task would never get there
	}
	for i := 0; finished && i < len(s.tables); i++ {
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

func (t *Table[V]) describe() *tableInfo { return &t.info }

func (t *Table[V]) beginSweep(resume bool) {
	if t.rewritten = nil; resume {
		t.rewritten = make([]bool, t.ids)
	} else {
		t.sweptKeys = nil
	}
	t.sweepAt, t.sweepEnd, t.info.sweepKey, t.info.declared = 0, t.ids, nil, false
	t.info.swept = tally{}
	if t.store.copy == nil {
		return
	}
	t.sweepEnd = 0
	if p := t.store.copy.Parts[t.info.name]; p != nil {
		if t.info.sweepKey = []byte{}; resume {
			t.info.sweepKey = append(t.info.sweepKey, p.SweptTo...)
		}
	}
}

func (t *Table[V]) swept() bool { return t.sweepAt == t.sweepEnd && t.info.sweepKey == nil }

// encode appends a group: the changed entries if sweep is 0, and otherwise about that many bytes of the sweep.
func (t *Table[V]) encode(dst []byte, sweep int) (out []byte, size int, finished bool, err error) {
	if sweep == 0 && len(t.dirty) == 0 && t.info.declared || sweep > 0 && t.swept() {
		return dst, 0, true, nil
	}
	role := ofChanges
	if sweep > 0 {
		if role = ofSweep; t.info.sweepKey != nil {
			role = ofSortedSweep
		}
	}
	dst = appendHeader(dst, &t.info, t.count, role)
	t.info.declared = true
	body, entries, shares := len(dst), 0, t.codec.Shares()
	switch role {
	case ofSortedSweep:
		dst, entries, err = t.sweepDisk(dst, body+sweep)
	case ofChanges:
		err = t.drain(func(e *entry[V]) (err error) {
			if e.flags&live != 0 {
				if shares {
					t.codec.Clone(&e.value) // so that it pins no fetch buffer
				}
				before, born := len(dst), e.flags&logged == 0
				if dst, err = t.appendPut(dst, e); born {
					t.info.sample.add(1, len(dst)-before)
				}
			} else if key := t.keyOf(e); e.flags&logged != 0 {
				t.info.sample.dropOne()
				dst = appendKey(dst, key, 1)
			}
			return err
		})
	case ofSweep:
		err = t.markRewritten(4 * sweep)
	}
	for ; err == nil && len(t.sweptKeys) == 0 && len(dst)-body < sweep && t.sweepAt < t.sweepEnd; t.sweepAt++ {
		if e := t.at(t.sweepAt); e.flags&live != 0 && (int(t.sweepAt) >= len(t.rewritten) || !t.rewritten[t.sweepAt]) {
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
	if sweep > 0 {
		if t.info.swept.add(entries, size); t.swept() && t.info.swept.entries > 0 {
			t.info.sample = t.info.swept
		}
	}
	return dst, size, t.swept(), nil
}

// markRewritten looks up about that many bytes of sweptKeys. Doing it all at once would delay the task's first results.
func (t *Table[V]) markRewritten(bytes int) (err error) {
	for ; bytes > 0 && len(t.sweptKeys) > 0 && err == nil; t.sweptKeys[0], t.sweptKeys = nil, t.sweptKeys[1:] {
		bytes -= len(t.sweptKeys[0])
		err = t.each(t.sweptKeys[0], func(key, _ []byte, hash uint64) {
			if id, e := t.find(key, hash); e != nil && int(id) < len(t.rewritten) {
				t.rewritten[id] = true
			}
		})
	}
	return err
}

// sweepDisk appends the next entries that the disk has, as they are now, until dst has reached a length.
func (t *Table[V]) sweepDisk(dst []byte, until int) (out []byte, entries int, err error) {
	p, from := t.store.copy.Parts[t.info.name], t.info.sweepKey
	t.info.sweepKey = nil
	fault := t.store.copy.walk(p, nil, from, false, func(key, stored []byte) bool {
		if len(dst) >= until {
			t.info.sweepKey = append([]byte{}, key...)
			return false
		}
		schema, value, bad := p.split(stored)
		if id := t.idOf(key); id != absent {
			if !t.isLive(id) {
				return true
			}
			dst, err = t.appendPut(dst, t.at(id))
		} else if bad == nil && !t.info.foreign(schema) {
			dst = appendBytes(appendKey(dst, key, 0), value)
		} else if old := new(V); t.decode(p, stored, old) != nil {
			err = diskFault(errCorrupt)
		} else {
			dst, err = t.appendPair(dst, key, old)
		}
		entries++
		return err == nil
	})
	return dst, entries, cmp.Or(err, fault)
}

func (t *Table[V]) appendPut(dst []byte, e *entry[V]) ([]byte, error) {
	e.flags |= logged
	return t.appendPair(dst, t.keyOf(e), &e.value)
}

func (t *Table[V]) appendPair(dst, key []byte, value *V) ([]byte, error) {
	dst = append(appendKey(dst, key, 0), 0)
	at := len(dst)
	dst, err := t.codec.Append(dst, value)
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
