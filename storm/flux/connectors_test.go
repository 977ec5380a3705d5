package flux_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/freshet-stream/freshet/connectors/postgres/postgrestest"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/storm/flux"
)

// stock has a value of each type of column, a null, and a name that Avro does not allow.
const (
	stock = `{id: in, className: freshet.Generator, properties: {fields: [item, units, unit price, paid, at], rows: [
  [tea, 2, 0.5, true, "2026-01-01T00:00:01Z"], [salt, null, 3, false, "2026-01-02T00:00:00Z"]]}}`
	stockColumns = "columns: {item: string, units: 'int?', unit price: float, paid: bool, at: time}"
)

var stockRows = []string{"{item:tea,units:2,unit price:0.5,paid:true,at:2026-01-01T00:00:01Z}",
	"{item:salt,units:null,unit price:3.0,paid:false,at:2026-01-02T00:00:00Z}"}

// from has a spout of a stock class feed the topic "out".
func from(class, properties string) string {
	return "spouts: [{id: in, className: freshet." + class + ", properties: {" + properties + "}}]\nbolts: [" + out + "]\nstreams: [{from: in, to: out}]"
}

// into has the stock feed a sink.
func into(class, properties string) string {
	return "spouts: [" + stock + "]\nbolts: [{id: sink, className: freshet." + class + ", properties: {" + properties + "}}]\nstreams: [{from: in, to: sink}]"
}

// until drains a topology that waits for the world outside.
func until(t *testing.T, sim *topotest.Sim, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if sim.Advance(10 * time.Millisecond); time.Now().After(deadline) || len(sim.DeadLetters()) > 0 {
			t.Fatalf("it did not get there; dead letters: %s", sim.DeadLetters())
		}
	}
}

func receive(t *testing.T, want ...string) {
	t.Helper()
	sim := start(t, flux.NewLoader())
	until(t, sim, func() bool { return len(sim.Records("out")) >= len(want) })
	check(t, sim, want...)
}

func deliver(t *testing.T) *topotest.Sim {
	t.Helper()
	sim := start(t, flux.NewLoader())
	until(t, sim, sim.Ended)
	return sim
}

func TestFilesOfEachFormatReadBack(t *testing.T) {
	for _, name := range []string{"csv", "json", "avro", "parquet"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			properties := "path: '" + dir + "', format: {type: " + name + ", " + stockColumns + "}"
			write(t, "t.yaml", into("FileSink", properties))
			deliver(t)
			write(t, "t.yaml", from("FileSpout", properties))
			receive(t, stockRows...)
		})
	}
}

func TestTopicsOfEachFormatReadBack(t *testing.T) {
	registry := srfake.New()
	defer registry.Close()
	at := "registry: {urls: ['" + registry.URL() + "'], "
	for name, f := range map[string]string{"csv": "csv", "avro": "avro", "framed avro": "avro, " + at + "subject: a}",
		"framed json": "json, " + at + `subject: j, schema: '{"type":"object"}'}`} {
		t.Run(name, func(t *testing.T) {
			f = "format: {type: " + f + ", " + stockColumns + "}"
			write(t, "t.yaml", into("KafkaSink", "topic: stock, "+f))
			records := deliver(t).Records("stock")
			write(t, "t.yaml", from("KafkaSpout", "topics: [stock], "+f))
			sim := start(t, flux.NewLoader())
			for _, r := range records {
				sim.Produce(r)
			}
			sim.Advance(time.Minute)
			check(t, sim, stockRows...)
		})
	}
}

func listen(t *testing.T) (net.Listener, string) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	return l, l.Addr().String()
}

func freeAddress(t *testing.T) string {
	l, address := listen(t)
	must(0, l.Close())
	return address
}

// retry calls try on a goroutine until it succeeds or the test ends.
func retry(t *testing.T, try func() bool) {
	go func() {
		for t.Context().Err() == nil && !try() {
			time.Sleep(5 * time.Millisecond)
		}
	}()
}

