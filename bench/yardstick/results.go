//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
)

var hashSeed = maphash.MakeSeed()

// results is a multiset of output values, compared by size and by a sum of hashes.
// A word count is kept by key as well, so that rising updates can be told from errors.
type results struct {
	n      int
	sum    uint64
	finals map[uint64]int64
}

func (r *results) add(value []byte) {
	r.n++
	r.sum += maphash.Bytes(hashSeed, value)
}

func (r *results) addFinal(key []byte, count int64) {
	if r.finals == nil {
		r.finals = map[uint64]int64{}
	}
	r.finals[maphash.Bytes(hashSeed, key)] = count
	r.add(longs(key, count))
}

// accept adds one output value to r, unless it is an update short of want's final count.
func (r *results) accept(value []byte, want *results) error {
	if want.finals != nil {
		cut := max(0, len(value)-1) // the count is the last varint
		for cut > 0 && value[cut-1] >= 0x80 {
			cut--
		}
		count, _ := binary.Varint(value[cut:])
		final, ok := want.finals[maphash.Bytes(hashSeed, value[:cut])]
		if !ok || count > final {
			return fmt.Errorf("wrong result %q: count %d, want %d", value, count, final)
		}
		if count < final {
			return nil
		}
	}
	r.add(value)
	return nil
}

func (r *results) equal(want *results) error {
	if r.n != want.n || r.sum != want.sum {
		return fmt.Errorf("wrong results: got %d, want %d; same contents: %t", r.n, want.n, r.sum == want.sum)
	}
	return nil
}
