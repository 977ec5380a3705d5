// Package speed measures the connectors in whole jobs on the embedded broker.
package speed

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/socket"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

type sale struct {
	ID    int64
	Item  string
	Price float64
	Paid  bool
}

func saleAt(n int64) sale { return sale{n, "green tea, loose", float64(n%9973) / 100, n%2 == 0} }

var (
	csv   = format.CSV[sale]()
	lines = format.JSON[sale]()
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A job is one run of a benchmark.
type job struct {
	*testing.B
	rows int64
	stop context.CancelFunc
}

func (j job) input(f format.Stream[sale]) *os.File {
	out := must(os.Create(j.TempDir() + "/input"))
	j.Cleanup(func() { _ = out.Close() })
	w := must(f.NewWriter(out, format.Mark{}))
	for n := range j.rows {
		must(0, w.Write(new(saleAt(n))))
	}
	must(0, w.Close())
	must(out.Seek(0, io.SeekStart))
	return out
}

func (j job) server(handle func(net.Conn)) string {
	l := must(new(net.ListenConfig).Listen(j.Context(), "tcp", "127.0.0.1:0"))
	j.Cleanup(func() { _ = l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			handle(conn)
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func (j job) made(b *topo.Builder) topo.Source[sale] {
	return generator.New(b, "in", saleAt, generator.Count(j.rows))
}

// count takes the rows with no edge in between, and stops the job at the last.
func (j job) count(src topo.Source[sale]) {
	left := j.rows
	j.Cleanup(func() {
		if left != 0 {
			j.Errorf("%d rows are missing", left)
		}
	})
	topo.AddBolt(src.Stream().Builder(), "count", topo.Func(func(context.Context, sale, topo.Out[topo.None]) error {
		if left--; left == 0 {
			j.stop()
		}
		return nil
	}), topo.Chain(src))
}

type wiring = func(*topo.Builder)

func readFile(options ...file.ReadOption) func(job) wiring {
	return func(j job) wiring {
		path := j.input(csv).Name()
		return func(b *topo.Builder) { j.count(file.Read(b, "in", path, csv, options...)) }
	}
}

func writeFile(f format.Stream[sale]) func(job) wiring {
	return func(j job) wiring {
		return func(b *topo.Builder) { file.Write(b, "out", topo.Global(j.made(b)), j.TempDir(), f) }
	}
}

func BenchmarkFileRead(b *testing.B)         { measure(b, readFile()) }
func BenchmarkFileFollow(b *testing.B)       { measure(b, readFile(file.Follow())) }
func BenchmarkFileWriteCSV(b *testing.B)     { measure(b, writeFile(csv)) }
func BenchmarkFileWriteParquet(b *testing.B) { measure(b, writeFile(parquet.Format[sale]())) }

func BenchmarkGenerator(b *testing.B) {
	measure(b, func(j job) wiring { return func(b *topo.Builder) { j.count(j.made(b)) } })
}

func BenchmarkConsoleRead(b *testing.B) {
	measure(b, func(j job) wiring {
		stdin := os.Stdin
		os.Stdin = j.input(lines)
		j.Cleanup(func() { os.Stdin = stdin })
		return func(b *topo.Builder) { j.count(console.Read(b, "in", lines)) }
	})
}

func BenchmarkConsoleWrite(b *testing.B) {
	measure(b, func(j job) wiring {
		return func(b *topo.Builder) { console.Write(b, "out", topo.Chain(j.made(b)), lines, console.To(io.Discard)) }
	})
}

func BenchmarkSocketRead(b *testing.B) {
	measure(b, func(j job) wiring {
		input := j.input(lines)
		address := j.server(func(conn net.Conn) { must(io.Copy(conn, input)) })
		return func(b *topo.Builder) { j.count(socket.Read(b, "in", address, lines)) }
	})
}

func BenchmarkSocketWrite(b *testing.B) {
	measure(b, func(j job) wiring {
		address := j.server(func(conn net.Conn) { must(io.Copy(io.Discard, conn)) })
		return func(b *topo.Builder) { socket.Write(b, "out", topo.Chain(j.made(b)), address, lines) }
	})
}

// measure reports the speed of a whole job, and the peak of the live heap, which includes the broker's. Use -benchtime 1x.
func measure(b *testing.B, prepare func(job) wiring) { measureFrom(b, 1e6, prepare) }

// measureFrom is measure with another usual size.
func measureFrom(b *testing.B, usual int64, prepare func(job) wiring) {
	for _, rows := range []int64{usual, 10 * usual} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			topology := topo.Define("speed", "", prepare(job{b, rows, stop}))
			runtime.GC()
			start, done := time.Now(), make(chan error)
			go func() { done <- runner.Run(ctx, runner.Config{Log: slog.New(slog.DiscardHandler)}, topology) }()
			live, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
			for tick := time.Tick(5 * time.Millisecond); ; {
				select {
				case <-tick:
					metrics.Read(live)
					peak = max(peak, live[0].Value.Uint64())
				case err := <-done:
					must(0, err)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(float64(rows)/1e6/time.Since(start).Seconds(), "Mrows/s")
					b.ReportMetric(float64(peak)/(1<<20), "MiB")
					return
				}
			}
		})
	}
}
