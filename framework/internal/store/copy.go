package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// A Copy is a task's state as its changelog gives it, still encoded. It needs none of the user's code, so it can follow a
// task that runs elsewhere. Past the budget it moves to a disk, where it outlives the process.
type Copy struct {
	catalog
	home *Home
	disk Disk
	// journal is set if the copy began with one, until it moves to a disk.
	journal   *journal
	replaying bool

	verify    bool // the next commit must be the one at Position
	partial   []byte
	partialAt int64
	dropped   [][2][]byte // ranges of keys that the disk has yet to lose
	tail      int         // bytes of log since the last save
}

// A catalog is all of a copy but its entries. On a disk, the two are written in one step.
type catalog struct {
	Version  int
	Start    int64 // where the log began when it was first read; -1 if that is not known
	Position int64 // of the first record of the last commit taken; -1 before the first
	From     int64
	LogSize  int // bytes since From
	// SweepFrom is an offset from before the unfinished sweep, or -1 if there is none. SweepSize is the bytes since.
	SweepFrom int64
	SweepSize int
	Latest    []byte
	Parts     map[string]*part
	LastID    uint32
}

func newCatalog() catalog {
	return catalog{Version: diskVersion, Start: -1, Position: -1, SweepFrom: -1, Parts: map[string]*part{}}
}

// NewCopy returns the copy that is on the home's disk, or else an empty one.
func NewCopy(home *Home) *Copy {
	c := &Copy{catalog: newCatalog(), home: home}
	if home == nil || home.Name == "" || home.Taken() {
		return c
	}
	if home.Shelf.Has(home.Name) {
		c.resume()
	} else if c.journal = openJournal(home, false); c.journal != nil {
		if c.Start, c.replaying = c.journal.whole(); !c.replaying {
			c.Start, c.journal = -1, c.journal.discard()
		}
	}
	return c
}

// Offset is where the copy needs the log from: -1 for its start.
func (c *Copy) Offset() int64 { return c.Position }

// Starts tells an empty copy the first offset of the log that it is about to be given.
func (c *Copy) Starts(offset int64) {
	if c.Start < 0 {
		c.Start = offset
	}
}

// Checkpoint is the latest commit's, and nil if there was none.
func (c *Copy) Checkpoint() []byte { return c.Latest }

// whole reports whether the copy has every live entry, so that sweeps have nothing to tell it.
func (c *Copy) whole() bool { return c.Latest != nil && c.Start >= 0 && c.Start <= c.From }

// Apply takes the log's next record.
func (c *Copy) Apply(offset int64, key, value []byte) error {
	switch {
	case len(key) != 2 || key[1] != pieceMore && key[1] != pieceLast && key[1] != pieceBarrier:
		return errors.New("the record is not part of a changelog: something other than Freshet wrote it")
	case key[0] != Version:
		return fmt.Errorf("the changelog has format version %d, and this runner reads version %d", key[0], Version)
	case key[1] == pieceBarrier:
		return nil
	case len(c.partial) == 0:
		c.partialAt = offset
	}
	if key[1] == pieceMore || len(c.partial) > 0 {
		if len(value) > cap(c.partial)-len(c.partial) {
			c.partial = slices.Grow(c.partial, len(value)+len(c.partial)) // append would grow it by a quarter
		}
		if c.partial = append(c.partial, value...); key[1] == pieceMore {
			return nil
		}
		value, c.partial = c.partial, c.partial[:0]
	}
	if c.verify {
		in := input{data: value}
		if c.partialAt != c.Position || int64(in.fixed(8)) != c.From || !bytes.Equal(in.bytes(), c.Latest) {
			return ErrStale
		}
		c.verify = false
		return nil
	}
	if err := c.take(value); err != nil {
		return err
	}
	if c.journal != nil {
		c.journal = c.journal.add(c.partialAt, journalEntry(value))
	}
	return c.took(c.partialAt)
}

func (c *Copy) took(offset int64) error {
	c.Position = offset
	c.forgetSchemas()
	return c.Tend()
}

// forgetSchemas waits for a save in a running task's copy, since the task reads the disk and not what the sweep rewrote.
func (c *Copy) forgetSchemas() {
	for _, p := range c.Parts {
		p.sweptFrom(c.From)
	}
}

