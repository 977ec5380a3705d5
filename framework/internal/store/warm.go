package store

import (
	"hash/maphash"
	"unsafe"

	"github.com/freshet-stream/freshet/internal/prefetch"
)

// WarmBatch is the most keys that Warm takes at once.
const WarmBatch = 16

// A Warmer is a table, whatever its values.
type Warmer interface {
	Warm(keys [][]byte)
}

// warming is the keys of the last call of Warm.
type warming struct {
	hashes [WarmBatch]uint64
	n      int
}

// Large reports whether the table is past the size that stays in the processor's cache by itself.
func (h *hashTable[V]) Large() bool { return h.ids >= 1<<12 }

// Warm prepares for keys that will be used after the next two calls, wherever their entries are.
func (t *Table[V]) Warm(keys [][]byte) {
	if t.warmKeys(keys); t.info.cold == 0 || t.info.credit < WarmBatch {
		return
	}
	s, n := t.store, 0
	p := s.copy.Parts[t.info.name]
	for _, key := range keys {
		if t.idOf(key) == absent {
			s.expected[n], n = p.appendKey(s.expected[n][:0], key), n+1
		}
	}
	if n > 1 {
		t.info.credit -= n
		s.copy.disk.Expect(s.expected[:n])
	}
}

// warmKeys has the processor fetch the entries of keys that will be used after the next two calls. In a large table a look-up
// would wait for memory twice: so this call starts on the keys' slots, and the next one on their entries.
func (h *hashTable[V]) warmKeys(keys [][]byte) {
	if !h.Large() {
		return
	}
	h.warmEntries(h.warming.hashes[:h.warming.n])
	for i, key := range keys {
		h.warming.hashes[i] = maphash.Bytes(seed, key)
	}
	h.warming.n = len(keys)
	h.warmSlots(h.warming.hashes[:len(keys)])
}

// warmHashes is for keys that are needed at once. Their waits for memory still overlap.
func (h *hashTable[V]) warmHashes(hashes []uint64) {
	for at := 0; at < len(hashes) && h.ids > 0; at += WarmBatch {
		h.warmSlots(hashes[at:min(at+WarmBatch, len(hashes))])
	}
	for at := 0; at < len(hashes) && h.ids > 0; at += WarmBatch {
		h.warmEntries(hashes[at:min(at+WarmBatch, len(hashes))])
	}
}

func (h *hashTable[V]) warmSlots(hashes []uint64) {
	var slots [WarmBatch]*uint32
	for i, hash := range hashes {
		slots[i] = &h.slots[uint32(hash)&uint32(len(h.slots)-1)]
	}
	prefetch.All(slots[:len(hashes)])
}

func (h *hashTable[V]) warmEntries(hashes []uint64) {
	var ids [WarmBatch]uint32
	found, mask := 0, uint32(len(h.slots)-1)
	for _, hash := range hashes {
		for at := uint32(hash) & mask; h.slots[at] != 0; at = (at + 1) & mask {
			if slot := h.slots[at]; slot&^mask == uint32(hash>>32)&^mask && slot != vacated {
				ids[found], found = slot&mask-1, found+1
				break
			}
		}
	}
	h.warm(ids[:found])
}

// WarmID starts fetching an entry, if there is one with that id.
func (h *hashTable[V]) WarmID(id uint32) {
	if id < h.ids {
		var ends [2]*byte
		ends[0], ends[1] = h.at(id).ends()
		prefetch.All(ends[:])
	}
}

// ends are an entry's first and last bytes, which can lie in two cache lines.
func (e *entry[V]) ends() (first, last *byte) {
	return &e.key[0], (*byte)(unsafe.Add(unsafe.Pointer(e), unsafe.Sizeof(*e)-1))
}

// warm starts fetching up to WarmBatch entries.
func (h *hashTable[V]) warm(ids []uint32) {
	var ends [2 * WarmBatch]*byte
	for i, id := range ids {
		ends[2*i], ends[2*i+1] = h.at(id).ends()
	}
	prefetch.All(ends[:2*len(ids)])
}

// each shows a group's entries, with their keys' hashes. The value of a deletion is nil.
func (h *hashTable[V]) each(entries []byte, see func(key, value []byte, hash uint64)) error {
	var keys, values [4 * WarmBatch][]byte
	var hashes [len(keys)]uint64
	for in := (input{data: entries}); len(in.data) > 0; {
		n := 0
		for ; n < len(keys) && len(in.data) > 0; n++ {
			keys[n], values[n] = in.entry()
			hashes[n] = maphash.Bytes(seed, keys[n])
		}
		if in.bad {
			return errCorrupt
		}
		h.warmHashes(hashes[:n])
		for i, key := range keys[:n] {
			see(key, values[i], hashes[i])
		}
	}
	return nil
}
