package store

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"unsafe"
)

// hashTable maps byte keys to entries that never move, so that a pointer to a value stays good while others are added
// and a sweep can resume at an id. With short keys and plain values it holds nothing for the garbage collector to scan.
type hashTable[V any] struct {
	// A slot is an id plus one in the bits under len(slots), and part of the key's hash in those above.
	slots    []uint32
	used     int // slots that are not empty
	pages    [][]entry[V]
	ids      uint32 // ever handed out
	free     []uint32
	long     [][]byte
	freeLong []uint32
	longSize int // bytes, roughly
	warming  warming
}

type entry[V any] struct {
	key   [inlineKey]byte
	size  uint8
	flags uint8
	value V
}

const (
	inlineKey = 22
	longKey   = 0xFF // as a size: the key holds an index into long
	pageBits  = 8
	vacated   = math.MaxUint32
	absent    = math.MaxUint32
)

const (
	taken  uint8 = 1 << iota // has a key and a slot
	live                     // has a value; otherwise it is a deletion that waits for the next seal
	dirty                    // changed since the last seal
	logged                   // the changelog may hold a value for it
	reused                   // found in memory since the last eviction
)

var seed = maphash.MakeSeed()

func (h *hashTable[V]) at(id uint32) *entry[V] { return &h.pages[id>>pageBits][id&(1<<pageBits-1)] }

func (h *hashTable[V]) keyOf(e *entry[V]) []byte {
	if e.size == longKey {
		return h.long[binary.LittleEndian.Uint32(e.key[:])]
	}
	return e.key[:e.size]
}

func (h *hashTable[V]) keyAt(id uint32) []byte { return h.keyOf(h.at(id)) }

func (h *hashTable[V]) isLive(id uint32) bool { return h.at(id).flags&live != 0 }

func (h *hashTable[V]) idOf(key []byte) uint32 {
	id, _ := h.find(key, maphash.Bytes(seed, key))
	return id
}

// IDs yields the id of every entry in memory that has a value.
func (h *hashTable[V]) IDs(yield func(uint32) bool) { h.having(live, yield) }

func (h *hashTable[V]) taken(yield func(uint32) bool) { h.having(taken, yield) }

func (h *hashTable[V]) having(flag uint8, yield func(uint32) bool) {
	for id := range h.ids {
		if h.at(id).flags&flag != 0 && !yield(id) {
			return
		}
	}
}

func (h *hashTable[V]) memory() int {
	return len(h.pages)<<pageBits*int(unsafe.Sizeof(entry[V]{})) + 4*len(h.slots) + 24*len(h.long) + h.longSize
}

// find returns absent and nil if the key has no entry.
func (h *hashTable[V]) find(key []byte, hash uint64) (uint32, *entry[V]) {
	if len(h.slots) == 0 {
		return absent, nil
	}
	mask := uint32(len(h.slots) - 1)
	tag := uint32(hash>>32) &^ mask
	for i := uint32(hash) & mask; ; i = (i + 1) & mask {
		slot := h.slots[i]
		if slot == 0 {
			return absent, nil
		}
		if slot&^mask == tag && slot != vacated {
			if e := h.at(slot&mask - 1); string(h.keyOf(e)) == string(key) {
				return slot&mask - 1, e
			}
		}
	}
}

// add makes an entry for a key that has none.
func (h *hashTable[V]) add(key []byte, hash uint64) (uint32, *entry[V]) {
	if 4*(max(h.used, int(h.ids))+2) > 3*len(h.slots) {
		h.rehash(int(h.ids))
	}
	id := h.ids
	if n := len(h.free); n > 0 {
		id, h.free = h.free[n-1], h.free[:n-1]
	} else if h.ids++; int(id>>pageBits) == len(h.pages) {
		h.pages = append(h.pages, make([]entry[V], 1<<pageBits))
	}
	e := h.at(id)
	e.flags = taken
	if len(key) <= inlineKey {
		e.size = uint8(copy(e.key[:], key))
	} else {
		at := uint32(len(h.long))
		if n := len(h.freeLong); n > 0 {
			at, h.freeLong = h.freeLong[n-1], h.freeLong[:n-1]
		} else {
			h.long = append(h.long, nil)
		}
		h.longSize -= cap(h.long[at])
		h.long[at], e.size = append(h.long[at][:0], key...), longKey
		h.longSize += cap(h.long[at])
		binary.LittleEndian.PutUint32(e.key[:], at)
	}
	h.place(id, hash)
	return id, e
}

func (h *hashTable[V]) place(id uint32, hash uint64) {
	mask := uint32(len(h.slots) - 1)
	i := uint32(hash) & mask
	for h.slots[i] != 0 && h.slots[i] != vacated {
		i = (i + 1) & mask
	}
	if h.slots[i] == 0 {
		h.used++
	}
	h.slots[i] = uint32(hash>>32)&^mask | (id + 1)
}

// expect makes room for entries that are said to be coming, which saves placing the present ones again and again. It trusts
// the number only so far, since it may be corrupt, or of a table that is about to move to a disk.
func (h *hashTable[V]) expect(entries int) {
	if 2*int(h.ids) > len(h.slots) && entries > len(h.slots) {
		h.rehash(min(entries, 8*int(h.ids)) * 3 / 4)
	}
}

func (h *hashTable[V]) rehash(entries int) {
	size := 16
	for size < 2*(entries+2) {
		size *= 2
	}
	h.slots, h.used = make([]uint32, size), 0
	var hashes [WarmBatch]uint64
	for first := uint32(0); first < h.ids; first += WarmBatch {
		n := min(WarmBatch, h.ids-first)
		for i := range n {
			hashes[i] = maphash.Bytes(seed, h.keyAt(first+i))
		}
		h.warmSlots(hashes[:n])
		for i := range n {
			if h.at(first+i).flags&taken != 0 {
				h.place(first+i, hashes[i])
			}
		}
	}
}

func (h *hashTable[V]) remove(id uint32) { h.vacate(id, maphash.Bytes(seed, h.keyAt(id))) }

// removeAll takes up to WarmBatch entries, so that the waits for their slots overlap, and returns the list emptied.
func (h *hashTable[V]) removeAll(ids []uint32) []uint32 {
	var hashes [WarmBatch]uint64
	for i, id := range ids {
		hashes[i] = maphash.Bytes(seed, h.keyAt(id))
	}
	h.warmSlots(hashes[:len(ids)])
	for i, id := range ids {
		h.vacate(id, hashes[i])
	}
	return ids[:0]
}

func (h *hashTable[V]) vacate(id uint32, hash uint64) {
	e, mask := h.at(id), uint32(len(h.slots)-1)
	i := uint32(hash) & mask
	for h.slots[i]&mask != id+1 {
		i = (i + 1) & mask
	}
	h.slots[i] = vacated
	if e.size == longKey {
		h.freeLong = append(h.freeLong, binary.LittleEndian.Uint32(e.key[:]))
	}
	*e = entry[V]{}
	h.free = append(h.free, id)
}
