// Package socket reads and writes rows over TCP, with no encryption and no authentication.
//
// An address is "host:port". With no host, as in ":8888", it is on loopback; "0.0.0.0:8888" listens on every interface.
// TCP has no acknowledgements and no replay, so a crash loses the rows that had arrived and not committed.
package socket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/internal/feed"
	"github.com/freshet-stream/freshet/framework/topo"
)

const (
	dialTimeout = 10 * time.Second
	retryPause  = 250 * time.Millisecond
	maxClients  = 256
)

// resolve puts an address without a host on loopback, and records the mistakes in it and in the format.
func resolve(b *topo.Builder, name, address string, formatErr error) string {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		b.Fail(fmt.Errorf("%s: %q is not an address like localhost:8888 or :8888", name, address))
	}
	if formatErr != nil {
		b.Fail(fmt.Errorf("%s: %w", name, formatErr))
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
}

func dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
}

// Read adds an endless spout that connects to a server, such as `nc -lk 8888`, and emits the rows that it sends.
// It waits for a server that is not there, and connects again when one hangs up.
func Read[T any](b *topo.Builder, name, address string, f format.Stream[T]) *topo.Node[topo.Spout[T], T] {
	return addClient(b, name, address, f, false)
}

// ReadOnce is Read, and ends when the server closes the connection.
func ReadOnce[T any](b *topo.Builder, name, address string, f format.Stream[T]) *topo.Node[topo.Spout[T], T] {
	return addClient(b, name, address, f, true).Finite()
}

type source[T any] struct {
	address string
	format  format.Stream[T]
	rows    *feed.Feed[T]
}

func newSource[T any](b *topo.Builder, name, address string, f format.Stream[T]) *source[T] {
	return &source[T]{resolve(b, name, address, feed.Check(f)), f, feed.New[T]()}
}

func addClient[T any](b *topo.Builder, name, address string, f format.Stream[T], once bool) *topo.Node[topo.Spout[T], T] {
	s := newSource(b, name, address, f)
	return topo.AddSpout(b, name, func(t *topo.Task) (topo.Spout[T], error) {
		spout, err := s.rows.Spout(t)
		if err == nil {
			var client sync.WaitGroup
			client.Go(func() { s.connect(t, once) })
			t.Cleanup(client.Wait)
		}
		return spout, err
	})
}

func (s *source[T]) connect(t *topo.Task, once bool) {
	ctx := t.Context()
	for warned := false; ctx.Err() == nil; pause(ctx) {
		conn, err := dial(ctx, s.address)
		if err != nil {
			if !warned && ctx.Err() == nil {
				t.Log().Warn("waiting for a server", "address", s.address, "error", err)
			}
			warned = true
			continue
		}
		warned = false
		if s.receive(ctx, conn); once {
			if ctx.Err() == nil {
				s.rows.End(io.EOF)
			} else {
				s.rows.End(topo.Fatal(fmt.Errorf("the task was interrupted, and what %s had still to send is lost", s.address)))
			}
			return
		}
	}
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(retryPause):
	}
}

// receive reads a connection to its end. If that is a break or a fault, such as a wrong header, it leaves a dead letter.
func (s *source[T]) receive(ctx context.Context, conn net.Conn) {
	hangUp := func() { _ = conn.Close() } // it was only read
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	name := "tcp " + conn.RemoteAddr().String()
	if err := s.rows.Copy(ctx, name, conn, s.format); err != nil && ctx.Err() == nil {
		s.rows.Refuse(ctx, name, err)
	}
}

// Listen adds an endless spout that accepts connections, and emits the rows that each sends. It serves 256 at a time, and
// others wait. Only the runner that has the spout's task listens.
func Listen[T any](b *topo.Builder, name, address string, f format.Stream[T]) *topo.Node[topo.Spout[T], T] {
	s := newSource(b, name, address, f)
	return topo.AddSpout(b, name, func(t *topo.Task) (topo.Spout[T], error) {
		spout, err := s.rows.Spout(t)
		if err != nil {
			return nil, err
		}
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", s.address)
		if err != nil {
			return nil, err
		}
		t.Log().Info("listening", "address", listener.Addr().String())
		var server sync.WaitGroup
		server.Go(func() { s.accept(t, listener, &server) })
		t.Cleanup(func() {
			_ = listener.Close() // nothing more can be done about it
			server.Wait()
		})
		return spout, nil
	})
}

func (s *source[T]) accept(t *topo.Task, listener net.Listener, clients *sync.WaitGroup) {
	seats := make(chan struct{}, maxClients)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			t.Log().Warn("a connection could not be accepted", "error", err)
			pause(t.Context())
			continue
		}
		seats <- struct{}{}
		clients.Go(func() {
			s.receive(t.Context(), conn)
			<-seats
		})
	}
}
