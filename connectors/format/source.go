package format

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

const bufferSize = 64 << 10

// source is a window on a stream. Unlike bufio.Reader it grows, knows its offset, and keeps what it has across an
// io.EOF, so that an unfinished row can be looked at again.
type source struct {
	r      io.Reader
	seeker io.Seeker // nil for pipes, sockets and decompressors
	follow bool
	ended  bool
	buf    []byte
	pos    int   // of the first byte of buf that is not consumed
	base   int64 // offset of buf[0]
}

func newSource(r io.Reader, follow bool) source {
	s := source{r: r, follow: follow}
	if seeker, ok := r.(io.Seeker); ok {
		if _, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			s.seeker = seeker
		}
	}
	return s
}

// rest is what is read but not consumed. It is valid until the next fill.
func (s *source) rest() []byte { return s.buf[s.pos:] }

func (s *source) offset() int64 { return s.base + int64(s.pos) }

// fill adds at least one byte to rest.
func (s *source) fill() error {
	if s.ended {
		return io.EOF
	}
	if len(s.buf) == cap(s.buf) {
		s.base += int64(s.pos)
		s.buf, s.pos = s.buf[:copy(s.buf, s.rest())], 0
		if len(s.buf) >= cap(s.buf)/2 {
			s.buf = slices.Grow(s.buf, max(len(s.buf), bufferSize))
		}
	}
	for {
		n, err := s.r.Read(s.buf[len(s.buf):cap(s.buf)])
		s.buf = s.buf[:len(s.buf)+n]
		if errors.Is(err, io.EOF) {
			s.ended = !s.follow
			err = io.EOF
		} else if err != nil && n > 0 {
			s.r = failedReader{err}
		}
		if n > 0 {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// failedReader holds an error back until the bytes that came with it are used.
type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }

// need fills until rest has n bytes.
func (s *source) need(n int) error {
	for len(s.rest()) < n {
		if err := s.fill(); err != nil {
			return err
		}
	}
	return nil
}

// skipTo moves forward to a stored offset.
func (s *source) skipTo(offset int64) error {
	if offset < s.offset() {
		return fmt.Errorf("the stored position, byte %d, is inside the header: the file has changed", offset)
	}
	if s.seeker != nil && offset > s.base+int64(len(s.buf)) {
		// One byte short, since seeking past the end is no error.
		if _, err := s.seeker.Seek(offset-1, io.SeekStart); err != nil {
			return err
		}
		s.buf, s.pos, s.base = s.buf[:0], 0, offset-1
	}
	for offset > s.base+int64(len(s.buf)) {
		s.pos = len(s.buf)
		if err := s.fill(); errors.Is(err, io.EOF) {
			return errShrunk(offset)
		} else if err != nil {
			return err
		}
	}
	s.pos = int(offset - s.base)
	return nil
}

func errShrunk(offset int64) error {
	return fmt.Errorf("the file ends before the stored position, byte %d: it has changed", offset)
}
