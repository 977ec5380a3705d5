// Package avro gives each tuple type a [Codec]: its Avro schema, its binary
// encoding, and a way to read data that was written under another schema.
package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	twmb "github.com/twmb/avro"
)

// maxDepth bounds the nesting of a value. It is also twmb/avro's limit.
const maxDepth = 1000

// A Codec encodes and decodes values of type T. It is immutable and safe for
// concurrent use.
type Codec[T any] struct {
	schema       string
	flat, shares bool

	// A codec runs its program, or else calls the functions below. A program clones only what lies at fixed offsets.
	fast     *program
	appendTo func([]byte, *T) ([]byte, error)
	decode   func([]byte, *T) ([]byte, error)
	clone    func(*T, holding)
	detach   func(T) (T, bool)

	// spare lends a heap copy of the value to those functions. Handing them
	// the caller's pointer would move it to the heap on the fast path too.
	spare *sync.Pool

	// plan, if set, first rewrites the input into the codec's own schema.
	plan *plan
	// untrusting means that decode must only see input that a plan has checked.
	untrusting bool
	// bareIn and bareOut are the program's scalar, if T is just that.
	bareIn, bareOut opcode
}

var codecs sync.Map // reflect.Type to *Codec[T]

// For returns the codec of the Go type T. If T cannot be encoded without loss,
// the error names the field at fault.
func For[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	if c, ok := codecs.Load(t); ok {
		return c.(*Codec[T]), nil
	}
	c, err := build[T](t)
	if err != nil {
		return nil, fmt.Errorf("avro: %w", err)
	}
	first, _ := codecs.LoadOrStore(t, c)
	return first.(*Codec[T]), nil
}

func build[T any](t reflect.Type) (*Codec[T], error) {
	s, err := shapeOf(t)
	if err != nil {
		return nil, err
	}
	s.survey()
	c := &Codec[T]{
		schema: schemaOf(s, nil),
		flat:   s.holds&holdsChangeable == 0,
		shares: s.holds != 0 || s.has(kindTime),
		fast:   compile(s),
	}
	if c.fast == nil || s.has(kindSlice, kindMap, kindPointer) {
		c.spare = spareOf[T]()
		c.clone = func(v *T, what holding) { s.clone(reflect.ValueOf(v).Elem(), what, 0) }
	}
	if c.fast != nil {
		c.bareIn, c.bareOut = c.fast.bare, c.fast.bare
		return c, nil
	}
	lib, err := librarySchema(s)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t, err)
	}
	var opts []twmb.Opt
	if !s.has(kindBytes) { // The library aliases both strings and bytes, or neither.
		opts = append(opts, twmb.AliasInput())
	}
	c.appendTo = func(dst []byte, v *T) ([]byte, error) { return lib.AppendEncode(dst, v) }
	c.decode = func(src []byte, v *T) ([]byte, error) { return lib.Decode(src, v, opts...) }
	if s.contains((*shape).pointsToNilable) {
		// The library writes a pointer to a nil slice or map as null. A clone has none.
		c.appendTo = func(dst []byte, v *T) ([]byte, error) {
			c.clone(v, holdsChangeable)
			return lib.AppendEncode(dst, v)
		}
	}
	return c, nil
}

func spareOf[T any]() *sync.Pool {
	return &sync.Pool{New: func() any { return new(T) }}
}

func (c *Codec[T]) release(tmp *T) {
	var zero T
	*tmp = zero
	c.spare.Put(tmp)
}

// Schema returns the schema that Append writes, as JSON.
func (c *Codec[T]) Schema() string { return c.schema }

// Flat reports whether T holds no slice, map or pointer, so that assigning a
// value takes a snapshot of it. Strings and times count as flat. Fields tagged
// "-" are not considered, here or by Shares and Clone.
func (c *Codec[T]) Flat() bool { return c.flat }

// Shares reports whether a T may refer to other memory, as a string does.
func (c *Codec[T]) Shares() bool { return c.shares }

// Append appends *v to dst in Avro's binary encoding, with no header. After an
// error it returns dst at its old length.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	p := unsafe.Pointer(v)
	switch {
	case c.bareOut == opLong:
		return binary.AppendVarint(dst, *(*int64)(p)), nil
	case c.bareOut == opString:
		return appendString(dst, *(*string)(p)), nil
	case c.fast != nil:
		return c.fast.append(dst, p)
	}
	tmp := c.spare.Get().(*T)
	*tmp = *v
	out, err := c.appendTo(dst, tmp)
	c.release(tmp)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// Decode reads one value from the front of src and returns the bytes after it.
