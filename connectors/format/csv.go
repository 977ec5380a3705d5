package format

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
)

// CSV is comma-separated values. T is a [Row], or a struct whose columns are named by its csv, json or avro tags or
// else by its fields. A pointer field may be empty, and a column tagged `csv:"name,optional"` may be absent.
//
// A stream has a header, and is read as people save it. A message is one row in the order of the columns.
func CSV[T any](opts ...Option) Format[T] {
	s, err := configure("CSV", opts)
	return csvFormat[T]{s, err}
}

type csvFormat[T any] struct {
	settings
	err error
}

func (f csvFormat[T]) Traits() Traits {
	t := Traits{Extension: ".csv", Split: true, Follow: true}
	if f.delimiter == '\t' {
		t.Extension = ".tsv"
	}
	return t
}

// table gives a new table for one goroutine. Without a header, its columns must be known beforehand.
func (f csvFormat[T]) table(header bool) (*table[T], error) {
	if f.err != nil {
		return nil, f.err
	}
	t, err := newTable[T](f.settings)
	if err == nil && !header && t.columns == nil {
		return nil, errors.New("CSV of format.Row without a header needs Columns")
	}
	return t, err
}

func (f csvFormat[T]) Decoder() (func(context.Context, []byte, *T) error, error) {
	t, err := f.table(false)
	if err != nil {
		return nil, err
	}
	t.useDelimiter(cmp.Or(f.delimiter, ','))
	var cells []string
	return func(_ context.Context, data []byte, v *T) error {
		data = bytes.TrimRight(bytes.TrimPrefix(data, bom), "\r\n")
		open, err := scanQuotes(data, t.delimiter, false)
		if open {
			err = errOpenQuote
		}
		if err = cmp.Or(err, checkText(data)); err != nil {
			return err
		}
		cells = splitCells(cells[:0], alias(data), t.delimiter, f.verbatim)
		return t.decode(cells, v)
	}, nil
}

func (f csvFormat[T]) Encoder() (func(context.Context, []byte, *T) ([]byte, error), error) {
	t, err := f.table(false)
	if err != nil {
		return nil, err
	}
	t.useDelimiter(cmp.Or(f.delimiter, ','))
	// Programs read messages, and would take an apostrophe for data.
	return func(_ context.Context, dst []byte, v *T) ([]byte, error) { return t.encode(dst, v, false) }, nil
}

func (f csvFormat[T]) NewReader(src io.Reader, o ReadOptions) (Reader[T], error) {
	t, err := f.table(!f.noHeader)
	if err != nil {
		return nil, err
	}
	r := &csvReader[T]{records: records{lines: newLines(src, o)}, table: t}
	t.style.Survey = r.survey
	return r, nil
}

func (f csvFormat[T]) NewWriter(dst io.Writer) (Writer[T], error) {
	t, err := f.table(!f.noHeader)
	if err != nil {
		return nil, err
	}
	t.useDelimiter(cmp.Or(f.delimiter, ','))
	w := &csvWriter[T]{sink: sink{w: dst}, table: t}
	return w, w.writeHeader()
}
