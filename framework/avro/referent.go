package avro

import (
	"encoding/binary"
	"reflect"
	"slices"
	"unsafe"
)

// A referent is the program of what a pointer, a slice or a map refers to.
type referent struct {
	*program
	holder, typ reflect.Type
	size        uintptr
	entries     entries
}

// programmable reports whether a program can do s, inside the given records.
func programmable(s *shape, around []*shape) bool {
	switch s.kind {
	case kindArray:
		return false
	case kindMap:
		return plainMaps[s.elem.typ.Kind()] != nil
	case kindRecord:
		return !slices.Contains(around, s) && !slices.ContainsFunc(s.fields, func(f field) bool { return !programmable(f.shape, append(around, s)) })
	case kindPointer, kindSlice:
		// A count is checked against the bytes that are left, so each item must take some.
		takesBytes := s.elem.contains(func(s *shape) bool { return s.kind != kindRecord })
		return takesBytes && !s.pointsToNilable() && programmable(s.elem, around)
	}
	return true
}

// appendReferent encodes the pointer, slice or map at an address.
func (o *op) appendReferent(dst []byte, at unsafe.Pointer) (_ []byte, err error) {
	first := *(*unsafe.Pointer)(at) // A slice begins with one too.
	if o.code == opMap {
		return o.to.entries.append(dst, first, o)
	}
	if o.code == opPointer {
		if first == nil {
			return append(dst, 0), nil
		}
		return o.to.append(appendIndex(dst, 1), first)
	}
	n := len(*(*[]byte)(at))
	if n > 0 {
		dst = appendIndex(dst, n)
	}
	for i := 0; i < n && err == nil; i++ {
		dst, err = o.to.append(dst, unsafe.Add(first, uintptr(i)*o.to.size))
	}
	return append(dst, 0), err
}

// decodeReferent goes on after the first number, which is a union's index or the count of a first block.
func (o *op) decodeReferent(src []byte, at unsafe.Pointer, n int64) (rest []byte, err error) {
	if o.code == opSlice {
		return o.decodeSlice(src, at, n)
	}
	if o.code == opMap {
		*(*unsafe.Pointer)(at), rest, err = o.to.entries.decode(src, n, o)
		return rest, err
	}
	var p unsafe.Pointer
	switch n {
	case 0:
	case 1:
		p = reflect.New(o.to.typ).UnsafePointer()
		src, err = o.to.decode(src, p)
	default:
		err = o.fail(errIndex)
	}
	*(*unsafe.Pointer)(at) = p
	return src, err
}

// trustedBytes is how much a count alone can have allocated. Beyond that, a slice doubles as its items prove to be there.
const trustedBytes = 64 << 10

func (o *op) decodeSlice(src []byte, at unsafe.Pointer, count int64) (rest []byte, err error) {
	if count == 0 {
		*(*[]byte)(at) = []byte{} // Empty slices of all types look alike.
		return src, nil
	}
	items := reflect.New(o.to.holder).Elem()
	rest, err = o.blocks(src, count, func(src []byte, count int) (_ []byte, err error) {
		for i, end := items.Len(), items.Len()+count; i < end; {
			more := min(end-i, i+1+trustedBytes/int(o.to.size))
			items.Grow(more)
			items.SetLen(i + more)
			for first, stop := items.UnsafePointer(), i+more; i < stop; i++ {
				if src, err = o.to.decode(src, unsafe.Add(first, uintptr(i)*o.to.size)); err != nil {
					return nil, err
				}
			}
		}
		return src, nil
	})
	*(*[]byte)(at) = *(*[]byte)(unsafe.Pointer(items.UnsafeAddr()))
	return rest, err
}

// blocks has each block of an array or a map read, given the count of the first.
func (o *op) blocks(src []byte, count int64, read func(src []byte, count int) ([]byte, error)) (rest []byte, err error) {
	long := func() int64 {
		n, size := binary.Varint(src)
		if size <= 0 {
			err = o.fail(errVarint)
			return 0
		}
		src = src[size:]
		return n
	}
	for ; count != 0; count = long() {
		if count < 0 { // The block's size in bytes follows.
			count = -count
			long()
		}
		if err == nil && uint64(count) > uint64(len(src)/len(o.to.ops)) {
			err = o.fail(errLength)
		}
		if err == nil {
			src, err = read(src, int(count))
		}
		if err != nil {
			return nil, err
		}
	}
	return src, err
}
