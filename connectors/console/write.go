// Package console writes tuples to standard output and reads them from standard input.
package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/internal/printable"
)

// A WriteOption changes how tuples are written.
type WriteOption func(*writeOptions)

type writeOptions struct {
	to       io.Writer
	verbatim bool
}

// To writes somewhere other than standard output.
func To(w io.Writer) WriteOption { return func(o *writeOptions) { o.to = w } }

// Verbatim writes control characters as they are, for output that only a program reads.
func Verbatim() WriteOption { return func(o *writeOptions) { o.verbatim = true } }

type encoder[T any] = func(ctx context.Context, dst []byte, v *T) ([]byte, error)

// Print adds a sink that writes each tuple on a line, as package fmt prints it with %+v. It is otherwise like Write.
func Print[T any](b *topo.Builder, name string, in topo.Grouping[T], options ...WriteOption) *topo.Node[topo.Sink[T], topo.None] {
	return add(b, name, in, options, func() (encoder[T], error) {
		return func(_ context.Context, dst []byte, v *T) ([]byte, error) { return fmt.Appendf(dst, "%+v", *v), nil }, nil
	})
}

// Write adds a sink that writes each tuple on a line, in a format. Lines are written before they commit, so a crash may
// repeat some and loses none. Control characters other than tab are escaped, so that a terminal obeys nothing in the data.
func Write[T any](b *topo.Builder, name string, in topo.Grouping[T], f format.Message[T], options ...WriteOption) *topo.Node[topo.Sink[T], topo.None] {
	return add(b, name, in, options, f.Encoder)
}

func add[T any](b *topo.Builder, name string, in topo.Grouping[T], options []WriteOption, newEncoder func() (encoder[T], error)) *topo.Node[topo.Sink[T], topo.None] {
	o := writeOptions{to: os.Stdout}
	for _, set := range options {
		set(&o)
	}
	if _, err := newEncoder(); err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	return topo.AddSink(b, name, func(t *topo.Task) (topo.Sink[T], error) {
		encode, err := newEncoder()
		s := &sink[T]{writeOptions: o, encode: encode}
		t.BeforeCommit(s.flush)
		return s, err
	}, in)
}

type sink[T any] struct {
	writeOptions
	encode      encoder[T]
	tuple       T
	line, lines []byte
}

func (s *sink[T]) Write(ctx context.Context, v T) (err error) {
	s.tuple = v
	if s.line, err = s.encode(ctx, s.line[:0], &s.tuple); errors.Is(err, format.ErrUnavailable) {
		return topo.Temporary(err)
	} else if err != nil {
		return topo.Bad(err)
	}
	if s.verbatim {
		s.lines = append(s.lines, s.line...)
	} else {
		s.lines = printable.Append(s.lines, s.line)
	}
	if s.lines = append(s.lines, '\n'); len(s.lines) >= 64<<10 {
		return s.flush(ctx)
	}
	return nil
}

// turn keeps the lines of all tasks whole. The process has one console, so it has one lock.
var turn sync.Mutex

func (s *sink[T]) flush(context.Context) error {
	if len(s.lines) == 0 {
		return nil
	}
	turn.Lock()
	defer turn.Unlock()
	_, err := s.to.Write(s.lines)
	s.lines = s.lines[:0]
	return topo.Fatal(err)
}
