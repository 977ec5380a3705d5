package partition

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

var forms sync.Map // reflect.Type to *form, for the types met inside an any

func (o order) appendAny(dst []byte, v any, at place) []byte {
	switch v := v.(type) {
	case nil:
		return append(dst, tagNil)
	case string:
		return appendString(dst, v, at)
	case bool:
		if v {
			return append(dst, tagBool, 1)
		}
		return append(dst, tagBool, 0)
	case json.Number:
		return o.appendNumberText(dst, string(v), at)
	case *big.Rat: // an Avro decimal
		if v == nil {
			return append(dst, tagNil)
		}
		return o.appendRat(dst, v, at)
	case []any:
		dst = append(dst, tagList)
		for _, item := range v {
			dst = o.appendAny(dst, item, part)
		}
		return append(dst, tagEnd)
	case map[string]any:
		return o.appendObject(dst, v)
	}
	rv := reflect.ValueOf(v)
	switch {
	case rv.CanInt():
		return o.appendAnyInt(dst, rv.Int(), at)
	case rv.CanUint():
		return o.appendAnyUint(dst, rv.Uint(), at)
	case rv.CanFloat():
		return o.appendAnyFloat(dst, rv.Float(), at)
	}
	f, ok := forms.Load(rv.Type())
	if !ok {
		var err error
		if f, err = formOf(rv.Type(), rv.Type().String(), false, nil); err != nil {
			panic(fmt.Errorf("partition: %w", err))
		}
		forms.Store(rv.Type(), f)
	}
	p := reflect.New(rv.Type())
	p.Elem().Set(rv)
	return o.append(dst, f.(*form), p.UnsafePointer(), at)
}

func (o order) appendObject(dst []byte, m map[string]any) []byte {
	names := make([]string, 0, 16)
	for name := range m {
		names = append(names, name)
	}
	slices.Sort(names)
	dst = append(dst, tagObject)
	for _, name := range names {
		dst = o.appendAny(appendString(dst, name, part), m[name], part)
	}
	return append(dst, tagEnd)
}

// appendMixed writes a number so that integers and floats sort together: the
// nearest float, how far an integer is from it, and the text of a number that
// even those two do not tell apart.
func appendMixed(dst []byte, near float64, off int64, text string) []byte {
	dst = binary.BigEndian.AppendUint16(ordered.appendFloat(dst, near, part), uint16(off+1<<15))
	return appendString(dst, text, part)
}

func (o order) appendAnyInt(dst []byte, n int64, at place) []byte {
	switch {
	case o == canonical:
		return o.appendInt(dst, n, at)
	case n >= 0:
		return o.appendAnyUint(dst, uint64(n), at)
	}
	return appendMixed(dst, float64(n), n-int64(float64(n)), "")
}

func (o order) appendAnyUint(dst []byte, n uint64, at place) []byte {
	if o == canonical {
		return o.appendUint(dst, n, at)
	}
	near, off := float64(n), n
	if near < 1<<64 { // Otherwise near is 2^64, which wraps to zero.
		off -= uint64(near)
	}
	return appendMixed(dst, near, int64(off), "")
}

func (o order) appendAnyFloat(dst []byte, x float64, at place) []byte {
	switch {
	case o == ordered:
		return appendMixed(dst, x, 0, "")
	case x >= signBit && x < 1<<64:
		return o.appendUint(dst, uint64(x), at)
	}
	return o.appendFloat(dst, x, at)
}

// maxDigits bounds the integers that are parsed, which takes quadratic time.
// Longer ones are beyond any float, and are keyed by their text.
const maxDigits = 400

// appendNumberText keeps every digit of an integer, since long ids must not fall
// together, and reads any other number as the float that JSON would give.
func (o order) appendNumberText(dst []byte, text string, at place) []byte {
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return o.appendAnyInt(dst, n, at)
		}
		if len(text) <= maxDigits {
			if n, ok := new(big.Int).SetString(text, 10); ok {
				return o.appendRat(dst, new(big.Rat).SetInt(n), at)
			}
		}
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return o.appendExact(dst, x, text)
	}
	return o.appendAnyFloat(dst, x, at)
}

func (o order) appendRat(dst []byte, r *big.Rat, at place) []byte {
	switch near, exact := r.Float64(); {
	case r.IsInt() && r.Num().IsInt64():
		return o.appendAnyInt(dst, r.Num().Int64(), at)
	case r.IsInt() && r.Num().IsUint64():
		return o.appendAnyUint(dst, r.Num().Uint64(), at)
	case exact:
		return o.appendAnyFloat(dst, near, at)
	default:
		return o.appendExact(dst, near, r.RatString())
	}
}

func (o order) appendExact(dst []byte, near float64, text string) []byte {
	if o == ordered {
		return appendMixed(dst, near, 0, text)
	}
	return appendString(append(dst, tagExact), text, part)
}
