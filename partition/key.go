package partition

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// A Key encodes keys of type K. It is immutable and safe for concurrent use.
type Key[K any] struct {
	form  *form
	order order
	// These mark the commonest keys, which skip the general encoder.
	isString, isLong bool
}

// KeyFor returns the canonical encoding of K, which depends on a key's values
// alone. A string is its bytes and any integer is 8 bytes, big-endian, as Kafka's
// Java serializers write them. K may also be a bool, a float, a time.Time, bytes,
// an any that holds a JSON-like value, or a pointer, struct, array or slice of these.
func KeyFor[K any]() (*Key[K], error) { return newKey[K](canonical) }

// OrderedKeyFor returns an encoding of the same types as [KeyFor] whose bytes
// sort as the values do: nil first, and structs field by field.
func OrderedKeyFor[K any]() (*Key[K], error) { return newKey[K](ordered) }

func newKey[K any](o order) (*Key[K], error) {
	t := reflect.TypeFor[K]()
	f, err := formOf(t, t.String(), false, nil)
	if err != nil {
		return nil, fmt.Errorf("partition: %w", err)
	}
	return &Key[K]{form: f, order: o, isString: f.kind == kindString, isLong: f.kind == kindInt && f.size == 8}, nil
}

// Append appends the encoding of *v to dst. It panics if an any in the key holds
// a value of a type that [KeyFor] refuses.
func (k *Key[K]) Append(dst []byte, v *K) []byte {
	p := unsafe.Pointer(v)
	switch {
	case k.isLong:
		return binary.BigEndian.AppendUint64(dst, *(*uint64)(p)^uint64(k.order))
	case k.isString:
		return append(dst, *(*string)(p)...)
	}
	return k.order.append(dst, k.form, p, whole)
}

func (k *Key[K]) decodePlain(src []byte) (v K) {
	if k.isString {
		*(*string)(unsafe.Pointer(&v)) = string(src)
	} else {
		*(*uint64)(unsafe.Pointer(&v)) = binary.BigEndian.Uint64(src) ^ uint64(k.order)
	}
	return v
}

// Decode returns the key that src encodes, sharing no memory with src. Times come
// back in UTC. A value in an any cannot be decoded, since its type is not kept.
func (k *Key[K]) Decode(src []byte) (K, error) {
	if k.isString || k.isLong && len(src) == 8 {
		return k.decodePlain(src), nil
	}
	var v, zero K
	d := decoder{order: k.order, src: src}
	if d.value(k.form, reflect.ValueOf(&v).Elem(), whole); d.err == nil && len(d.src) > 0 {
		d.err = errMalformed
	}
	if d.err != nil {
		return zero, fmt.Errorf("partition: decoding a key of type %s: %w", k.form.typ, d.err)
	}
	return v, nil
}

// Type describes the encoding, as in "long" or "(string,long)". It does not change
// with the names of types and fields, or with the width of a number.
func (k *Key[K]) Type() string {
	if k.order == ordered {
		return "ordered " + k.form.name
	}
	return k.form.name
}

type kind uint8

const (
	kindString kind = iota
	kindInt
	kindUint // of less than 64 bits, so that an int64 holds it
	kindUint64
	kindBool
	kindFloat
	kindTime
	kindBytes
	kindByteArray
	kindPointer
	kindStruct
	kindSlice
	kindAny
	kindObject // map[string]any
)

// A form is the layout of a key's type.
type form struct {
	kind   kind
	typ    reflect.Type
	size   uintptr
	name   string
	elem   *form
	fields []field
}

type field struct {
	*form
	offset uintptr
}

// formOf describes t. hidden is set below an unexported field, and around holds
// the types that enclose t.
func formOf(t reflect.Type, path string, hidden bool, around []reflect.Type) (_ *form, err error) {
	if slices.Contains(around, t) {
		return nil, fmt.Errorf("%s: the recursive type %s cannot be a key", path, t)
	}
	around = append(around, t)
	f := &form{typ: t, size: t.Size()}
	switch k, zero := t.Kind(), reflect.Zero(t); {
	case k == reflect.String:
		f.kind, f.name = kindString, "string"
	case zero.CanInt():
		f.kind, f.name = kindInt, "long"
	case zero.CanUint() && f.size < 8:
		f.kind, f.name = kindUint, "long"
	case zero.CanUint():
		f.kind, f.name = kindUint64, "ulong"
	case zero.CanFloat():
		f.kind, f.name = kindFloat, "double"
	case k == reflect.Bool:
		f.kind, f.name = kindBool, "boolean"
	case t.ConvertibleTo(reflect.TypeFor[time.Time]()) && k == reflect.Struct:
		f.kind, f.name = kindTime, "time"
	case k == reflect.Interface && t.NumMethod() == 0:
		f.kind, f.name = kindAny, "any"
	case k == reflect.Map && t.ConvertibleTo(reflect.TypeFor[map[string]any]()):
		f.kind, f.name = kindObject, "object"
	case hidden && (k == reflect.Pointer || k == reflect.Slice):
		// Such a type, as netip.Addr or big.Int, has its own idea of equality.
		return nil, fmt.Errorf("%s: an unexported pointer or slice cannot be part of a key; use the value as text or bytes", path)
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		f.kind, f.name = kindBytes, "string"
	case k == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		f.kind, f.name = kindByteArray, fmt.Sprint("fixed", t.Len())
	case k == reflect.Struct:
		err = f.addFields(path, hidden, around)
	case k == reflect.Pointer, k == reflect.Array, k == reflect.Slice:
		err = f.addElem(path, hidden, around)
	default:
		err = fmt.Errorf("%s: type %s cannot be part of a key", path, t)
	}
	return f, err
}

func (f *form) addFields(path string, hidden bool, around []reflect.Type) error {
	var names []string
	for sf := range f.typ.Fields() {
		if sf.Name == "_" {
			continue
		}
		ff, err := formOf(sf.Type, path+"."+sf.Name, hidden || !sf.IsExported() && !sf.Anonymous, around)
		if err != nil {
			return err
		}
		f.fields, names = append(f.fields, field{ff, sf.Offset}), append(names, ff.name)
	}
	f.kind, f.name = kindStruct, "("+strings.Join(names, ",")+")"
	return nil
}

func (f *form) addElem(path string, hidden bool, around []reflect.Type) (err error) {
	if f.elem, err = formOf(f.typ.Elem(), path, hidden, around); err != nil {
		return err
	}
	switch f.typ.Kind() {
	case reflect.Pointer:
		if f.elem.kind == kindPointer || f.elem.kind == kindAny {
			return fmt.Errorf("%s: type %s has two kinds of nil, and a key has one", path, f.typ)
		}
		f.kind, f.name = kindPointer, f.elem.name+"?"
	case reflect.Slice:
		f.kind, f.name = kindSlice, "["+f.elem.name+"]"
	default: // An array is a struct whose fields are alike.
		names := make([]string, f.typ.Len())
		for i := range names {
			f.fields, names[i] = append(f.fields, field{f.elem, uintptr(i) * f.elem.size}), f.elem.name
		}
		f.kind, f.name = kindStruct, "("+strings.Join(names, ",")+")"
	}
	return nil
}
