package flux_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux"
)

type sale struct {
	Time  time.Time
	Store string
	Units int64
	Price float64
}

type total struct {
	Orders  int64
	Revenue float64
}

type daily struct {
	Start, End time.Time
	Store      string
	Orders     int64
	Revenue    float64
}

// salesInGo is examples/yaml/sales.yaml on Go types, with plain floats.
func salesInGo(input, output string) *topo.Topology {
	return topo.Define("sales", "", func(b *topo.Builder) {
		sales := file.Read(b, "sales", input, format.CSV[sale]()).EventTime(func(s sale) time.Time { return s.Time })
		days := flow.KeyBy(sales, func(s sale) string { return s.Store }).Window(flow.Daily(time.UTC))
		totals := flow.AggregateWindows(days, "daily", flow.Aggregator[sale, total, total]{Commutative: true,
			Add:   func(t *total, s sale) { t.Orders, t.Revenue = t.Orders+1, t.Revenue+float64(s.Units)*s.Price },
			Merge: func(t *total, o total) { t.Orders, t.Revenue = t.Orders+o.Orders, t.Revenue+o.Revenue }})
		file.Write(b, "report", topo.Global(flow.Map(totals, func(r flow.Result[string, total]) daily {
			return daily{r.Start, r.End, r.Key, r.Value.Orders, r.Value.Revenue}
		})), output, format.CSV[daily]())
	})
}

// BenchmarkSales runs the whole job on the embedded broker, from start to finish.
func BenchmarkSales(b *testing.B) {
	const rows, stores, days = 3_000_000, 100, 10
	input, text := filepath.Join(b.TempDir(), "sales.csv"), []byte("time,store,units,price\n")
	for i := range rows {
		text = fmt.Appendf(text, "2026-03-%02d 12:%02d:00,store-%d,%d,%d.%02d\n", 1+i*days/rows, i%60, i%stores, 1+i%7, i%53, i%97)
	}
	must(0, os.WriteFile(input, text, 0o600))
	for _, language := range []string{"Go", "YAML"} {
		b.Run(language, func(b *testing.B) {
			for b.Loop() {
				output, l := b.TempDir(), flux.NewLoader()
				topology := salesInGo(input, output)
				if l.Properties = []string{"input=" + input, "output=" + output}; language == "YAML" {
					topology = must(l.Open("../../examples/yaml/sales.yaml"))
				}
				must(0, runner.Run(b.Context(), runner.Config{Log: slog.New(slog.DiscardHandler)}, topology))
				lines := 0
				for _, name := range must(filepath.Glob(filepath.Join(output, "*.csv"))) {
					lines += bytes.Count(must(os.ReadFile(name)), []byte("\n")) - 1
				}
				if lines != stores*days {
					b.Fatalf("%d results, want %d", lines, stores*days)
				}
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
