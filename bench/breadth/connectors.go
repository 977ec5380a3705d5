//go:build linux

package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/connectors/format/registry"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/connectors/socket"
	"github.com/freshet-stream/freshet/connectors/webhook"
	"github.com/freshet-stream/freshet/framework/topo"
)

var (
	asCSV     = format.CSV[event]()
	asJSON    = format.JSON[event]()
	asAvro    = format.Avro[event]()
	asParquet = parquet.Format[event]()
)

const readCSV, readJSON, writeJSON = "file/read-csv", "file/read-json", "file/write-json"

var connectorFeatures = []feature{
	{readCSV, usual, readJSON, readFile(asCSV, false)},
	{readJSON, usual, "", readFile(asJSON, false)},
	{"file/read-avro", usual, readJSON, readFile(asAvro, false)},
	{"file/read-parquet", usual, readJSON, readFile(asParquet, false)},
	{"file/follow-csv", usual, readCSV, readFile(asCSV, true)},
	{"file/write-csv", usual, oneEdge, writeFile(asCSV)},
	{writeJSON, usual, oneEdge, writeFile(asJSON)},
	{"file/write-avro", usual, oneEdge, writeFile(asAvro)},
	{"file/write-parquet", usual, oneEdge, writeFile(asParquet)},

	{"kafka/avro", usual, oneEdge, func(j *job) { j.throughTopic(asAvro) }},
	{"kafka/json", usual, "kafka/avro", func(j *job) { j.throughTopic(asJSON) }},
	{"kafka/registry", usual, "kafka/avro", func(j *job) {
		j.throughTopic(registry.Avro[event](registry.Config{URLs: []string{srfake.New().URL()}, Subject: "events"}))
	}},

	{"console/read", usual, readJSON, func(j *job) {
		os.Stdin = input(asJSON, j.n)
		j.wire(func(b *topo.Builder) { drain(j, console.Read(b, "in", asJSON), j.n) })
	}},
	{"console/write", usual, writeJSON, wired(func(j *job, b *topo.Builder) {
		console.Write(b, "out", topo.Chain(j.events(b)), asJSON, console.To(j.expectLines()))
	})},
	{"socket/read", usual, readJSON, func(j *job) {
		rows := input(asJSON, j.n)
		address := serve(func(conn net.Conn) { must(io.Copy(conn, rows)) })
		j.wire(func(b *topo.Builder) { drain(j, socket.ReadOnce(b, "in", address, asJSON), j.n) })
	}},
	{"socket/write", usual, writeJSON, func(j *job) {
		lines, read := j.expectLines(), make(chan struct{})
		address := serve(func(conn net.Conn) { must(io.Copy(lines, conn)); close(read) })
		j.wire(func(b *topo.Builder) { socket.Write(b, "out", topo.Chain(j.events(b)), address, asJSON) })
		<-read
	}},
	{"webhook/read-100-rows", usual / 4, readJSON, readHTTP},
	{"webhook/write", 3000, "", func(j *job) {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { j.count(1) }))
		j.want = j.n
		j.wire(func(b *topo.Builder) { webhook.Write(j.events(b), "out", webhook.Endpoint{URL: server.URL}, asJSON) })
	}},

	{"postgres/insert", usual / 4, oneEdge, writeTable("")},
	{"postgres/upsert", usual / 4, oneEdge, writeTable("primary key", "id")},
	{"postgres/enrich", usual / 4, oneEdge, func(j *job) {
		j.withTable("primary key", func(db *pgx.Conn) {
			must(db.Exec(j.ctx, "insert into "+j.name+".events select n, n, 'item ' || n from generate_series(0, 999) n"))
			query := postgres.Query{URL: *database, SQL: "select item from " + j.name + ".events where id = $1"}
			j.wire(func(b *topo.Builder) {
				drain(j, postgres.Enrich(j.events(b), "items", query, func(e event) int64 { return e.ID % 1000 },
					func(e event, item *string) event { e.Item = *item; return e }), j.n)
			})
		})
	}},
}

