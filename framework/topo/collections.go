package topo

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/partition"
)

// A Map is durable state that holds an ordered map, for each key or for the task. Changing an entry costs that entry alone.
type Map[K, V any] struct {
	scope
	table   *store.Table[V]
	keys    *partition.Key[K]
	key     K
	encoded []byte
}

// KeyedMap opens a map for each key of the bolt's fields groupings. Its methods concern the current key's map.
func KeyedMap[K, V any](t *Task, name string, options ...StateOption) *Map[K, V] {
	return newMap[K, V](newScope(t, name, true, options), name)
}

// TaskMap opens a map that belongs to the task.
func TaskMap[K, V any](t *Task, name string, options ...StateOption) *Map[K, V] {
	return newMap[K, V](newScope(t, name, false, options), name)
}

func newMap[K, V any](s scope, name string) *Map[K, V] {
	keys, err := partition.OrderedKeyFor[K]()
	m := &Map[K, V]{scope: s, keys: keys, table: store.Scratch[V]()}
	if err != nil {
		s.task.op.Fail(Fatal(fmt.Errorf("the keys of state %q: %w", name, err)))
		return m
	}
	shape := "map from " + keys.Type()
	m.table = openTable[V](&m.scope, name, shape)
	m.expireWith(name, shape, m.table.Delete)
	m.declare(name, nil, m.table.Len)
	if s.keyed {
		s.task.op.ExpectByKey(&mapWarmer{table: m.table, last: &m.encoded})
	}
	return m
}

// A mapWarmer bets that the tuples to come use the same key of their maps as the last ones did, as those of a window do.
type mapWarmer struct {
	table interface {
		store.Warmer
		Large() bool
	}
	last *[]byte // the entry that was used last
	bet  []byte
	keys [store.WarmBatch][]byte
}

func (w *mapWarmer) Warm(owners [][]byte) {
	if !w.table.Large() {
		return
	}
	if _, key := store.SplitKey(*w.last); !bytes.Equal(key, w.bet) {
		w.bet = append(w.bet[:0], key...)
		return
	}
	for i, owner := range owners {
		w.keys[i] = append(store.AppendPrefix(w.keys[i][:0], owner), w.bet...)
	}
	w.table.Warm(w.keys[:len(owners)])
}

func (m *Map[K, V]) encode(key K) []byte {
	m.key = key
	m.encoded = m.keys.Append(store.AppendPrefix(m.encoded[:0], m.owner()), &m.key)
	return m.encoded
}

// Get returns the key's value, or the zero V.
func (m *Map[K, V]) Get(key K) V {
	value, _ := m.Lookup(key)
	return value
}

// Lookup returns the key's value, and whether there is one.
func (m *Map[K, V]) Lookup(key K) (V, bool) { return found(m.table.Get(m.encode(key))) }

// Set replaces the key's value.
func (m *Map[K, V]) Set(key K, value V) { *m.Edit(key) = value }

// Edit returns the key's value to be changed in place, as Value.Edit does.
func (m *Map[K, V]) Edit(key K) *V {
	encoded := m.encode(key)
	m.written(encoded)
	return m.table.Edit(encoded)
}

// Enter is Edit, and also reports whether the key had a value.
func (m *Map[K, V]) Enter(key K) (value *V, had bool) {
	before := m.table.Len()
	value = m.Edit(key)
	return value, m.table.Len() == before
}

// Delete removes the key.
func (m *Map[K, V]) Delete(key K) { m.table.Delete(m.encode(key)) }

// Len is the number of entries.
func (m *Map[K, V]) Len() int {
	if !m.keyed {
		return m.table.Len()
	}
	return m.table.Size(m.owner())
}

// All yields the entries in key order. The loop may change the map: it sees no deleted entry, and may miss added ones.
func (m *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.scan(m.prefix(), false, yield) }
}

// From is All, starting at the first key that is not less than the given one.
func (m *Map[K, V]) From(key K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.scan(m.encode(key), false, yield) }
}

// BackFrom is All in reverse, starting at the last key that is not greater than the given one.
func (m *Map[K, V]) BackFrom(key K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.scan(m.encode(key), true, yield) }
}

func (m *Map[K, V]) prefix() []byte { return store.AppendPrefix(nil, m.owner()) }

