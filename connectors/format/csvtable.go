package format

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	gojson "github.com/goccy/go-json"

	"github.com/freshet-stream/freshet/connectors/format/internal/fields"
	"github.com/freshet-stream/freshet/connectors/format/internal/spelling"
)

// kind is how a column's values are spelled in a cell.
type kind int

const (
	stringKind kind = iota
	intKind
	uintKind
	floatKind
	boolKind
	timeKind
	textKind // by the type's own MarshalText and UnmarshalText
	jsonKind
)

func kindOf(t reflect.Type) kind {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch zero, p := reflect.Zero(t), reflect.PointerTo(t); {
	case t == fields.Time:
		return timeKind
	case p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return textKind
	case t.Kind() == reflect.String:
		return stringKind
	case t.Kind() == reflect.Bool:
		return boolKind
	case zero.CanInt():
		return intKind
	case zero.CanUint():
		return uintKind
	case zero.CanFloat():
		return floatKind
	}
	return jsonKind
}

// table turns the cells of a CSV row into a T, and a T into a row.
type table[T any] struct {
	settings
	layout  *Layout        // for a Row with declared columns
	columns []fields.Field // nil for a Row whose header is yet to come
	names   []string
	kinds   []kind
	at      []int // each column's cell, or -1
	least   int   // cells that a row must have
	width   int   // cells that a row may fill
}

func newTable[T any](s settings) (t *table[T], err error) {
	t = &table[T]{settings: s}
	if t.layout, err = layoutFor[T](s); err != nil {
		return nil, err
	}
	if t.layout != nil {
		t.setColumns(t.layout.fields)
	} else if !isRow[T]() {
		columns, err := fields.Of(reflect.TypeFor[T](), "csv")
		if err != nil {
			return nil, fmt.Errorf("CSV: %w", err)
		}
		t.setColumns(columns)
	}
	return t, nil
}

func (t *table[T]) setColumns(columns []fields.Field) {
	n := len(columns)
	t.columns, t.least, t.width = columns, n, n
	t.names, t.kinds, t.at = make([]string, n), make([]kind, n), make([]int, n)
	for i, c := range columns {
		t.names[i], t.kinds[i], t.at[i] = c.Name, kindOf(c.Type), i
	}
}

// adopt gives an undeclared Row its columns. They are text, since a guess would turn the postcode 01234 into 1234.
func (t *table[T]) adopt(names []string) {
	columns := make([]fields.Field, len(names))
	for i, name := range names {
		columns[i] = fields.Field{Name: name, Type: goTypes[String]}
	}
	t.setColumns(columns)
}

func (t *table[T]) useDelimiter(d byte) {
	// Semicolons are the sign of a country that writes 1.234 for a thousand and more.
	t.delimiter, t.style.AssumePoint = d, d != ';'
}

func (t *table[T]) decode(cells []string, v *T) error {
	if len(cells) < t.least || len(cells) > t.width && filled(cells[t.width:]) > 0 {
		return fmt.Errorf("the row has %d cells where %d are expected", len(cells), t.least)
	}
	*v = *new(T)
	row, isRow := any(v).(*Row)
	if isRow {
		*row = Row{t.names, make([]any, len(t.names))}
	}
	target := reflect.ValueOf(v).Elem()
	for i, at := range t.at {
		if at < 0 {
			continue
		}
		var err error
		switch cell := cells[at]; {
		case !isRow:
			err = t.setField(target.FieldByIndex(t.columns[i].Index), t.kinds[i], cell, t.columns[i].Optional)
		case t.kinds[i] == stringKind:
			row.Values[i] = cell
		default:
			row.Values[i], err = parseValue(&t.style, t.layout.columns[i].Type, strings.TrimSpace(cell))
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", t.names[i], err)
		}
	}
	return nil
}

