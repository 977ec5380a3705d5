package socket_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/socket"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/internal/porttest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func listen(t testing.TB, address string) net.Listener {
	l := must(new(net.ListenConfig).Listen(context.Background(), "tcp", address))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func send(conn net.Conn, text string) {
	must(io.WriteString(conn, text))
	_ = conn.Close()
}

func drainUntil(t testing.TB, sim *topotest.Sim, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if sim.Drain(); time.Now().After(deadline) {
			t.Fatal("it never happened")
		}
	}
}

type spout[T any] = func(*topo.Builder, string, string, format.Stream[T]) *topo.Node[topo.Spout[T], T]

func reading[T any](t testing.TB, add spout[T], address string, f format.Stream[T]) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		kafka.Write(add(b, "in", address, f), "out", format.Avro[T]())
	}))
}

func expect(t *testing.T, sim *topotest.Sim, want ...string) {
	t.Helper()
	drainUntil(t, sim, func() bool { return len(sim.Records("out")) >= len(want) })
	if got := topotest.Read[string](sim, "out"); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestReadWaitsForTheServerAndConnectsAgain(t *testing.T) {
	address := porttest.Free().String()
	sim := reading(t, socket.Read, address, format.Text())
	sim.Drain()
	server := listen(t, address)
	conn := must(server.Accept())
	must(io.WriteString(conn, "one\r\n"))
	expect(t, sim, "one") // with the connection still open
	send(conn, "two")
	send(must(server.Accept()), "\xff\nthree\n")
	expect(t, sim, "one", "two", "three")
	if letters := sim.DeadLetters(); len(letters) != 1 || letters[0].Origin != "tcp "+address+" line 1" || sim.Ended() {
		t.Errorf("dead letters %q, ended %v", letters, sim.Ended())
	}
}

func TestReadOnceEndsWithTheConnection(t *testing.T) {
	server := listen(t, "127.0.0.1:0")
	sim := reading(t, socket.ReadOnce, server.Addr().String(), format.Text())
	sim.Drain()
	send(must(server.Accept()), "a\nb\n")
	drainUntil(t, sim, sim.Ended)
	expect(t, sim, "a", "b")
}

type row struct{ N int }

func TestListenServesClientsAtOnceAndRefusesOneAlone(t *testing.T) {
	address := porttest.Free().String()
	_, port, _ := net.SplitHostPort(address)
	sim := reading(t, socket.Listen, ":"+port, format.CSV[row]())
	sim.Drain()
	connect := func() net.Conn { return must(new(net.Dialer).DialContext(t.Context(), "tcp", address)) }
	slow := connect()
	send(connect(), "other\n1\n")
	send(connect(), "n\n2\n")
	drainUntil(t, sim, func() bool { return len(sim.Records("out")) == 1 && len(sim.DeadLetters()) == 1 })
	send(slow, "N\n3\n")
	drainUntil(t, sim, func() bool { return len(sim.Records("out")) == 2 })
	sim.Crash() // the port must be free for the next task
	sim.Drain()
	send(connect(), "N\n4\n")
	drainUntil(t, sim, func() bool { return len(sim.Records("out")) == 3 })
	if got := topotest.Read[row](sim, "out"); !slices.Equal(got, []row{{2}, {3}, {4}}) {
		t.Errorf("got %v", got)
	}
}

func writing(t testing.TB, address string) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		rows := kafka.Read(b, "in", kafka.Topic("in"), format.Avro[row]())
		socket.Write(b, "out", topo.Global(rows), address, format.CSV[row]())
	}))
}

func TestWriteWaitsForTheServerAndConnectsAgain(t *testing.T) {
	address := porttest.Free().String()
	sim := writing(t, address)
	topotest.Send(sim, "in", 0, topotest.Start, row{1})
	sim.Drain()
	server := listen(t, address)
	for n := 1; n <= 2; n++ {
		sim.Advance(time.Minute)
		conn := must(server.Accept())
		lines := bufio.NewReader(conn)
		if got, want := must(lines.ReadString('\n'))+must(lines.ReadString('\n')), fmt.Sprintf("N\n%d\n", n); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		_ = conn.(*net.TCPConn).CloseWrite()
		must(io.ReadAll(lines)) // the sink has noticed when it closes its half
		_ = conn.Close()
		topotest.Send(sim, "in", 0, topotest.Start, row{n + 1})
	}
}

func TestMistakesAreFoundWhenBuilding(t *testing.T) {
	_, err := topo.Define("test", "", func(b *topo.Builder) {
		socket.Read(b, "a", "8888", format.Text())
		socket.Write(b, "c", topo.Global(socket.Listen(b, "b", ":0", parquet.Format[row]())), ":1", parquet.Format[row]())
	}).Build(topo.Options{})
	for _, want := range []string{`a: "8888" is not an address`, "b: a Parquet file", "c: its format"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
}
