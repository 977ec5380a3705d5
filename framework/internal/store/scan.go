package store

import (
	"bytes"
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

// A merger puts a table's entries on the disk between those in memory, in a scan's order.
type merger struct {
	store *Store
	table keyed
	info  *tableInfo
	over  scan   // from the first entry that has not been read
	run   []pair // read, and not yet shown
	more  bool
	size  int
}

type pair struct{ key, stored []byte }

// A viewer is shown a live entry: by id if it is in memory, and otherwise as the disk has it. It may change the table.
type viewer func(key []byte, id uint32, stored []byte) bool

func (s *Store) merger(t keyed, info *tableInfo, over scan) *merger {
	return &merger{s, t, info, scan{bytes.Clone(over.prefix), bytes.Clone(over.from), over.reverse}, nil, info.cold > 0, 4}
}

// read takes a run from the disk, since a viewer may read that too.
func (m *merger) read() {
	s := m.store
	m.more = false
	s.check(s.copy.walk(s.copy.Parts[m.info.name], m.over.prefix, m.over.from, m.over.reverse, func(key, stored []byte) bool {
		if m.more = len(m.run) == m.size; m.more {
			m.over.from = bytes.Clone(key)
		} else {
			both := slices.Concat(key, stored)
			m.run = append(m.run, pair{both[:len(key)], both[len(key):]})
		}
		return !m.more
	}))
	m.size = min(4*m.size, 256)
}

// upTo shows what the disk has before the next entry in memory, and then that one. With absent, it shows all that is left.
func (m *merger) upTo(next uint32, see viewer) bool {
	t := m.table
	for len(m.run) > 0 || m.more {
		if len(m.run) == 0 {
			m.read()
			continue
		}
		first := m.run[0]
		if next != absent && m.over.before(t.keyAt(next), first.key) {
			break
		}
		if m.run = m.run[1:]; next != absent && bytes.Equal(t.keyAt(next), first.key) {
			break
		}
		if id := t.idOf(first.key); (id == absent || t.isLive(id)) && !see(first.key, id, first.stored) {
			return false
		}
	}
	return next == absent || !t.isLive(next) || see(t.keyAt(next), next, nil)
}

// all shows the whole range, given its entries in memory.
func (m *merger) all(ids []uint32, see viewer) {
	for _, id := range ids {
		if !m.upTo(id, see) {
			return
		}
	}
	m.upTo(absent, see)
}

// merge shows the live entries of a range that is partly on the disk.
func (t *Table[V]) merge(over scan, see viewer) {
	m := t.store.merger(t, &t.info, over)
	if t.indexed().walk(over, func(id uint32) bool { return m.upTo(id, see) }) {
		m.upTo(absent, see)
	}
}

// Scan shows the entries of the collection that the key from lies in, in key order from there on, or in reverse.
// see may change the table: it is shown no deleted entry, and may or may not be shown added ones.
func (t *Table[V]) Scan(from []byte, reverse bool, see func([]byte, *V) bool) {
	_, rest := SplitKey(from)
	over := scan{from[:len(from)-len(rest)], from, reverse}
	if t.info.cold == 0 {
		t.indexed().walk(over, func(id uint32) bool {
			e := t.at(id)
			return e.flags&live == 0 || see(t.keyOf(e), t.lend(id, e))
		})
		return
	}
	t.merge(over, func(key []byte, id uint32, stored []byte) bool {
		if id == absent {
			return see(key, t.read(key, stored))
		}
		return see(key, t.lend(id, t.at(id)))
	})
}

// Keys yields the key of every entry, in order, and needs no index. The loop may change the table, as in a Scan.
func (t *Table[V]) Keys(yield func([]byte) bool) {
	t.store.merger(t, &t.info, scan{}).all(sortedIDs(t.IDs, t.keyAt), func(key []byte, _ uint32, _ []byte) bool { return yield(key) })
}

func (t *Table[V]) indexed() *order {
	if t.order == nil {
		t.order = &order{keyAt: t.keyAt, warm: t.WarmID}
		for id := range t.IDs {
			t.order.insert(id)
		}
	}
	return t.order
}
