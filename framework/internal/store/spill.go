package store

import (
	"bytes"
	"errors"
	"hash/maphash"

	"github.com/freshet-stream/freshet/framework/avro"
)

// Once a store has spilled, it gives each commit that it seals to a Copy on the disk, and its tables are a cache of that.
//   - The copy saves only when no commit is in flight, so the disk holds only what is committed.
//   - Entries, deleted ones too, leave memory only just after a save. So an entry that is not in memory is right on the disk.

// maxLoads is the most bytes that reads bring into memory between two calls of Tend.
const maxLoads = 16 << 20

// Tend keeps the store within its budget. Call it between tuples, when every sealed commit has landed.
func (s *Store) Tend() error {
	s.loads = 0
	if s.fault != nil {
		return s.fault
	}
	pressed := s.home.pressed(s.memory())
	if s.copy == nil {
		s.spilling = pressed && !s.home.Taken()
		s.keepJournal()
		return nil
	}
	if s.copy.tail > 0 && (pressed || s.copy.due() || s.wantsSweep()) {
		if s.fault = s.copy.save(); s.fault != nil {
			return s.fault
		}
	}
	if total := s.memory(); pressed {
		if s.Dirty() {
			s.Spoil()
		}
		for _, t := range s.tables {
			t.evict(t.memory() < total/(4*len(s.tables)))
		}
	}
	s.home.pressed(s.memory())
	return nil
}

// Large reports whether the store may have to make room for others, and so needs tending while it is idle.
func (s *Store) Large() bool { return s.home != nil && s.memory() > s.home.Limit/1024 }

// OnDisk reports whether the store keeps a copy or a journal.
func (s *Store) OnDisk() bool { return s.copy != nil || s.journal != nil }

// Fault returns the disk's error, after which the store is of no more use. The call that met it has panicked with it.
func (s *Store) Fault() error { return s.fault }

func (s *Store) check(err error) {
	if err != nil {
		s.fault = diskFault(err)
		panic(s.fault)
	}
}

// Close gives up the store's memory, and leaves its copy on the disk unless that has failed.
func (s *Store) Close() {
	s.journal = s.journal.close()
	if s.home.leave(); s.copy != nil {
		s.copy.CloseAfter(s.fault)
	}
}

// CloseAfter closes the copy, and discards it if the error shows that it cannot be trusted.
func (c *Copy) CloseAfter(err error) {
	if errors.Is(err, ErrStale) || errors.Is(err, ErrDisk) && !errors.Is(err, ErrFull) {
		c.Discard()
	}
	c.Close()
}

func (s *Store) memory() (bytes int) {
	for _, t := range s.tables {
		bytes += t.memory()
	}
	if s.copy != nil {
		bytes += s.copy.memory()
	}
	return bytes
}

// spill writes all that has just been sealed to a new disk, which becomes a copy when the commit has landed.
func (s *Store) spill() (err error) {
	c := &Copy{catalog: newCatalog(), home: s.home, journal: s.journal}
	s.journal = nil
	var group []byte
	for _, t := range s.tables {
		t.beginSweep(false)
		for finished := false; !finished && err == nil; {
			if group, _, finished, err = t.encode(group[:0], saveMemory/2); err == nil {
				err = c.takeGroups(group, false)
			}
			if err == nil {
				err = c.write(nil)
			}
		}
		t.describe().declared = false
	}
	if err == nil {
		err = c.write(nil) // even if every table has become empty
	}
	// A running sweep is given up, since the disk keeps another order. The new copy must not resume it from a later offset.
	c.Start, c.From, c.SweepFrom, c.Latest = 0, s.from, -1, []byte{}
	s.copy, s.spilling, s.sweeping, s.cutShort = c, false, false, false
	for _, t := range s.tables {
		t.describe().readers = nil
	}
	return err
}

func (t *Table[V]) memory() int {
	each := 0
	if t.codec.Shares() {
		each = 16 + t.info.sample.usual()
	}
	if !t.flat {
		each *= 3
	}
	if t.sizes != nil || t.Evicted != nil {
		each += 16
	}
	bytes := t.hashTable.memory() + each*t.Resident()
	if t.order != nil {
		bytes += t.order.owners.memory() + 24*t.Resident() // a rank, in a run that is not full
	}
	return bytes
}

