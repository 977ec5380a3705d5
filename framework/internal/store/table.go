package store

import (
	"hash/maphash"

	"github.com/freshet-stream/freshet/framework/avro"
)

// A Table is one named state: Go values by encoded key. It copies its keys, and its values' strings at the next seal.
type Table[V any] struct {
	hashTable[V]
	info tableInfo
	// Evicted is called when entries have left memory, and the rest have new ids.
	Evicted func()

	store *Store
	codec *avro.Codec[V]
	flat  bool
	count int      // live entries
	dirty []uint32 // ids
	// undo holds the values that the tuple numbered undoFor replaced.
	undo    []previous[V]
	undoFor uint64
	// Each of these is built on first use, so that a table that only looks keys up pays for neither.
	order *order
	sizes *sizes
	// The running sweep has yet to visit the ids from sweepAt to sweepEnd. Later ones were born after it began.
	sweepAt, sweepEnd uint32
	// The entries that it rewrote under earlier owners: by key, until they have been looked up, and then by id.
	sweptKeys [][]byte
	rewritten []bool
}

type previous[V any] struct {
	id    uint32
	live  bool
	value V
}

// Len is the number of entries.
func (t *Table[V]) Len() int { return t.count }

// Get returns nil if the key has no value. The value must not be changed without a Set.
func (t *Table[V]) Get(key []byte) *V {
	id, e := t.find(key, maphash.Bytes(seed, key))
	if e == nil && t.info.cold > 0 {
		if stored := t.store.onDisk(&t.info, key); stored != nil {
			return t.read(key, stored)
		}
	}
	if e == nil || e.flags&live == 0 {
		return nil
	}
	if e.flags&(reused|logged) == logged && t.store.copy != nil {
		e.flags |= reused
	}
	return t.lend(id, e)
}

// lend hands out a value, whose maps and slices the caller may change in place before calling Set.
func (t *Table[V]) lend(id uint32, e *entry[V]) *V {
	switch {
	case t.flat:
	case t.store.Careful:
		t.remember(id, e)
	default:
		t.store.Spoil()
	}
	return &e.value
}

// Edit returns the key's value for changing, adding a zero one if need be. The pointer is good until the tuple ends.
func (t *Table[V]) Edit(key []byte) *V {
	id, e := t.entryFor(key)
	added := e.flags&live == 0
	if !t.flat && !added && !t.store.Careful {
		t.store.Spoil()
	}
	t.touch(id, e)
	if added {
		t.setLive(id, e, true)
	}
	return &e.value
}

// Insert adds a zero value unless the key has one, and returns the entry's id.
func (t *Table[V]) Insert(key []byte) (id uint32, added bool) {
	id, e := t.entryFor(key)
	if e.flags&live != 0 {
		return id, false
	}
	t.touch(id, e)
	t.setLive(id, e, true)
	return id, true
}

// entryFor finds the key's entry, or makes one that the caller must touch.
func (t *Table[V]) entryFor(key []byte) (id uint32, e *entry[V]) {
	hash := maphash.Bytes(seed, key)
	if id, e = t.find(key, hash); e != nil {
		if e.flags&logged != 0 {
			e.flags |= reused
		}
		return id, e
	}
	if t.info.cold > 0 {
		if id, e = t.fetch(key); e != nil {
			return id, e
		}
	}
	return t.add(key, hash)
}

// Delete removes the key's value, if it has one.
func (t *Table[V]) Delete(key []byte) {
	if t.count == 0 {
		return
	}
	id, e := t.find(key, maphash.Bytes(seed, key))
	if e == nil && t.info.cold > 0 {
		id, e = t.fetch(key)
	}
	if e != nil && e.flags&live != 0 {
		t.DeleteID(id)
	}
}

// DeleteID is Delete for an entry that is known to have a value.
func (t *Table[V]) DeleteID(id uint32) {
	e := t.at(id)
	t.touch(id, e)
	t.setLive(id, e, false)
}

// Key returns the key of the entry with that id, good until the next seal, if it has a value.
func (t *Table[V]) Key(id uint32) (key []byte, ok bool) {
	if id >= t.ids || t.at(id).flags&live == 0 {
		return nil, false
	}
	return t.keyOf(t.at(id)), true
}

func (t *Table[V]) touch(id uint32, e *entry[V]) {
	t.store.edits++
	t.remember(id, e)
	if e.flags&dirty == 0 {
		e.flags |= dirty
		t.dirty = append(t.dirty, id)
	}
}

func (t *Table[V]) remember(id uint32, e *entry[V]) {
	if t.undoFor != t.store.tuple {
		t.undo, t.undoFor = t.undo[:0], t.store.tuple
	}
	t.undo = append(t.undo, previous[V]{id, e.flags&live != 0, e.value})
	if !t.flat && t.store.Careful {
		t.codec.Clone(&t.undo[len(t.undo)-1].value)
	}
}

func (t *Table[V]) setLive(id uint32, e *entry[V], is bool) {
	if is {
		e.flags |= live
		t.count++
	} else {
		var zero V
		e.flags, e.value = e.flags&^live, zero
		t.count--
	}
	if t.order != nil && is {
		t.order.insert(id)
	} else if t.order != nil {
		t.order.remove(id)
	}
	if t.sizes != nil {
		t.sizes.change(t.keyOf(e), is)
	}
}

func (t *Table[V]) rollBack() {
	for i := len(t.undo) - 1; i >= 0 && t.undoFor == t.store.tuple; i-- {
		was := &t.undo[i]
		e := t.at(was.id)
		if was.live != (e.flags&live != 0) {
			t.setLive(was.id, e, was.live)
		}
		e.value = was.value
	}
	t.undo = t.undo[:0]
}

// drain hands each changed entry to see, then forgets the changes.
func (t *Table[V]) drain(see func(e *entry[V]) error) error {
	gone := make([]uint32, 0, WarmBatch)
	for i, id := range t.dirty {
		if ahead := i + WarmBatch; i%WarmBatch == 0 && ahead < len(t.dirty) {
			t.warm(t.dirty[ahead:min(ahead+WarmBatch, len(t.dirty))])
		}
		e := t.at(id)
		if err := see(e); err != nil {
			return err
		}
		// A deletion hides what the disk has until the next eviction.
		if e.flags &^= dirty; e.flags&live == 0 && (e.flags&logged == 0 || t.store.copy == nil) {
			if gone = append(gone, id); len(gone) == WarmBatch {
				gone = t.removeAll(gone)
			}
		}
	}
	t.removeAll(gone)
	clear(t.undo)
	t.dirty, t.undo = t.dirty[:0], t.undo[:0]
	if t.count == 0 && t.ids > 1<<16 && t.store.copy == nil {
		t.hashTable, t.dirty, t.undo, t.order, t.sweepAt, t.sweepEnd = hashTable[V]{}, nil, nil, nil, 0, 0
	}
	return nil
}
