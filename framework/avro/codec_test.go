package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func second[T any](_ T, err error) error { return err }

func encode[T any](v T) []byte { return must(must(For[T]()).Append(nil, &v)) }

func wantErrors(t *testing.T, errs map[string]error) {
	t.Helper()
	for want, err := range errs {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

type (
	Bid struct {
		Auction, Bidder, Price int64
		Channel, URL           string
		Time                   int64
		Extra                  string
	}
	Result[K, V any] struct {
		Key   K
		Value V
	}
	Tree struct {
		Name     string
		Children []Tree
		Next     *Tree
		Links    map[string]Link
	}
	Link struct{ To Tree }
	base struct{ ID int64 }
	rich struct {
		base
		Tags  []string `avro:"tags"`
		Attrs map[string]*string
		Blob  []byte
		Note  *string
		cache int `avro:"-"`
	}
)

var bid = Bid{104857, 731942, 4823100, "channel-17", "https://example.com/item/104857", 1798761600000, "some further text"}

func roundTrip[T any](t *testing.T, values ...T) {
	t.Helper()
	c := must(For[T]())
	other, err := goavro.NewCodec(c.Schema())
	if err != nil {
		t.Fatalf("%s: %v", c.Schema(), err)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, v := range values {
		data := must(c.Append([]byte("<"), &v))[1:]
		if _, rest, err := other.NativeFromBinary(data); err != nil || len(rest) > 0 {
			t.Errorf("goavro on %T: %x, %v", v, rest, err)
		}
		for _, tail := range []string{"", ">"} {
			var got T
			if rest, err := c.Decode(append(data, tail...), &got); err != nil || string(rest) != tail || !reflect.DeepEqual(got, v) {
				t.Errorf("%#v came back as %#v, %q, %v", v, got, rest, err)
			}
		}
		for range min(200, 20*len(data)) {
			damaged := bytes.Clone(data)
			damaged[rng.IntN(len(data))] = byte(rng.Uint32())
			if _, err := c.Decode(damaged, new(T)); err != nil && strings.Contains(err.Error(), "panic") {
				t.Errorf("%T on %x: %v", v, damaged, err)
			}
		}
	}
}

func TestRoundTrip(t *testing.T) {
	type long struct{ N int }
	times := []time.Time{{}, time.Date(1901, 2, 3, 4, 5, 6, 7000, time.UTC), time.Date(9999, 2, 3, 4, 5, 6, 7000, time.UTC)}
	roundTrip(t, bid, Bid{})
	roundTrip(t, "", "a", strings.Repeat("x", 63), strings.Repeat("x", 64))
	roundTrip[int64](t, 0, -1, math.MinInt64, math.MaxInt64)
	roundTrip[uint64](t, math.MaxUint64)
	roundTrip(t, times...)
	roundTrip(t, times)
	roundTrip(t, struct{}{})
	roundTrip(t, long{1})
	roundTrip(t, nil, new(serial(math.MaxUint64)))
	roundTrip(t, []json.Number{"1.50"})
	roundTrip(t, []net.IP{{1, 2, 3, 4}})
	roundTrip(t, map[shout]shout{"a": "b", "": "c"}, map[shout]shout{})
	roundTrip(t, Result[map[string]bool, []map[string]time.Duration]{map[string]bool{"a": true, "b": false}, []map[string]time.Duration{{"c": -1}, {}}})
	roundTrip(t, Result[Result[string, int64], Result[string, time.Duration]]{Value: Result[string, time.Duration]{"a", time.Hour}})
	roundTrip(t, Result[Result[*int, int], Result[int, *int]]{})
	roundTrip(t, rich{base{1}, []string{"a"}, map[string]*string{"a": nil, "b": new("c")}, []byte{1}, new(""), 0})
	roundTrip(t, Tree{"a", []Tree{leaf("b", nil)}, new(leaf("c", nil)), map[string]Link{"d": {leaf("e", nil)}}})
}

func leaf(name string, next *Tree) Tree { return Tree{name, []Tree{}, next, map[string]Link{}} }

// A map that could be written to before a crash must be writable after it.
func TestNilComesBackEmpty(t *testing.T) {
	var got Result[rich, *[]int]
	must(must(For[Result[rich, *[]int]]()).Decode(encode(Result[rich, *[]int]{Value: new([]int)}), &got))
	if got.Key.Tags == nil || got.Key.Attrs == nil || got.Key.Blob == nil || got.Value == nil {
		t.Errorf("got %#v", got)
	}
}

// Otherwise one tuple could stop the task that reads it for good.
func TestWhatIsWrittenCanBeRead(t *testing.T) {
	trees, chain := must(For[Tree]()), new(Tree)
	for range maxDepth {
		chain = &Tree{Next: chain}
		checkReadable(t, trees, *chain)
	}
	for _, n := range []int{4096, 4097, 1 << 17} {
		checkReadable(t, must(For[[]struct{}]()), make([]struct{}, n))
	}
}

func checkReadable[T any](t *testing.T, c *Codec[T], v T) {
	t.Helper()
	if data, err := c.Append(nil, &v); err == nil {
		if _, err := c.Decode(data, &v); err != nil {
			t.Fatalf("%T in %d bytes: %.100v", v, len(data), err)
		}
	}
}

func TestSchema(t *testing.T) {
	want := `{"type":"record","name":"Result_string_Time","fields":[{"name":"Key","type":"string","default":""},` +
		`{"name":"Value","type":{"type":"long","logicalType":"timestamp-micros"},"default":-62135596800000000}]}`
	if got := must(For[Result[string, time.Time]]()).Schema(); got != want {
		t.Errorf("got %s", got)
	}
	for _, schema := range []string{`"int"`, want, must(For[Bid]()).Schema()} {
		canonical := strings.Replace(schema, `{"type":"long","logicalType":"timestamp-micros"}`, `"long"`, 1)
		if got, want := must(Fingerprint(schema)), must(goavro.NewCodec(canonical)).Rabin; got != want {
			t.Errorf("%s: fingerprint %x, goavro has %x", schema, got, want)
		}
	}
}

func TestRefusedTypes(t *testing.T) {
	type nest []nest
	wantErrors(t, map[string]error{
		".Value[].Key: type chan int":  second(For[Result[int, []Result[chan int, int]]]()),
		".F: type func()":              second(For[struct{ F func() }]()),
		".V: type interface":           second(For[struct{ V any }]()),
		"complex128":                   second(For[complex128]()),
		".M: an Avro map has string":   second(For[struct{ M map[int]int }]()),
		".N.neg: an unexported":        second(For[struct{ N *big.Int }]()),
		"contains itself":              second(For[nest]()),
		"two kinds of nil":             second(For[**int]()),
		".Time: an embedded time.Time": second(For[struct{ time.Time }]()),
		".Bid: an embedded *avro.Bid":  second(For[struct{ *Bid }]()),
		`"Größe" is not an Avro name`:  second(For[struct{ Größe int }]()),
		"two fields are named ID": second(For[struct {
			base
			ID string
		}]()),
		`unknown tag option "date"`: second(For[struct {
			T time.Time `avro:",date"`
		}]()),
	})
}

func TestRefusedValues(t *testing.T) {
	cycle := &Tree{}
	cycle.Next, cycle.Children = cycle, []Tree{{Next: cycle}}
	trees, far := must(For[Tree]()), time.Unix(1e15, 0)
	trees.Clone(cycle)
	huge := binary.AppendVarint(nil, math.MaxInt32)
	deep := bytes.Repeat([]byte{0, 2}, 1e6)
	for name, err := range map[string]error{
		"cycle":          second(trees.Append(nil, cycle)),
		"far time":       second(must(For[time.Time]()).Append(nil, &far)),
		"far times":      second(must(For[[]time.Time]()).Append(nil, &[]time.Time{far})),
		"narrow":         second(must(For[int8]()).Decode(encode(128), new(int8))),
		"unsigned":       second(must(For[uint32]()).Decode(encode(-1), new(uint32))),
		"length":         second(must(For[[]byte]()).Decode(huge, new([]byte))),
		"negative":       second(must(For[string]()).Decode([]byte{1, 0}, new(string))),
		"count":          second(must(For[[]int]()).Decode(huge, new([]int))),
		"least count":    second(must(For[[]int]()).Decode(append(encode(math.MinInt64), 2, 2, 0), new([]int))),
		"boolean":        second(must(For[bool]()).Decode([]byte{2}, new(bool))),
		"map of boolean": second(must(For[map[string]bool]()).Decode([]byte{2, 2, 'a', 2, 0}, new(map[string]bool))),
		"entries":        second(must(For[map[string]int]()).Decode(huge, new(map[string]int))),
		"parsed boolean": second(must(Parse(`"boolean"`)).Decode([]byte{2}, new(any))),
		"branch":         second(must(For[*int]()).Decode([]byte{4, 0}, new(*int))),
		"empties":        second(must(For[[]struct{}]()).Decode(huge, new([]struct{}))),
		"depth":          second(trees.Decode(deep, new(Tree))),
		"parsed count":   second(must(Parse(`{"type":"array","items":"int"}`)).Decode(huge, new(any))),
		"parsed empties": second(must(Parse(`{"type":"array","items":"null"}`)).Decode(huge, new(any))),
		"parsed depth":   second(must(Parse(trees.Schema())).Decode(deep, new(any))),
	} {
		if err == nil || len(err.Error()) > 20000 {
			t.Errorf("%s: %.200v", name, err)
		}
	}
}

func TestAnArrayMayComeInBlocks(t *testing.T) {
	var got []*string
	// Two items, then one in a block that gives its size.
	rest := must(must(For[[]*string]()).Decode([]byte{4, 2, 2, 'a', 0, 1, 6, 2, 2, 'b', 0, '>'}, &got))
	if !reflect.DeepEqual(got, []*string{new("a"), nil, new("b")}) || string(rest) != ">" {
		t.Errorf("got %v, and then %q", got, rest)
	}
}

func TestACountIsNotTakenOnTrust(t *testing.T) {
	c := must(For[[][4096]byte]())
	var got [][4096]byte
	var before, after runtime.MemStats
	damaged := append(encode(20_000), make([]byte, 20_000)...)
	runtime.ReadMemStats(&before)
	_, err := c.Decode(damaged, &got)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 8<<20 {
		t.Errorf("%d damaged bytes took %d of memory, with error %v", len(damaged), allocated, err)
	}

	want := make([][4096]byte, 100)
	for i := range want {
		want[i][i] = 1
	}
	if must(c.Decode(encode(want), &got)); !reflect.DeepEqual(got, want) {
		t.Error("a slice that grew while it was read has changed")
	}
}

func TestValuesKeepStill(t *testing.T) {
	c := must(For[rich]())
	fresh := func(s string) rich {
		return rich{base{1}, []string{s}, map[string]*string{s: &s}, []byte(s), &s, 0}
	}
	v := fresh("a")
	v.cache = 1
	kept, data := v, encode(fresh("b"))
	must(c.Decode(data, &v))
	if kept.cache = 0; !reflect.DeepEqual(kept, fresh("a")) || !reflect.DeepEqual(v, fresh("b")) {
		t.Errorf("after Decode: %+v and %+v", kept, v)
	}
	for name, copyIt := range map[string]func(*rich){"Clone": c.Clone, "Detach": c.Detach} {
		must(c.Decode(data, &v))
		original := v
		copyIt(&v)
		clear(original.Blob)
		if !bytes.Equal(data, encode(fresh("b"))) {
			t.Error("bytes alias the input")
		}
		original.Tags[0], *original.Note, *original.Attrs["b"] = "x", "x", "x"
		clear(original.Attrs)
		if !reflect.DeepEqual(v, fresh("b")) {
			t.Errorf("after %s: %+v", name, v)
		}
	}
	checkCloneLeavesInput(t, must(For[Bid]()), bid)
	checkCloneLeavesInput(t, must(For[[]map[string]*string]()), []map[string]*string{{"key": new("value")}})
	checkCloneLeavesInput(t, must(For[map[string]string]()), map[string]string{"key": "value"})
	checkCloneLeavesInput(t, must(Parse(`"bytes"`)), any([]byte("abc")))

	labels := []map[shout]int{{"a": 1}}
	detached := labels
	must(For[[]map[shout]int]()).Detach(&detached)
	if clear(labels[0]); detached[0]["a"] != 1 {
		t.Errorf("after Detach: %v", detached)
	}
}

func checkCloneLeavesInput[T any](t *testing.T, c *Codec[T], want T) {
	t.Helper()
	var got T
	data := must(c.Append(nil, &want))
	must(c.Decode(data, &got))
	c.Clone(&got)
	if clear(data); !reflect.DeepEqual(got, want) {
		t.Errorf("%#v still refers to its input", got)
	}
}

func traits[T any]() [2]bool { c := must(For[T]()); return [2]bool{c.Flat(), c.Shares()} }

func TestTraits(t *testing.T) {
	got := [][2]bool{traits[int](), traits[[2]base](), traits[Bid](), traits[time.Time](), traits[[]byte](), traits[Tree]()}
	if want := [][2]bool{{true, false}, {true, false}, {true, true}, {true, true}, {false, true}, {false, true}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFastPathDoesNotAllocate(t *testing.T) {
	c, buf := must(For[Result[Bid, time.Time]]()), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(10, func() {
		v := Result[Bid, time.Time]{Key: bid}
		must(c.Decode(must(c.Append(buf, &v)), &v))
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func benchmark[T any](b *testing.B, name string, c *Codec[T], v T, data []byte) {
	buf := make([]byte, 0, 256)
	data = append(data, buf[:16]...) // As in a frame, more follows.
	b.Run(name+"/append", func(b *testing.B) {
		for b.Loop() {
			_, _ = c.Append(buf, &v)
		}
	})
	b.Run(name+"/decode", func(b *testing.B) {
		for b.Loop() {
			_, _ = c.Decode(data, &v)
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	type older struct{ Bidder, Auction int64 }
	bids := must(For[Bid]())
	benchmark(b, "bid", bids, bid, encode(bid))
	benchmark(b, "int64", must(For[int64]()), 731942, encode(731942))
	benchmark(b, "string", must(For[string]()), "freshet", encode("freshet"))
	benchmark(b, "pointer", must(For[*Bid]()), &bid, encode(&bid))
	benchmark(b, "map", must(For[map[string]Bid]()), map[string]Bid{"a": bid}, encode(map[string]Bid{"a": bid}))
	labelled := Result[Bid, map[string]string]{bid, map[string]string{"channel": "web", "region": "north"}}
	benchmark(b, "labels", must(For[Result[Bid, map[string]string]]()), labelled, encode(labelled))
	benchmark(b, "resolved", must(must(For[older]()).Reading(bids.Schema())), older{}, encode(bid))
}
