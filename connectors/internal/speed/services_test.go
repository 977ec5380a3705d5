package speed

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/connectors/postgres/postgrestest"
	"github.com/freshet-stream/freshet/connectors/webhook"
	"github.com/freshet-stream/freshet/framework/topo"
)

const (
	plainTable = "create table sales (id bigint, item text, price float8, paid bool)"
	keyedTable = plainTable + "; alter table sales add primary key (id)"
)

// table makes the table sales, and checks at the end that it has all the rows.
func (j job) table(create string) string {
	db := postgrestest.New(j, create+"; checkpoint")
	j.Cleanup(func() {
		if n := postgrestest.Column[int64](db, "select count(*) from sales")[0]; n != j.rows {
			j.Errorf("the table has %d rows", n)
		}
	})
	return db.URL
}

// BenchmarkPostgresCopy is what the sink is compared with: one COPY of a file that is ready.
func BenchmarkPostgresCopy(b *testing.B) {
	for _, rows := range []int64{5e5, 5e6} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			j := job{B: b, rows: rows}
			conn, input := must(pgconn.Connect(b.Context(), j.table(plainTable))), j.input(csv)
			defer conn.Close(b.Context())
			start := time.Now()
			must(conn.CopyFrom(b.Context(), input, "copy sales from stdin (format csv, header)"))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(rows)/1e6/time.Since(start).Seconds(), "Mrows/s")
		})
	}
}

func writeTable(create string, key ...string) func(job) wiring {
	return func(j job) wiring {
		table := postgres.Table{URL: j.table(create), Name: "sales", Key: key}
		return func(b *topo.Builder) { postgres.Write(j.made(b), "out", table) }
	}
}

func BenchmarkPostgresInsert(b *testing.B) { measureFrom(b, 5e5, writeTable(plainTable)) }
func BenchmarkPostgresUpsert(b *testing.B) { measureFrom(b, 2e5, writeTable(keyedTable, "id")) }

func BenchmarkPostgresLookup(b *testing.B) {
	measureFrom(b, 5e5, func(j job) wiring {
		db := postgrestest.New(j, keyedTable+"; insert into sales select n, 'item ' || n from generate_series(0, 999) n")
		return func(b *topo.Builder) {
			j.count(postgres.Enrich(j.made(b), "items", postgres.Query{URL: db.URL, SQL: "select item from sales where id = $1"},
				func(s sale) int64 { return s.ID % 1000 }, func(s sale, item *string) sale { s.Item = *item; return s }).Tasks(1))
		}
	})
}

func BenchmarkKafkaWriteAndRead(b *testing.B) {
	measureFrom(b, 5e5, func(j job) wiring {
		return func(b *topo.Builder) {
			kafka.Write(j.made(b), "sales", lines)
			j.count(kafka.Read(b, "back", kafka.Topic("sales"), lines).Tasks(1))
		}
	})
}

// BenchmarkWebhookRead has 32 clients send 100 rows a request.
func BenchmarkWebhookRead(b *testing.B) {
	measureFrom(b, 2e5, func(j job) wiring {
		free := must(net.Listen("tcp", "127.0.0.1:0"))
		must(0, free.Close())
		body := must(io.ReadAll(job{B: j.B, rows: 100}.input(lines)))
		client, left := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}, new(atomic.Int64)
		left.Store(j.rows)
		send := func() bool {
			response, err := client.Post("http://"+free.Addr().String(), "application/jsonl", bytes.NewReader(body))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent
		}
		for range 32 {
			go func() {
				for left.Add(-100) >= 0 {
					for j.Context().Err() == nil && !send() {
						time.Sleep(10 * time.Millisecond)
					}
				}
			}()
		}
		return func(b *topo.Builder) {
			j.count(webhook.ReadRows(b, "in", webhook.Listener{Address: free.Addr().String()}, lines))
		}
	})
}

func BenchmarkWebhookWrite(b *testing.B) {
	measureFrom(b, 1e4, func(j job) wiring {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		j.Cleanup(server.Close)
		return func(b *topo.Builder) { webhook.Write(j.made(b), "out", webhook.Endpoint{URL: server.URL}, lines) }
	})
}
