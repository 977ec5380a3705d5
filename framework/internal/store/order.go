package store

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/google/btree"
)

// AppendPrefix starts the key of a collection's entry with the key of its owner.
func AppendPrefix(dst, owner []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(owner))), owner...)
}

// SplitKey takes a collection entry's key apart.
func SplitKey(key []byte) (owner, rest []byte) {
	size, n := binary.Uvarint(key)
	if n <= 0 || size > uint64(len(key)-n) {
		return nil, key
	}
	return key[n : n+int(size)], key[n+int(size):]
}

// order indexes a table of collections by key and counts each collection.
// Each half is built on first use, so that a table that only looks keys up pays for neither.
type order[V any] struct {
	table *Table[V]
	tree  *btree.BTreeG[uint32]
	pivot []byte // the key of the id absent
	sizes map[string]int
}

func (o *order[V]) key(id uint32) []byte {
	if id == absent {
		return o.pivot
	}
	return o.table.keyOf(o.table.at(id))
}

func (o *order[V]) update(id uint32, live bool) {
	switch {
	case o.tree == nil:
	case live:
		o.tree.ReplaceOrInsert(id)
	default:
		o.tree.Delete(id)
	}
	if o.sizes != nil {
		o.resize(id, live)
	}
}

func (o *order[V]) resize(id uint32, grow bool) {
	switch owner, _ := SplitKey(o.key(id)); {
	case grow:
		o.sizes[string(owner)]++
	case o.sizes[string(owner)] == 1:
		delete(o.sizes, string(owner))
	default:
		o.sizes[string(owner)]--
	}
}

func (t *Table[V]) ordered() *order[V] {
	if t.order == nil {
		t.order = &order[V]{table: t}
	}
	return t.order
}

// Size is the number of entries in an owner's collection.
func (t *Table[V]) Size(owner []byte) int {
	o := t.ordered()
	if o.sizes == nil {
		o.sizes = map[string]int{}
		for id := range t.IDs {
			o.resize(id, true)
		}
	}
	return o.sizes[string(owner)]
}

// Scan yields the entries whose keys start with prefix, in key order from the key from on, or in reverse from it.
// The loop may change the table: it sees no deleted entry, and may or may not see added ones.
func (t *Table[V]) Scan(prefix, from []byte, reverse bool) iter.Seq2[[]byte, *V] {
	return func(yield func([]byte, *V) bool) {
		o := t.ordered()
		if o.tree == nil {
			o.tree = btree.NewG(32, func(a, b uint32) bool { return bytes.Compare(o.key(a), o.key(b)) < 0 })
			for id := range t.IDs {
				o.tree.ReplaceOrInsert(id)
			}
		}
		walk := o.tree.AscendGreaterOrEqual
		if reverse {
			walk = o.tree.DescendLessOrEqual
		}
		// The tree must not change during a walk, so ids are taken in runs: short at first, since many scans want one.
		var ids []uint32
		for run, next := 2, from; ; run = min(4*run, 512) {
			ids, o.pivot = ids[:0], next
			walk(absent, func(id uint32) bool {
				if !bytes.HasPrefix(o.key(id), prefix) {
					return false
				}
				ids = append(ids, id)
				return len(ids) <= run
			})
			for _, id := range ids[:min(run, len(ids))] {
				if e := t.at(id); e.flags&live != 0 && !yield(t.keyOf(e), t.lend(id, e)) {
					return
				}
			}
			if len(ids) <= run {
				return
			}
			next = o.key(ids[run])
		}
	}
}
