package postgres_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/connectors/postgres/postgrestest"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

type database struct {
	*postgrestest.Schema
	t testing.TB
}

func newDatabase(t testing.TB, setup string) *database {
	return &database{postgrestest.New(t, setup), t}
}

func (d *database) with(change func(*url.URL)) string {
	u, err := url.Parse(d.URL)
	if err != nil {
		d.t.Fatal(err)
	}
	change(u)
	return u.String()
}

func (d *database) expect(sql string, want ...string) {
	d.t.Helper()
	if got := d.Rows(sql); !slices.Equal(got, want) {
		d.t.Errorf("%s:\n got %q\nwant %q", sql, got, want)
	}
}

// emit adds a finite spout of the rows.
func emit[T any](b *topo.Builder, rows []T) topo.Stream[T] {
	return topo.AddSpout(b, "rows", func(t *topo.Task) (topo.SpoutFunc[T], error) {
		next := topo.TaskValue[int](t, "next")
		return func(_ context.Context, out topo.Out[T]) error {
			if next.Get() == len(rows) {
				return io.EOF
			}
			out.Emit(rows[next.Get()])
			*next.Edit()++
			return nil
		}, nil
	}).Stream()
}

func writing[T any](t testing.TB, table postgres.Table, rows []T, options ...topotest.Option) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) { postgres.Write(emit(b, rows), "sink", table) }),
		append([]topotest.Option{topotest.Tasks(1)}, options...)...)
}

// expectLetters checks that each dead letter has its text, in its value or its cause.
func expectLetters(t *testing.T, sim *topotest.Sim, want ...string) {
	t.Helper()
	var got []string
	for _, l := range sim.DeadLetters() {
		got = append(got, fmt.Sprintf("%s %s", l.Value, l.Cause))
	}
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("dead letters:\n got %q\nwant %q", got, want)
	}
}

// A relay stands between a task and the database, so that a test can take the database away.
type relay struct {
	url   string
	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func newRelay(d *database) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		d.t.Fatal(err)
	}
	r, server := new(relay), ""
	r.url = d.with(func(u *url.URL) { server, u.Host = u.Host, listener.Addr().String() })
	d.t.Cleanup(func() { _ = listener.Close(); r.setDown(true) })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			r.mu.Lock()
			if r.down {
				_ = client.Close()
			} else if upstream, err := net.Dial("tcp", server); err == nil {
				r.conns = append(r.conns, client, upstream)
				go func() { _, _ = io.Copy(upstream, client); _ = upstream.Close() }()
				go func() { _, _ = io.Copy(client, upstream); _ = client.Close() }()
			}
			r.mu.Unlock()
		}
	}()
	return r
}

func (r *relay) setDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.conns {
		_ = c.Close()
	}
	r.down, r.conns = down, nil
}
