package avro

import (
	"reflect"
	"strings"
)

// A holding is a set of the ways in which a value refers to other memory.
type holding uint8

const (
	holdsText       holding = 1 << iota // strings
	holdsChangeable                     // slices, maps and pointers
)

// survey sets holds, in s and in all that it contains.
func (s *shape) survey() {
	s.contains(func(s *shape) bool {
		if s.has(kindString) {
			s.holds |= holdsText
		}
		if s.has(kindBytes, kindSlice, kindMap, kindPointer) {
			s.holds |= holdsChangeable
		}
		return false
	})
}

// clone replaces what the addressable v refers to in those ways with copies. It
// gives up, returning false, on a value too deep to encode.
func (s *shape) clone(v reflect.Value, what holding, depth int) bool {
	if s.holds&what == 0 {
		return true
	}
	switch s.kind {
	case kindString:
		v.SetString(strings.Clone(v.String()))
	case kindRecord:
		for i := range s.fields {
			if f := &s.fields[i]; f.shape.holds&what != 0 && !f.shape.clone(v.FieldByIndex(f.index), what, depth) {
				return false
			}
		}
	case kindArray:
		return s.cloneItems(v, what, depth)
	default:
		return v.IsNil() || depth < maxDepth && s.cloneReferent(v, what, depth+1)
	}
	return true
}

func (s *shape) cloneItems(v reflect.Value, what holding, depth int) bool {
	if s.elem.holds&what == 0 {
		return true
	}
	for i := range v.Len() {
		if !s.elem.clone(v.Index(i), what, depth) {
			return false
		}
	}
	return true
}

func (s *shape) cloneReferent(v reflect.Value, what holding, depth int) bool {
	switch s.kind {
	case kindBytes:
		v.SetBytes(append([]byte{}, v.Bytes()...))
		return true
	case kindPointer:
		p := reflect.New(s.elem.typ)
		p.Elem().Set(v.Elem())
		v.Set(p)
		if s.pointsToNilable() { // Nil becomes empty, as it does when decoded.
			return s.elem.cloneReferent(p.Elem(), what, depth)
		}
		return s.elem.clone(p.Elem(), what, depth)
	case kindMap:
		if plain := plainMaps[s.elem.typ.Kind()]; plain != nil && what&holdsText == 0 {
			plain.clone(v.Addr().UnsafePointer())
			return true
		}
		m := reflect.MakeMapWithSize(s.typ, v.Len())
		key, value := reflect.New(s.typ.Key()).Elem(), reflect.New(s.elem.typ).Elem()
		for it := v.MapRange(); it.Next(); {
			if key.SetIterKey(it); what&holdsText != 0 {
				key.SetString(strings.Clone(key.String()))
			}
			value.SetIterValue(it)
			if !s.elem.clone(value, what, depth) {
				return false
			}
			m.SetMapIndex(key, value)
		}
		v.Set(m)
		return true
	default:
		items := reflect.MakeSlice(s.typ, v.Len(), v.Len())
		reflect.Copy(items, v)
		v.Set(items)
		return s.cloneItems(v, what, depth)
	}
}