func (t *table[T]) setField(f reflect.Value, k kind, s string, optional bool) error {
	if k != stringKind {
		s = strings.TrimSpace(s)
	}
	if pointer := f.Kind() == reflect.Pointer; pointer || optional {
		if s == "" || k != stringKind && k != textKind && spelling.Missing(s) {
			return nil
		}
		if pointer {
			f.Set(reflect.New(f.Type().Elem()))
			f = f.Elem()
		}
	}
	if s == "" && k != stringKind && k != textKind {
		return errors.New("the cell is empty, and its field is neither a pointer nor optional")
	}
	switch k {
	case stringKind:
		f.SetString(s)
		return nil
	case intKind:
		n, err := t.style.Int(s, f.Type().Bits())
		f.SetInt(n)
		return err
	case uintKind:
		n, err := t.style.Uint(s, f.Type().Bits())
		f.SetUint(n)
		return err
	case floatKind:
		x, err := t.style.Float(s)
		if f.SetFloat(x); math.IsInf(f.Float(), 0) {
			return fmt.Errorf("%s is out of range", spelling.Quote(s))
		}
		return err
	case boolKind:
		b, err := spelling.Bool(s)
		f.SetBool(b)
		return err
	case timeKind:
		when, err := t.style.Time(s)
		*f.Addr().Interface().(*time.Time) = when
		return err
	case textKind:
		return f.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(s))
	default:
		return gojson.Unmarshal([]byte(s), f.Addr().Interface())
	}
}

// encode appends v without a line ending. With guard, a spreadsheet runs none of its text.
func (t *table[T]) encode(dst []byte, v *T, guard bool) (_ []byte, err error) {
	var values []any
	row, isRow := any(v).(*Row)
	if isRow {
		if values, err = t.arrange(*row); err != nil {
			return dst, err
		}
	}
	source, first := reflect.ValueOf(v).Elem(), len(dst)
	for i, k := range t.kinds {
		if i > 0 {
			dst = append(dst, t.delimiter)
		}
		start := len(dst)
		if isRow {
			k = valueKind(values[i])
			dst, err = appendPlain(dst, values[i], &t.style)
		} else {
			dst, err = t.appendField(dst, source.FieldByIndex(t.columns[i].Index), k)
		}
		if err != nil {
			return dst[:first], fmt.Errorf("column %q: %w", t.names[i], err)
		}
		if k == floatKind && t.style.Mark == spelling.Comma {
			if point := bytes.IndexByte(dst[start:], '.'); point >= 0 {
				dst[start+point] = ','
			}
		}
		dst = finishCell(dst, start, t.delimiter, guard && (k == stringKind || k >= textKind))
	}
	if err := checkText(dst[first:]); err != nil {
		return dst[:first], err
	}
	if len(dst)-first == len(t.kinds)-1 { // else it would pass for an empty row
		dst = append(dst, `""`...)
	}
	return dst, nil
}

func valueKind(v any) kind {
	switch v := v.(type) {
	case int64:
		return intKind
	case float64:
		return floatKind
	case gojson.Number:
		if _, err := v.Float64(); err == nil {
			return floatKind
		}
	}
	return stringKind
}

// arrange gives the values of r in the order of the columns.
func (t *table[T]) arrange(r Row) ([]any, error) {
	if t.layout != nil {
		fitted, err := t.layout.Fit(r)
		return fitted.Values, err
	}
	if err := r.check(); err != nil || slices.Equal(r.Names, t.names) {
		return r.Values, err
	}
	values := make([]any, len(t.names))
	for i, name := range r.Names {
		at := slices.Index(t.names, name)
		if at < 0 {
			return nil, fmt.Errorf("column %q is not in the header, which the first row gave; declare Columns", name)
		}
		values[at] = r.Values[i]
	}
	return values, nil
}

func (t *table[T]) appendField(dst []byte, f reflect.Value, k kind) ([]byte, error) {
	if f.Kind() == reflect.Pointer {
		if f.IsNil() {
			return dst, nil
		}
		f = f.Elem()
	}
	switch k {
	case stringKind:
		return append(dst, f.String()...), nil
	case intKind:
		return strconv.AppendInt(dst, f.Int(), 10), nil
	case uintKind:
		return strconv.AppendUint(dst, f.Uint(), 10), nil
	case floatKind:
		return appendFloat(dst, f.Float(), f.Type().Bits())
	case boolKind:
		return strconv.AppendBool(dst, f.Bool()), nil
	case timeKind:
		return t.style.AppendTime(dst, *f.Addr().Interface().(*time.Time)), nil
	case textKind:
		text, err := f.Addr().Interface().(encoding.TextMarshaler).MarshalText()
		return append(dst, text...), err
	default:
		return appendJSONValue(dst, f.Interface(), 0)
	}
}
