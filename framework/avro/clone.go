package avro

import (
	"reflect"
	"strings"
)

// clone replaces what the addressable v refers to with copies. It gives up,
// returning false, on a value too deep to encode.
func (s *shape) clone(v reflect.Value, depth int) bool {
	switch s.kind {
	case kindString:
		v.SetString(strings.Clone(v.String()))
	case kindRecord:
		for _, f := range s.fields {
			if !f.shape.clone(v.FieldByIndex(f.index), depth) {
				return false
			}
		}
	case kindArray:
		return s.cloneItems(v, depth)
	case kindBytes, kindSlice, kindMap, kindPointer:
		return v.IsNil() || depth < maxDepth && s.cloneReferent(v, depth+1)
	}
	return true
}

func (s *shape) cloneItems(v reflect.Value, depth int) bool {
	if s.kind == kindBytes || s.elem.kind == kindScalar {
		return true
	}
	for i := range v.Len() {
		if !s.elem.clone(v.Index(i), depth) {
			return false
		}
	}
	return true
}

func (s *shape) cloneReferent(v reflect.Value, depth int) bool {
	switch s.kind {
	case kindPointer:
		p := reflect.New(s.elem.typ)
		p.Elem().Set(v.Elem())
		v.Set(p)
		if s.pointsToNilable() { // Nil becomes empty, as it does when decoded.
			return s.elem.cloneReferent(p.Elem(), depth)
		}
		return s.elem.clone(p.Elem(), depth)
	case kindMap:
		m := reflect.MakeMapWithSize(s.typ, v.Len())
		key, value := reflect.New(s.typ.Key()).Elem(), reflect.New(s.elem.typ).Elem()
		for it := v.MapRange(); it.Next(); {
			key.SetIterKey(it)
			key.SetString(strings.Clone(key.String()))
			value.SetIterValue(it)
			if !s.elem.clone(value, depth) {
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
		return s.cloneItems(v, depth)
	}
}
