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
	holds   holding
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
	return s.contains(func(s *shape) bool { return slices.Contains(kinds, s.kind) })
}

func (s *shape) contains(match func(*shape) bool) bool {
	seen := map[*shape]bool{}
	var visit func(*shape) bool
	visit = func(s *shape) bool {
		if s == nil || seen[s] {
			return false
		}
		seen[s] = true
		return match(s) || visit(s.elem) ||
			slices.ContainsFunc(s.fields, func(f field) bool { return visit(f.shape) })
	}
	return visit(s)
}

func (s *shape) pointsToNilable() bool {
	return s.kind == kindPointer && (s.elem.kind == kindBytes || s.elem.kind == kindSlice || s.elem.kind == kindMap)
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
