package store

import (
	"bytes"
	"iter"
	"slices"
)

// keyed is what a scan needs of a table, whatever its values.
type keyed interface {
	keyAt(id uint32) []byte
	isLive(id uint32) bool
	idOf(key []byte) uint32
}

// A scan goes through a range of a table's keys.
type scan struct {
	prefix, from []byte
	reverse      bool
}

func (s scan) before(a, b []byte) bool {
	if s.reverse {
		a, b = b, a
	}
	return bytes.Compare(a, b) < 0
}

// merge shows the live entries in the scan's order: by id if they are in memory, and otherwise as the disk has them.
// ids has those in memory, in that order. see may change the table.
func (s *Store) merge(t keyed, info *tableInfo, over scan, ids iter.Seq[uint32], see func(key []byte, id uint32, stored []byte) bool) {
	type pair struct{ key, stored []byte }
	var run []pair
	next, more, size := over.from, info.cold > 0, 4
	// catchUp shows what the disk has before a key. The disk is read in runs, since see may read it too.
	catchUp := func(until []byte, toEnd bool) bool {
		for len(run) > 0 || more {
			if len(run) == 0 {
				more = false
				s.check(s.copy.walk(s.copy.Parts[info.name], over.prefix, next, over.reverse, func(key, stored []byte) bool {
					if more = len(run) == size; more {
						next = bytes.Clone(key)
					} else {
						both := slices.Concat(key, stored)
						run = append(run, pair{both[:len(key)], both[len(key):]})
					}
					return !more
				}))
				size = min(4*size, 256)
				continue
			}
			first := run[0]
			if !toEnd && over.before(until, first.key) {
				break
			}
			if run = run[1:]; !toEnd && bytes.Equal(until, first.key) {
				break
			}
			if id := t.idOf(first.key); (id == absent || t.isLive(id)) && !see(first.key, id, first.stored) {
				return false
			}
		}
		return true
	}
	for id := range ids {
		if !catchUp(t.keyAt(id), false) || t.isLive(id) && !see(t.keyAt(id), id, nil) {
			return
		}
	}
	catchUp(nil, true)
}

// Scan yields the entries whose keys start with prefix, in key order from the key from on, or in reverse from it.
// The loop may change the table: it sees no deleted entry, and may or may not see added ones.
func (t *Table[V]) Scan(prefix, from []byte, reverse bool) iter.Seq2[[]byte, *V] {
	return func(yield func([]byte, *V) bool) {
		over, o := scan{prefix, from, reverse}, t.indexed()
		if t.info.cold == 0 {
			o.walk(over, func(id uint32) bool {
				e := t.at(id)
				return e.flags&live == 0 || yield(t.keyOf(e), t.lend(id, e))
			})
			return
		}
		t.store.merge(t, &t.info, over, o.ids(over), func(key []byte, id uint32, stored []byte) bool {
			if id == absent {
				return yield(key, t.read(key, stored))
			}
			return yield(key, t.lend(id, t.at(id)))
		})
	}
}

// Keys yields the key of every entry, in order, and needs no index. The loop may change the table, as Scan's may.
func (t *Table[V]) Keys(yield func([]byte) bool) {
	t.store.merge(t, &t.info, scan{}, slices.Values(sortedIDs(t.IDs, t.keyAt)), func(key []byte, _ uint32, _ []byte) bool { return yield(key) })
}

// Size is the number of entries in an owner's collection.
func (t *Table[V]) Size(owner []byte) int {
	if t.order == nil {
		t.order = &order{keyAt: t.keyAt}
	}
	o := t.order
	if o.sizes == nil {
		if o.sizes, o.partial = map[string]int{}, t.info.cold > 0; !o.partial {
			for id := range t.IDs {
				o.resize(id, true)
			}
		}
	}
	size, known := o.sizes[string(owner)]
	if !known && o.partial {
		prefix := AppendPrefix(nil, owner)
		over := scan{prefix: prefix, from: prefix}
		t.store.merge(t, &t.info, over, t.indexed().ids(over), func([]byte, uint32, []byte) bool { size++; return true })
		if size > 0 {
			o.sizes[string(owner)] = size
		}
	}
	return size
}

func (t *Table[V]) indexed() *order {
	if t.order == nil {
		t.order = &order{keyAt: t.keyAt}
	}
	if t.order.tree == nil {
		t.order.index(t.IDs)
	}
	return t.order
}
