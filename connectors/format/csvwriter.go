package format

import "errors"

type csvWriter[T any] struct {
	sink
	*table[T]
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
