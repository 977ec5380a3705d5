package store

// A Relay carries the edits of a shadow table to its original. A spout edits the shadow on its own goroutine, where it
// may block, while the executor seals the original. Stage and Swap need one lock around them; Apply needs none.
type Relay interface {
	// Stage takes the shadow's edits since the last call, and reports whether there were any. The shadow's goroutine calls it.
	Stage() bool
	// Swap sets the staged edits aside for Apply.
	Swap()
	// Apply makes those edits in the original.
	Apply()
}

type relay[V any] struct {
	shadow, original *Table[V]
	staged, taken    edits[V]
}

type edits[V any] struct {
	keys []byte
	list []edit[V]
}

type edit[V any] struct {
	keySize int
	live    bool
	value   V
}

// Shadow returns a copy of the table that shares nothing that can change.
func (t *Table[V]) Shadow() (*Table[V], Relay) {
	r := &relay[V]{original: t, shadow: &Table[V]{store: New(0), codec: t.codec, flat: t.flat}}
	for id := range t.IDs {
		e := t.at(id)
		value := r.shadow.Edit(t.keyOf(e))
		*value = e.value
		t.codec.Clone(value)
	}
	_ = r.shadow.drain(func(*entry[V]) error { return nil })
	return r.shadow, r
}

func (r *relay[V]) Stage() bool {
	if len(r.shadow.dirty) == 0 {
		return false
	}
	_ = r.shadow.drain(func(e *entry[V]) error {
		key := r.shadow.keyOf(e)
		r.staged.keys = append(r.staged.keys, key...)
		r.staged.list = append(r.staged.list, edit[V]{len(key), e.flags&live != 0, e.value})
		if !r.shadow.flat {
			r.shadow.codec.Clone(&r.staged.list[len(r.staged.list)-1].value)
		}
		return nil
	})
	return true
}

func (r *relay[V]) Swap() { r.staged, r.taken = r.taken, r.staged }

func (r *relay[V]) Apply() {
	keys := r.taken.keys
	for _, e := range r.taken.list {
		if e.live {
			*r.original.Edit(keys[:e.keySize]) = e.value
		} else {
			r.original.Delete(keys[:e.keySize])
		}
		keys = keys[e.keySize:]
	}
	r.taken = edits[V]{r.taken.keys[:0], r.taken.list[:0]}
}
