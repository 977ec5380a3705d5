package formula

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/freshet-stream/freshet/storm/tuple"
)

func TestEval(t *testing.T) {
	row := tuple.Row{Names: []string{"count", "unit price", "big", "exact"}, Values: []any{int64(3), 0.1, int64(math.MaxInt64), json.Number("12.50")}}
	for text, want := range map[string]any{
		`count * $env["unit price"]`: 0.3, "100.1 - 100": 0.1, "0.3 / 0.1": 3.0, "exact * 2": 25.0, "exact": json.Number("12.50"),
		"count([1, 2, 5], # < count)": int64(2), `let s = "a"; s + "b"`: "ab", "absent ?? 1": int64(1), `split("a b", " ")`: []any{"a", "b"},
		"1e300 * 10": 1e301, "big + 1": nil, "big * 2": nil, "count / 0": nil, "absent == 1": nil,
	} {
		f, errs := Compile(text, nil)
		if errs != nil {
			t.Fatalf("%s: %v", text, errs)
		}
		if got, err := f.Eval(row); !reflect.DeepEqual(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s is %#v, %v; want %#v", text, got, err, want)
		}
	}
}

func TestSumIsExactHoweverItIsSplit(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var parts [3]Sum
		want := decimal.Zero
		for range 20 {
			v := []any{rng.Int64(), -rng.Int64(), float64(rng.IntN(1e6)) / 100, rng.NormFloat64(), json.Number("0.000000000000000000001")}[rng.IntN(5)]
			parts[rng.IntN(3)].Add(v)
			want = want.Add(mustDecimal(v))
		}
		parts[0].Merge(parts[1])
		if parts[0].Merge(parts[2]); !parts[0].exact().Equal(want) {
			t.Fatalf("got %s, want %s", parts[0].exact(), want)
		}
	}
}
