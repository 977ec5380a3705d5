package store

import "hash/maphash"

// WarmBatch is the most keys that Warm takes at once.
const WarmBatch = 32

// A Warmer is a table, whatever its values.
type Warmer interface {
	Warm(keys [][]byte)
}

// Warm brings the entries of keys that are about to be used into the processor's cache. In a large table each look-up
// waits for memory twice; here the waits of all the keys overlap.
func (h *hashTable[V]) Warm(keys [][]byte) {
	if h.ids < 1<<13 {
		return
	}
	var hashes [WarmBatch]uint64
	for i, key := range keys {
		hashes[i] = maphash.Bytes(seed, key)
	}
	h.warmHashes(hashes[:len(keys)])
}

func (h *hashTable[V]) warmSlots(hashes []uint64) {
	mask, seen := uint32(len(h.slots)-1), uint32(0)
	for _, hash := range hashes {
		seen += h.slots[uint32(hash)&mask]
	}
	h.warmth += seen
}

func (h *hashTable[V]) warmHashes(hashes []uint64) {
	if h.ids == 0 {
		return
	}
	var ids [WarmBatch]uint32
	mask := uint32(len(h.slots) - 1)
	h.warmSlots(hashes)
	for i, hash := range hashes {
		for at := uint32(hash) & mask; h.slots[at] != 0; at = (at + 1) & mask {
			if slot := h.slots[at]; slot&^mask == uint32(hash>>32)&^mask && slot != vacated {
				ids[i] = slot&mask - 1
				break
			}
		}
	}
	h.warm(ids[:len(hashes)])
}

func (h *hashTable[V]) warm(ids []uint32) {
	seen := uint32(0)
	for _, id := range ids {
		seen += uint32(h.at(id).flags)
	}
	h.warmth += seen
}
