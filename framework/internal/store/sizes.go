package store

// sizes counts the entries of each collection, for a table that has been asked for one.
type sizes struct {
	of map[string]int
	// With entries on the disk, it has only the collections that were asked about.
	partial bool
}

func (s *sizes) change(key []byte, grow bool) {
	owner, _ := SplitKey(key)
	switch size := s.of[string(owner)]; {
	case size == 0 && s.partial:
	case grow:
		s.of[string(owner)]++
	case size == 1:
		delete(s.of, string(owner))
	default:
		s.of[string(owner)]--
	}
}

// Size is the number of entries in an owner's collection.
func (t *Table[V]) Size(owner []byte) int {
	if t.sizes == nil {
		if t.sizes = (&sizes{map[string]int{}, t.info.cold > 0}); !t.sizes.partial {
			for id := range t.IDs {
				t.sizes.change(t.keyAt(id), true)
			}
		}
	}
	size, known := t.sizes.of[string(owner)]
	if !known && t.sizes.partial {
		prefix := AppendPrefix(nil, owner)
		t.merge(scan{prefix: prefix, from: prefix}, func([]byte, uint32, []byte) bool { size++; return true })
		if size > 0 {
			t.sizes.of[string(owner)] = size
		}
	}
	return size
}
