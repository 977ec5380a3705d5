package avro

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
)

type (
	serial uint64
	// shout has text methods, which must not change its encoding.
	shout string
)

func (s shout) MarshalText() ([]byte, error) { return []byte(s + "!"), nil }

var leaves = []any{
	false, int8(0), int16(0), int32(0), int64(0), 0, uint8(0), uint16(0), uint32(0), uint64(0), uint(0),
	float32(0), 0.0, "", []byte{}, [3]byte{}, time.Time{}, time.Second, serial(0), shout(""),
}

func randomType(rng *rand.Rand, depth int, containers bool) reflect.Type {
	if depth == 0 || rng.IntN(4) == 0 {
		return reflect.TypeOf(leaves[rng.IntN(len(leaves))])
	}
	if containers && rng.IntN(2) == 0 {
		switch elem := randomType(rng, depth-1, true); rng.IntN(4) {
		case 0:
			return reflect.SliceOf(elem)
		case 1:
			return reflect.ArrayOf(rng.IntN(3), elem)
		case 2:
			return reflect.MapOf(reflect.TypeFor[string](), elem)
		default:
			if elem.Kind() != reflect.Pointer {
				return reflect.PointerTo(elem)
			}
		}
	}
	fields := make([]reflect.StructField, rng.IntN(6))
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: randomType(rng, depth-1, containers)}
		if fields[i].Type == timeType && rng.IntN(2) == 0 {
			fields[i].Tag = `avro:",timestamp-millis"`
		}
	}
	return reflect.StructOf(fields)
}

// fill sets v at random. Maps get one entry, so that their encoding has one order.
func fill(rng *rand.Rand, v reflect.Value) {
	n := int64(rng.Uint64()) >> rng.IntN(64)
	switch k := v.Kind(); {
	case v.Type() == timeType:
		v.Set(reflect.ValueOf(time.UnixMilli(n >> 12).UTC()))
	case v.CanInt():
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.CanFloat():
		v.SetFloat(float64(n) / math.Pi)
	case k == reflect.Bool:
		v.SetBool(n&1 == 1)
	case k == reflect.String:
		v.SetString(string(bytes.Repeat([]byte("é"), rng.IntN(40))))
	case k == reflect.Pointer && n&1 == 1:
		v.Set(reflect.New(v.Type().Elem()))
		fill(rng, v.Elem())
	case k == reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fill(rng, item)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf(fmt.Sprint(n)), item)
	case k == reflect.Slice, k == reflect.Array:
		if size := 1 + rng.IntN(3); k == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), size, size))
		}
		for i := range v.Len() {
			fill(rng, v.Index(i))
		}
	case k == reflect.Struct:
		for i := range v.NumField() {
			fill(rng, v.Field(i))
		}
	}
}

// For random types and values, the fast path, twmb/avro, goavro and a plan all
// agree on the bytes, and refuse them cut short.
func TestCodecsAgree(t *testing.T) {
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		typ := randomType(rng, 3, seed%2 == 0)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			defer func() {
				if r := recover(); r != nil {
					t.Errorf("%s: %v", typ, r)
				}
			}()
			checkType(t, rng, typ)
		})
	}
}

func checkType(t *testing.T, rng *rand.Rand, typ reflect.Type) {
	s := must(shapeOf(typ))
	schema, fast, lib := schemaOf(s, nil), compile(s), must(librarySchema(s))
	other, self := must(goavro.NewCodec(schema)), must(resolve(schema, schema))
	for range 5 {
		v := reflect.New(typ)
		fill(rng, v.Elem())
		data := must(lib.AppendEncode(nil, v.Interface()))
		equal := func(what string, got reflect.Value) {
			if !reflect.DeepEqual(got.Interface(), v.Interface()) {
				t.Fatalf("%s gives %#v, want %#v", what, got.Elem(), v.Elem())
			}
		}
		same := func(what string, got []byte, err error) {
			if err != nil || !bytes.Equal(got, data) {
				t.Fatalf("%s of %s gives %x, %v; want %x", what, typ, got, err, data)
			}
		}

		got := reflect.New(typ)
		must(lib.Decode(data, got.Interface()))
		equal("twmb/avro", got)
		s.survey()
		s.clone(got.Elem(), holdsText|holdsChangeable, 0)
		equal("clone", got)

		native, _, err := other.NativeFromBinary(data)
		out, err := other.BinaryFromNative(nil, must(native, err))
		same("goavro", out, err)
		out, _, err = self.rewrite(data)
		same("plan", out, err)
		for cut := range data {
			if _, _, err := self.rewrite(data[:cut]); err == nil {
				t.Fatalf("the plan reads %x cut to %d", data, cut)
			}
		}
		if fast == nil {
			continue
		}

		out, err = fast.append(nil, v.UnsafePointer())
		same("the fast path", out, err)
		for _, tail := range []string{"", "\xff\xff\xff\xff\xff\xff\xff\xff"} {
			fill(rng, got.Elem())
			if rest := must(fast.decode(append(out, tail...), got.UnsafePointer())); string(rest) != tail {
				t.Fatalf("%s: rest is %x", typ, rest)
			}
			equal("the fast path", got)
		}
		for cut := range data {
			if _, err := fast.decode(data[:cut], got.UnsafePointer()); err == nil {
				t.Fatalf("the fast path reads %x cut to %d", data, cut)
			}
			damaged, theirs := bytes.Clone(data), reflect.New(typ)
			damaged[cut] = byte(rng.Uint32())
			if _, err := fast.decode(damaged, got.UnsafePointer()); err == nil && second(lib.Decode(damaged, theirs.Interface())) == nil &&
				!reflect.DeepEqual(got.Interface(), theirs.Interface()) && // as maps have no order, and NaN equals nothing
				!bytes.Equal(must(fast.append(nil, got.UnsafePointer())), must(fast.append(nil, theirs.UnsafePointer()))) {
				t.Fatalf("the fast path reads %x as %#v, and twmb/avro as %#v", damaged, got.Elem(), theirs.Elem())
			}
		}
	}
}

// A field of any type can be added, and then reads as its zero value.
func TestDefaultsAreZeroValues(t *testing.T) {
	for seed := range uint64(300) {
		typ := reflect.StructOf([]reflect.StructField{{Name: "Added", Type: randomType(rand.New(rand.NewPCG(seed, 1)), 3, true)}})
		s := must(shapeOf(typ))
		got, _, err := must(resolve(record(""), schemaOf(s, nil))).rewrite(nil)
		if want := must(must(librarySchema(s)).Encode(reflect.New(typ).Interface())); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%s: got %x, %v; want %x", typ, got, err, want)
		}
	}
}
