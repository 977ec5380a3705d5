package avro

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

type kind uint8

const (
	kindScalar kind = iota // a bool or a number
	kindString
	kindTime
	kindBytes
	kindFixed
	kindArray
	kindSlice
	kindMap
	kindPointer
	kindRecord
)

// A shape is what gets encoded of a Go type. Shapes of recursive types form cycles.
type shape struct {
	kind    kind
	typ     reflect.Type
	logical string  // of a time or a duration
	elem    *shape  // of an array, slice, map or pointer
	fields  []field // of a record, with embedded structs flattened
	partial bool    // the record has Go fields that are left out
}

type field struct {
	name   string
	index  []int
	offset uintptr
	shape  *shape
}

const (
	timestampMillis = "timestamp-millis"
	timestampMicros = "timestamp-micros"
	// durationNanos is Freshet's own. Other readers ignore it and see a long.
	durationNanos = "duration-nanos"
)

var (
	timeType  = reflect.TypeFor[time.Time]()
	validName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// has reports whether s is or contains one of the kinds.
func (s *shape) has(kinds ...kind) bool {
	seen := map[*shape]bool{}
	var visit func(*shape) bool
	visit = func(s *shape) bool {
		if s == nil || seen[s] {
			return false
		}
		seen[s] = true
		return slices.Contains(kinds, s.kind) || visit(s.elem) ||
			slices.ContainsFunc(s.fields, func(f field) bool { return visit(f.shape) })
	}
	return visit(s)
}

// A shaper holds the records met so far.
type shaper map[reflect.Type]*shape

func shapeOf(t reflect.Type) (*shape, error) {
	return shaper{}.shape(t, t.String(), "", nil)
}

// shape describes t. unit is the field's tag option, and around holds the
// containers passed since the last struct.
func (b shaper) shape(t reflect.Type, path, unit string, around []reflect.Type) (*shape, error) {
	s := &shape{typ: t}
	switch k := t.Kind(); {
	case t == timeType:
		s.kind, s.logical = kindTime, timestampMicros
		if unit != "" {
			s.logical = unit
		}
		return s, nil
	case t == reflect.TypeFor[time.Duration]():
		s.logical = durationNanos
	case scalars[k].name != "":
	case k == reflect.String:
		s.kind = kindString
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		s.kind = kindBytes
	case k == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t.Len() > 0:
		s.kind = kindFixed
	case k == reflect.Array, k == reflect.Slice, k == reflect.Map, k == reflect.Pointer:
		return b.container(t, path, unit, around)
	case k == reflect.Struct:
		s.kind = kindRecord
	default:
		return nil, fmt.Errorf("%s: type %s has no Avro encoding", path, t)
	}
	if unit != "" {
		return nil, fmt.Errorf("%s: the tag option %s is for time.Time, not %s", path, unit, t)
	}
	if s.kind != kindRecord {
		return s, nil
	}
	if known := b[t]; known != nil {
		return known, nil
	}
	b[t] = s
	return s, b.addFields(s, t, path, field{})
}

func (b shaper) container(t reflect.Type, path, unit string, around []reflect.Type) (_ *shape, err error) {
	if slices.Contains(around, t) {
		return nil, fmt.Errorf("%s: type %s contains itself, which Avro allows only through a struct", path, t)
	}
	s := &shape{typ: t}
	switch t.Kind() {
	case reflect.Pointer:
		if t.Elem().Kind() == reflect.Pointer {
			return nil, fmt.Errorf("%s: type %s has two kinds of nil, and Avro has one null", path, t)
		}
		s.kind = kindPointer
	case reflect.Map:
		if t.Key().Kind() != reflect.String {
			return nil, fmt.Errorf("%s: an Avro map has string keys, not %s; use string keys or a slice of pairs", path, t.Key())
		}
		s.kind, path = kindMap, path+"[]"
	case reflect.Array:
		s.kind, path = kindArray, path+"[]"
	default:
		s.kind, path = kindSlice, path+"[]"
	}
	s.elem, err = b.shape(t.Elem(), path, unit, append(around, t))
	return s, err
}

// addFields adds t's fields to the record s, in which t lies at the place of at.
func (b shaper) addFields(s *shape, t reflect.Type, path string, at field) (err error) {
	for sf := range t.Fields() {
		path, tag := path+"."+sf.Name, sf.Tag.Get("avro")
		name, unit, _ := strings.Cut(tag, ",")
		f := field{name: name, index: slices.Concat(at.index, sf.Index), offset: at.offset + sf.Offset}
		embedded := sf.Anonymous && name == ""
		switch {
		case tag == "-", sf.Name == "_", !sf.IsExported() && sf.Type.Size() == 0:
			s.partial = true
			continue
		case unit != "" && unit != timestampMillis && unit != timestampMicros:
			return fmt.Errorf("%s: unknown tag option %q; there are %s and %s", path, unit, timestampMillis, timestampMicros)
		case embedded && (sf.Type == timeType || sf.Type.Kind() == reflect.Pointer):
			return fmt.Errorf("%s: an embedded %s cannot be flattened; name it with a tag such as `avro:%q`", path, sf.Type, sf.Name)
		case embedded && sf.Type.Kind() == reflect.Struct:
			if err := b.addFields(s, sf.Type, path, f); err != nil {
				return err
			}
			continue
		case !sf.IsExported():
			return fmt.Errorf("%s: an unexported field would be lost; export it, or tag it `avro:\"-\"`", path)
		case name == "":
			f.name = sf.Name
		}
		if !validName.MatchString(f.name) {
			return fmt.Errorf("%s: %q is not an Avro name; give it a tag of ASCII letters, digits and underscores", path, f.name)
		}
		if slices.ContainsFunc(s.fields, func(g field) bool { return g.name == f.name }) {
			return fmt.Errorf("%s: two fields are named %s; rename one with a tag", path, f.name)
		}
		if f.shape, err = b.shape(sf.Type, path, unit, nil); err != nil {
			return err
		}
		s.fields = append(s.fields, f)
	}
	return nil
}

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
