package partition

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"time"
	"unsafe"
)

var (
	errMalformed = errors.New("the bytes are not such a key")
	errRange     = errors.New("a number does not fit")
	errDynamic   = errors.New("the types of dynamic values are not kept")
)

// A decoder reads one key. After a fault its reads return zeros.
type decoder struct {
	order order
	src   []byte
	err   error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.src = nil
}

// skip consumes tag if it comes next.
func (d *decoder) skip(tag byte) bool {
	if len(d.src) == 0 || d.src[0] != tag {
		return false
	}
	d.src = d.src[1:]
	return true
}

func (d *decoder) expect(tag byte) {
	if !d.skip(tag) {
		d.fail(errMalformed)
	}
}

func (d *decoder) take(n int) (b []byte) {
	if len(d.src) < n {
		d.fail(errMalformed)
		return make([]byte, n)
	}
	b, d.src = d.src[:n], d.src[n:]
	return b
}

func (d *decoder) word() uint64 { return binary.BigEndian.Uint64(d.take(8)) }

func (d *decoder) value(f *form, v reflect.Value, at place) {
	switch f.kind {
	case kindString:
		b := d.bytes(at)
		v.SetString(unsafe.String(unsafe.SliceData(b), len(b)))
	case kindBytes:
		v.SetBytes(d.bytes(at))
	case kindByteArray:
		if b := d.bytes(at); copy(v.Bytes(), b) != len(b) || len(b) != v.Len() {
			d.fail(errMalformed)
		}
	case kindInt, kindUint, kindUint64, kindFloat:
		if !d.number(f.kind, v, at) {
			d.fail(errRange)
		}
	case kindBool:
		d.expect(tagBool)
		v.SetBool(d.take(1)[0] != 0)
	case kindTime:
		d.expect(tagTime)
		seconds := int64(d.word() ^ signBit)
		*(*time.Time)(v.Addr().UnsafePointer()) = time.Unix(seconds, int64(binary.BigEndian.Uint32(d.take(4)))).UTC()
	case kindPointer:
		// A bare integer may start with the same byte as nil.
		at = d.order.alternative(at)
		if (at == part || len(d.src) == 1) && d.skip(tagNil) {
			return
		}
		v.Set(reflect.New(f.elem.typ))
		d.value(f.elem, v.Elem(), at)
	case kindSlice:
		for d.expect(tagList); d.err == nil && !d.skip(tagEnd); {
			v.Set(reflect.Append(v, reflect.Zero(f.elem.typ)))
			d.value(f.elem, v.Index(v.Len()-1), part)
		}
	case kindStruct:
		if len(f.fields) == 0 && at == whole {
			return
		}
		d.expect(tagList)
		for _, field := range f.fields { // By address, since a field may be unexported.
			d.value(field.form, reflect.NewAt(field.typ, unsafe.Add(v.Addr().UnsafePointer(), field.offset)).Elem(), part)
		}
		d.expect(tagEnd)
	default:
		d.fail(errDynamic)
	}
}

// bytes returns a string's bytes in memory of their own.
func (d *decoder) bytes(at place) (out []byte) {
	if at == whole || at == wholeOrOther && (len(d.src) == 0 || d.src[0] < tagEnd) {
		return append(out, d.take(len(d.src))...)
	}
	for d.expect(tagString); d.err == nil; out = append(out, 0) {
		run, rest, _ := bytes.Cut(d.src, []byte{0})
		if out, d.src = append(out, run...), rest; d.skip(stringEnd) {
			break
		}
		d.expect(stringZero)
	}
	return out
}

func (d *decoder) int(at place) int64 {
	if at == part {
		d.expect(tagInt)
	}
	return int64(d.word() ^ uint64(d.order))
}

// number reads into v, and reports whether the number fits.
func (d *decoder) number(k kind, v reflect.Value, at place) bool {
	switch {
	case k == kindInt:
		n := d.int(at)
		v.SetInt(n)
		return v.Int() == n
	case k == kindUint64 && (at != part || d.skip(tagUint)):
		v.SetUint(d.word())
		return true
	case k != kindFloat:
		n := d.int(at)
		v.SetUint(uint64(n))
		return n >= 0 && v.Uint() == uint64(n)
	}
	var x float64
	if (at == part || len(d.src) != 8) && d.skip(tagFloat) {
		bits := d.word()
		if bits < signBit {
			bits = ^bits ^ signBit
		}
		x = math.Float64frombits(bits ^ signBit)
	} else {
		x = float64(d.int(at))
	}
	v.SetFloat(x)
	return v.Float() == x || math.IsNaN(x)
}