func (m *Map[K, V]) scan(start []byte, reverse bool, yield func(K, V) bool) {
	from := append(make([]byte, 0, 64), start...) // the loop may encode other keys
	m.table.Scan(from, reverse, func(encoded []byte, value *V) bool {
		_, rest := store.SplitKey(encoded)
		key, err := m.keys.Decode(rest)
		m.task.op.Fail(err)
		return err == nil && yield(key, *value)
	})
}

// Clear removes every entry.
func (m *Map[K, V]) Clear() {
	m.table.Scan(m.prefix(), false, func(key []byte, _ *V) bool {
		m.table.Delete(key)
		return true
	})
}

func (m *Map[K, V]) owners() (*scope, iter.Seq[[]byte]) {
	return &m.scope, func(yield func([]byte) bool) {
		for key := range m.table.Keys {
			if owner, _ := store.SplitKey(key); !yield(owner) {
				return
			}
		}
	}
}

// A List is durable state that holds a queue, for each key or for the task. Appending costs that element alone.
type List[V any] struct {
	scope
	bounds  *store.Table[bounds]
	table   *store.Table[V]
	encoded []byte
}

// bounds are the indexes of a list's first element and of the one after its last.
type bounds struct{ First, End int64 }

// KeyedList opens a list for each key of the bolt's fields groupings. Its methods concern the current key's list.
func KeyedList[V any](t *Task, name string, options ...StateOption) *List[V] {
	return newList[V](newScope(t, name, true, options), name)
}

// TaskList opens a list that belongs to the task.
func TaskList[V any](t *Task, name string, options ...StateOption) *List[V] {
	return newList[V](newScope(t, name, false, options), name)
}

func newList[V any](s scope, name string) *List[V] {
	l := &List[V]{scope: s}
	l.table, l.bounds = openTable[V](&l.scope, name, "list"), openTable[bounds](&l.scope, name+"#bounds", "value")
	l.expireWith(name, "value", func(owner []byte) { l.drop(owner, l.span(owner).len()) })
	l.declare(name, nil, l.table.Len)
	return l
}

func (b bounds) len() int { return int(b.End - b.First) }

func (l *List[V]) span(owner []byte) bounds {
	b, _ := found(l.bounds.Get(owner))
	return b
}

func (l *List[V]) encode(owner []byte, index int64) []byte {
	l.encoded = binary.BigEndian.AppendUint64(store.AppendPrefix(l.encoded[:0], owner), uint64(index))
	return l.encoded
}

// Len is the number of elements.
func (l *List[V]) Len() int { return l.span(l.owner()).len() }

// Append adds an element at the end.
func (l *List[V]) Append(value V) {
	owner := l.owner()
	l.written(owner)
	b := l.bounds.Edit(owner)
	*l.table.Edit(l.encode(owner, b.End)) = value
	b.End++
}

func (l *List[V]) keyAt(i int) []byte {
	owner := l.owner()
	b := l.span(owner)
	if i < 0 || i >= b.len() {
		panic(fmt.Sprintf("index %d is outside a list of %d", i, b.len()))
	}
	return l.encode(owner, b.First+int64(i))
}

// At returns element i, counting from 0. Like Set, it panics if there is none.
func (l *List[V]) At(i int) V { return *l.table.Get(l.keyAt(i)) }

// Set replaces element i.
func (l *List[V]) Set(i int, value V) {
	l.written(l.owner())
	*l.table.Edit(l.keyAt(i)) = value
}

// All yields the elements that the list has now, in order.
func (l *List[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		owner := l.owner()
		for b := l.span(owner); b.First < b.End; b.First++ {
			if value := l.table.Get(l.encode(owner, b.First)); value != nil && !yield(*value) {
				return
			}
		}
	}
}

// DropFirst removes the first n elements, or all if there are fewer.
func (l *List[V]) DropFirst(n int) { l.drop(l.owner(), n) }

// Clear removes every element.
func (l *List[V]) Clear() { l.DropFirst(l.Len()) }

func (l *List[V]) drop(owner []byte, n int) {
	b := l.span(owner)
	if n = min(n, b.len()); n <= 0 {
		return
	}
	for range n {
		l.table.Delete(l.encode(owner, b.First))
		b.First++
	}
	if b.len() == 0 {
		l.bounds.Delete(owner)
	} else {
		*l.bounds.Edit(owner) = b
	}
}

func (l *List[V]) owners() (*scope, iter.Seq[[]byte]) { return &l.scope, l.bounds.Keys }
