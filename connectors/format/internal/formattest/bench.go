package formattest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
)

// Bench writes and reads a file of a usual size and of ten times that. The rows repeat as often as needed.
func Bench[T any](b *testing.B, f format.Stream[T], rows []T) {
	path := filepath.Join(b.TempDir(), "rows")
	write := func(b *testing.B, n int, sample func(int)) {
		file, err := os.Create(path)
		Must(b, err)
		w, err := f.NewWriter(file)
		Must(b, err)
		for i := range n {
			if err := w.Write(&rows[i%len(rows)]); err != nil {
				b.Fatal(err)
			}
			sample(i)
		}
		Must(b, errors.Join(w.Close(), file.Close()))
	}
	read := func(b *testing.B, n int, sample func(int)) {
		file, err := os.Open(path)
		Must(b, err)
		r := Open(b, f, file, format.ReadOptions{})
		var v T
		for i := range n {
			if err := r.Read(&v); err != nil {
				b.Fatal(err)
			}
			sample(i)
		}
		Must(b, file.Close())
	}
	for _, n := range []int{200_000, 2_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for range b.N {
				measure(b, "write", n, write)
				measure(b, "read", n, read)
			}
		})
	}
}

// measure reports the time for a row, and the most that the live heap grew among ten samples.
func measure(b *testing.B, name string, n int, run func(*testing.B, int, func(int))) {
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	live() // pools are emptied by the second collection
	base, peak, start := live(), int64(0), time.Now()
	run(b, n, func(i int) {
		if i%(n/10) == n/20 {
			paused := time.Now()
			peak = max(peak, live()-base)
			start = start.Add(time.Since(paused))
		}
	})
	b.ReportMetric(float64(time.Since(start))/float64(n), name+"-ns/row")
	b.ReportMetric(float64(peak)/(1<<20), name+"-MiB")
}
