package store

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"
)

// order indexes each collection's entries in memory by key. Most collections are small, so finding the owner by its hash
// leaves few comparisons to make.
type order struct {
	keyAt  func(id uint32) []byte
	warm   func(id uint32)
	owners hashTable[collection]
}

// A collection is sorted runs of ranks, none of them empty. While it has one run, that needs no list.
type collection struct {
	only [1][]rank
	list *[][]rank
}

// longestRun bounds what an insertion or a deletion moves.
const longestRun = 256

func (c *collection) runs() [][]rank {
	if c.list != nil {
		return *c.list
	}
	return c.only[:]
}

// A rank is an id with the first 12 bytes of its key in the collection, padded with zeros. Those settle most comparisons,
// which would otherwise miss the processor's cache.
type rank struct {
	high    uint64
	low, id uint32
}

func rankOf(rest []byte, id uint32) rank {
	var head [12]byte
	copy(head[:], rest)
	return rank{binary.BigEndian.Uint64(head[:]), binary.BigEndian.Uint32(head[8:]), id}
}

// before reports whether a comes before b, whose key is given.
func (o *order) before(a, b rank, key []byte) bool {
	switch {
	case a.high != b.high:
		return a.high < b.high
	case a.low != b.low:
		return a.low < b.low
	}
	return a.id != b.id && bytes.Compare(o.keyAt(a.id), key) < 0
}

// search returns the place of the first entry that is not before r, or else the end of the last run.
func (o *order) search(runs [][]rank, r rank, key []byte) (run, at int) {
	for end := len(runs) - 1; run < end; {
		if middle := (run + end) / 2; o.before(runs[middle][len(runs[middle])-1], r, key) {
			run = middle + 1
		} else {
			end = middle
		}
	}
	for ranks, end := runs[run], len(runs[run]); at < end; {
		if middle := (at + end) / 2; o.before(ranks[middle], r, key) {
			at = middle + 1
		} else {
			end = middle
		}
	}
	return run, at
}

func (o *order) insert(id uint32) {
	key := o.keyAt(id)
	owner, rest := SplitKey(key)
	hash, r := maphash.Bytes(seed, owner), rankOf(rest, id)
	_, e := o.owners.find(owner, hash)
	if e == nil {
		_, e = o.owners.add(owner, hash)
	}
	runs := e.value.runs()
	run, at := o.search(runs, r, key)
	if runs[run] = slices.Insert(runs[run], at, r); len(runs[run]) == longestRun {
		front, back := slices.Clone(runs[run][:longestRun/2]), slices.Clone(runs[run][longestRun/2:])
		e.value = collection{list: new(slices.Replace(runs, run, run+1, front, back))}
	}
}

func (o *order) remove(id uint32) {
	key := o.keyAt(id)
	owner, rest := SplitKey(key)
	place, e := o.owners.find(owner, maphash.Bytes(seed, owner))
	runs := e.value.runs()
	run, at := o.search(runs, rankOf(rest, id), key)
	switch left := slices.Delete(runs[run], at, at+1); {
	case len(left) == 0 && len(runs) == 1:
		o.owners.remove(place)
	case len(left) == 0:
		*e.value.list = slices.Delete(runs, run, run+1)
	case cap(left) > 4*len(left)+16:
		runs[run] = slices.Clone(left)
	default:
		runs[run] = left
	}
}

// take appends the ids of a scan's first entries, until ids has that many.
func (o *order) take(ids []uint32, over scan, limit int) []uint32 {
	owner, rest := SplitKey(over.from)
	_, e := o.owners.find(owner, maphash.Bytes(seed, owner))
	if e == nil {
		return ids
	}
	runs := e.value.runs()
	run, at := o.search(runs, rankOf(rest, absent), over.from)
	if !over.reverse {
		for ; run < len(runs) && len(ids) < limit; run, at = run+1, 0 {
			for ; at < len(runs[run]) && len(ids) < limit; at++ {
				ids = append(ids, runs[run][at].id)
			}
		}
		return ids
	}
	if at < len(runs[run]) && bytes.Equal(o.keyAt(runs[run][at].id), over.from) {
		at++
	}
	for len(ids) < limit && (at > 0 || run > 0) {
		if at == 0 {
			run, at = run-1, len(runs[run-1])
		}
		at--
		ids = append(ids, runs[run][at].id)
	}
	return ids
}

// walk shows ids in the scan's order, and reports whether it came to the end. Some may have been deleted by the time they are shown.
func (o *order) walk(over scan, see func(uint32) bool) bool {
	// The index may change under a walk, so ids are taken a few at a time: fewest at first, since many scans want one.
	ids := make([]uint32, 0, 32)
	for n := 7; ; n = min(4*n, 512) {
		ids = o.take(ids[:0], over, n+1)
		warmed := 1
		for i, id := range ids[:min(n, len(ids))] {
			for ; warmed < min(i+8, len(ids)); warmed++ {
				o.warm(ids[warmed])
			}
			if !see(id) {
				return false
			}
		}
		if len(ids) <= n {
			return true
		}
		over.from = o.keyAt(ids[n])
	}
}
