package format

import "io"

// sink buffers whole rows on their way out.
type sink struct {
	w       io.Writer
	buf     []byte
	written int64
	err     error // sticks, since the file may now end in part of a row
}

func (s *sink) Size() int64 { return s.written + int64(len(s.buf)) }

func (s *sink) Close() error { return s.Flush() }

func (s *sink) Flush() error {
	if s.err == nil && len(s.buf) > 0 {
		_, s.err = s.w.Write(s.buf)
		s.written += int64(len(s.buf))
	}
	s.buf = s.buf[:0]
	return s.err
}

// endLine takes buf, which is s.buf with one more row, unless encoding that row failed.
func (s *sink) endLine(buf []byte, err error) error {
	if err == nil && len(buf)-len(s.buf) > MaxRowBytes {
		err = errTooLong
	}
	if err != nil {
		return &RowError{Err: err}
	}
	s.buf = buf
	if s.buf = append(s.buf, '\n'); len(s.buf) >= bufferSize {
		return s.Flush()
	}
	return s.err
}

// lineWriter writes a format that has one row on each line.
type lineWriter[T any] struct {
	sink
	encode func(dst []byte, v *T) ([]byte, error)
}

func newLineWriter[T any](dst io.Writer, encode func([]byte, *T) ([]byte, error)) Writer[T] {
	return &lineWriter[T]{sink{w: dst}, encode}
}

func (w *lineWriter[T]) Write(v *T) error { return w.endLine(w.encode(w.buf, v)) }
