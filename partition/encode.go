package partition

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
	"unsafe"
)

// An order is one of the two encodings. Its value is what gets XORed into an integer.
type order uint64

const (
	canonical order = 0
	ordered   order = signBit

	signBit = 1 << 63
)

// A place is where a value stands in a key. A string or integer that is all of
// the key is written bare; any other value starts with a tag, and shows its end.
type place uint8

const (
	whole place = iota
	// wholeOrOther is all of a key that might have been nil or of another type.
	wholeOrOther
	part
)

// Tags are in sort order. None of them can start UTF-8 text, which tells a bare
// string from a tagged value.
const (
	tagEnd = 0xf5 + iota
	tagNil
	tagBool
	tagInt
	tagUint // above the range of int64
	tagFloat
	tagExact // a number as text
	tagString
	tagTime
	tagList
	tagObject
)

// alternative returns the place of a value that stands where nil might have.
func (o order) alternative(at place) place {
	if at == part || o == ordered {
		return part
	}
	return wholeOrOther
}

func (o order) append(dst []byte, f *form, p unsafe.Pointer, at place) []byte {
	switch f.kind {
	case kindString:
		return appendString(dst, *(*string)(p), at)
	case kindBytes:
		return appendBytes(dst, *(*[]byte)(p), at)
	case kindByteArray:
		return appendBytes(dst, unsafe.Slice((*byte)(p), f.size), at)
	case kindInt:
		unused := 64 - 8*f.size
		return o.appendInt(dst, int64(load(p, f.size)<<unused)>>unused, at)
	case kindUint:
		return o.appendInt(dst, int64(load(p, f.size)), at)
	case kindUint64:
		return o.appendUint(dst, *(*uint64)(p), at)
	case kindFloat:
		if f.size == 4 {
			return o.appendFloat(dst, float64(*(*float32)(p)), at)
		}
		return o.appendFloat(dst, *(*float64)(p), at)
	case kindBool:
		return append(dst, tagBool, *(*byte)(p))
	case kindTime:
		return appendTime(dst, *(*time.Time)(p))
	case kindPointer:
		if p = *(*unsafe.Pointer)(p); p == nil {
			return append(dst, tagNil)
		}
		return o.append(dst, f.elem, p, o.alternative(at))
	case kindAny:
		return o.appendAny(dst, *(*any)(p), o.alternative(at))
	case kindObject:
		return o.appendObject(dst, *(*map[string]any)(p))
	case kindSlice:
		items := *(*[]struct{})(p) // Only the header is used.
		dst = append(dst, tagList)
		for i := range uintptr(len(items)) {
			dst = o.append(dst, f.elem, unsafe.Add(unsafe.Pointer(unsafe.SliceData(items)), i*f.elem.size), part)
		}
		return append(dst, tagEnd)
	}
	if len(f.fields) == 0 && at == whole {
		return dst
	}
	dst = append(dst, tagList)
	for _, field := range f.fields {
		dst = o.append(dst, field.form, unsafe.Add(p, field.offset), part)
	}
	return append(dst, tagEnd)
}

func load(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(p))
	case 2:
		return uint64(*(*uint16)(p))
	case 4:
		return uint64(*(*uint32)(p))
	}
	return *(*uint64)(p)
}

func appendBytes(dst, b []byte, at place) []byte {
	return appendString(dst, unsafe.String(unsafe.SliceData(b), len(b)), at)
}

// In a tagged string a zero byte is followed by one of these. The end sorts first.
const (
	stringEnd  = 0
	stringZero = 1
)

func appendString(dst []byte, s string, at place) []byte {
	if at == whole || at == wholeOrOther && (s == "" || s[0] < tagEnd) {
		return append(dst, s...)
	}
	dst = append(dst, tagString)
	for {
		i := strings.IndexByte(s, 0)
		if i < 0 {
			return append(append(dst, s...), 0, stringEnd)
		}
		dst, s = append(append(dst, s[:i]...), 0, stringZero), s[i+1:]
	}
}

func (o order) appendInt(dst []byte, n int64, at place) []byte {
	if at == part {
		dst = append(dst, tagInt)
	}
	return binary.BigEndian.AppendUint64(dst, uint64(n)^uint64(o))
}

func (o order) appendUint(dst []byte, n uint64, at place) []byte {
	if at == part {
		if n < signBit {
			return o.appendInt(dst, int64(n), at)
		}
		dst = append(dst, tagUint)
	}
	return binary.BigEndian.AppendUint64(dst, n)
}

func (o order) appendFloat(dst []byte, x float64, at place) []byte {
	if o == canonical && x == math.Trunc(x) && x >= -signBit && x < signBit {
		return o.appendInt(dst, int64(x), at)
	}
	var bits uint64 // All NaNs are one key, which sorts first as in cmp.Compare.
	switch {
	case x >= 0: // -0 too
		bits = math.Float64bits(x) | signBit
	case x < 0:
		bits = ^math.Float64bits(x)
	}
	return binary.BigEndian.AppendUint64(append(dst, tagFloat), bits)
}

func appendTime(dst []byte, t time.Time) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, tagTime), uint64(t.Unix())^signBit)
	return binary.BigEndian.AppendUint32(dst, uint32(t.Nanosecond()))
}
