package partition

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encode[K any](v K) string { return string(must(KeyFor[K]()).Append(nil, &v)) }

type pair struct {
	Name string
	id   int32
}

func TestEqualValuesAreOneKey(t *testing.T) {
	type name string
	instant := time.Unix(1e9, 5)
	seen := map[string]int{}
	for i, alike := range [][]string{
		{"grüße", encode("grüße"), encode(name("grüße")), encode([]byte("grüße")), encode[any]("grüße"), encode[any](name("grüße")), encode(new("grüße"))},
		{"\x00\x00\x00\x00\x00\x00\x00\x01", encode(1), encode(int8(1)), encode(uint16(1)), encode(uint64(1)), encode(1.0), encode(new(1)),
			encode[any](int32(1)), encode[any](1.0), encode[any](json.Number("1")), encode[any](json.Number("1.0")), encode[any](big.NewRat(2, 2))},
		{"\xff\xff\xff\xff\xff\xff\xff\xfe", encode(int64(-2)), encode(int16(-2)), encode[any](-2.0)},
		{encode(0), encode(math.Copysign(0, -1)), encode[any](math.Copysign(0, -1)), encode[any](json.Number("-0"))},
		{encode(1.5), encode(float32(1.5)), encode[any](1.5), encode[any](json.Number("15e-1")), encode[any](big.NewRat(3, 2))},
		{encode(math.NaN()), encode(-math.NaN())},
		{encode(uint64(1 << 63)), encode[any](json.Number("9223372036854775808")), encode[any](float64(1 << 63))},
		{encode[any](json.Number("123456789012345678901234567890"))},
		{encode[any](json.Number("123456789012345678901234567891"))},
		{encode(true), encode[any](true)},
		{encode(false), encode[any](false)},
		{encode(instant), encode(instant.In(time.FixedZone("", 3600))), encode[any](instant)},
		{encode[*string](nil), encode[*int](nil), encode[any](nil)},
		{encode(new("\xf6")), encode[any]("\xf6")},
		{"", encode(struct{}{}), encode(new(""))},
		{encode(pair{"a", 1}), encode([]any{"a", 1.0}), encode[any]([]any{"a", json.Number("1")}), encode([2]any{"a", 1}), encode[any](pair{"a", 1})},
		{encode([2]string{"a", "bc"}), encode([]string{"a", "bc"})},
		{encode([2]string{"ab", "c"})},
		{encode([]any{[]any{"a"}, "bc"})},
		{encode(map[string]any{"a": 1, "b": nil, "c": "x"}), encode[any](map[string]any{"c": "x", "b": nil, "a": 1.0})},
	} {
		for j, got := range alike {
			if got != alike[0] {
				t.Errorf("row %d, entry %d: %x, want %x", i, j, got, alike[0])
			}
		}
		if other, ok := seen[alike[0]]; ok {
			t.Errorf("rows %d and %d are one key", other, i)
		}
		seen[alike[0]] = i
	}
}

// Stored state depends on these bytes.
func TestBytesAreStable(t *testing.T) {
	if got, want := encode(pair{"a\x00", 1}), "\xfe\xfca\x00\x01\x00\x00\xf8\x00\x00\x00\x00\x00\x00\x00\x01\xf5"; got != want {
		t.Errorf("got %x, want %x", got, want)
	}
}

func checkOrder[K any](t *testing.T, rising ...K) {
	t.Helper()
	k := must(OrderedKeyFor[K]())
	for i := 1; i < len(rising); i++ {
		if bytes.Compare(k.Append(nil, &rising[i-1]), k.Append(nil, &rising[i])) >= 0 {
			t.Errorf("%#v does not sort before %#v", rising[i-1], rising[i])
		}
	}
}

// check tests the order of the values, their round trip, and that damaged keys do not panic.
func check[K any](t *testing.T, rising ...K) {
	t.Helper()
	checkOrder(t, rising...)
	rng := rand.New(rand.NewPCG(1, 2))
	for _, k := range []*Key[K]{must(KeyFor[K]()), must(OrderedKeyFor[K]())} {
		for _, v := range rising {
			b := k.Append(make([]byte, 0, 256), &v)
			if n := testing.AllocsPerRun(100, func() { local := v; k.Append(b[:0], &local) }); n > 0 {
				t.Errorf("%s: Append allocates", k.Type())
			}
			got, err := k.Decode(b)
			for i := range b {
				b[i] ^= byte(rng.IntN(3))
				_, _ = k.Decode(b[:i+1])
			}
			if err != nil || !reflect.DeepEqual(got, v) {
				t.Errorf("%s: %#v came back as %#v, %v", k.Type(), v, got, err)
			}
		}
	}
}

