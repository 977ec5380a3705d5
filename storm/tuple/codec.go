package tuple

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
)

// Codec returns the codec of rows that have exactly those fields, for Stream.Codec and topo.StateCodec. Its schema is a
// record with a field for each, whose type is a union of all that a value can be. A character that Avro does not allow in
// a name is written there as _x and its number in hexadecimal.
//
// With no fields, it returns the codec of rows with any fields, which writes each row as a map, names included and in order.
//
// The values that [Row] lists come back unchanged, and a time keeps its nanoseconds and its offset from UTC. Other Go
// integers come back as int64, a float32 as float64, and other slices and maps as []any and map[string]any.
func Codec(fields ...string) (*avro.Codec[Row], error) {
	if len(fields) == 0 {
		return openCodec, nil
	}
	names := slices.Clip(slices.Clone(fields))
	schema, err := recordSchema(names)
	if err != nil {
		return nil, err
	}
	codec, err := avro.Custom(schema, declared(names).append, declared(names).decode)
	if err != nil {
		return nil, err
	}
	return codec.Detaching(detachScalars), nil
}

// detachScalars copies a row whose values cannot change, as most cannot.
func detachScalars(r Row) (Row, bool) {
	for _, v := range r.Values {
		switch v.(type) {
		case nil, bool, int64, float64, string, json.Number, time.Time:
		default:
			return r, false
		}
	}
	r.Values = slices.Clone(r.Values)
	return r, true
}

func recordSchema(names []string) (string, error) {
	fields, seen := make([]string, len(names)), map[string]string{}
	for i, name := range names {
		legal := avroName(name)
		switch other, taken := seen[legal]; {
		case name == "":
			return "", errors.New("a field has no name")
		case taken && other == name:
			return "", fmt.Errorf("field %q is there twice", name)
		case taken:
			return "", fmt.Errorf("fields %q and %q have the same name in Avro, %s", other, name, legal)
		}
		seen[legal] = name
		union := laterUnion
		if i == 0 {
			union = firstUnion
		}
		fields[i] = `{"name":"` + legal + `","type":` + union + `,"default":null}`
	}
	return `{"type":"record","name":"Tuple","fields":[` + strings.Join(fields, ",") + `]}`, nil
}

func avroName(name string) string {
	var b strings.Builder
	for i, c := range name {
		if c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || i > 0 && '0' <= c && c <= '9' {
			b.WriteRune(c)
		} else {
			fmt.Fprintf(&b, "_x%X", c)
		}
	}
	return b.String()
}

type declared []string

func (names declared) append(dst []byte, r *Row) (_ []byte, err error) {
	if len(r.Values) != len(names) || len(r.Names) != len(names) {
		return dst, names.mismatch(r)
	}
	dst = slices.Grow(dst, 16*len(names)) // a clone starts from nil, and would grow several times
	for i, name := range names {
		v, ok := r.Values[i], true
		if r.Names[i] != name {
			v, ok = r.Get(name)
		}
		if !ok {
			return dst, names.mismatch(r)
		}
		if dst, err = appendValue(dst, v, 0); err != nil {
			return dst, fmt.Errorf("field %q: %w", name, err)
		}
	}
	return dst, nil
}

func (names declared) mismatch(r *Row) error {
	return fmt.Errorf("the row has fields %q and %d values, and the declared fields are %q", r.Names, len(r.Values), []string(names))
}

func (names declared) decode(src []byte, r *Row) ([]byte, error) {
	d := decoder{src: src}
	r.Names, r.Values = names, make([]any, len(names))
	for i := range names {
		r.Values[i] = d.value(0)
	}
	return d.src, d.err
}

var openCodec = func() *avro.Codec[Row] {
	const schema = `{"type":"record","name":"OpenTuple","fields":[{"name":"fields","type":{"type":"map","values":` + firstUnion + `}}]}`
	codec, err := avro.Custom(schema, appendOpen, decodeOpen)
	if err != nil {
		panic(err) // the schema is a constant
	}
	return codec.Detaching(detachScalars)
}()

func appendOpen(dst []byte, r *Row) (_ []byte, err error) {
	if len(r.Names) != len(r.Values) {
		return dst, fmt.Errorf("the row has %d names and %d values", len(r.Names), len(r.Values))
	}
	dst = openBlock(dst, len(r.Names))
	for i, name := range r.Names {
		if dst, err = appendValue(appendText(dst, name), r.Values[i], 0); err != nil {
			return dst, fmt.Errorf("field %q: %w", name, err)
		}
	}
	return append(dst, 0), nil
}

// recentNames lets rows share their names. Streams mostly land in different slots, so they do not evict each other.
var recentNames [256]atomic.Pointer[[]string]

func decodeOpen(src []byte, r *Row) ([]byte, error) {
	d := decoder{src: src}
	var few [32]string
	names, slot := few[:0], uint(0)
	for n := d.block(); n > 0; n = d.block() {
		r.Values = slices.Grow(r.Values, n)
		for ; n > 0 && d.err == nil; n-- {
			name := d.text()
			if slot = slot*31 + uint(len(name)); name != "" {
				slot = slot*31 + uint(name[len(name)-1])
			}
			names, r.Values = append(names, name), append(r.Values, d.value(0))
		}
	}
	recent := &recentNames[slot%uint(len(recentNames))]
	shared := recent.Load()
	if shared == nil || !slices.Equal(*shared, names) {
		shared = new(make([]string, len(names)))
		for i, name := range names {
			(*shared)[i] = strings.Clone(name)
		}
		recent.Store(shared)
	}
	r.Names = *shared
	return d.src, d.err
}

// openBlock starts an array or map of n items, which a zero byte ends.
func openBlock(dst []byte, n int) []byte {
	if n == 0 {
		return dst
	}
	return binary.AppendVarint(dst, int64(n))
}