// It replaces all of *v, and never writes to memory that *v referred to. Strings
// may point into src, which therefore must not change; byte slices never do.
// After an error *v is unspecified.
func (c *Codec[T]) Decode(src []byte, v *T) (rest []byte, err error) {
	switch c.bareIn {
	case opLong:
		if len(src) >= 8 {
			if word := binary.LittleEndian.Uint64(src); word&continued != continued {
				n := varintLen(word)
				*(*int64)(unsafe.Pointer(v)) = unzigzag(varintIn(word))
				return src[n:], nil
			}
		}
	case opString:
		// One length byte that is neither continued nor negative.
		if len(src) > 1 && src[0]&0x81 == 0 && int(src[0]>>1) < len(src) {
			n := int(src[0] >> 1)
			*(*string)(unsafe.Pointer(v)) = unsafe.String(&src[1], n)
			return src[1+n:], nil
		}
	}
	if c.plan == nil {
		if c.fast != nil && !c.fast.partial { // Saves a call on the commonest path.
			return c.fast.decode(src, unsafe.Pointer(v))
		}
		return c.decodeOwn(src, v)
	}
	own, rest, err := c.plan.rewrite(src)
	if err != nil {
		return nil, err
	}
	if _, err := c.decodeOwn(own, v); err != nil {
		return nil, err
	}
	return rest, nil
}

func (c *Codec[T]) decodeOwn(src []byte, v *T) ([]byte, error) {
	if c.fast == nil {
		return c.decodeSlowly(src, v)
	}
	var zero T
	*v = zero
	return c.fast.decode(src, unsafe.Pointer(v))
}

func (c *Codec[T]) decodeSlowly(src []byte, v *T) (rest []byte, err error) {
	defer recoverInto(&err)
	tmp := c.spare.Get().(*T)
	rest, err = c.decode(src, tmp)
	*v = *tmp
	c.release(tmp)
	return rest, err
}

// recoverInto turns a panic in a hand-made codec or in goavro into an error.
func recoverInto(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("avro: codec panicked: %v", r)
	}
}

// Clone replaces all that *v refers to, strings too, with private copies. A
// value that Append refuses, such as a cyclic one, may stay shared.
func (c *Codec[T]) Clone(v *T) { c.copy(v, holdsText|holdsChangeable) }

func (c *Codec[T]) copy(v *T, what holding) {
	if c.clone == nil {
		c.fast.clone(unsafe.Pointer(v), what)
		return
	}
	tmp := c.spare.Get().(*T)
	*tmp = *v
	c.clone(tmp, what)
	*v = *tmp
	c.release(tmp)
}

// Detach replaces all that *v refers to and that can change, so not strings, with private copies.
func (c *Codec[T]) Detach(v *T) {
	if c.detach != nil {
		if copied, ok := c.detach(*v); ok {
			*v = copied
			return
		}
	}
	if !c.flat {
		c.copy(v, holdsChangeable)
	}
}

// Detaching returns a codec like c whose Detach tries a quicker way first, which reports whether it could copy the value.
func (c *Codec[T]) Detaching(quick func(T) (T, bool)) *Codec[T] {
	next := *c
	next.detach = quick
	return &next
}

// Reading returns a codec like c whose Decode reads data written under
// writerSchema. Its Schema and Append are unchanged. The rules are those of
// [Compatible].
func (c *Codec[T]) Reading(writerSchema string) (*Codec[T], error) {
	p, err := resolve(writerSchema, c.schema)
	if err != nil {
		return nil, err
	}
	r := *c
	r.plan, r.bareIn = p, opNone
	if !c.untrusting && (p.same || writerSchema == c.schema) {
		r.plan, r.bareIn = nil, c.bareOut
	}
	return &r, nil
}

// Custom returns a hand-made codec. appendTo and decode must write and read the
// binary encoding of schema, and must not keep the pointer that they are given.
// decode gets a zero T and returns the bytes after the value.
func Custom[T any](schema string, appendTo func([]byte, *T) ([]byte, error), decode func([]byte, *T) ([]byte, error)) (*Codec[T], error) {
	if appendTo == nil || decode == nil {
		return nil, fmt.Errorf("avro: a custom codec for %s needs both of its functions", reflect.TypeFor[T]())
	}
	if _, err := parse(schema); err != nil {
		return nil, err
	}
	clone := func(v *T, _ holding) {
		encoded, err := appendTo(nil, v)
		if err != nil {
			return
		}
		var fresh T
		// The copy matters: with no dst to extend, appendTo may return v's own bytes.
		if _, err := decode(bytes.Clone(encoded), &fresh); err == nil {
			*v = fresh
		}
	}
	return &Codec[T]{schema: schema, shares: true, appendTo: appendTo, decode: decode, clone: clone, spare: spareOf[T]()}, nil
}
