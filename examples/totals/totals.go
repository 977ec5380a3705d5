// Package totals reads sales from CSV, and keeps each shop's total for each hour in a PostgreSQL table.
//
//	go run ./cmd/runner run totals --set input=examples/totals/sales.csv --set postgres=postgres://user:password@localhost/database
//
// With --set follow=true it goes on reading as the file grows, and an hour's row is provisional until its column closed is true.
package totals

import (
	"errors"
	"math"
	"time"

	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type sale struct {
	Time   time.Time
	Shop   string
	Amount float64
}

type total struct {
	Shop   string
	Hour   time.Time
	Amount float64
	Closed bool
}

// Topology creates the table totals if there is none.
var Topology = topo.Define("totals", "Hourly totals from CSV into PostgreSQL (--set input=FILE --set postgres=URL)", func(b *topo.Builder) {
	input, url := topo.Setting(b, "input", ""), topo.Setting(b, "postgres", "")
	if input == "" || url == "" {
		b.Fail(errors.New("it needs --set input=FILE, with the columns time, shop and amount, and --set postgres=URL"))
		return
	}
	var options []file.ReadOption
	if topo.Setting(b, "follow", false) {
		options = append(options, file.Follow())
	}
	sales := file.Read(b, "sales", input, format.CSV[sale](), options...).EventTime(func(s sale) time.Time { return s.Time })
	hours := flow.KeyBy(sales, func(s sale) string { return s.Shop }).Window(flow.Tumbling(time.Hour))
	// Whole cents add up to the same total in any order, which floats do not.
	cents := flow.AggregateWindows(hours, "hours", flow.Sum(func(s sale) int64 { return int64(math.Round(100 * s.Amount)) }))
	rows := flow.Map(cents.Updates(), func(u flow.Update[string, int64]) total {
		return total{u.Key, u.Start, float64(u.Value) / 100, u.Closed}
	})
	postgres.Write(rows, "table", postgres.Table{URL: url, Name: "totals", Key: []string{"shop", "hour"},
		Create: "create table totals (shop text, hour timestamptz, amount numeric(18, 2) not null, closed boolean not null, primary key (shop, hour))"})
})
