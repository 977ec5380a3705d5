package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

type csvWriter[T any] struct {
	sink
	*table[T]
}

// start writes the header, or takes over the one that is in the file.
func (w *csvWriter[T]) start(from Mark) error {
	if from.Size == 0 {
		return w.writeHeader()
	}
	var names []string
	if err := json.Unmarshal([]byte(from.State), &names); err != nil {
		return fmt.Errorf("the mark is not from a CSV writer: %w", err)
	}
	if w.columns == nil {
		w.adopt(names)
	}
	if !slices.Equal(names, w.names) {
		return fmt.Errorf("the file has the columns %q, so rows with %q cannot be added to it", names, w.names)
	}
	return nil
}

func (w *csvWriter[T]) writeHeader() error {
	if w.noHeader || w.columns == nil {
		return nil
	}
	buf := w.buf
	for i, name := range w.names {
		if i > 0 {
			buf = append(buf, w.delimiter)
		}
		buf = finishCell(append(buf, name...), len(buf), w.delimiter, !w.verbatim)
	}
	return w.endLine(buf, nil)
}

func (w *csvWriter[T]) Write(v *T) error {
	if w.columns == nil { // the first Row names the columns
		names := any(v).(*Row).Names
		if _, twice := repeated(names); twice || len(names) == 0 {
			return &RowError{Err: errors.New("the row has no columns, or two of one name")}
		}
		w.adopt(names)
		if err := w.writeHeader(); err != nil {
			w.columns = nil
			return err
		}
	}
	return w.endLine(w.encode(w.buf, v, !w.verbatim))
}

func (w *csvWriter[T]) Flush() (Mark, error) {
	if err := w.flush(); err != nil || w.Size() == 0 {
		return Mark{}, err
	}
	names, err := json.Marshal(w.names)
	return Mark{Size: w.Size(), State: string(names)}, err
}

func (w *csvWriter[T]) Close() error { return w.flush() }
