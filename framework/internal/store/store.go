// Package store keeps one task's state in memory and, past a budget, on a disk. It writes and reads its changelog.
//
// Invariants:
//   - Every changelog entry is an absolute put or delete, so replaying more of the log than is needed does no harm.
//   - Every live entry, and the schema of each, appears in the log at or after the offset From. What is before it may go.
//   - A store is used by one goroutine.
package store

import (
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/avro"
)

// A Store is one task's tables.
type Store struct {
	// Careful makes every edit one that Undo can take back, at the price of copying values that hold maps or slices.
	Careful bool

	tables []table
	opened map[string]bool
	stored map[string]*part // what a restore read, until its table is opened

	tuple, spoiled            uint64
	edits, editsBefore, clean uint64

	trail

	home     *Home
	copy     *Copy // nil until it has spilled
	spilling bool  // at the next seal
	loads    int
	diskKey  []byte
	expected [WarmBatch][]byte
	fault    error

	journal      *journal
	journalTried bool
	inFlight     []byte // for the journal
}

type table interface {
	keyed
	IDs(yield func(uint32) bool)
	appendValue(dst []byte, id uint32) ([]byte, error)
	memory() int
	changes() int
	evict(keepAll bool)
	describe() *tableInfo
	rollBack()
	Len() int
	beginSweep(resume bool)
	encode(dst []byte, sweep int) (out []byte, swept int, finished bool, err error)
}

type tableInfo struct {
	name, kind, schema string
	fingerprint        uint64
	declared           bool // the schema is in the log since the last sweep began
	// The last sweep, and the entries that have come and gone since, give the size of a usual entry.
	sample, swept tally

	cold     int    // live entries that are on the disk alone
	credit   int    // how many keys may be read from the disk ahead of their use
	readers  []any  // a *avro.Codec[V] for each of the part's schemas that is not the table's own
	sweepKey []byte // where a sweep of the disk goes on; nil if none is running
}

type tally struct{ entries, bytes int }

func (t *tally) add(entries, bytes int) { t.entries, t.bytes = t.entries+entries, t.bytes+bytes }

func (t *tally) usual() int { return (t.bytes + t.entries/2) / max(t.entries, 1) }

// dropOne takes out a usual entry, but not the last.
func (t *tally) dropOne() {
	if t.entries > 1 {
		t.add(-1, -t.bytes/t.entries)
	}
}

func (info *tableInfo) foreign(schema int) bool {
	return schema < len(info.readers) && info.readers[schema] != nil
}

// New returns an empty store. No sweep starts while its log is shorter than floor bytes.
func New(floor int) *Store {
	return &Store{opened: map[string]bool{}, stored: map[string]*part{}, tuple: 1, trail: trail{floor: floor}}
}

// Open returns the named table, with what the changelog held for it. The kind says how its keys are made, and must not change.
func Open[V any](s *Store, name, kind string, codec *avro.Codec[V]) (*Table[V], error) {
	if s.opened[name] {
		return nil, fmt.Errorf("state %q is opened twice", name)
	}
	s.opened[name] = true
	for _, t := range s.tables {
		if kept, ok := t.(*Table[V]); ok && kept.info.name == name {
			return kept, nil
		}
	}
	fingerprint, err := avro.Fingerprint(codec.Schema())
	if err != nil {
		return nil, err
	}
	t := &Table[V]{store: s, codec: codec, flat: codec.Flat(),
		info: tableInfo{name: name, kind: kind, schema: codec.Schema(), fingerprint: fingerprint}}
	if old := s.stored[name]; old != nil {
		if err := t.load(old); err != nil {
			return nil, fmt.Errorf("state %q: %w", name, err)
		}
		delete(s.stored, name)
	}
	s.tables = append(s.tables, t)
	return t, nil
}

// Drop gives up a stored table on purpose.
func (s *Store) Drop(name string) {
	if s.stored[name] != nil {
		delete(s.stored, name)
		s.dropped = append(s.dropped, name)
		s.edits++
	}
}

// Orphans lists the stored tables that have entries and were not opened. A sweep would lose them.
func (s *Store) Orphans() []string {
	var orphans []string
	for _, name := range slices.Sorted(maps.Keys(s.stored)) {
		if s.stored[name].Live == 0 {
			s.Drop(name)
		} else {
			orphans = append(orphans, name)
		}
	}
	return orphans
}

// Reopen lets the tables be opened again, as they are, by a new instance of the user's code.
func (s *Store) Reopen() { clear(s.opened) }

// Dirty reports whether anything has changed since the last seal.
func (s *Store) Dirty() bool { return s.edits != s.clean || s.spilling }

// Begin marks the start of a tuple's edits, and returns a number that is new for each tuple.
func (s *Store) Begin() uint64 {
	s.tuple++
	s.editsBefore = s.edits
	return s.tuple
}

// Split is Begin in the middle of a call. That may have changed a value in place, so the store counts as changed.
func (s *Store) Split() uint64 {
	s.edits++
	return s.Begin()
}

// InUse reports whether any table has been opened.
func (s *Store) InUse() bool { return len(s.tables) > 0 }

// Spoil notes that the present tuple did something that Undo cannot take back.
func (s *Store) Spoil() { s.spoiled = s.tuple }

// Undo takes back the edits since Begin, if it can.
func (s *Store) Undo() bool {
	if s.spoiled == s.tuple {
		return false
	}
	for _, t := range s.tables {
		t.rollBack()
	}
	s.edits = s.editsBefore
	return true
}

// Scratch returns a table of no store, to stand in for one that could not be opened.
func Scratch[V any]() *Table[V] { return &Table[V]{store: New(0), flat: true} }
