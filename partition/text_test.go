package partition_test

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/partition"
)

// shows checks a key's text in both encodings, and that the text finds the key again.
func shows[K any](t *testing.T, key K, want string) {
	t.Helper()
	canonical, _ := partition.KeyFor[K]()
	ordered, _ := partition.OrderedKeyFor[K]()
	for _, codec := range []*partition.Key[K]{canonical, ordered} {
		if got := string(partition.JSON(codec.Type(), codec.Append(nil, &key))); got != want && codec.Type() != "ordered any" {
			t.Errorf("%s: shown as %s, want %s", codec.Type(), got, want)
		}
	}
	keys, err := partition.Parse(canonical.Type(), want)
	if !slices.ContainsFunc(keys, func(k []byte) bool { return bytes.Equal(k, canonical.Append(nil, &key)) }) {
		t.Errorf("%s: %s is read as %x, %v", canonical.Type(), want, keys, err)
	}
}

func TestKeysAsText(t *testing.T) {
	type wide struct {
		Name string
		At   time.Time
		Tags []int32
		Opt  *bool
		In   struct{ X, Y float64 }
	}
	at := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
	shows(t, "Köln", `"Köln"`)
	shows(t, "12345678", `"12345678"`)
	shows(t, "", `""`)
	shows(t, -7, `-7`)
	shows(t, int64(math.MaxInt64), `9223372036854775807`)
	shows(t, uint64(math.MaxUint64), `18446744073709551615`)
	shows(t, 2.5, `2.5`)
	shows(t, 2.0, `2`)
	shows(t, true, `true`)
	shows(t, at, `"2030-01-02T03:04:05.000000006Z"`)
	shows(t, (*int)(nil), `null`)
	shows(t, new(3), `3`)
	shows(t, new("x"), `"x"`)
	shows(t, struct{}{}, `[]`)
	shows[any](t, 42, `42`)
	shows[any](t, []any{"a", -1}, `["a",-1]`)
	shows(t, wide{"a\x00b", at, []int32{1, 2}, nil, struct{ X, Y float64 }{1, 0.5}}, `["a\u0000b","2030-01-02T03:04:05.000000006Z",[1,2],null,[1,0.5]]`)
	if shown := partition.JSON("string", []byte{0xff, 0xfe, 1}); shown != nil {
		t.Errorf("bytes that are no text are shown as %s", shown)
	}
	for keyType, text := range map[string]string{"long": "1.5", "boolean": "yes", "time": "noon", "(string,long)": `["a"]`, "[long]": `["a"]`} {
		if _, err := partition.Parse(keyType, text); err == nil {
			t.Errorf("%s passes for a %s", text, keyType)
		}
	}
}
