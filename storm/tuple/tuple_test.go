package tuple_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/partition"
	"github.com/freshet-stream/freshet/storm/tuple"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func across(t *testing.T, codec *avro.Codec[tuple.Row], in tuple.Row) (out tuple.Row) {
	t.Helper()
	if rest, err := codec.Decode(append(must(codec.Append(nil, &in)), 7), &out); err != nil || !bytes.Equal(rest, []byte{7}) {
		t.Fatalf("decoding %v left %v, with error %v", in, rest, err)
	}
	return out
}

func randomValue(rng *rand.Rand, depth int) any {
	scalars := []any{nil, true, false, int64(math.MinInt64), rng.Int64(), 1.0, rng.NormFloat64(), math.Inf(1), "", "żółć\nend\n",
		[]byte{0, 255}, json.Number("123456789012345678901234567890"), time.Unix(rng.Int64N(1e11)-5e10, rng.Int64N(1e9)).UTC(),
		time.Unix(1e9, 1).In(time.FixedZone("", 19800))}
	if depth == 0 || rng.IntN(3) > 0 {
		return scalars[rng.IntN(len(scalars))]
	}
	list, object := []any{}, map[string]any{}
	for i := range rng.IntN(4) {
		list = append(list, randomValue(rng, depth-1))
		object[strconv.Itoa(i)] = list[i]
	}
	return []any{list, object}[rng.IntN(2)]
}

func TestValuesCrossUnchangedAndAnotherLibraryReadsThem(t *testing.T) {
	rng, names := rand.New(rand.NewPCG(1, 2)), []string{"z", "unit price", "1st"}
	for _, codec := range []*avro.Codec[tuple.Row]{must(tuple.Codec(names...)), must(tuple.Codec())} {
		other := must(goavro.NewCodec(codec.Schema()))
		for range 1000 {
			in := tuple.Row{Names: names, Values: []any{randomValue(rng, 4), randomValue(rng, 4), randomValue(rng, 4)}}
			if out := across(t, codec, in); !reflect.DeepEqual(out, in) {
				t.Fatalf("%#v came back as %#v", in, out)
			}
			encoded := must(codec.Append(nil, &in))
			native, rest, err := other.NativeFromBinary(encoded)
			if err != nil || len(rest) > 0 {
				t.Fatalf("goavro reads %v with %d bytes left and error %v", in, len(rest), err)
			}
			var out tuple.Row
			must(codec.Decode(must(other.BinaryFromNative(nil, native)), &out))
			if got := tuple.Key(names...)(out); !reflect.DeepEqual(got, in.Values) {
				t.Fatalf("%#v came back from goavro as %#v", in.Values, got)
			}
			if _, err := codec.Decode(encoded[:rng.IntN(len(encoded))], &out); err == nil {
				t.Fatalf("part of %v was read without an error", in)
			}
		}
	}
}

func TestSchemaHasTheFieldNames(t *testing.T) {
	codec := must(tuple.Codec("word", "unit price"))
	encoded := must(codec.Append(nil, &tuple.Row{Names: []string{"unit price", "word"}, Values: []any{2, "a"}}))
	native, _, err := must(goavro.NewCodec(codec.Schema())).NativeFromBinary(encoded)
	want := map[string]any{"word": map[string]any{"string": "a"}, "unit_x20price": map[string]any{"long": int64(2)}}
	if err != nil || !reflect.DeepEqual(native, want) {
		t.Errorf("got %v, %v; want %v", native, err, want)
	}
}

func TestRowsWrittenWithOtherFieldsAreRead(t *testing.T) {
	old := must(tuple.Codec("a", "b"))
	encoded := must(old.Append(nil, &tuple.Row{Names: []string{"a", "b"}, Values: []any{"gone", []any{1.0, map[string]any{"k": nil}}}}))
	var out tuple.Row
	must(must(must(tuple.Codec("b", "c")).Reading(old.Schema())).Decode(encoded, &out))
	if want := []any{[]any{1.0, map[string]any{"k": nil}}, nil}; !reflect.DeepEqual(out.Values, want) {
		t.Errorf("got %v, want %v", out.Values, want)
	}
}

func TestOtherGoValuesAreWidened(t *testing.T) {
	in := []any{int8(-1), uint16(2), uint64(math.MaxUint64), float32(0.5), []string{"a"}, map[string]int{"k": 1}}
	want := []any{int64(-1), int64(2), json.Number("18446744073709551615"), 0.5, []any{"a"}, map[string]any{"k": int64(1)}}
	if out := across(t, must(tuple.Codec("v")), tuple.Row{Names: []string{"v"}, Values: []any{in}}); !reflect.DeepEqual(out.Values[0], want) {
		t.Errorf("got %#v, want %#v", out.Values[0], want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	var deep any
	for range tuple.MaxDepth {
		deep = []any{deep}
	}
	codec, v := must(tuple.Codec("v")), []string{"v"}
	across(t, must(codec.Reading(must(tuple.Codec("v")).Schema())), tuple.Row{Names: v, Values: []any{deep}})
	for want, row := range map[string]tuple.Row{
		"nested more than 200":   {Names: v, Values: []any{[]any{deep}}},
		"cannot hold a chan int": {Names: v, Values: []any{make(chan int)}},
		`has fields ["w"]`:       {Names: []string{"w"}, Values: []any{1}},
		`has fields ["v" "w"]`:   {Names: []string{"v", "w"}, Values: []any{1, 2}},
	} {
		if _, err := codec.Append(nil, &row); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q in it", err, want)
		}
	}
	for want, fields := range map[string][]string{"twice": {"a", "a"}, "no name": {""}, "same name in Avro": {"a b", "a_x20b"}} {
		if _, err := tuple.Codec(fields...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q in it", err, want)
		}
	}
}

func keyBytes[K any](key K) []byte { return must(partition.KeyFor[K]()).Append(nil, &key) }

func TestKeysAgreeWithTypedOnes(t *testing.T) {
	type pair struct {
		Word string
		N    int32
	}
	row := tuple.Row{Names: []string{"n", "word", "whole"}, Values: []any{int64(7), "a", 7.0}}
	for fields, want := range map[string][]byte{"word": keyBytes("a"), "n": keyBytes(7), "whole": keyBytes(7), "word n": keyBytes(pair{"a", 7})} {
		if got := keyBytes(tuple.Key(strings.Fields(fields)...)(row)); !bytes.Equal(got, want) {
			t.Errorf("the key over %s is %x, want %x", fields, got, want)
		}
	}
}

func BenchmarkCodec(b *testing.B) {
	row := tuple.Row{Names: []string{"region", "units", "price"}, Values: []any{"north", int64(12), 9.5}}
	for name, codec := range map[string]*avro.Codec[tuple.Row]{"declared": must(tuple.Codec(row.Names...)), "open": must(tuple.Codec())} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var encoded []byte
			var out tuple.Row
			for b.Loop() {
				encoded = must(codec.Append(encoded[:0], &row))
				must(codec.Decode(encoded, &out))
			}
		})
	}
}
