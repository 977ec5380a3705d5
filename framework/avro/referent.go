package avro

import (
	"encoding/binary"
	"reflect"
	"slices"
	"unsafe"
)

// A referent is the program of what a pointer or a slice refers to.
type referent struct {
	*program
	holder, typ reflect.Type
	size        uintptr
}

// programmable reports whether a program can do s, inside the given records.
func programmable(s *shape, around []*shape) bool {
	switch s.kind {
	case kindArray, kindMap:
		return false
	case kindRecord:
		return !slices.Contains(around, s) && !slices.ContainsFunc(s.fields, func(f field) bool { return !programmable(f.shape, append(around, s)) })
	case kindPointer, kindSlice:
		// A count is checked against the bytes that are left, so each item must take some.
		takesBytes := s.elem.contains(func(s *shape) bool { return s.kind != kindRecord })
		return takesBytes && !s.pointsToNilable() && programmable(s.elem, around)
	}
	return true
}

// appendReferent encodes the pointer or slice at an address.
func (o *op) appendReferent(dst []byte, at unsafe.Pointer) (_ []byte, err error) {
	first := *(*unsafe.Pointer)(at) // A slice begins with one too.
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

// decodeReferent goes on after the first number, which is a union's index or the count of an array's first block.
func (o *op) decodeReferent(src []byte, at unsafe.Pointer, n int64) (rest []byte, err error) {
	if o.code == opSlice {
		return o.decodeSlice(src, at, n)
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
	long := func() int64 {
		n, size := binary.Varint(src)
		if size <= 0 {
			err = o.fail(errVarint)
			return 0
		}
		src = src[size:]
		return n
	}
	items := reflect.New(o.to.holder).Elem()
	for ; count != 0; count = long() {
		if count < 0 { // The block's size in bytes follows.
			count = -count
			long()
		}
		if uint64(count) > uint64(len(src)/len(o.to.ops)) {
			return nil, o.fail(errLength)
		}
		for i, end := items.Len(), items.Len()+int(count); i < end; {
			more := min(end-i, i+1+trustedBytes/int(o.to.size))
			items.Grow(more)
			items.SetLen(i + more)
			for first, stop := items.UnsafePointer(), i+more; i < stop; i++ {
				if src, err = o.to.decode(src, unsafe.Add(first, uintptr(i)*o.to.size)); err != nil {
					return nil, err
				}
			}
		}
	}
	*(*[]byte)(at) = *(*[]byte)(unsafe.Pointer(items.UnsafeAddr()))
	return src, err
}
