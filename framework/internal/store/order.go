package store

import (
	"bytes"
	"iter"

	"github.com/google/btree"
)

// order indexes the entries in memory by key, and counts each collection.
// Each half is built on first use, so that a table that only looks keys up pays for neither.
type order struct {
	keyAt func(id uint32) []byte
	tree  *btree.BTreeG[uint32]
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

func (o *order) index(ids iter.Seq[uint32]) {
	o.tree = btree.NewG(32, func(a, b uint32) bool { return bytes.Compare(o.key(a), o.key(b)) < 0 })
	for id := range ids {
		o.tree.ReplaceOrInsert(id)
	}
}

func (o *order) update(id uint32, live bool) {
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

func (o *order) ids(over scan) iter.Seq[uint32] {
	return func(yield func(uint32) bool) { o.walk(over, yield) }
}

// walk shows ids in the scan's order. Some may have been deleted by the time they are shown.
func (o *order) walk(over scan, see func(uint32) bool) {
	walk := o.tree.AscendGreaterOrEqual
	if over.reverse {
		walk = o.tree.DescendLessOrEqual
	}
	// The tree must not change during a walk, so ids are taken in runs: short at first, since many scans want one.
	var ids []uint32
	for run, next := 2, over.from; ; run = min(4*run, 512) {
		ids, o.pivot = ids[:0], next
		walk(absent, func(id uint32) bool {
			if !bytes.HasPrefix(o.key(id), over.prefix) {
				return false
			}
			ids = append(ids, id)
			return len(ids) <= run
		})
		for _, id := range ids[:min(run, len(ids))] {
			if !see(id) {
				return
			}
		}
		if len(ids) <= run {
			return
		}
		next = o.key(ids[run])
	}
}
