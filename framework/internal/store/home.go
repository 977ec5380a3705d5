package store

import (
	"errors"
	"fmt"
	"iter"
	"sync"
)

// A Disk is an ordered map of bytes that holds one task's state. One goroutine uses it.
type Disk interface {
	// Get returns nil if the key has no value. The value is good until the next call.
	Get(key []byte) ([]byte, error)
	// Expect says that Get will soon be called with these keys, of which there are WarmBatch at most.
	Expect(keys [][]byte)
	// Walk shows the entries from lower up to but not including upper, or those in reverse, until see returns false.
	Walk(lower, upper []byte, reverse bool, see func(key, value []byte) bool) error
	// Write removes ranges of keys and adds entries, which are in order, durably and all or nothing. A nil value deletes.
	Write(remove [][2][]byte, entries iter.Seq2[[]byte, []byte]) error
	Close()
}

// A Shelf keeps disks by name.
type Shelf interface {
	Has(name string) bool
	// InUse reports whether the disk is open, as it may be for a while after its task has moved within a runner.
	InUse(name string) bool
	// Open makes the disk if there is none.
	Open(name string) (Disk, error)
	// Remove deletes a disk that is not open.
	Remove(name string)
}

var (
	// ErrDisk marks a fault of the local disk. The changelog still has everything.
	ErrDisk = errors.New("the local copy of its state failed")
	// ErrFull is the cause of such a fault after which what the disk holds is still good.
	ErrFull = errors.New("the disk is full")
	// ErrStale says that the local copy does not come from the log as it now is.
	ErrStale = errors.New("the local copy does not match the changelog")
)

func diskFault(err error) error {
	if err == nil || errors.Is(err, ErrDisk) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDisk, err)
}

// A Budget is the memory that all of a runner's tasks share, and where their state goes beyond it.
type Budget struct {
	Limit int // bytes of tables
	Shelf Shelf
	// JournalAbove is the encoded size from which a task in memory keeps its changelog on the shelf too. 0 is never.
	JournalAbove int

	mu   sync.Mutex
	held map[*Home]int
}

// A Home is one task's part in a budget. With no Name, or as a nil pointer, it keeps the state in memory.
type Home struct {
	*Budget
	// Name must differ between changelogs, also those that had the same topic name at different times.
	Name string
}

// pressed records what the task holds, and reports whether it should make room: the largest go first.
func (h *Home) pressed(bytes int) bool {
	if h == nil {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held == nil {
		h.held = map[*Home]int{}
	}
	h.held[h] = bytes
	total, largest := 0, 0
	for other, bytes := range h.held {
		if total += bytes; other.Name != "" {
			largest = max(largest, bytes)
		}
	}
	// If the largest does not give way, as when its code is stuck, all but the small ones do.
	turn := 4*bytes >= 3*largest || total-h.Limit > h.Limit/2 && 2*bytes*len(h.held) >= total
	return h.Name != "" && total > h.Limit && turn && bytes > h.Limit/1024
}

// Stores reports whether the shelf has the named home's entries, and whether it has those or its journal.
func (b *Budget) Stores(home string) (spilled, stored bool) {
	spilled = b.Shelf.Has(home)
	return spilled, spilled || b.Shelf.Has(journalName(home))
}

// Taken reports whether something else has the home's disk open.
func (h *Home) Taken() bool { return h != nil && h.Name != "" && h.Shelf.InUse(h.Name) }

func (h *Home) leave() {
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.held, h)
	}
}
