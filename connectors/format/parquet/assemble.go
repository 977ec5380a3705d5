package parquet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	pqformat "github.com/parquet-go/parquet-go/format"
)

// maxRowValues bounds a row, since a few bytes of a page can stand for any number of nulls.
const maxRowValues = 1 << 22

// assembler gathers rows from Parquet's columns, as the values of a Row. The library's own reader would fill a missing
// column with zeros and convert types without a word.
type assembler struct {
	leaves []*leaf
	values int   // in the present row
	fault  error // of the file
	flaw   error // of the present row
}

type leaf struct {
	index   int
	convert func(pq.Value) any
	source  pq.ColumnChunkValueReader
	buf     [256]pq.Value
	ready   []pq.Value
}

type node struct {
	*pq.Column
	children []*node
	leaves   []*leaf
}

func (a *assembler) compile(c *pq.Column) (*node, error) {
	if c.Depth() > 2*maxDepth+1 { // a list takes two levels
		return nil, fmt.Errorf("the schema nests more than %d deep", maxDepth)
	}
	n, from := &node{Column: c}, len(a.leaves)
	if c.Leaf() {
		convert := a.converter(c.Type())
		if convert == nil {
			return nil, fmt.Errorf("its type %v is not supported", c.Type())
		}
		a.leaves = append(a.leaves, &leaf{index: c.Index(), convert: convert})
	}
	for _, sub := range c.Columns() {
		child, err := a.compile(sub)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, child)
	}
	if n.leaves = a.leaves[from:]; len(n.leaves) == 0 {
		return nil, errors.New("it is a group with no columns")
	}
	return n, nil
}

// peek gives a column's next value, or at its end one with levels of 0.
func (a *assembler) peek(l *leaf) pq.Value {
	if len(l.ready) == 0 && a.fault == nil {
		n, err := l.source.ReadValues(l.buf[:])
		if l.ready = l.buf[:n]; !errors.Is(err, io.EOF) {
			a.fault = err
		}
	}
	if len(l.ready) == 0 || a.fault != nil {
		return pq.Value{}
	}
	return l.ready[0]
}

func (a *assembler) take(l *leaf) (pq.Value, bool) {
	v := a.peek(l)
	if a.values++; a.values > maxRowValues {
		a.fault = fmt.Errorf("a row has more than the limit of %d values", maxRowValues)
	} else if len(l.ready) == 0 {
		a.fault = cmp.Or(a.fault, errors.New("a column ends before its row group does"))
	} else {
		l.ready = l.ready[1:]
	}
	return v, a.fault == nil
}

func (a *assembler) read(n *node) any {
	first := n.leaves[0]
	if a.peek(first).DefinitionLevel() < n.MaxDefinitionLevel() {
		for _, l := range n.leaves {
			a.take(l)
		}
		if n.Repeated() {
			return []any{}
		}
		return nil
	}
	if !n.Repeated() {
		return a.readOne(n)
	}
	list := []any{a.readOne(n)}
	for a.peek(first).RepetitionLevel() >= n.MaxRepetitionLevel() {
		list = append(list, a.readOne(n))
	}
	return list
}

func (a *assembler) readOne(n *node) any {
	if n.Leaf() {
		if v, ok := a.take(n.leaves[0]); ok {
			return n.leaves[0].convert(v)
		}
		return nil
	}
	if inner := n.children[0]; len(n.children) == 1 && inner.Repeated() {
		switch logical(n.Type()).(type) {
		case *pqformat.ListType:
			list := a.read(inner).([]any)
			// In files of an older layout the repeated group is itself the element.
			if len(inner.children) == 1 && inner.Name() != "array" && inner.Name() != n.Name()+"_tuple" {
				for i, wrapper := range list {
					list[i] = wrapper.(map[string]any)[inner.children[0].Name()]
				}
			}
			return list
		case *pqformat.MapType:
			object := map[string]any{}
			for _, item := range a.read(inner).([]any) {
				pair := item.(map[string]any)
				object[fmt.Sprint(pair[inner.children[0].Name()])] = pair[inner.children[len(inner.children)-1].Name()]
			}
			return object
		}
	}
	object := make(map[string]any, len(n.children))
	for _, child := range n.children {
		object[child.Name()] = a.read(child)
	}
	return object
}

func logical(t pq.Type) any {
	if l := t.LogicalType(); l != nil {
		return l.Value
	}
	return nil
}

// converter gives the meaning of a column's values, or nil if we do not know it.
func (a *assembler) converter(t pq.Type) func(pq.Value) any {
	switch l := logical(t).(type) {
	case *pqformat.StringType, *pqformat.EnumType, *pqformat.JsonType:
		return func(v pq.Value) any {
			if !utf8.Valid(v.ByteArray()) {
				a.flaw = errors.New("the text is not UTF-8")
			}
			return string(v.ByteArray())
		}
	case *pqformat.UUIDType:
		return func(v pq.Value) any {
			b := v.ByteArray()
			return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		}
	case *pqformat.DateType:
		return func(v pq.Value) any { return time.Unix(signed(v)*86400, 0).UTC() }
	case *pqformat.TimestampType:
		unit := l.Unit.Value.Duration()
		perSecond := int64(time.Second / unit)
		return func(v pq.Value) any { return time.Unix(v.Int64()/perSecond, v.Int64()%perSecond*int64(unit)).UTC() }
	case *pqformat.TimeType:
		unit := l.Unit.Value.Duration()
		return func(v pq.Value) any {
			return time.Time{}.Add(time.Duration(signed(v)) * unit).Format("15:04:05.999999999")
		}
	case *pqformat.DecimalType:
		if l.Scale < 0 || l.Scale > 1000 {
			return nil
		}
		return decimal(int(l.Scale))
	case *pqformat.IntType:
		if !l.IsSigned {
			return unsigned
		}
	case nil, *pqformat.NullType, *pqformat.BsonType, *pqformat.GeometryType, *pqformat.GeographyType:
	default:
		return nil
	}
	return physical
}

func physical(v pq.Value) any {
	switch v.Kind() {
	case pq.Boolean:
		return v.Boolean()
	case pq.Int32, pq.Int64:
		return signed(v)
	case pq.Int96:
		return legacyTime(v.Int96())
	case pq.Float:
		return float64(v.Float())
	case pq.Double:
		return v.Double()
	default:
		return bytes.Clone(v.ByteArray())
	}
}

func signed(v pq.Value) int64 {
	if v.Kind() == pq.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func unsigned(v pq.Value) any {
	switch {
	case v.Kind() == pq.Int32:
		return int64(v.Uint32())
	case v.Uint64() > math.MaxInt64:
		return json.Number(strconv.FormatUint(v.Uint64(), 10))
	}
	return v.Int64()
}

// legacyTime reads the timestamps of Spark and Hive: nanoseconds, then a Julian day.
func legacyTime(n deprecated.Int96) time.Time {
	const julian1970 = 2440588
	return time.Unix((int64(n[2])-julian1970)*86400, int64(n[1])<<32|int64(n[0])).UTC()
}

func decimal(scale int) func(pq.Value) any {
	denominator := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return func(v pq.Value) any {
		n := new(big.Int)
		if k := v.Kind(); k == pq.Int32 || k == pq.Int64 {
			n.SetInt64(signed(v))
		} else if b := v.ByteArray(); n.SetBytes(b).BitLen() == 8*len(b) && len(b) > 0 { // two's complement
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
		}
		return json.Number(new(big.Rat).SetFrac(n, denominator).FloatString(scale))
	}
}
