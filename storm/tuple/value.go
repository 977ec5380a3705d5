package tuple

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unsafe"
)

// MaxDepth is how many lists and maps a value may nest.
const MaxDepth = 200

// The union of all values. Its first use in a schema defines the named types, and later ones refer to them.
const (
	scalars    = `["null","boolean","long","double","string","bytes",`
	laterUnion = scalars + `"Number","Time",{"type":"array","items":"Item"},{"type":"map","values":"Item"}]`
	firstUnion = scalars + `{"type":"record","name":"Number","fields":[{"name":"digits","type":"string"}]},` +
		`{"type":"record","name":"Time","fields":[{"name":"epoch_seconds","type":"long"},{"name":"nanos","type":"int"},` +
		`{"name":"offset_seconds","type":"int"}]},` +
		`{"type":"array","items":{"type":"record","name":"Item","fields":[{"name":"value","type":` + laterUnion + `}]}},` +
		`{"type":"map","values":"Item"}]`
)

// The union's branches, as Avro writes their indexes.
const (
	isNull byte = 2 * iota
	isBool
	isLong
	isDouble
	isString
	isBytes
	isNumber
	isTime
	isList
	isMap
)

var (
	errDeep      = fmt.Errorf("a value is nested more than %d deep", MaxDepth)
	errMalformed = errors.New("the data is not a row of this schema")
)

func appendText[T ~string | []byte](dst []byte, s T) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}

func appendValue(dst []byte, v any, depth int) (_ []byte, err error) {
	switch v := v.(type) {
	case nil:
		return append(dst, isNull), nil
	case string:
		return appendText(append(dst, isString), v), nil
	case int64:
		return binary.AppendVarint(append(dst, isLong), v), nil
	case int:
		return binary.AppendVarint(append(dst, isLong), int64(v)), nil
	case float64:
		return binary.LittleEndian.AppendUint64(append(dst, isDouble), math.Float64bits(v)), nil
	case bool:
		if v {
			return append(dst, isBool, 1), nil
		}
		return append(dst, isBool, 0), nil
	case []byte:
		return appendText(append(dst, isBytes), v), nil
	case json.Number:
		return appendText(append(dst, isNumber), v), nil
	case time.Time:
		_, offset := v.Zone()
		dst = binary.AppendVarint(append(dst, isTime), v.Unix())
		return binary.AppendVarint(binary.AppendVarint(dst, int64(v.Nanosecond())), int64(offset)), nil
	case []any:
		if depth == MaxDepth {
			return dst, errDeep
		}
		dst = openBlock(append(dst, isList), len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			dst, err = appendValue(dst, v[i], depth+1)
		}
		return append(dst, 0), err
	case map[string]any:
		if depth == MaxDepth {
			return dst, errDeep
		}
		dst = openBlock(append(dst, isMap), len(v))
		// Sorted, so that a replay writes the same bytes.
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if dst, err = appendValue(appendText(dst, key), v[key], depth+1); err != nil {
				break
			}
		}
		return append(dst, 0), err
	}
	if v, err = widen(reflect.ValueOf(v)); err != nil {
		return dst, err
	}
	return appendValue(dst, v, depth)
}

// widen turns what Go code and expressions also produce into a value of a Row.
func widen(v reflect.Value) (any, error) {
	switch kind := v.Kind(); {
	case v.CanInt():
		return v.Int(), nil
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return int64(v.Uint()), nil
	case v.CanUint():
		return json.Number(strconv.FormatUint(v.Uint(), 10)), nil
	case v.CanFloat():
		return v.Float(), nil
	case kind == reflect.String:
		return v.String(), nil
	case kind == reflect.Bool:
		return v.Bool(), nil
	case kind == reflect.Slice || kind == reflect.Array:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = v.Index(i).Interface()
		}
		return list, nil
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		object := make(map[string]any, v.Len())
		for key, item := range v.Seq2() {
			object[key.String()] = item.Interface()
		}
		return object, nil
	}
	return nil, fmt.Errorf("a tuple cannot hold a %s", v.Type())
}

// A decoder gives zero values after its first error.
type decoder struct {
	src []byte
	err error
}

func (d *decoder) fail(err error) {
	if d.src = nil; d.err == nil {
		d.err = err
	}
}

func (d *decoder) long() int64 {
	v, n := binary.Varint(d.src)
	if n <= 0 {
		d.fail(errMalformed)
		return 0
	}
	d.src = d.src[n:]
	return v
}

func (d *decoder) take(n int64) []byte {
	if n < 0 || n > int64(len(d.src)) {
		d.fail(errMalformed)
		return nil
	}
	b := d.src[:n]
	d.src = d.src[n:]
	return b
}

// text points into the source, as a codec's strings may.
func (d *decoder) text() string {
	b := d.take(d.long())
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// block returns the number of items in the next block of an array or map, which is 0 at its end.
func (d *decoder) block() int {
	n := d.long()
	if n < 0 {
		n = -n
		d.long() // its size in bytes
	}
	if n < 0 || n > int64(len(d.src)) {
		d.fail(errMalformed)
		return 0
	}
	return int(n)
}

func (d *decoder) value(depth int) any {
	branch := d.take(1)
	if d.err != nil {
		return nil
	}
	switch branch[0] {
	case isNull:
		return nil
	case isBool:
		b := d.take(1)
		return b != nil && b[0] != 0
	case isLong:
		return d.long()
	case isDouble:
		if b := d.take(8); b != nil {
			return math.Float64frombits(binary.LittleEndian.Uint64(b))
		}
	case isString:
		return d.text()
	case isBytes:
		return []byte(d.text())
	case isNumber:
		return json.Number(d.text())
	case isTime:
		t := time.Unix(d.long(), d.long())
		if offset := d.long(); offset != 0 {
			return t.In(time.FixedZone("", int(offset)))
		}
		return t.UTC()
	case isList, isMap:
		if depth == MaxDepth {
			d.fail(errDeep)
		} else if branch[0] == isList {
			return d.list(depth + 1)
		} else {
			return d.object(depth + 1)
		}
	}
	d.fail(errMalformed)
	return nil
}

func (d *decoder) list(depth int) []any {
	list := []any{}
	for n := d.block(); n > 0; n = d.block() {
		for list = slices.Grow(list, min(n, 1024)); n > 0 && d.err == nil; n-- {
			list = append(list, d.value(depth))
		}
	}
	return list
}

func (d *decoder) object(depth int) map[string]any {
	object := map[string]any{}
	for n := d.block(); n > 0; n = d.block() {
		for ; n > 0 && d.err == nil; n-- {
			key := d.text()
			object[key] = d.value(depth)
		}
	}
	return object
}
