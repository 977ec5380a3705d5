package formula

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/shopspring/decimal"
)

// A Sum adds numbers exactly, taking each float as the shortest decimal that stands for it. So 0.1 and 0.2 make 0.3,
// and the order of the numbers cannot matter. It is kept in state.
type Sum struct {
	Units int64
	Scale int32
	Rest  string // what did not fit in Units, as a decimal
	// What kinds of number it has had, other than integers.
	Floats, Decimals bool
}

// maxDigits is past the range of a float, and keeps a number like 1e999999999 from being written out.
const maxDigits = 400

func toDecimal(v any) (decimal.Decimal, error) {
	switch v := v.(type) {
	case int64:
		return decimal.NewFromInt(v), nil
	case int:
		return decimal.NewFromInt(int64(v)), nil
	case float64:
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			return decimal.NewFromFloat(v), nil
		}
	case json.Number:
		if len(v) <= maxDigits {
			if d, err := decimal.NewFromString(string(v)); err == nil && -maxDigits <= d.Exponent() && d.Exponent() <= maxDigits {
				return d, nil
			}
		}
	case string:
		return decimal.Zero, fmt.Errorf("%.40q is text; declare its column as int or float", v)
	}
	return decimal.Zero, fmt.Errorf("%.40s is not a number that can be added", fmt.Sprint(v))
}

func mustDecimal(v any) decimal.Decimal {
	d, err := toDecimal(v)
	if err != nil {
		panic(err)
	}
	return d
}

// Addable says why a value cannot be added to a Sum, or returns nil.
func Addable(v any) error {
	if _, ok := toFixed(v); ok {
		return nil
	}
	_, err := toDecimal(v)
	return err
}

// Add takes in an Addable value.
func (s *Sum) Add(v any) {
	_, isDecimal := v.(json.Number)
	s.Floats, s.Decimals = s.Floats || isFloat(v), s.Decimals || isDecimal
	if n, ok := toFixed(v); ok {
		s.add(n)
	} else {
		s.spill(mustDecimal(v))
	}
}

// Merge takes in another Sum.
func (s *Sum) Merge(other Sum) {
	s.Floats, s.Decimals = s.Floats || other.Floats, s.Decimals || other.Decimals
	if s.add(fixed{other.Units, other.Scale}); other.Rest != "" {
		s.spill(other.rest())
	}
}

func (s *Sum) add(n fixed) {
	if total, ok := (fixed{s.Units, s.Scale}).plus(n); ok {
		s.Units, s.Scale = total.units, total.scale
	} else {
		s.spill(decimal.New(n.units, -n.scale))
	}
}

func (s *Sum) spill(d decimal.Decimal) { s.Rest = s.rest().Add(d).String() }

func (s *Sum) rest() decimal.Decimal {
	if s.Rest == "" {
		return decimal.Zero
	}
	return decimal.RequireFromString(s.Rest)
}

func (s *Sum) exact() decimal.Decimal { return s.rest().Add(decimal.New(s.Units, -s.Scale)) }

// Total is an int64 for integers, the nearest float64 for floats, and a json.Number for decimals or past those ranges.
func (s *Sum) Total() any {
	if s.Rest == "" && !s.Floats && !s.Decimals {
		return s.Units
	}
	if s.Rest == "" && !s.Decimals && -maxUnits < s.Units && s.Units < maxUnits {
		return fixed{s.Units, s.Scale}.float()
	}
	total := s.exact()
	if f := total.InexactFloat64(); s.Floats && !s.Decimals && !math.IsInf(f, 0) {
		return f
	}
	if !s.Floats && !s.Decimals && total.BigInt().IsInt64() {
		return total.IntPart()
	}
	return json.Number(total.String())
}

// Mean is the float nearest to the total over n.
func (s *Sum) Mean(n int64) float64 {
	total := s.exact().Rat()
	mean, _ := total.Quo(total, decimal.NewFromInt(n).Rat()).Float64()
	return mean
}
