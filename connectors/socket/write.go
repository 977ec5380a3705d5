package socket

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// writeTimeout is how long a server may take nothing before it is given up and dialled again.
const writeTimeout = 30 * time.Second

// Write adds a sink that sends rows to a server, over one connection for each task. A server that is down is waited for.
//
// Rows are sent before they commit, so a crash may repeat some. Those on their way when a connection breaks may be lost.
// A server that closes its own half of the connection is taken to have hung up.
func Write[T any](b *topo.Builder, name string, in topo.Grouping[T], address string, f format.Stream[T]) *topo.Node[topo.Sink[T], topo.None] {
	_, err := f.NewWriter(io.Discard)
	if err == nil && !f.Traits().Follow {
		err = errors.New("its format cannot be read before it is complete, so it does not suit a socket")
	}
	address = resolve(b, name, address, err)
	return topo.AddSink(b, name, func(t *topo.Task) (topo.Sink[T], error) {
		s := &sink[T]{address: address, format: f}
		t.BeforeCommit(s.flush)
		return s, nil
	}, in)
}

type sink[T any] struct {
	address string
	format  format.Stream[T]
	link    link
	writer  format.Writer[T]
	dirty   bool // it has rows of the next commit, so a break must fail the task to have them sent again
	tuple   T
}

// A link is a connection whose context ends when either side closes it.
type link struct {
	conn net.Conn
	ctx  context.Context
}

func (l link) Write(p []byte) (int, error) {
	if err := l.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, err
	}
	return l.conn.Write(p)
}

func (s *sink[T]) connect(ctx context.Context) error {
	conn, err := dial(ctx, s.address)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // what was flushed is still delivered
	go func() {
		_, _ = io.Copy(io.Discard, conn) // however it ends, the server is gone
		hangUp()
	}()
	s.link = link{conn, ctx}
	s.writer, err = s.format.NewWriter(s.link)
	return err
}

func (s *sink[T]) Write(ctx context.Context, v T) error {
	if !s.dirty && (s.writer == nil || s.link.ctx.Err() != nil) {
		if err := s.connect(ctx); err != nil {
			return topo.Temporary(err)
		}
	}
	s.tuple, s.dirty = v, true
	err := s.writer.Write(&s.tuple)
	if bad, ok := errors.AsType[*format.RowError](err); ok {
		return topo.Bad(bad.Err)
	}
	return topo.Temporary(err)
}

func (s *sink[T]) flush(context.Context) error {
	if !s.dirty {
		return nil
	}
	s.dirty = false
	return topo.Temporary(s.writer.Flush())
}
