package store

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/google/btree"
)

// order indexes the entries in memory by key, and counts each collection.
// Each half is built on first use, so that a table that only looks keys up pays for neither.
type order struct {
	keyAt func(id uint32) []byte
	tree  *btree.BTreeG[rank]
	pivot []byte // the key of the id absent
	sizes map[string]int
	// With entries on the disk, sizes has only the collections that were asked about.
	partial bool
}

func (o *order) key(id uint32) []byte {
	if id == absent {
		return o.pivot
	}
	return o.keyAt(id)
}

// A rank is an id with the first 20 bytes of its key, padded with zeros. Those settle most comparisons, which would
// otherwise miss the processor's cache twice for each key.
type rank struct {
	high, middle uint64
	low, id      uint32
}

const rankBytes = 20

var allOnes = bytes.Repeat([]byte{0xFF}, rankBytes)

func (o *order) rank(id uint32) rank { return rankOf(o.key(id), id) }

func rankOf(key []byte, id uint32) rank {
	var head [rankBytes]byte
	copy(head[:], key)
	return rank{binary.BigEndian.Uint64(head[:]), binary.BigEndian.Uint64(head[8:]), binary.BigEndian.Uint32(head[16:]), id}
}

func (o *order) less(a, b rank) bool {
	switch {
	case a.high != b.high:
		return a.high < b.high
	case a.middle != b.middle:
		return a.middle < b.middle
	case a.low != b.low:
		return a.low < b.low
	}
	return a.id != b.id && bytes.Compare(o.key(a.id), o.key(b.id)) < 0
}

func (o *order) index(ids iter.Seq[uint32]) {
	o.tree = btree.NewG(32, o.less)
	for id := range ids {
		o.tree.ReplaceOrInsert(o.rank(id))
	}
}

func (o *order) update(id uint32, live bool) {
	switch {
	case o.tree == nil:
	case live:
		o.tree.ReplaceOrInsert(o.rank(id))
	default:
		o.tree.Delete(o.rank(id))
	}
	if o.sizes != nil {
		o.resize(id, live)
	}
}

func (o *order) resize(id uint32, grow bool) {
	owner, _ := SplitKey(o.key(id))
	switch size := o.sizes[string(owner)]; {
	case size == 0 && o.partial:
	case grow:
		o.sizes[string(owner)]++
	case size == 1:
		delete(o.sizes, string(owner))
	default:
		o.sizes[string(owner)]--
	}
}

// walk shows ids in the scan's order, and reports whether it came to the end. Some may have been deleted by the time they are shown.
func (o *order) walk(over scan, see func(uint32) bool) bool {
	// The tree must not change during a walk, so ids are taken in runs: short at first, since many scans want one.
	ids := make([]uint32, 0, 8)
	// A rank settles a short prefix, unless a walk in reverse meets a shorter key whose padding passes for the prefix's end.
	prefix, short := rankOf(over.prefix, absent), len(over.prefix) <= rankBytes && (!over.reverse || !bytes.HasSuffix(over.prefix, []byte{0}))
	mask := rankOf(allOnes[:min(len(over.prefix), rankBytes)], absent)
	for run, next := 7, over.from; ; run = min(4*run, 512) {
		ids, o.pivot = ids[:0], append(o.pivot[:0], next...)
		take := func(r rank) bool {
			if r.high&mask.high != prefix.high || r.middle&mask.middle != prefix.middle || r.low&mask.low != prefix.low ||
				!short && !bytes.HasPrefix(o.key(r.id), over.prefix) {
				return false
			}
			ids = append(ids, r.id)
			return len(ids) <= run
		}
		if over.reverse {
			o.tree.DescendLessOrEqual(o.rank(absent), take)
		} else {
			o.tree.AscendGreaterOrEqual(o.rank(absent), take)
		}
		for _, id := range ids[:min(run, len(ids))] {
			if !see(id) {
				return false
			}
		}
		if len(ids) <= run {
			return true
		}
		next = o.key(ids[run])
	}
}