func TestOrderAndRoundTrip(t *testing.T) {
	texts := []string{"", "\x00", "\x00\x00", "\x00\x01", "\x01", "a", "a\x00", "ab", "\xf6", "\xff"}
	check(t, texts...)
	check[int64](t, math.MinInt64, -1, 0, 1, math.MaxInt64)
	check[int8](t, -128, -1, 0, 127)
	check[uint32](t, 0, 1, math.MaxUint32)
	check[uint64](t, 0, 1<<63-1, 1<<63, math.MaxUint64)
	check(t, [1]uint64{0}, [1]uint64{1<<63 - 1}, [1]uint64{1 << 63})
	check(t, math.Inf(-1), -1e300, -6<<56, -2, -0.5, 0, 5e-324, 1, 1.5, 1<<63, math.Inf(1))
	check(t, [1]float32{-1.25}, [1]float32{0}, [1]float32{0.1}, [1]float32{3})
	check(t, false, true)
	check(t, time.Time{}, time.Unix(-1, 5).UTC(), time.Unix(0, 0).UTC(), time.Unix(0, 1).UTC(), time.Unix(1e11, 0).UTC())
	check(t, [2]byte{0, 0}, [2]byte{0, 1}, [2]byte{255, 0})
	check(t, nil, []byte{0}, []byte{1})
	check(t, nil, new(""), new("a"), new("\xf6"))
	check(t, nil, new(int64(-10<<56)), new(int64(0)))
	check(t, nil, &struct{}{})
	check(t, struct{}{})
	check(t, nil, []int{-1}, []int{-1, -5}, []int{0})
	var pairs []pair
	for _, s := range texts {
		pairs = append(pairs, pair{s, -1}, pair{s, 0}, pair{s, 9})
	}
	check(t, pairs...)
	checkOrder[any](t, nil, false, true, math.NaN(), -1e30, math.MinInt64, math.MinInt64+1, -1.5, -1, 0, 0.5, json.Number("1"),
		1<<53, 1<<53+1, math.MaxInt64, uint64(math.MaxUint64-1), uint64(math.MaxUint64), float64(1<<64), "", "a",
		[]any{}, []any{1}, []any{1, "a"}, []any{1.5}, map[string]any{})
}

func TestDecodeRefuses(t *testing.T) {
	for name, err := range map[string]error{
		"too large": second(must(KeyFor[int8]()).Decode([]byte(encode(300)))),
		"negative":  second(must(KeyFor[uint32]()).Decode([]byte(encode(-1)))),
		"short":     second(must(KeyFor[int64]()).Decode([]byte("abc"))),
		"trailing":  second(must(KeyFor[pair]()).Decode([]byte(encode(pair{}) + "x"))),
		"size":      second(must(KeyFor[[4]byte]()).Decode([]byte("abc"))),
		"dynamic":   second(must(KeyFor[any]()).Decode([]byte("abc"))),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestType(t *testing.T) {
	for _, c := range [][2]string{
		{must(KeyFor[int32]()).Type(), "long"},
		{must(KeyFor[uint64]()).Type(), "ulong"},
		{must(KeyFor[pair]()).Type(), "(string,long)"},
		{must(KeyFor[[2]*bool]()).Type(), "(boolean?,boolean?)"},
		{must(OrderedKeyFor[int]()).Type(), "ordered long"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestRefusedTypes(t *testing.T) {
	type list struct{ Next *list }
	for want, err := range map[string]error{
		".Done: type chan":     second(KeyFor[struct{ Done chan int }]()),
		".Next: the recursive": second(KeyFor[list]()),
		"unexported pointer":   second(KeyFor[netip.Addr]()),
		"two kinds of nil":     second(KeyFor[**int]()),
		"map[int]int":          second(OrderedKeyFor[map[int]int]()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func benchmarkAppend[K any](b *testing.B, v K) {
	k, buf := must(KeyFor[K]()), make([]byte, 0, 64)
	b.Run(k.Type(), func(b *testing.B) {
		for b.Loop() {
			k.Append(buf, &v)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	benchmarkAppend(b, int64(7))
	benchmarkAppend(b, "freshet")
	benchmarkAppend(b, pair{"freshet", 7})
}
