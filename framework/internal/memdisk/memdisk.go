// Package memdisk is a store.Shelf in memory, for simulations. One goroutine uses it.
package memdisk

import (
	"bytes"
	"iter"

	"github.com/google/btree"

	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A Shelf holds disks by name.
type Shelf map[string]*disk

type disk struct {
	*btree.BTreeG[pair]
	open bool
}

type pair struct{ key, value []byte }

// Has implements store.Shelf.
func (s Shelf) Has(name string) bool { return s[name] != nil }

// InUse implements store.Shelf.
func (s Shelf) InUse(name string) bool { return s.Has(name) && s[name].open }

// Open implements store.Shelf.
func (s Shelf) Open(name string) (store.Disk, error) {
	if s[name] == nil {
		s[name] = &disk{BTreeG: btree.NewG(8, func(a, b pair) bool { return bytes.Compare(a.key, b.key) < 0 })}
	}
	s[name].open = true
	return s[name], nil
}

// Remove implements store.Shelf.
func (s Shelf) Remove(name string) {
	if !s.InUse(name) {
		delete(s, name)
	}
}

func (d *disk) Get(key []byte) ([]byte, error) {
	found, _ := d.BTreeG.Get(pair{key: key})
	return found.value, nil
}

func (*disk) Expect([][]byte) {}

func (d *disk) Walk(lower, upper []byte, reverse bool, see func(key, value []byte) bool) error {
	if !reverse {
		d.AscendRange(pair{key: lower}, pair{key: upper}, func(p pair) bool { return see(p.key, p.value) })
		return nil
	}
	d.DescendLessOrEqual(pair{key: upper}, func(p pair) bool {
		return bytes.Equal(p.key, upper) || bytes.Compare(p.key, lower) >= 0 && see(p.key, p.value)
	})
	return nil
}

func (d *disk) Write(remove [][2][]byte, entries iter.Seq2[[]byte, []byte]) error {
	for _, keys := range remove {
		d.Clone().AscendRange(pair{key: keys[0]}, pair{key: keys[1]}, func(p pair) bool { d.Delete(p); return true })
	}
	for key, value := range entries {
		if value == nil {
			d.Delete(pair{key: key})
		} else {
			d.ReplaceOrInsert(pair{bytes.Clone(key), bytes.Clone(value)})
		}
	}
	return nil
}

func (d *disk) Close() { d.open = false }
