package socket_test

import (
	"encoding/json"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/socket"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// serve handles each connection to the address that it returns.
func serve(t testing.TB, handle func(net.Conn)) string {
	server := listen(t, "127.0.0.1:0")
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			go func() { handle(conn); _ = conn.Close() }()
		}
	}()
	return server.Addr().String()
}

func TestReadConforms(t *testing.T) {
	connectortest.Spout{Guarantee: connectortest.AtMostOnce, Endless: true,
		New: func(t *testing.T, rows []connectortest.Row) func(*topo.Builder) topo.Source[connectortest.Row] {
			var once sync.Once
			address := serve(t, func(conn net.Conn) {
				once.Do(func() {
					for _, r := range rows {
						_ = json.NewEncoder(conn).Encode(r) // the suite counts what is lost
					}
				})
			})
			return func(b *topo.Builder) topo.Source[connectortest.Row] {
				return socket.Read(b, "in", address, format.JSON[connectortest.Row]())
			}
		}}.Run(t)
}

func TestWriteConforms(t *testing.T) {
	connectortest.Sink{Guarantee: connectortest.AtLeastOnce,
		New: func(t *testing.T) (func(topo.Source[connectortest.Row]), func(*topotest.Sim) []connectortest.Row) {
			var mu sync.Mutex
			var rows []connectortest.Row
			address := serve(t, func(conn net.Conn) {
				var r connectortest.Row
				for in := json.NewDecoder(conn); in.Decode(&r) == nil; {
					mu.Lock()
					rows = append(rows, r)
					mu.Unlock()
				}
			})
			add := func(src topo.Source[connectortest.Row]) {
				socket.Write(src.Stream().Builder(), "out", topo.Shuffle(src), address, format.JSON[connectortest.Row]())
			}
			return add, func(*topotest.Sim) []connectortest.Row {
				mu.Lock()
				defer mu.Unlock()
				return slices.Clone(rows)
			}
		}}.Run(t)
}
