package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
)

// On a disk, an entry's key follows its part's id, and its value follows the index of its schema. The catalog is JSON.
const diskVersion = 1

var catalogKey = []byte{0, 0, 0, 0}

// A copy saves its changes once they take this much memory or log. The two bound what a restart reads from Kafka.
const saveMemory, saveTail = 8 << 20, 32 << 20

// resume takes up what is on the disk. Whatever is wrong with that, the changelog can replace it.
func (c *Copy) resume() {
	disk, err := c.home.Shelf.Open(c.home.Name)
	if err == nil {
		var kept catalog
		data, err := disk.Get(catalogKey)
		if err == nil && json.Unmarshal(data, &kept) == nil && kept.Version == diskVersion {
			c.catalog, c.disk, c.verify = kept, disk, true
			return
		}
		disk.Close()
	}
	c.home.Shelf.Remove(c.home.Name)
}

func (c *Copy) due() bool { return c.disk != nil && (c.tail > saveTail || c.memory() > saveMemory) }

// save moves the changes to the disk. The last commit taken must be durable in the log, at Position.
func (c *Copy) save() error {
	c.forgetSchemas()
	catalog, err := json.Marshal(c.catalog)
	if err == nil {
		err = c.write(catalog)
	}
	c.tail = 0
	c.home.pressed(c.memory())
	return err
}

// write moves the changes to the disk. Until that has a catalog, nothing will take it for a copy.
func (c *Copy) write(catalog []byte) (err error) {
	if c.disk == nil {
		c.journal = c.journal.discard()
		c.home.Shelf.Remove(c.home.Name)
		disk, err := c.home.Shelf.Open(c.home.Name)
		if err != nil {
			return diskFault(err)
		}
		c.disk = disk
	}
	slices.SortFunc(c.dropped, func(a, b [2][]byte) int { return bytes.Compare(a[0], b[0]) })
	err = c.disk.Write(c.dropped, func(yield func(key, value []byte) bool) {
		if catalog != nil && !yield(catalogKey, catalog) {
			return
		}
		for _, p := range slices.SortedFunc(maps.Values(c.Parts), func(a, b *part) int { return cmp.Compare(a.ID, b.ID) }) {
			key := p.prefix()
			for _, id := range sortedIDs(p.taken, p.keyAt) {
				if key = append(key[:4], p.keyAt(id)...); !yield(key, p.value(p.at(id))) {
					return
				}
			}
			p.forget()
		}
	})
	c.dropped = nil
	return diskFault(err)
}

// sortedIDs sorts by the keys' first 16 bytes where it can, which saves looking the keys up.
func sortedIDs(ids func(yield func(uint32) bool), keyAt func(uint32) []byte) []uint32 {
	type item struct {
		high, low uint64
		id        uint32
	}
	var items []item
	for id := range ids {
		var start [16]byte
		copy(start[:], keyAt(id))
		items = append(items, item{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), id})
	}
	slices.SortFunc(items, func(a, b item) int {
		switch {
		case a.high != b.high:
			return cmp.Compare(a.high, b.high)
		case a.low != b.low:
			return cmp.Compare(a.low, b.low)
		}
		return bytes.Compare(keyAt(a.id), keyAt(b.id))
	})
	sorted := make([]uint32, len(items))
	for i := range items {
		sorted[i] = items[i].id
	}
	return sorted
}

// after returns the first key past all that start with prefix, which has a byte other than 0xFF.
func after(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xFF {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// walk shows a part's entries on the disk that start with prefix: from the key from on, or in reverse from it.
func (c *Copy) walk(p *part, prefix, from []byte, reverse bool, see func(key, stored []byte) bool) error {
	lower := append(p.prefix(), prefix...)
	upper, start := after(lower), append(p.prefix(), from...)
	if !reverse {
		lower = slices.MaxFunc([][]byte{lower, start}, bytes.Compare)
	} else {
		upper = slices.MinFunc([][]byte{upper, append(start, 0)}, bytes.Compare)
	}
	if bytes.Compare(lower, upper) >= 0 {
		return nil
	}
	return diskFault(c.disk.Walk(lower, upper, reverse, func(key, value []byte) bool { return see(key[4:], value) }))
}