// input returns a file of events, open at its start.
func input(f format.Stream[event], rows int64) *os.File {
	out := must(os.Create("input"))
	w := must(f.NewWriter(out))
	for n := range rows {
		must(0, w.Write(new(eventAt(n))))
	}
	must(0, w.Close())
	must(out.Seek(0, io.SeekStart))
	return out
}

func readFile(f format.Stream[event], follow bool) func(*job) {
	return func(j *job) {
		var options []file.ReadOption
		if j.endless = follow; follow {
			options = append(options, file.Follow())
		}
		path := input(f, j.n).Name()
		j.wire(func(b *topo.Builder) { drain(j, file.Read(b, "in", path, f, options...), j.n) })
	}
}

func writeFile(f format.Stream[event]) func(*job) {
	return func(j *job) {
		j.wire(func(b *topo.Builder) { file.Write(b, "out", topo.Global(j.events(b)), "out", f) })
		j.want = j.n
		for _, entry := range must(os.ReadDir("out")) {
			rows := must(f.NewReader(must(os.Open("out/"+entry.Name())), format.ReadOptions{}))
			for e := new(event); rows.Read(e) == nil; {
				j.count(1)
			}
		}
	}
}

// throughTopic writes each event as a record, and reads it back.
func (j *job) throughTopic(f format.Message[event]) {
	if j.endless = true; *brokers != "" {
		admin := j.admin()
		defer admin.Close()
		must(admin.CreateTopic(j.ctx, 1, -1, nil, j.name+"-events"))
	}
	j.wire(func(b *topo.Builder) {
		kafka.Write(j.events(b), j.name+"-events", f)
		drain(j, kafka.Read(b, "back", kafka.Topic(j.name+"-events"), f), j.n)
	})
}

type lineCounter struct{ *job }

func (j *job) expectLines() io.Writer {
	j.want = j.n
	return lineCounter{j}
}

func (c lineCounter) Write(p []byte) (int, error) {
	c.count(int64(bytes.Count(p, []byte{'\n'})))
	return len(p), nil
}

// serve handles one connection, and returns the address for it.
func serve(handle func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		conn := must(listener.Accept())
		handle(conn)
		must(0, conn.Close())
	}()
	return listener.Addr().String()
}

// readHTTP has 32 clients, whose cost counts too.
func readHTTP(j *job) {
	const rows, clients = 100, 32
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	must(0, free.Close())
	body := must(io.ReadAll(input(asJSON, rows)))
	client, left := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}, new(atomic.Int64)
	left.Store(j.n)
	send := func() bool {
		response, err := client.Post("http://"+free.Addr().String(), "application/jsonl", bytes.NewReader(body))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent
	}
	for range clients {
		go func() {
			for left.Add(-rows) >= 0 {
				for j.ctx.Err() == nil && !send() {
					time.Sleep(100 * time.Millisecond)
				}
			}
		}()
	}
	j.endless = true
	j.wire(func(b *topo.Builder) {
		drain(j, webhook.ReadRows(b, "in", webhook.Listener{Address: free.Addr().String()}, asJSON), j.n/rows*rows)
	})
}

// withTable calls use, if there is a database, with the table events in a schema of the job's own.
func (j *job) withTable(constraint string, use func(*pgx.Conn)) {
	if *database == "" {
		return
	}
	db := must(pgx.Connect(j.ctx, *database))
	must(db.Exec(j.ctx, "create schema "+j.name+"; create table "+j.name+".events (id bigint "+constraint+", key bigint, item text, price float8)"))
	use(db)
	must(db.Exec(context.Background(), "drop schema "+j.name+" cascade"))
}

func writeTable(constraint string, key ...string) func(*job) {
	return func(j *job) {
		j.withTable(constraint, func(db *pgx.Conn) {
			table := postgres.Table{URL: *database, Name: j.name + ".events", Key: key}
			j.wire(func(b *topo.Builder) { postgres.Write(j.events(b), "out", table) })
			var rows int64
			must(0, db.QueryRow(j.ctx, "select count(*) from "+table.Name).Scan(&rows))
			j.want = j.n
			j.count(rows)
		})
	}
}
