package tuple_test

import (
	"reflect"
	"testing"

	"github.com/freshet-stream/freshet/storm/tuple"
)

func TestADetachedRowSharesNothingThatCanChange(t *testing.T) {
	codec, err := tuple.Codec("a", "b")
	if err != nil {
		t.Fatal(err)
	}
	for _, second := range []func() any{func() any { return "text" }, func() any { return []any{int64(2)} }} {
		row := tuple.Row{Names: []string{"a", "b"}, Values: []any{int64(1), second()}}
		copied := row
		codec.Detach(&copied)
		row.Values[0] = nil
		if list, ok := row.Values[1].([]any); ok {
			list[0] = nil
		}
		if want := []any{int64(1), second()}; !reflect.DeepEqual(copied.Values, want) {
			t.Errorf("got %v, want %v", copied.Values, want)
		}
	}
}
