package store

import (
	"bytes"
	"encoding/binary"
	"math"
)

// A journal repeats the changelog on the disk for a large state that still fits in memory, so that a restart needs only
// the log's tail from Kafka. That costs far less than keeping the entries there by key. After any fault it is given up.
//
// A key is the commit's offset. A value is a version, the offset of the first commit ever added, and the commit.
type journal struct {
	home  *Home
	disk  Disk
	start int64 // -1 until it has a commit

	keys, values [][]byte // not written yet
	unwritten    int
	trimmed      int64
}

const journalHead = 9

// journalName names the disk of a home's journal.
func journalName(home string) string { return home + ".log" }

func offsetKey(offset int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(offset)) }

func openJournal(home *Home, fresh bool) *journal {
	name := journalName(home.Name)
	if home.Shelf.InUse(name) || !fresh && !home.Shelf.Has(name) {
		return nil
	}
	if fresh {
		home.Shelf.Remove(name)
	}
	disk, err := home.Shelf.Open(name)
	if err != nil {
		home.Shelf.Remove(name)
		return nil
	}
	return &journal{home: home, disk: disk, start: -1}
}

// whole finds where to replay from, if the journal has all that its last commit needs.
func (j *journal) whole() (from int64, ok bool) {
	err := j.disk.Walk(offsetKey(0), offsetKey(math.MaxInt64), true, func(_, value []byte) bool {
		in := input{data: value}
		version := in.fixed(1)
		j.start, from = int64(in.fixed(8)), int64(in.fixed(8))
		ok = !in.bad && version == diskVersion && j.start <= from
		return false
	})
	return from, ok && err == nil
}

// journalEntry returns a value for add. It can be made before the commit's offset is known.
func journalEntry(commit []byte) []byte {
	return append(make([]byte, journalHead, journalHead+len(commit)), commit...)
}

// add takes a commit that is durable in the log. It returns nil if the journal has been given up.
func (j *journal) add(offset int64, entry []byte) *journal {
	if j.start < 0 {
		j.start = offset
	}
	entry[0] = diskVersion
	binary.LittleEndian.PutUint64(entry[1:], uint64(j.start))
	j.keys, j.values, j.unwritten = append(j.keys, offsetKey(offset)), append(j.values, entry), j.unwritten+len(entry)
	if j.unwritten < j.home.JournalAbove/8 {
		return j
	}
	err := j.disk.Write(nil, func(yield func(key, value []byte) bool) {
		for i := 0; i < len(j.keys) && yield(j.keys[i], j.values[i]); i++ {
		}
	})
	if from := int64(binary.LittleEndian.Uint64(entry[journalHead:])); err == nil && from > j.trimmed {
		j.trimmed, err = from, j.disk.Write([][2][]byte{{offsetKey(0), offsetKey(from)}}, func(func(_, _ []byte) bool) {})
	}
	if j.keys, j.values, j.unwritten = nil, nil, 0; err != nil {
		return j.discard()
	}
	return j
}

func (j *journal) close() *journal {
	if j != nil {
		j.disk.Close()
	}
	return nil
}

func (j *journal) discard() *journal {
	if j.close(); j != nil {
		j.home.Shelf.Remove(journalName(j.home.Name))
	}
	return nil
}

// Replay takes the next commit from the journal, if the copy began with one. Call it until it reports false, and then go
// on with the log from Offset.
func (c *Copy) Replay() (more bool, err error) {
	if !c.replaying {
		return false, nil
	}
	var offset int64
	var commit []byte
	err = c.journal.disk.Walk(offsetKey(max(c.Start, c.Position+1)), offsetKey(math.MaxInt64), false, func(key, value []byte) bool {
		offset, commit = int64(binary.BigEndian.Uint64(key)), bytes.Clone(value[min(journalHead, len(value)):])
		return false
	})
	if err == nil && commit == nil {
		c.replaying, c.verify = false, true
		return false, nil
	}
	if err != nil || c.take(commit) != nil {
		return false, ErrStale
	}
	if err = c.took(offset); c.disk != nil {
		c.replaying, c.verify = false, true // the journal has made way for the entries
	}
	return c.replaying, err
}

// keepJournal starts a journal once the state is large. The next sweep makes it whole.
func (s *Store) keepJournal() {
	if _, bytes := s.Size(); s.journal == nil && !s.journalTried && s.home != nil && s.home.Name != "" && s.home.JournalAbove > 0 && bytes > s.home.JournalAbove {
		s.journal, s.journalTried = openJournal(s.home, true), true
	}
}

func (s *Store) journalWantsSweep() bool { return s.journal != nil && s.journal.start > s.from }
