package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/freshet-stream/freshet/framework/avro"
)

// stored is a table's part of the changelog. It stays encoded until the task's constructor names its Go type.
type stored struct {
	kind    string
	schemas map[uint64]string
	groups  []group
}

type group struct {
	fingerprint uint64
	entries     []byte
}

var errCorrupt = errors.New("the changelog record is corrupt")

// A Restore fills a new store from its changelog.
type Restore struct {
	Store *Store
	// Checkpoint is the latest commit's, and nil if there was none.
	Checkpoint []byte
	partial    []byte
}

// Apply takes the log's next record, and keeps pointing into value.
func (r *Restore) Apply(key, value []byte) error {
	switch {
	case len(key) != 2 || key[1] != pieceMore && key[1] != pieceLast && key[1] != pieceBarrier:
		return errors.New("the record is not part of a changelog: something other than Freshet wrote it")
	case key[0] != Version:
		return fmt.Errorf("the changelog has format version %d, and this runner reads version %d", key[0], Version)
	case key[1] == pieceBarrier:
		return nil
	}
	r.Store.size += len(value)
	if key[1] == pieceMore || r.partial != nil {
		r.partial = append(r.partial, value...)
		if key[1] == pieceMore {
			return nil
		}
		value, r.partial = r.partial, nil
	}
	in := input{data: value}
	r.Store.from, r.Checkpoint = int64(in.fixed(8)), in.bytes()
	for len(in.data) > 0 {
		name, kind, fingerprint, schema := string(in.bytes()), string(in.bytes()), in.fixed(8), in.bytes()
		entries := in.take(in.fixed(4))
		table := r.Store.stored[name]
		if kind == "" {
			delete(r.Store.stored, name)
			continue
		}
		if table == nil || table.kind != kind { // a kind can change only while the table is empty
			table = &stored{kind: kind, schemas: map[uint64]string{}}
			r.Store.stored[name] = table
		}
		if len(schema) > 0 {
			table.schemas[fingerprint] = string(schema)
		}
		table.groups = append(table.groups, group{fingerprint, entries})
	}
	if in.bad {
		return errCorrupt
	}
	return nil
}

func (s *stored) empty() bool {
	keys := map[string]bool{}
	for _, g := range s.groups {
		for in := (input{data: g.entries}); len(in.data) > 0; {
			if key, _, deleted := in.entry(); deleted {
				delete(keys, string(key))
			} else {
				keys[string(key)] = true
			}
		}
	}
	return len(keys) == 0
}

func (t *Table[V]) load(old *stored) error {
	if old.kind != t.info.kind {
		if old.empty() {
			return nil
		}
		return fmt.Errorf("it was stored as a %s and is now opened as a %s", old.kind, t.info.kind)
	}
	codecs := map[uint64]*avro.Codec[V]{t.info.fingerprint: t.codec}
	for fingerprint, schema := range old.schemas {
		if schema != t.info.schema {
			codec, err := t.codec.Reading(schema)
			if err != nil {
				return fmt.Errorf("its stored values cannot be read as the new type: %w", err)
			}
			codecs[fingerprint] = codec
		}
	}
	for i, g := range old.groups {
		// Groups from before the last sweep began may lack their schema. The sweep wrote all that is live in them again.
		if codec := codecs[g.fingerprint]; codec != nil {
			if err := t.replay(codec, g.entries); err != nil {
				return err
			}
		}
		old.groups[i] = group{}
	}
	if t.codec.Shares() {
		for id := range t.IDs {
			t.codec.Clone(&t.at(id).value)
		}
	}
	return nil
}

func (t *Table[V]) replay(codec *avro.Codec[V], entries []byte) error {
	in := input{data: entries}
	for t.info.bytes += len(entries); len(in.data) > 0; t.info.entries++ {
		key, value, deleted := in.entry()
		if in.bad {
			return errCorrupt
		}
		hash := maphash.Bytes(seed, key)
		id, e := t.find(key, hash)
		if deleted {
			if e != nil {
				t.count--
				t.remove(id)
			}
			continue
		}
		if e == nil {
			_, e = t.add(key, hash)
			e.flags |= live | logged
			t.count++
		}
		if _, err := codec.Decode(value, &e.value); err != nil {
			return err
		}
	}
	return nil
}

// input reads a commit. After a fault it is bad and empty.
type input struct {
	data []byte
	bad  bool
}

func (in *input) take(n uint64) (b []byte) {
	if n > uint64(len(in.data)) {
		in.data, in.bad = nil, true
		return nil
	}
	b, in.data = in.data[:n], in.data[n:]
	return b
}

func (in *input) uvarint() uint64 {
	v, n := binary.Uvarint(in.data)
	if n <= 0 {
		in.data, in.bad = nil, true
		return 0
	}
	in.data = in.data[n:]
	return v
}

func (in *input) fixed(size uint64) uint64 {
	var b [8]byte
	copy(b[:], in.take(size))
	return binary.LittleEndian.Uint64(b[:])
}

func (in *input) bytes() []byte { return in.take(in.uvarint()) }

func (in *input) entry() (key, value []byte, deleted bool) {
	head := in.uvarint()
	if key = in.take(head >> 1); head&1 == 1 {
		return key, nil, true
	}
	return key, in.bytes(), false
}
