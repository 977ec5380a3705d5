package flow

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"strings"
	"unsafe"

	"github.com/freshet-stream/freshet/internal/prefetch"
)

const (
	idBits     = 18
	maxEntries = 1<<idBits - 1
	maxLong    = 4 << 20 // bytes of long keys
	shortKey   = 16
	minSlots   = 256
	runLength  = 16
	ringLength = 4 * runLength
)

// A table is a combiner's map from key and pane to accumulator, with open addressing. Entries lie in the order of their
// first use, so the frequent ones share cache lines, and hold short keys in place, so a hit follows no pointer.
type table[A any] struct {
	slots   []uint32 // some bits of the hash, then an entry's id plus one
	entries []entry[A]
	seed    [2]uint64
	long    map[string]uint64 // numbers the keys that do not fit an entry
	bytes   int
}

// A probe is a key and pane, ready to be looked up until the next reset.
type probe struct {
	head, tail, hash uint64
	rest             int64
	guess            int // an entry that may well be its own
}

type entry[A any] struct {
	head, tail uint64
	rest       int64 // the pane, and in 5 bits the key's length
	value      A
}

func (e *entry[A]) pane() int64 { return e.rest >> 5 }

func (e *entry[A]) is(p *probe) bool { return e.head == p.head && e.tail == p.tail && e.rest == p.rest }

// full leaves room for all the tuples that can be waiting.
func (t *table[A]) full() bool { return len(t.entries) > maxEntries-2*ringLength || t.bytes > maxLong }

// reset empties the table, and shrinks it if it was little used, so that a commit costs no more than its tuples did.
func (t *table[A]) reset() {
	if t.slots == nil || len(t.slots) > max(minSlots, 64*len(t.entries)) {
		*t = table[A]{slots: make([]uint32, minSlots), seed: [2]uint64{rand.Uint64(), rand.Uint64()}}
	}
	clear(t.slots)
	clear(t.entries)
	t.entries, t.long, t.bytes = t.entries[:0], nil, 0
}

func (t *table[A]) hash(head, tail uint64, rest int64) uint64 {
	hi, lo := bits.Mul64(head^t.seed[0], tail^t.seed[1])
	hi, lo = bits.Mul64(hi^lo^uint64(rest), 0x9e3779b97f4a7c15)
	return hi ^ lo
}

// prepare fills in the probes of some tuples, which so far have only their panes.
func prepare[T, A any](t *table[A], probes []probe, tuples []T, text func(T) string) {
	for i := range probes {
		var head, tail uint64
		key := text(tuples[i])
		b, n := unsafe.Slice(unsafe.StringData(key), len(key)), len(key)
		switch {
		case n > shortKey:
			head, n = t.number(key), shortKey+1
		case n >= 4:
			// Four overlapping loads cover any length from 4 to 16, with no branch to mispredict.
			step := n >> 3 << 2
			head = uint64(binary.LittleEndian.Uint32(b))<<32 | uint64(binary.LittleEndian.Uint32(b[step:]))
			tail = uint64(binary.LittleEndian.Uint32(b[n-4:]))<<32 | uint64(binary.LittleEndian.Uint32(b[n-4-step:]))
		case n > 0:
			head = uint64(b[0])<<16 | uint64(b[n>>1])<<8 | uint64(b[n-1])
		}
		p := &probes[i]
		rest := p.rest<<5 | int64(n)
		p.head, p.tail, p.rest, p.hash = head, tail, rest, t.hash(head, tail, rest)
	}
}

// warm starts fetching the slots of one run of probes. For the run before, whose slots have come by now, it guesses the
// entries and starts fetching those.
func (t *table[A]) warm(newer, older *[runLength]probe) {
	if len(t.entries) == 0 {
		return
	}
	var lines [2 * runLength]*byte
	slots, entries, mask := t.slots, t.entries, uint64(len(t.slots)-1)
	for i := range runLength {
		p := &older[i]
		tag := tagOf(p.hash) // the slot that has it becomes the smaller, with no branch to mispredict
		p.guess = int(max(min(slots[p.hash&mask]^tag, slots[(p.hash+1)&mask]^tag)&maxEntries, 1) - 1)
		lines[i], lines[runLength+i] = (*byte)(unsafe.Pointer(&entries[p.guess])), (*byte)(unsafe.Pointer(&slots[newer[i].hash&mask]))
	}
	prefetch.All(lines[:])
}

// guessed returns the accumulator of a probe if its guess is right.
func (t *table[A]) guessed(p *probe) *A {
	if p.guess < len(t.entries) && t.entries[p.guess].is(p) {
		return &t.entries[p.guess].value
	}
	return nil
}

// find returns the accumulator of a probe, and whether it was there before.
func (t *table[A]) find(p *probe) (*A, bool) {
	mask := uint64(len(t.slots) - 1)
	for i := p.hash & mask; t.slots[i] != 0; i = (i + 1) & mask {
		if id := t.slots[i] ^ tagOf(p.hash); id <= maxEntries {
			if e := &t.entries[id-1]; e.is(p) {
				return &e.value, true
			}
		}
	}
	return t.add(entry[A]{head: p.head, tail: p.tail, rest: p.rest}), false
}

func tagOf(hash uint64) uint32 { return uint32(hash>>32) &^ maxEntries }

func (t *table[A]) add(e entry[A]) *A {
	t.entries = append(t.entries, e)
	from := len(t.entries) - 1
	if 3*len(t.entries) > len(t.slots) {
		t.slots, from = make([]uint32, 2*len(t.slots)), 0
	}
	for id, mask := from, uint64(len(t.slots)-1); id < len(t.entries); id++ {
		hash := t.hash(t.entries[id].head, t.entries[id].tail, t.entries[id].rest)
		i := hash & mask
		for t.slots[i] != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = tagOf(hash) | uint32(id+1)
	}
	return &t.entries[len(t.entries)-1].value
}

func (t *table[A]) number(key string) uint64 {
	n, ok := t.long[key]
	if !ok {
		if t.long == nil {
			t.long = map[string]uint64{}
		}
		n = uint64(len(t.long))
		t.long[strings.Clone(key)] = n
		t.bytes += len(key)
	}
	return n
}