// Tend keeps the copy within its budget. A copy that is given no commits needs it now and then, as others grow.
func (c *Copy) Tend() error {
	if c.home.pressed(c.memory()) && (c.disk != nil || !c.home.Taken()) || c.due() {
		return c.save()
	}
	return nil
}

func (c *Copy) take(commit []byte) error {
	in := input{data: commit}
	from, checkpoint := int64(in.fixed(8)), in.bytes()
	if in.bad {
		return errCorrupt
	}
	if err := c.takeGroups(in.data, c.whole()); err != nil {
		return err
	}
	c.LogSize, c.SweepSize, c.tail = c.LogSize+len(commit), c.SweepSize+len(commit), c.tail+len(commit)
	if from != c.From { // a sweep has finished
		if c.SweepFrom >= 0 {
			c.LogSize, c.SweepFrom = c.SweepSize, -1
		}
		for _, p := range c.Parts {
			p.SweptTo, p.sweptKeys, p.sweptSize = nil, nil, 0
		}
	}
	c.From, c.Latest = from, append([]byte{}, checkpoint...)
	return nil
}

func (c *Copy) takeGroups(groups []byte, skipSweeps bool) error {
	for in := (input{data: groups}); len(in.data) > 0; {
		name, kind, fingerprint, schema, head := in.bytes(), in.bytes(), in.fixed(8), in.bytes(), in.uvarint()
		entries := in.take(in.fixed(4))
		if in.bad {
			return errCorrupt
		}
		p := c.Parts[string(name)]
		if p != nil && p.Kind != string(kind) { // a kind can change only while the table is empty
			c.dropped, p = append(c.dropped, [2][]byte{p.prefix(), after(p.prefix())}), nil
			delete(c.Parts, string(name))
		}
		if len(kind) == 0 {
			continue
		}
		if p == nil {
			c.LastID++
			p = &part{ID: c.LastID, Kind: string(kind)}
			c.Parts[string(name)] = p
		}
		index := p.declare(fingerprint, schema)
		if index != p.Current {
			p.Current, p.Since = index, max(c.Position, 0)
		}
		p.Live = int(head >> 2)
		role := int(head & 3)
		if role == ofChanges || !skipSweeps || p.mixed() {
			if c.disk == nil {
				p.expect(p.Live)
			}
			if err := p.replay(index, entries, c.disk != nil); err != nil {
				return err
			}
		}
		if role != ofChanges && c.SweepFrom < 0 {
			c.SweepFrom, c.SweepSize = max(c.Position, c.From), 0
		}
		// A copy that is not whole is reading a sweep that has finished.
		if role != ofChanges && skipSweeps {
			p.noteSweep(entries, role == ofSortedSweep, c.disk == nil)
		}
	}
	return nil
}

func (c *Copy) memory() int {
	bytes := 0
	for _, p := range c.Parts {
		bytes += p.memory()
	}
	return bytes
}

// Finish turns a copy that has read to the log's end into a store, which takes its disk and its place in the budget.
// No sweep starts while the log is shorter than floor bytes.
func (c *Copy) Finish(floor int) (*Store, error) {
	if c.verify {
		return nil, ErrStale
	}
	if c.Start > c.From {
		return nil, fmt.Errorf("it has lost offsets %d to %d, which held state", c.From, c.Start-1)
	}
	s := New(floor)
	s.home, s.journal, s.from, s.size, c.partial = c.home, c.journal, c.From, c.LogSize, nil
	s.cutShort, s.sweepFrom, s.sweepSize = c.SweepFrom > c.From, c.SweepFrom, c.SweepSize
	for name, p := range c.Parts {
		s.stored[name] = p
	}
	if c.disk != nil {
		s.copy = c
	}
	return s, nil
}

// Close gives up the copy's memory, and leaves what it has saved on the disk.
func (c *Copy) Close() {
	c.journal = c.journal.close()
	if c.home.leave(); c.disk != nil {
		c.disk.Close()
		c.disk = nil
	}
}

// Discard is Close for a copy that must not be used again.
func (c *Copy) Discard() {
	had := c.disk != nil
	c.journal = c.journal.discard()
	if c.Close(); had {
		c.home.Shelf.Remove(c.home.Name)
	}
}
