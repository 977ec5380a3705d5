package flux

import (
	"bytes"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/partition"
	"github.com/freshet-stream/freshet/storm/flux/internal/formula"
)

// totals is the accumulator of a key.
type totals struct {
	Key   []byte // its values, packed
	Cells []cell
}

// A cell is the accumulator of a measure. Nulls count for nothing, as in SQL.
type cell struct {
	Count        int64
	Sum          formula.Sum
	Order, Value []byte // of a minimum or maximum: bytes that sort as it does, and itself, packed
}

func (c *cell) beatenBy(order []byte, function string) bool {
	sign := bytes.Compare(order, c.Order)
	return c.Count == 0 || sign < 0 && function == "min" || sign > 0 && function == "max"
}

var ordered, _ = partition.OrderedKeyFor[any]()

// aggregator takes rows that end with a value for each measure, which prepare has checked. Each result has the key's
// values and then the measures'.
func aggregator(key, names []string, measures []measure) flow.Aggregator[Row, totals, Row] {
	add := func(t *totals, r Row) {
		for i, value := range r.Values[len(r.Values)-len(measures):] {
			c, m := &t.Cells[i], &measures[i]
			switch {
			case value == nil && m.argument != nil:
				continue
			case m.adds():
				c.Sum.Add(value)
			case m.function != "count":
				if order := ordered.Append(nil, new(value)); c.beatenBy(order, m.function) {
					c.Order = order
					c.Value, _ = formula.Pack(nil, value)
				}
			}
			c.Count++
		}
	}
	return flow.Aggregator[Row, totals, Row]{
		Commutative: true,
		Add:         add,
		Start: func(r Row) totals {
			t := totals{Cells: make([]cell, len(measures))}
			for _, name := range key {
				value, _ := r.Get(name)
				t.Key, _ = formula.Pack(t.Key, value) // the row has a codec, or was made of values that have one
			}
			add(&t, r)
			return t
		},
		Merge: func(t *totals, later totals) {
			for i, other := range later.Cells {
				c := &t.Cells[i]
				if other.Count > 0 && c.beatenBy(other.Order, measures[i].function) {
					c.Order, c.Value = other.Order, other.Value
				}
				c.Sum.Merge(other.Sum)
				c.Count += other.Count
			}
		},
		Result: func(t totals) Row {
			values := formula.Unpack(t.Key, make([]any, 0, len(names)))
			for i := range t.Cells {
				values = append(values, t.Cells[i].result(measures[i].function))
			}
			return Row{Names: names, Values: values}
		},
	}
}

func (c *cell) result(function string) any {
	switch {
	case function == "count":
		return c.Count
	case c.Count == 0:
		return nil
	case function == "sum":
		return c.Sum.Total()
	case function == "avg":
		return c.Sum.Mean(c.Count)
	}
	return formula.Unpack(c.Value, nil)[0]
}
