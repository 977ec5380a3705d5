package avro

import (
	"maps"
	"reflect"
	"unsafe"
)

// entries is what a program can do with a map. Its op's program is that of an entry. A map is passed as the pointer that
// it is, since giving an interface its address would move every tuple to the heap.
type entries interface {
	append(dst []byte, m unsafe.Pointer, o *op) ([]byte, error)
	decode(src []byte, count int64, o *op) (m unsafe.Pointer, rest []byte, err error)
	clone(at unsafe.Pointer)
}

// plainMaps are the maps that need no reflection, by the kind of their values. Named types have the same layout.
var plainMaps = map[reflect.Kind]entries{
	reflect.String: mapOf[string]{}, reflect.Bool: mapOf[bool]{}, reflect.Float64: mapOf[float64]{},
	reflect.Int: mapOf[int]{}, reflect.Int64: mapOf[int64]{},
}

type mapOf[V any] struct{}

type entry[V any] struct {
	key   string
	value V
}

const valueOffset = unsafe.Offsetof(entry[bool]{}.value) // and that of any other

func (mapOf[V]) append(dst []byte, word unsafe.Pointer, o *op) (_ []byte, err error) {
	m := *(*map[string]V)(unsafe.Pointer(&word))
	if len(m) > 0 {
		dst = appendIndex(dst, len(m))
	}
	for key, value := range m {
		if dst, err = o.to.append(dst, unsafe.Pointer(&entry[V]{key, value})); err != nil {
			return dst, err
		}
	}
	return append(dst, 0), nil
}

func (mapOf[V]) decode(src []byte, count int64, o *op) (unsafe.Pointer, []byte, error) {
	m := make(map[string]V, min(max(count, 0), int64(len(src))/2, 1024))
	rest, err := o.blocks(src, count, func(src []byte, count int) (_ []byte, err error) {
		for range count {
			var e entry[V]
			if src, err = o.to.decode(src, unsafe.Pointer(&e)); err != nil {
				return nil, err
			}
			m[e.key] = e.value
		}
		return src, nil
	})
	return *(*unsafe.Pointer)(unsafe.Pointer(&m)), rest, err
}

// clone does without maps.Clone, which would also copy the room that a reused map once needed.
func (mapOf[V]) clone(at unsafe.Pointer) {
	m := (*map[string]V)(at)
	copied := make(map[string]V, len(*m))
	maps.Copy(copied, *m)
	*m = copied
}
