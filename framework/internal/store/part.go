package store

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A part is one table of a Copy. Without a disk it holds all its entries, and with one the changes that are not saved yet.
type part struct {
	ID      uint32 // starts its keys on the disk
	Kind    string
	Live    int
	Schemas []writtenAs
	// Current is the schema of all that was written after the offset Since.
	Current int
	Since   int64
	// The unfinished sweep has rewritten the entries up to the key SweptTo, and those in sweptKeys: lists of entries with no values.
	SweptTo   []byte
	sweptKeys [][]byte
	sweptSize int

	hashTable[span]
	// Values are only ever appended to chunks. Each starts with the index of its schema, as on the disk.
	chunks          [][]byte
	appended, inUse int
}

type writtenAs struct {
	Fingerprint uint64
	Schema      string // empty until the log declares it, and once no value has it
}

type span struct{ chunk, start, size uint32 }

func (p *part) prefix() []byte { return p.appendKey(nil, nil) }

// appendKey appends a key as the disk has it.
func (p *part) appendKey(dst, key []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, p.ID), key...)
}

func (p *part) value(e *entry[span]) []byte {
	if e.flags&live == 0 {
		return nil
	}
	return p.chunks[e.value.chunk][e.value.start:][:e.value.size]
}

func (p *part) memory() int { return p.hashTable.memory() + p.appended + p.sweptSize }

// declare returns the index of a group's schema. Schemas that differ only in logical types share a fingerprint.
func (p *part) declare(fingerprint uint64, schema []byte) int {
	for i := range slices.Backward(p.Schemas) {
		known := &p.Schemas[i]
		if known.Fingerprint != fingerprint {
			continue
		}
		if known.Schema == "" {
			known.Schema = string(schema)
		}
		if len(schema) == 0 || known.Schema == string(schema) {
			return i
		}
		break
	}
	p.Schemas = append(p.Schemas, writtenAs{fingerprint, string(schema)})
	return len(p.Schemas) - 1
}

// mixed reports whether some values may have an earlier schema, which a sweep replaces.
func (p *part) mixed() bool {
	for i, s := range p.Schemas {
		if s.Schema != "" && i != p.Current {
			return true
		}
	}
	return false
}

// sweptFrom forgets the schemas that a sweep from that offset has left no value of.
func (p *part) sweptFrom(offset int64) {
	for i := 0; i < len(p.Schemas) && offset > p.Since; i++ {
		if i != p.Current {
			p.Schemas[i].Schema = ""
		}
	}
}

// split takes a stored value apart. A schema that was never declared is corrupt, since a sweep replaces all such values.
func (p *part) split(stored []byte) (schema int, value []byte, err error) {
	index, n := binary.Uvarint(stored)
	if n <= 0 || index >= uint64(len(p.Schemas)) || p.Schemas[index].Schema == "" {
		return 0, nil, errCorrupt
	}
	return int(index), stored[n:], nil
}

// replay takes a group's entries. Deletions are kept if there is a disk that has yet to hear of them.
func (p *part) replay(schema int, entries []byte, keepDeletions bool) error {
	head := binary.AppendUvarint(nil, uint64(schema))
	err := p.each(entries, func(key, value []byte, hash uint64) {
		id, e := p.find(key, hash)
		if e == nil {
			id, e = p.add(key, hash)
		}
		p.inUse -= int(e.value.size)
		if value != nil {
			e.flags, e.value = taken|live, p.keep(head, value)
		} else if e.flags, e.value = taken, (span{}); !keepDeletions {
			p.remove(id)
		}
	})
	if p.appended > 2*p.inUse+1<<20 {
		p.compact()
	}
	return err
}

// noteSweep records how far a sweep has come, so that the next owner can finish it.
func (p *part) noteSweep(entries []byte, sorted, inMemory bool) {
	var keys, last []byte
	for in := (input{data: entries}); len(in.data) > 0; {
		if last, _ = in.entry(); in.bad {
			return
		} else if inMemory {
			keys = appendKey(keys, last, 1)
		}
	}
	if sorted && last != nil {
		p.SweptTo = bytes.Clone(last)
	}
	if len(keys) > 0 {
		p.sweptKeys, p.sweptSize = append(p.sweptKeys, keys), p.sweptSize+cap(keys)
	}
}

func (p *part) keep(head, value []byte) span {
	size, last := len(head)+len(value), len(p.chunks)-1
	if last < 0 || cap(p.chunks[last])-len(p.chunks[last]) < size {
		p.chunks, last = append(p.chunks, make([]byte, 0, max(size, min(p.appended, 256<<10)))), last+1
	}
	start := len(p.chunks[last])
	p.chunks[last] = append(append(p.chunks[last], head...), value...)
	p.appended, p.inUse = p.appended+size, p.inUse+size
	return span{uint32(last), uint32(start), uint32(size)}
}

func (p *part) compact() {
	var fresh part
	for id := range p.IDs {
		e := p.at(id)
		e.value = fresh.keep(nil, p.value(e))
	}
	p.chunks, p.appended, p.inUse = fresh.chunks, fresh.appended, fresh.inUse
}

func (p *part) forget() {
	p.hashTable, p.chunks, p.appended, p.inUse, p.sweptKeys, p.sweptSize = hashTable[span]{}, nil, 0, 0, nil, 0
}
