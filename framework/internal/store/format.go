package store

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/freshet-stream/freshet/framework/avro"
)

// A commit is one byte string, cut into records by Pieces:
//
//	commit = from:u64 checkpoint:bytes group*
//	group  = name:bytes kind:bytes fingerprint:u64 schema:bytes uvarint(live<<2 | role) size:u32 entry*
//	entry  = uvarint(len(key)<<1 | deleted) key [value:bytes]
//	bytes  = uvarint(len) data
//
// The schema is empty where the log already has it. A group with no kind drops its table. live is the table's number of
// entries after the commit.
const (
	// Version is the first byte of each changelog record's key. The second is one of the three below.
	Version = 1

	pieceMore    = 'm'
	pieceLast    = 'c'
	pieceBarrier = 'b'

	pieceSize = 120 << 10
)

// A group's role. A sweep holds nothing that a whole copy does not have already.
const (
	ofChanges = iota
	ofSweep
	ofSortedSweep // which has rewritten every entry up to its last key
)

// BarrierKey is the key of the record with which a new owner ends the log that it must restore.
var BarrierKey = []byte{Version, pieceBarrier}

var moreKey, lastKey = []byte{Version, pieceMore}, []byte{Version, pieceLast}

var errCorrupt = errors.New("the changelog record is corrupt")

// Pieces cuts a commit into the keys and values of records, so that no value of state is too large for Kafka.
func Pieces(commit []byte, add func(key, value []byte)) {
	for ; len(commit) > pieceSize; commit = commit[pieceSize:] {
		add(moreKey, commit[:pieceSize])
	}
	add(lastKey, commit)
}

func appendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func appendKey(dst, key []byte, deleted uint64) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(key))<<1|deleted), key...)
}

// appendHeader starts a group, whose size is left at zero.
func appendHeader(dst []byte, info *tableInfo, live, role int) []byte {
	dst = binary.LittleEndian.AppendUint64(appendBytes(appendBytes(dst, info.name), info.kind), info.fingerprint)
	schema := info.schema
	if info.declared {
		schema = ""
	}
	return append(binary.AppendUvarint(appendBytes(dst, schema), uint64(live<<2|role)), 0, 0, 0, 0)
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

// entry returns a nil value for a deletion.
func (in *input) entry() (key, value []byte) {
	head := in.uvarint()
	if key = in.take(head >> 1); head&1 == 1 {
		return key, nil
	}
	return key, in.bytes()
}

// A Writer builds the changelog of a task that has none yet. Its zero value is ready.
type Writer struct {
	groups []byte
	open   tableInfo
	body   []byte
	live   map[string]int
}

// Put adds an entry whose key has not been put before. The value is in Avro, under the schema.
func (w *Writer) Put(table, kind, schema string, key, value []byte) {
	if w.open.name != table || w.open.schema != schema {
		w.endGroup()
		fingerprint, _ := avro.Fingerprint(schema) // the schema goes with it, and its reader reports what is wrong with that
		w.open = tableInfo{name: table, kind: kind, schema: schema, fingerprint: fingerprint}
	}
	if w.live == nil {
		w.live = map[string]int{}
	}
	w.live[table]++
	w.body = appendBytes(appendKey(w.body, key, 0), value)
}

func (w *Writer) endGroup() {
	if len(w.body) > 0 {
		w.groups = appendHeader(w.groups, &w.open, w.live[w.open.name], ofChanges)
		binary.LittleEndian.PutUint32(w.groups[len(w.groups)-4:], uint32(len(w.body)))
		w.groups, w.body = append(w.groups, w.body...), w.body[:0]
	}
}

// Size is the bytes put since the last commit.
func (w *Writer) Size() int { return len(w.groups) + len(w.body) }

// Commit appends a commit of the entries put since the last one.
func (w *Writer) Commit(dst, checkpoint []byte) []byte {
	w.endGroup()
	dst = append(appendBytes(binary.LittleEndian.AppendUint64(dst, 0), checkpoint), w.groups...)
	w.groups = w.groups[:0]
	return dst
}

// A table's kind says how its keys are made: "value", "list" or "map from K", and then "keyed by K" or "per task".
// Timers have TimersKind, and those that expire a table's entries have ExpiryOf and then that table's kind.
const (
	TimersKind = "set of timers"
	ExpiryOf   = "expiry of "
)

// Owner returns the grouping key that an entry belongs to, unless it belongs to its task.
func Owner(kind string, key []byte) (owner []byte, keyed bool) {
	if kind == TimersKind {
		owner, _, _, keyed = SplitTimer(key)
		return owner, keyed
	}
	if expiring, ok := strings.CutPrefix(kind, ExpiryOf); ok {
		kind = expiring
		key, _, _, _ = SplitTimer(key)
	}
	if strings.HasSuffix(kind, " per task") {
		return nil, false
	}
	if !strings.HasPrefix(kind, "value ") {
		key, _ = SplitKey(key)
	}
	return key, true
}

// AppendPrefix starts the key of a collection's entry with the key of its owner.
func AppendPrefix(dst, owner []byte) []byte { return appendBytes(dst, owner) }

// SplitKey takes a collection entry's key apart.
func SplitKey(key []byte) (owner, rest []byte) {
	size, n := binary.Uvarint(key)
	if n <= 0 || size > uint64(len(key)-n) {
		return nil, key
	}
	return key[n : n+int(size)], key[n+int(size):]
}

// AppendTime starts a timer's key, so that timers are in the order of their times.
func AppendTime(dst []byte, at int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(at)^1<<63)
}

// AppendTimer appends a timer's key.
func AppendTimer(dst, owner []byte, at, tag int64, keyed bool) []byte {
	if dst = AppendTime(dst, at); !keyed {
		return binary.AppendVarint(append(dst, 0), tag)
	}
	return append(binary.AppendVarint(append(dst, 1), tag), owner...)
}

// SplitTimer is the inverse of AppendTimer. What is not a timer's key has the earliest time.
func SplitTimer(key []byte) (owner []byte, at, tag int64, keyed bool) {
	if len(key) < 10 {
		return nil, -1 << 63, 0, false
	}
	tag, n := binary.Varint(key[9:])
	return key[9+max(n, 0):], int64(binary.BigEndian.Uint64(key) ^ 1<<63), tag, key[8] == 1
}
