package postgres

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
)

var timeType = reflect.TypeFor[time.Time]()

// fields are the parts of a struct that are columns, named by their db tags or else their own names.
type fields struct {
	names   []string
	indexes [][]int
}

func fieldsOf(t reflect.Type) (f fields) {
	if t.Kind() != reflect.Struct || t == timeType {
		return f
	}
	for field := range t.Fields() {
		tag := field.Tag.Get("db")
		switch inner := fieldsEmbeddedIn(field); {
		case tag == "-":
		case tag == "" && inner.names != nil:
			f.names = append(f.names, inner.names...)
			for _, index := range inner.indexes {
				f.indexes = append(f.indexes, slices.Concat(field.Index, index))
			}
		case field.IsExported():
			f.names, f.indexes = append(f.names, cmp.Or(tag, field.Name)), append(f.indexes, field.Index)
		}
	}
	return f
}

func fieldsEmbeddedIn(field reflect.StructField) fields {
	if !field.Anonymous {
		return fields{}
	}
	return fieldsOf(field.Type)
}

// cells returns a row's names, and appends its values to dst. A struct's values are views of *row.
func cells[T any](f fields, row *T, dst []reflect.Value) ([]string, []reflect.Value) {
	if r, ok := any(row).(*format.Row); ok {
		for _, v := range r.Values {
			dst = append(dst, reflect.ValueOf(v))
		}
		return r.Names, dst
	}
	v := reflect.ValueOf(row).Elem()
	for _, index := range f.indexes {
		dst = append(dst, v.FieldByIndex(index))
	}
	return f.names, dst
}

func isRow[T any]() bool { return reflect.TypeFor[T]() == reflect.TypeFor[format.Row]() }

var separators = strings.NewReplacer("_", "", " ", "", "-", "", ".", "")

// find returns the place of a name among others. Failing an exact match, UnitPrice, "Unit price" and unit_price are one.
func find(name string, among []string) (int, error) {
	at := slices.Index(among, name)
	if at >= 0 {
		return at, nil
	}
	for i, other := range among {
		if strings.EqualFold(separators.Replace(name), separators.Replace(other)) {
			if at >= 0 {
				return -1, fmt.Errorf("%q could be %q or %q", name, among[at], other)
			}
			at = i
		}
	}
	if at < 0 {
		return -1, fmt.Errorf("there is no %q among %q", name, among)
	}
	return at, nil
}