// Resident is the number of entries in memory.
func (t *Table[V]) Resident() int { return t.count - t.info.cold }

// evict keeps the changed entries and those in repeated use, up to half. It builds a new table, so that memory is freed.
func (t *Table[V]) evict(keepAll bool) {
	old, room := t.hashTable, t.Resident()/2
	t.hashTable, t.dirty, t.undo, t.order, t.sizes = hashTable[V]{}, t.dirty[:0], nil, nil, nil
	for id := range old.taken {
		e := old.at(id)
		switch {
		case e.flags&dirty != 0:
		case e.flags&live == 0:
			continue
		case !keepAll && (e.flags&reused == 0 || room <= 0):
			t.info.cold++
			continue
		}
		key := old.keyOf(e)
		id, kept := t.add(key, maphash.Bytes(seed, key))
		if kept.flags, kept.value, room = e.flags&^reused, e.value, room-1; e.flags&dirty != 0 {
			t.dirty = append(t.dirty, id)
		}
	}
	if t.Evicted != nil {
		t.Evicted()
	}
}

// onDisk returns what the disk has for a key that is not in memory.
func (s *Store) onDisk(info *tableInfo, key []byte) []byte {
	s.diskKey = s.copy.Parts[info.name].appendKey(s.diskKey[:0], key)
	stored, err := s.copy.disk.Get(s.diskKey)
	// Reading ahead at most doubles the reads that find something. Those that do not are quick, thanks to the disk's filters.
	if s.check(err); stored != nil {
		info.credit = min(info.credit+2, 8*WarmBatch)
	}
	return stored
}

// fetch brings an entry that is not in memory from the disk, if it is there.
func (t *Table[V]) fetch(key []byte) (uint32, *entry[V]) {
	if stored := t.store.onDisk(&t.info, key); stored != nil {
		return t.admit(key, stored)
	}
	return absent, nil
}

func (t *Table[V]) admit(key, stored []byte) (uint32, *entry[V]) {
	id, e := t.add(key, maphash.Bytes(seed, key))
	t.store.check(t.decode(t.store.copy.Parts[t.info.name], stored, &e.value))
	e.flags |= live | logged
	t.info.cold--
	t.store.loads += 64 + len(key) + len(stored)
	if t.order != nil {
		t.order.insert(id)
	}
	return id, e
}

// read returns a value from the disk, and keeps it in memory while there is room.
func (t *Table[V]) read(key, stored []byte) *V {
	if t.store.loads < maxLoads {
		return t.lend(t.admit(key, stored))
	}
	value := new(V)
	t.store.check(t.decode(t.store.copy.Parts[t.info.name], stored, value))
	return value
}

func (t *Table[V]) decode(p *part, stored []byte, into *V) error {
	schema, value, err := p.split(stored)
	if err != nil {
		return err
	}
	codec := t.codec
	if t.info.foreign(schema) {
		codec = t.info.readers[schema].(*avro.Codec[V])
	}
	if codec.Shares() {
		value = bytes.Clone(value)
	}
	_, err = codec.Decode(value, into)
	return err
}

// Load brings the next n entries on the disk into memory, from the key from on, and shows the ids of those still live.
// It returns the key to go on from, or nil at the end. The table must have had entries on the disk alone.
func (t *Table[V]) Load(from []byte, n int, see func(id uint32)) (next []byte) {
	t.store.check(t.store.copy.walk(t.store.copy.Parts[t.info.name], nil, from, false, func(key, stored []byte) bool {
		if n--; n < 0 {
			next = bytes.Clone(key)
			return false
		}
		id, e := t.find(key, maphash.Bytes(seed, key))
		if e == nil {
			id, e = t.admit(key, stored)
		}
		if e.flags&live != 0 {
			see(id)
		}
		return true
	}))
	return next
}

// LastOnDisk returns the last of the disk's keys that is not after the given one, on the same condition as Load.
func (t *Table[V]) LastOnDisk(from []byte) (last []byte) {
	t.store.check(t.store.copy.walk(t.store.copy.Parts[t.info.name], nil, from, true, func(key, _ []byte) bool {
		last = bytes.Clone(key)
		return false
	}))
	return last
}
