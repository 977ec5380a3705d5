package runner_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// BenchmarkIdle reports the CPU that a runner of five idle components uses, while it is scraped every 15 seconds.
func BenchmarkIdle(b *testing.B) {
	brokers := os.Getenv("FRESHET_TEST_BROKERS")
	if brokers == "" {
		b.Skip("FRESHET_TEST_BROKERS names no Kafka")
	}
	topology := topo.Define("idle-benchmark", "", func(t *topo.Builder) {
		var last topo.Source[string] = topo.AddSpout(t, "spout", func(*topo.Task) (topo.SpoutFunc[string], error) {
			return func(context.Context, topo.Out[string]) error { return nil }, nil
		})
		for i := range 4 {
			last = topo.AddBolt(t, fmt.Sprint("bolt-", i), topo.Func(func(context.Context, string, topo.Out[string]) error { return nil }), topo.Shuffle(last))
		}
	})
	urls := make(urlCatcher, 1)
	cluster, err := runner.StartLocal(b.Context(), runner.Config{Brokers: strings.Split(brokers, ","), Prefix: "idle-benchmark", DataDir: b.TempDir(),
		Web: runner.Web{Address: "auto"}, Log: slog.New(slog.NewTextHandler(urls, nil))})
	if err != nil {
		b.Fatal(err)
	}
	defer cluster.Shutdown() //nolint:errcheck // the benchmark is over
	if err := cluster.Submit(b.Context(), topology, runner.Submission{}); err != nil {
		b.Fatal(err)
	}
	url := <-urls
	cpuSeconds := func() (seconds float64) {
		time.Sleep(15 * time.Second)
		response, err := http.Get(url + "metrics")
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		_, value, _ := strings.Cut(string(text), "\nprocess_cpu_seconds_total ")
		if _, err := fmt.Sscan(value, &seconds); err != nil {
			b.Fatal(err)
		}
		return seconds
	}
	before, after := cpuSeconds(), 0.0
	for b.Loop() {
		after = cpuSeconds()
	}
	b.ReportMetric(100*(after-before)/b.Elapsed().Seconds(), "%core")
}
