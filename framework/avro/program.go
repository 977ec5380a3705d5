package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
)

type opcode uint8

// The operations up to opBytes begin with a varint.
const (
	opNone opcode = iota
	opLong
	opString
	opNarrow // an integer of less than 64 bits
	opMillis
	opMicros
	opPointer
	opSlice
	opMap
	opBytes
	opBool
	opFloat
	opDouble
	opFixed
)

// An op encodes or decodes the Go value at an offset.
type op struct {
	code   opcode
	signed bool
	size   int
	offset uintptr
	path   string
	to     *referent
}

// A program is the fast path: the codec of a programmable type, as one list with nested structs spelled out.
type program struct {
	ops     []op
	texts   []uintptr // the offsets of strings and byte slices
	room    int       // the most bytes that a value takes, apart from those
	partial bool      // the ops do not cover all of the Go value
	bare    opcode    // the only op, if it is the whole value
}

var (
	errShort    = errors.New("the data ends too soon")
	errVarint   = errors.New("a number is cut short or longer than 64 bits")
	errLength   = errors.New("a length is negative or beyond the end of the data")
	errRange    = errors.New("a number is out of range")
	errBool     = errors.New("a boolean is neither 0 nor 1")
	errTimeSpan = errors.New("a time is out of range")
)

// compile returns nil if s needs more than a program can do.
func compile(s *shape) *program {
	if !programmable(s, nil) {
		return nil
	}
	p := &program{}
	p.add(s, 0, s.typ.String())
	if len(p.ops) == 1 && !p.partial {
		p.bare = p.ops[0].code
	}
	return p
}

func (p *program) add(s *shape, offset uintptr, path string) {
	o := op{offset: offset, size: int(s.typ.Size()), path: path}
	switch s.kind {
	case kindRecord:
		p.partial = p.partial || s.partial
		for _, f := range s.fields {
			p.add(f.shape, offset+f.offset, path+"."+f.name)
		}
		return
	case kindString:
		o.code = opString
	case kindBytes:
		o.code = opBytes
	case kindFixed:
		o.code = opFixed
	case kindPointer, kindSlice:
		o.code, o.to = opPointer, &referent{new(program), s.typ, s.elem.typ, s.elem.typ.Size(), nil}
		if s.kind == kindSlice {
			o.code, path = opSlice, path+"[]"
		}
		o.to.add(s.elem, 0, path)
	case kindMap:
		o.code, o.to = opMap, &referent{program: new(program), entries: plainMaps[s.elem.typ.Kind()]}
		o.to.add(&shape{kind: kindString, typ: s.typ.Key()}, 0, path)
		o.to.add(s.elem, valueOffset, path+"[]")
	case kindTime:
		o.code = opMicros
		if s.logical == timestampMillis {
			o.code = opMillis
		}
	default:
		o.code, o.signed = scalars[s.typ.Kind()].code, reflect.Zero(s.typ).CanInt()
		if o.code == opLong && o.size < 8 {
			o.code = opNarrow
		}
	}
	if o.code == opString || o.code == opBytes {
		p.texts = append(p.texts, offset)
	}
	if o.code <= opBytes {
		p.room += binary.MaxVarintLen64
	} else {
		p.room += o.size
	}
	p.ops = append(p.ops, o)
}

func (o *op) fail(err error) error { return fmt.Errorf("avro: %s: %w", o.path, err) }

// Most varints end within 8 bytes. Read as one word, they need no branch on their length.
const continued = 0x8080808080808080

func varintLen(word uint64) int { return (bits.TrailingZeros64(^word&continued) + 1) >> 3 }

func varintIn(word uint64) uint64 {
	ends := ^word & continued
	u := word & (ends ^ (ends - 1))
	u = u&0x007f007f007f007f | u&0x7f007f007f007f00>>1
	u = u&0x00003fff00003fff | u&0x3fff00003fff0000>>2
	return u&0x000000000fffffff | u&0x0fffffff00000000>>4
}

func unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))<<1), s...)
}

func timeToLong(t time.Time, millis bool) (n int64, ok bool) {
	if millis {
		n = t.UnixMilli()
		return n, time.UnixMilli(n).Unix() == t.Unix()
	}
	n = t.UnixMicro()
	return n, time.UnixMicro(n).Unix() == t.Unix()
}

// put writes a varint at pos, where there must be room, and returns its end.
func put(buf unsafe.Pointer, pos int, n int64) int {
	u := uint64(n<<1 ^ n>>63)
	for ; u >= 0x80; u >>= 7 {
		*(*byte)(unsafe.Add(buf, pos)) = byte(u) | 0x80
		pos++
	}
	*(*byte)(unsafe.Add(buf, pos)) = byte(u)
	return pos + 1
}

func (p *program) append(dst []byte, base unsafe.Pointer) ([]byte, error) {
	room := p.room
	for _, offset := range p.texts {
		room += len(*(*string)(unsafe.Add(base, offset)))
	}
	dst = slices.Grow(dst, room)
	buf, pos, ops := unsafe.Pointer(unsafe.SliceData(dst)), len(dst), p.ops
	for i := range ops {
		o := &ops[i]
		at := unsafe.Add(base, o.offset)
		if o.code == opLong {
			pos = put(buf, pos, *(*int64)(at))
			continue
		}
		if o.code == opString || o.code == opBytes { // A slice begins as a string does.
			s := *(*string)(at)
			pos = put(buf, pos, int64(len(s)))
			pos += copy(dst[pos:pos+len(s)], s)
			continue
		}
		switch o.code {
		case opNarrow:
			pos = put(buf, pos, o.load(at))
		case opMillis, opMicros:
			n, ok := timeToLong(*(*time.Time)(at), o.code == opMillis)
			if !ok {
				return dst, o.fail(errTimeSpan)
			}
			pos = put(buf, pos, n)
		case opPointer, opSlice, opMap:
			longer, err := o.appendReferent(dst[:pos], at)
			if err != nil {
				return dst, err
			}
			pos, longer = len(longer), slices.Grow(longer, room)
			dst, buf = longer[:len(dst)], unsafe.Pointer(unsafe.SliceData(longer))
		case opFloat:
			pos = len(binary.LittleEndian.AppendUint32(dst[:pos], *(*uint32)(at)))
		case opDouble:
			pos = len(binary.LittleEndian.AppendUint64(dst[:pos], *(*uint64)(at)))
		default:
			pos += copy(dst[pos:pos+o.size], unsafe.Slice((*byte)(at), o.size))
		}
	}
	return dst[:pos], nil
}

