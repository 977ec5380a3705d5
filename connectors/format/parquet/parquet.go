// Package parquet reads and writes Apache Parquet files, on parquet-go.
package parquet

import (
	"fmt"
	"reflect"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/internal/fields"
)

// Format is Parquet with rows of type T: a struct whose columns are named by its parquet, csv, json or avro tags or
// else by its fields, or a [format.Row]. Only a Row takes columns, and needs them to be written.
//
// Pointers are nullable columns, and slices, maps and structs nest. Times are stored as microseconds in UTC.
// A column tagged `parquet:"name,optional"` may be absent from a file that is read.
func Format[T any](columns ...format.Column) format.Stream[T] { return stream[T]{columns} }

type stream[T any] struct{ columns []format.Column }

func (stream[T]) Traits() format.Traits {
	return format.Traits{Extension: ".parquet", Split: true}
}

// shape gives the columns of T, which are none for an undeclared Row, and a layout if they are declared.
func (s stream[T]) shape() (columns []fields.Field, layout *format.Layout, err error) {
	t := reflect.TypeFor[T]()
	switch isRow := t == reflect.TypeFor[format.Row](); {
	case isRow && len(s.columns) > 0:
		for _, c := range s.columns {
			columns = append(columns, fields.Field{Name: c.Name, Type: nullable[c.Type], Optional: c.Optional})
		}
		layout, err = format.NewLayout(s.columns...)
	case len(s.columns) > 0:
		err = fmt.Errorf("columns are declared for format.Row, not %v", t)
	case !isRow:
		columns, err = fields.Of(t, "parquet")
	}
	return columns, layout, err
}

var nullable = map[format.Type]reflect.Type{
	format.String: reflect.TypeFor[*string](), format.Int: reflect.TypeFor[*int64](),
	format.Float: reflect.TypeFor[*float64](), format.Bool: reflect.TypeFor[*bool](),
	format.Time: reflect.PointerTo(fields.Time),
}

// maxDepth bounds the nesting of a schema, and so refuses a type that contains itself.
const maxDepth = 64
