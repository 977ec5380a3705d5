package parquet

import (
	"errors"
	"fmt"
	"io"
	"reflect"

	pq "github.com/parquet-go/parquet-go"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/internal/fields"
)

const (
	batchBytes = 32 << 10 // of values handed to the library at once
	groupBytes = 32 << 20 // of values in a row group, which is held in memory until it is full
)

func (s stream[T]) NewWriter(dst io.Writer) (format.Writer[T], error) {
	columns, layout, err := s.shape()
	if err != nil {
		return nil, err
	}
	if columns == nil {
		return nil, errors.New("writing format.Row as Parquet needs declared columns")
	}
	w := &writer[T]{fields: columns, layout: layout}
	root, parts, err := w.group(columns, 0, 0)
	if err != nil {
		return nil, err
	}
	w.parts, w.lengths = parts, make([]int, len(w.columns))
	w.file = pq.NewGenericWriter[any](dst, pq.NewSchema("row", root), pq.Compression(&pq.Snappy))
	return w, nil
}

type writer[T any] struct {
	shredder
	fields  []fields.Field
	layout  *format.Layout
	parts   []shred
	lengths []int // of the columns before the present row
	file    *pq.GenericWriter[any]
	inGroup int
	size    int64 // of the file after the last batch
}

func (w *writer[T]) Write(v *T) error {
	for i, column := range w.columns {
		w.lengths[i] = len(column)
	}
	if err := w.shredRow(v); err != nil {
		for i, n := range w.lengths {
			w.columns[i] = w.columns[i][:n]
		}
		return &format.RowError{Err: err}
	}
	if w.bytes < batchBytes {
		return nil
	}
	return w.handOver(w.inGroup >= groupBytes)
}

func (w *writer[T]) shredRow(v *T) error {
	source := reflect.ValueOf(v).Elem()
	if w.layout != nil {
		row, err := w.layout.Fit(*any(v).(*format.Row))
		if err != nil {
			return err
		}
		source = reflect.ValueOf(row.Values)
	}
	for i, part := range w.parts {
		var value reflect.Value
		if w.layout != nil {
			value = source.Index(i)
		} else {
			value = source.FieldByIndex(w.fields[i].Index)
		}
		if err := part(value, 0, 0); err != nil {
			return fmt.Errorf("column %q: %w", w.fields[i].Name, err)
		}
	}
	return nil
}

func (w *writer[T]) handOver(endGroup bool) error {
	for i, column := range w.file.ColumnWriters() {
		if len(w.columns[i]) == 0 {
			continue
		}
		if _, err := column.WriteRowValues(w.columns[i]); err != nil {
			return err
		}
		w.columns[i] = w.columns[i][:0]
	}
	w.inGroup, w.bytes = w.inGroup+w.bytes, 0
	var err error
	if endGroup {
		w.inGroup, err = 0, w.file.Flush()
	}
	w.size = w.file.Size()
	return err
}

func (w *writer[T]) Size() int64 { return w.size + int64(w.bytes) }

// Flush ends a row group. The file is still unreadable without the footer that Close writes.
func (w *writer[T]) Flush() error { return w.handOver(true) }

func (w *writer[T]) Close() error {
	if err := w.handOver(false); err != nil {
		return err
	}
	return w.file.Close()
}