// decodeCommon decodes longs and strings from op i and position pos on, and stops at anything unusual. It calls nothing, so
// it stays in registers. Short numbers get branches of their own, which let the processor run ahead to the next field.
func (p *program) decodeCommon(src []byte, base unsafe.Pointer, i, pos int) (int, int) {
	data := unsafe.Pointer(unsafe.SliceData(src))
	for ; i < len(p.ops) && len(src)-pos >= 8; i++ {
		var end int
		o, u := &p.ops[i], binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(data, pos))[:])
		switch {
		case u&0x80 == 0:
			u, end = u&0x7f, pos+1
		case u&0x8000 == 0:
			u, end = u&0x7f|u>>1&0x3f80, pos+2
		case u&0x800000 == 0:
			u, end = u&0x7f|u>>1&0x3f80|u>>2&0x1fc000, pos+3
		case u&continued != continued:
			u, end = varintIn(u), pos+varintLen(u)
		default:
			return i, pos
		}
		switch at, n := unsafe.Add(base, o.offset), unzigzag(u); {
		case o.code == opLong:
			*(*int64)(at), pos = n, end
		case o.code == opString && uint64(n) <= uint64(len(src)-end):
			b := src[end : end+int(n)]
			*(*string)(at), pos = unsafe.String(unsafe.SliceData(b), len(b)), end+len(b)
		default:
			return i, pos
		}
	}
	return i, pos
}

func (p *program) decode(src []byte, base unsafe.Pointer) ([]byte, error) {
	i, pos := p.decodeCommon(src, base, 0, 0)
	for ; i < len(p.ops); i, pos = p.decodeCommon(src, base, i+1, pos) {
		o := &p.ops[i]
		at := unsafe.Add(base, o.offset)
		if o.code > opBytes {
			if len(src)-pos < o.size {
				return nil, o.fail(errShort)
			}
			if o.code == opBool && src[pos] > 1 {
				return nil, o.fail(errBool)
			}
			o.storeRaw(at, src[pos:])
			pos += o.size
			continue
		}

		u, size := binary.Uvarint(src[pos:])
		if pos += size; size <= 0 {
			return nil, o.fail(errVarint)
		}
		n := unzigzag(u)

		switch o.code {
		case opLong:
			*(*int64)(at) = n
		case opString, opBytes:
			if uint64(n) > uint64(len(src)-pos) {
				return nil, o.fail(errLength)
			}
			b := src[pos : pos+int(n)]
			pos += int(n)
			if o.code == opString {
				*(*string)(at) = unsafe.String(unsafe.SliceData(b), len(b))
			} else {
				*(*[]byte)(at) = bytes.Clone(b)
			}
		case opPointer, opSlice, opMap:
			rest, err := o.decodeReferent(src[pos:], at, n)
			if err != nil {
				return nil, err
			}
			pos = len(src) - len(rest)
		default:
			if !o.store(at, n) {
				return nil, o.fail(errRange)
			}
		}
	}
	return src[pos:], nil
}

// load reads an integer of less than 64 bits.
func (o *op) load(at unsafe.Pointer) int64 {
	var n int64
	switch o.size {
	case 1:
		n = int64(*(*int8)(at))
	case 2:
		n = int64(*(*int16)(at))
	default:
		n = int64(*(*int32)(at))
	}
	if !o.signed {
		n &= math.MaxUint32 >> (32 - 8*o.size)
	}
	return n
}

// store writes a time or a narrow integer, and reports whether n fits.
func (o *op) store(at unsafe.Pointer, n int64) bool {
	switch {
	case o.code == opMillis:
		*(*time.Time)(at) = time.UnixMilli(n).UTC()
		return true
	case o.code == opMicros:
		*(*time.Time)(at) = time.UnixMicro(n).UTC()
		return true
	case o.size == 1:
		*(*int8)(at) = int8(n)
	case o.size == 2:
		*(*int16)(at) = int16(n)
	default:
		*(*int32)(at) = int32(n)
	}
	return o.load(at) == n
}

// storeRaw writes a value that takes as many bytes in Avro as in Go.
func (o *op) storeRaw(at unsafe.Pointer, src []byte) {
	switch o.code {
	case opBool:
		*(*bool)(at) = src[0] != 0
	case opFloat:
		*(*uint32)(at) = binary.LittleEndian.Uint32(src)
	case opDouble:
		*(*uint64)(at) = binary.LittleEndian.Uint64(src)
	default:
		copy(unsafe.Slice((*byte)(at), o.size), src)
	}
}

func (p *program) clone(base unsafe.Pointer, what holding) {
	for i := range p.ops {
		switch at := unsafe.Add(base, p.ops[i].offset); p.ops[i].code {
		case opString:
			if what&holdsText != 0 {
				*(*string)(at) = strings.Clone(*(*string)(at))
			}
		case opBytes:
			*(*[]byte)(at) = bytes.Clone(*(*[]byte)(at))
		}
	}
}
