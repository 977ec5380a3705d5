package parquet

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"
	"unsafe"

	pq "github.com/parquet-go/parquet-go"

	"github.com/freshet-stream/freshet/connectors/format/internal/fields"
)

// shredder spreads Go values over Parquet's columns. The library's own knows only its own tags, and no Row.
type shredder struct {
	columns [][]pq.Value
	bytes   int // about how much the columns hold
}

// shred adds v at the given repetition and definition levels.
type shred func(v reflect.Value, rep, def int) error

// group is a pq.Group that keeps its fields in order, where that one sorts them by name.
type group struct {
	pq.Group
	names []string
}

func (g group) Fields() []pq.Field {
	all := g.Group.Fields()
	slices.SortFunc(all, func(a, b pq.Field) int { return slices.Index(g.names, a.Name()) - slices.Index(g.names, b.Name()) })
	return all
}

// group compiles some fields. lists is how many lists and maps enclose them.
func (s *shredder) group(columns []fields.Field, lists, depth int) (pq.Node, []shred, error) {
	g, parts := group{Group: pq.Group{}}, []shred(nil)
	for _, c := range columns {
		node, part, err := s.compile(c.Type, lists, depth+1)
		if err != nil {
			if depth == 0 {
				err = fmt.Errorf("column %q: %w", c.Name, err)
			}
			return nil, nil, err
		}
		g.Group[c.Name], g.names, parts = node, append(g.names, c.Name), append(parts, part)
	}
	return g, parts, nil
}

// absent records a null or an empty list in each column of a node.
func (s *shredder) absent(from, to, rep, def int) error {
	for i := from; i < to; i++ {
		s.columns[i] = append(s.columns[i], pq.NullValue().Level(rep, def, i))
	}
	return nil
}

func (s *shredder) compile(t reflect.Type, lists, depth int) (pq.Node, shred, error) {
	if depth > maxDepth {
		return nil, nil, fmt.Errorf("the type contains itself, or nests more than %d deep", maxDepth)
	}
	from := len(s.columns)
	if node, value := leafOf(t); node != nil {
		s.columns = append(s.columns, nil)
		return node, func(v reflect.Value, rep, def int) error {
			x, err := value(v)
			if s.bytes += 8; x.Kind() == pq.ByteArray {
				s.bytes += len(x.ByteArray())
			}
			s.columns[from] = append(s.columns[from], x.Level(rep, def, from))
			return err
		}, nil
	}
	switch k := t.Kind(); {
	case k == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		node, elem, err := s.compile(t.Elem(), lists, depth+1)
		to := len(s.columns)
		return pq.Optional(node), func(v reflect.Value, rep, def int) error {
			// A Row's values are in interfaces, whose IsNil and Elem do the same.
			if v.IsNil() {
				return s.absent(from, to, rep, def)
			}
			return elem(v.Elem(), rep, def+1)
		}, err
	case k == reflect.Struct:
		columns, err := fields.Of(t, "parquet")
		if err != nil {
			return nil, nil, err
		}
		node, parts, err := s.group(columns, lists, depth)
		return node, func(v reflect.Value, rep, def int) (err error) {
			for i := 0; i < len(parts) && err == nil; i++ {
				err = parts[i](v.FieldByIndex(columns[i].Index), rep, def)
			}
			return err
		}, err
	case k == reflect.Slice:
		node, elem, err := s.compile(t.Elem(), lists+1, depth+1)
		if err != nil {
			return nil, nil, err
		}
		to := len(s.columns)
		return pq.List(node), func(v reflect.Value, rep, def int) (err error) {
			if v.Len() == 0 {
				return s.absent(from, to, rep, def)
			}
			for i := 0; i < v.Len() && err == nil; i, rep = i+1, lists+1 {
				err = elem(v.Index(i), rep, def+1)
			}
			return err
		}, nil
	case k == reflect.Map && t.Key().Kind() == reflect.String:
		keyNode, key, _ := s.compile(t.Key(), lists+1, depth)
		node, elem, err := s.compile(t.Elem(), lists+1, depth+1)
		if err != nil {
			return nil, nil, err
		}
		to := len(s.columns)
		return pq.Map(keyNode, node), func(v reflect.Value, rep, def int) (err error) {
			if v.Len() == 0 {
				return s.absent(from, to, rep, def)
			}
			for it := v.MapRange(); err == nil && it.Next(); rep = lists + 1 {
				err = errors.Join(key(it.Key(), rep, def+1), elem(it.Value(), rep, def+1))
			}
			return err
		}, nil
	}
	return nil, nil, fmt.Errorf("%v cannot be stored in Parquet", t)
}

// leafOf gives the column for a type that fits in one, or nil.
func leafOf(t reflect.Type) (pq.Node, func(reflect.Value) (pq.Value, error)) {
	switch k, zero := t.Kind(), reflect.Zero(t); {
	case t == fields.Time:
		return pq.Timestamp(pq.Microsecond), func(v reflect.Value) (pq.Value, error) {
			when, _ := reflect.TypeAssert[time.Time](v)
			return pq.Int64Value(when.UnixMicro()), nil
		}
	case k != reflect.Pointer && k != reflect.Interface && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return pq.String(), func(v reflect.Value) (pq.Value, error) {
			text, err := v.Interface().(encoding.TextMarshaler).MarshalText()
			return pq.ByteArrayValue(text), err
		}
	case k == reflect.String:
		return pq.String(), func(v reflect.Value) (pq.Value, error) {
			text := v.String()
			if !utf8.ValidString(text) {
				return pq.Value{}, errors.New("the text is not UTF-8")
			}
			return pq.ByteArrayValue(unsafe.Slice(unsafe.StringData(text), len(text))), nil
		}
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return pq.Leaf(pq.ByteArrayType), func(v reflect.Value) (pq.Value, error) { return pq.ByteArrayValue(bytes.Clone(v.Bytes())), nil }
	case k == reflect.Bool:
		return pq.Leaf(pq.BooleanType), func(v reflect.Value) (pq.Value, error) { return pq.BooleanValue(v.Bool()), nil }
	case k == reflect.Float32:
		return pq.Leaf(pq.FloatType), func(v reflect.Value) (pq.Value, error) { return pq.FloatValue(float32(v.Float())), nil }
	case k == reflect.Float64:
		return pq.Leaf(pq.DoubleType), func(v reflect.Value) (pq.Value, error) { return pq.DoubleValue(v.Float()), nil }
	case zero.CanInt():
		return pq.Int(t.Bits()), func(v reflect.Value) (pq.Value, error) { return integer(v.Int(), t), nil }
	case zero.CanUint():
		return pq.Uint(t.Bits()), func(v reflect.Value) (pq.Value, error) { return integer(int64(v.Uint()), t), nil }
	}
	return nil, nil
}

func integer(n int64, t reflect.Type) pq.Value {
	if t.Bits() < 64 {
		return pq.Int32Value(int32(n))
	}
	return pq.Int64Value(n)
}
