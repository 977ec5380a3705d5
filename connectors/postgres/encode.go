package postgres

import (
	"reflect"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// The sink uses COPY's text form. The server then parses each value as it would a parameter, so enums, domains and
// extensions' types need nothing here.
const null = `\N`

// indirect follows pointers. It returns the zero Value for nil.
func indirect(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

// appendPlain appends nil, a time, or a string, number or bool with no methods. It reports false for anything else.
func appendPlain(dst []byte, v reflect.Value) ([]byte, bool) {
	switch {
	case !v.IsValid():
		return append(dst, null...), true
	case v.Type() == timeType:
		at, _ := reflect.TypeAssert[time.Time](v)
		return at.UTC().AppendFormat(dst, time.RFC3339Nano), true
	case v.NumMethod() > 0:
	case v.Kind() == reflect.String:
		return appendEscaped(dst, v.String()), true
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10), true
	case v.CanUint():
		return strconv.AppendUint(dst, v.Uint(), 10), true
	case v.CanFloat():
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, v.Type().Bits()), true
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(dst, v.Bool()), true
	}
	return dst, false
}

// appendValue appends any value that pgx can write to a column of that type.
func appendValue(dst []byte, v reflect.Value, types *pgtype.Map, oid uint32) ([]byte, error) {
	dst, ok := appendPlain(dst, indirect(v))
	if ok {
		return dst, nil
	}
	text, err := types.Encode(oid, pgtype.TextFormatCode, v.Interface(), []byte{})
	if text == nil {
		return append(dst, null...), err
	}
	return appendEscaped(dst, string(text)), err
}

var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped(dst []byte, s string) []byte {
	from := 0
	for i := range len(s) {
		if e := escapes[s[i]]; e != 0 {
			dst, from = append(append(dst, s[from:i]...), '\\', e), i+1
		}
	}
	return append(dst, s[from:]...)
}
