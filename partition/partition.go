// Package partition turns a key into canonical bytes, and those bytes into a
// partition as Kafka's Java client does.
package partition

import "encoding/binary"

// Of returns the partition of key among partitions, which must be positive.
func Of(key []byte, partitions int) int {
	h, n := Hash(key), uint32(partitions)
	if n&(n-1) == 0 { // The usual counts need no division.
		return int(h & (n - 1))
	}
	return int(h % n)
}

// Hash returns the murmur2 of key with Kafka's seed, and the sign bit cleared.
func Hash(key []byte) uint32 {
	h := 0x9747b28c ^ uint32(len(key))
	if len(key) == 8 {
		return finish(mix(mix(h, key), key[4:]))
	}
	for ; len(key) >= 4; key = key[4:] {
		h = mix(h, key)
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i & 31)
		}
		h *= multiplier
	}
	return finish(h)
}

const multiplier = 0x5bd1e995

func mix(h uint32, word []byte) uint32 {
	k := binary.LittleEndian.Uint32(word) * multiplier
	return h*multiplier ^ (k^k>>24)*multiplier
}

func finish(h uint32) uint32 {
	h = (h ^ h>>13) * multiplier
	return (h ^ h>>15) &^ (1 << 31)
}
