package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/format/internal/fields"
	"github.com/freshet-stream/freshet/connectors/format/internal/spelling"
)

// Row is a row whose columns are known only at run time.
//
// Readers give values of these types: nil, bool, int64, float64, string, time.Time, json.Number for a number that the
// other two would round, []byte from binary formats, and []any and map[string]any of the same.
type Row struct {
	Names  []string // shared between rows, so never changed in place
	Values []any    // one for each name
}

// Get gives the value in the named column, and whether there is such a column.
func (r Row) Get(name string) (any, bool) {
	if i := slices.Index(r.Names, name); i >= 0 && i < len(r.Values) {
		return r.Values[i], true
	}
	return nil, false
}

func (r Row) check() error {
	if len(r.Names) != len(r.Values) {
		return fmt.Errorf("the row has %d names and %d values", len(r.Names), len(r.Values))
	}
	return nil
}

// Type is the type of a declared [Column]. Every column may also hold nil.
type Type string

// The types of columns, with the Go types of their values.
const (
	String Type = "string" // string
	Int    Type = "int"    // int64
	Float  Type = "float"  // float64
	Bool   Type = "bool"   // bool
	Time   Type = "time"   // time.Time
)

var goTypes = map[Type]reflect.Type{
	String: reflect.TypeFor[string](), Int: reflect.TypeFor[int64](), Float: reflect.TypeFor[float64](),
	Bool: reflect.TypeFor[bool](), Time: fields.Time,
}

// Column declares one column of a [Row].
type Column struct {
	Name     string
	Type     Type
	Optional bool // input need not have the column, and then its values are nil
}

// Layout gives rows a declared set of columns. Formats outside this package use it as [Columns] does.
type Layout struct {
	columns []Column
	names   []string
	fields  []fields.Field
	style   spelling.Style

	// Rows mostly have the names of the row before, so the last match is kept.
	matched []string
	at      []int
}

// NewLayout checks the columns. The result is for one goroutine.
func NewLayout(columns ...Column) (*Layout, error) {
	l := &Layout{columns: slices.Clone(columns), style: spelling.Style{AssumePoint: true}}
	for _, c := range columns {
		switch {
		case c.Name == "":
			return nil, errors.New("a declared column has no name")
		case slices.Contains(l.names, c.Name):
			return nil, fmt.Errorf("column %q is declared twice", c.Name)
		case goTypes[c.Type] == nil:
			return nil, fmt.Errorf("column %q has type %q, which is not string, int, float, bool or time", c.Name, c.Type)
		}
		l.names = append(l.names, c.Name)
		l.fields = append(l.fields, fields.Field{Name: c.Name, Type: goTypes[c.Type], Optional: c.Optional})
	}
	l.names = slices.Clip(l.names)
	return l, nil
}

// layoutFor gives the layout that the settings declare for T, or nil if they declare none.
func layoutFor[T any](s settings) (*Layout, error) {
	if len(s.columns) == 0 {
		return nil, nil
	}
	if !isRow[T]() {
		return nil, fmt.Errorf("the setting Columns is for format.Row, not %v", reflect.TypeFor[T]())
	}
	l, err := NewLayout(s.columns...)
	if err == nil {
		l.style = s.style
		l.style.AssumePoint = true
	}
	return l, err
}

func isRow[T any]() bool { return reflect.TypeFor[T]() == reflect.TypeFor[Row]() }

// Fit gives a new row with the declared columns of r, each converted to its type. A value that would lose something
// by that is an error.
func (l *Layout) Fit(r Row) (Row, error) {
	if err := r.check(); err != nil {
		return Row{}, err
	}
	if err := l.match(r.Names); err != nil {
		return Row{}, err
	}
	out := Row{l.names, make([]any, len(l.at))}
	for i, at := range l.at {
		if at < 0 {
			continue
		}
		var err error
		if out.Values[i], err = convert(&l.style, l.columns[i].Type, r.Values[at]); err != nil {
			return Row{}, fmt.Errorf("column %q: %w", l.names[i], err)
		}
	}
	return out, nil
}

func (l *Layout) match(names []string) error {
	if l.at != nil && slices.Equal(names, l.matched) {
		return nil
	}
	at, missing, err := fields.Match(l.fields, names)
	if err != nil {
		return err
	}
	if missing != nil {
		return fmt.Errorf("there is no column %q, and it is not declared optional", missing[0])
	}
	l.matched, l.at = names, at
	return nil
}

func convert(st *spelling.Style, t Type, v any) (any, error) {
	if v == nil || reflect.TypeOf(v) == goTypes[t] {
		return v, nil
	}
	if s, ok := v.(string); ok {
		return parseValue(st, t, strings.TrimSpace(s))
	}
	text, err := appendPlain(nil, v, &spelling.Style{})
	if err != nil {
		return nil, err
	}
	if t == String {
		return string(text), nil
	}
	// A number that came as a number has a decimal point, whatever the text around it has.
	exact := spelling.Style{Mark: spelling.Point, Layout: st.Layout}
	if t == Time && st.Layout == "" {
		return nil, fmt.Errorf("%s is not a time; see TimeLayout", spelling.Quote(string(text)))
	}
	return parseValue(&exact, t, string(text))
}

// parseValue reads text as a value of any type but String.
func parseValue(st *spelling.Style, t Type, s string) (any, error) {
	switch {
	case spelling.Missing(s):
		return nil, nil
	case t == Int:
		return st.Int(s, 64)
	case t == Float:
		return st.Float(s)
	case t == Bool:
		return spelling.Bool(s)
	}
	return st.Time(s)
}

// appendPlain writes a value of a Row as bare text. Nested values become JSON.
func appendPlain(dst []byte, v any, st *spelling.Style) ([]byte, error) {
	switch v := v.(type) {
	case nil:
		return dst, nil
	case string:
		return append(dst, v...), nil
	case json.Number:
		return append(dst, v...), nil
	case float64:
		return appendFloat(dst, v, 64)
	case time.Time:
		return st.AppendTime(dst, v), nil
	}
	return appendJSONValue(dst, v, 0)
}

func appendFloat(dst []byte, f float64, bits int) ([]byte, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return dst, fmt.Errorf("%v is not a finite number", f)
	}
	style := byte('f')
	if abs := math.Abs(f); abs != 0 && (abs < 1e-6 || abs >= 1e21) {
		style = 'e'
	}
	return strconv.AppendFloat(dst, f, style, -1, bits), nil
}