func TestSocketSpout(t *testing.T) {
	for _, mode := range []string{"connect", "connectOnce", "listen"} {
		t.Run(mode, func(t *testing.T) {
			l, address := listen(t)
			open := l.Accept
			if mode == "listen" {
				must(0, l.Close())
				open = func() (net.Conn, error) { return net.Dial("tcp", address) }
			}
			retry(t, func() bool {
				conn, err := open()
				if err == nil {
					defer conn.Close()
					_, err = io.WriteString(conn, "to be\nor not\n")
				}
				return err == nil
			})
			write(t, "t.yaml", from("SocketSpout", "address: '"+address+"', format: text, mode: "+mode))
			receive(t, "{line:to be}", "{line:or not}")
		})
	}
}

func TestSocketSink(t *testing.T) {
	l, address := listen(t)
	write(t, "t.yaml", into("SocketSink", "address: '"+address+"', format: csv"))
	deliver(t).Crash() // which hangs up
	got := string(must(io.ReadAll(must(l.Accept()))))
	if want := "item,units,unit price,paid,at\ntea,2,0.5,true,2026-01-01T00:00:01Z\nsalt,,3,false,2026-01-02T00:00:00Z\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHTTPSpout(t *testing.T) {
	for properties, body := range map[string]string{"": `{"item":"tea"}`, ", manyRows: true, format: csv": "item\ntea\n"} {
		address := freeAddress(t)
		retry(t, func() bool {
			request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address, strings.NewReader(body)))
			request.Header.Set("Authorization", "Bearer open-sesame")
			response, err := http.DefaultClient.Do(request)
			return err == nil && response.Body.Close() == nil
		})
		write(t, "t.yaml", from("HttpSpout", "address: '"+address+"', token: open-sesame"+properties))
		receive(t, "{item:tea}")
	}
}

func TestHTTPSink(t *testing.T) {
	posts := make(chan string, len(stockRows))
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Shop") == "north" {
			posts <- strings.ReplaceAll(string(must(io.ReadAll(r.Body))), `"`, "")
		}
	}))
	defer server.Close()
	write(t, "t.yaml", into("HttpSink", "url: '"+server.URL+"', headers: {X-Shop: north}, timeout: 1m, format: {type: json, "+stockColumns+"}"))
	if deliver(t); len(posts) != 2 {
		t.Fatalf("%d posts had the header", len(posts))
	}
	if got := []string{<-posts, <-posts}; !slices.Contains(got, stockRows[0]) || !slices.Contains(got, stockRows[1]) {
		t.Errorf("got %q", got)
	}
}

func TestPostgresSinkAndLookup(t *testing.T) {
	db := postgrestest.New(t, "")
	for range 2 { // the second deployment finds the table, and replaces its rows
		write(t, "t.yaml", into("PostgresSink", "url: '"+db.URL+"', table: stock, key: [item], "+
			"create: 'create table stock (item text primary key, units int, unit_price numeric, paid bool, at timestamptz)'"))
		deliver(t)
	}
	if got, want := db.Rows("select * from stock order by at"), []string{`(tea,2,0.5,t,"2026-01-01 00:00:01+00")`, `(salt,,3,f,"2026-01-02 00:00:00+00")`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	write(t, "t.yaml", `
spouts: [{id: in, className: freshet.Generator, properties: {fields: [name], rows: [[tea], [salt], [rice], [null]]}}]
bolts:
  - `+out+`
  - {id: find, className: freshet.PostgresLookup, properties: {url: '`+db.URL+`', key: name, columns: [units, unit_price, at],
      sql: 'select * from stock where item = $1'}}
  - {id: cost, className: freshet.Map, properties: {fields: {name: name, at: at, cost: '(units ?? 1) * (unit_price ?? 0)'}}}
streams: [{from: in, to: find}, {from: find, to: cost}, {from: cost, to: out}]`)
	receive(t, "{name:tea,at:2026-01-01T00:00:01Z,cost:1.0}", "{name:salt,at:2026-01-02T00:00:00Z,cost:3.0}", "{name:rice,at:null,cost:0}", "{name:null,at:null,cost:0}")
}
