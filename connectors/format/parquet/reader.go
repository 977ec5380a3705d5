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

type randomAccess interface {
	io.ReaderAt
	io.Seeker
}

func (s stream[T]) NewReader(src io.Reader, o format.ReadOptions) (format.Reader[T], error) {
	file, ok := src.(randomAccess)
	if !ok || o.Follow {
		return nil, errors.New("a Parquet file has its index at the end, so it cannot be followed, or read from a pipe or through gzip")
	}
	columns, layout, err := s.shape()
	if err != nil {
		return nil, err
	}
	return &reader[T]{src: file, o: o, at: o.From, fields: columns, layout: layout}, nil
}

type reader[T any] struct {
	assembler
	src    randomAccess
	o      format.ReadOptions
	at     format.Position // Offset is that of the row group, and Line alone says where to resume
	fields []fields.Field
	layout *format.Layout

	file  *pq.File
	names []string
	nodes []*node // nil for an optional column that is not there
	group int     // the next to open
	first int64   // rows before that group
	left  int64   // rows of the open group
}

func (r *reader[T]) Line() int64 { return r.at.Line }

func (r *reader[T]) Position() format.Position { return r.at }

func (r *reader[T]) Read(v *T) (err error) {
	defer func() {
		// The library trusts a file's own sizes and indexes, and may panic where they are wrong.
		if p := recover(); p != nil {
			err = fmt.Errorf("the Parquet file is damaged: %v", p)
		}
	}()
	if r.file == nil {
		if err := r.open(); err != nil {
			return err
		}
	}
	for r.left <= 0 {
		if err := r.nextGroup(); err != nil {
			return err
		}
	}
	row := format.Row{Names: r.names, Values: make([]any, len(r.nodes))}
	r.values, r.flaw = 0, nil
	for i, n := range r.nodes {
		if n != nil {
			row.Values[i] = r.read(n)
		}
	}
	if r.fault != nil {
		return fmt.Errorf("row %d of the Parquet file: %w", r.at.Line+1, r.fault)
	}
	r.left--
	r.at.Line++
	if err = r.flaw; err == nil {
		err = r.store(row, v)
	}
	if err != nil {
		// A row has no bytes of its own here, so JSON stands in for them.
		raw, unwritable := row.MarshalJSON()
		if unwritable != nil {
			raw = fmt.Append(nil, row)
		}
		return &format.RowError{Line: r.at.Line, Raw: raw, Err: err}
	}
	return nil
}

func (r *reader[T]) store(row format.Row, v *T) (err error) {
	out, isRow := any(v).(*format.Row)
	switch {
	case !isRow:
		*v = *new(T)
		err = assignFields(reflect.ValueOf(v).Elem(), r.fields, row.Values)
	case r.layout != nil:
		*out, err = r.layout.Fit(row)
	default:
		*out = row
	}
	return err
}

func (r *reader[T]) open() error {
	size, err := r.src.Seek(0, io.SeekEnd)
	if err != nil {
		return fmt.Errorf("a Parquet file cannot be read from a pipe: %w", err)
	}
	file, err := pq.OpenFile(r.src, size, pq.SkipPageIndex(true), pq.SkipBloomFilters(true), pq.ReadBufferSize(64<<10))
	if err != nil { // not wrapped, since it may be an io.EOF that is no end of rows
		return errors.New("not a whole Parquet file: " + err.Error())
	}
	if r.at.Line > file.NumRows() {
		return fmt.Errorf("the file ends before the stored position, row %d: it has changed", r.at.Line)
	}
	columns := file.Root().Columns()
	var names []string
	var places []int
	for i, c := range columns {
		names, places = append(names, c.Name()), append(places, i)
	}
	if r.fields != nil {
		if places, err = match(r.fields, names); err != nil {
			return err
		}
	}
	r.names, r.nodes = make([]string, len(places)), make([]*node, len(places))
	for i, at := range places {
		if r.fields != nil {
			r.names[i] = r.fields[i].Name
		} else {
			r.names[i] = names[i]
		}
		if at >= 0 {
			if r.nodes[i], err = r.compile(columns[at]); err != nil {
				return fmt.Errorf("column %q: %w", names[at], err)
			}
		}
	}
	r.file = file
	return nil
}

// nextGroup opens the next row group if it has rows for this reader.
func (r *reader[T]) nextGroup() error {
	for _, l := range r.leaves {
		if l.source != nil {
			_ = l.source.Close() // only returns buffers to a pool
			l.source, l.ready = nil, nil
		}
	}
	if r.group == len(r.file.RowGroups()) {
		return io.EOF
	}
	group, first := r.file.RowGroups()[r.group], r.first
	offset := r.file.Metadata().RowGroups[r.group].Columns[0].MetaData.DataPageOffset
	r.group, r.first = r.group+1, first+group.NumRows()
	if r.first <= r.at.Line || offset < r.o.Start || r.o.End > 0 && offset >= r.o.End {
		return nil
	}
	r.at.Offset, r.at.Line = offset, max(r.at.Line, first)
	r.left = r.first - r.at.Line
	for _, l := range r.leaves {
		l.source = pq.NewColumnChunkValueReader(group.ColumnChunks()[l.index])
		if r.at.Line > first {
			if err := l.source.SeekToRow(r.at.Line - first); err != nil {
				return errors.New("the Parquet file is damaged: " + err.Error())
			}
		}
	}
	return nil
}
