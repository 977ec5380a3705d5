package console

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/internal/feed"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A ReadOption changes how standard input is read.
type ReadOption func(*readOptions)

type readOptions struct{ sorted bool }

// Sorted says that rows come in the order of their event times, give or take the node's Disorder, as a live feed's do.
// Without it, event time stands still until the end: no row is late, and no window closes before then.
func Sorted() ReadOption { return func(o *readOptions) { o.sorted = true } }

// Read adds a spout of the rows on standard input, which ends when that does. It is for a single runner. Standard input
// cannot be read again, so the death of the process loses the rows that had not committed.
func Read[T any](b *topo.Builder, name string, f format.Stream[T], options ...ReadOption) *topo.Node[topo.Spout[T], T] {
	var o readOptions
	for _, set := range options {
		set(&o)
	}
	if err := feed.Check(f); err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	rows, stdin := feed.New[T](), os.Stdin
	// A read of standard input cannot be interrupted, so one goroutine outlives the tasks.
	start := sync.OnceFunc(func() {
		go func() {
			if err := rows.Copy(context.Background(), "standard input", stdin, f); err != nil {
				rows.End(topo.Fatal(fmt.Errorf("standard input: %w", err)))
			} else {
				rows.End(io.EOF)
			}
		}()
	})
	return topo.AddSpout(b, name, func(t *topo.Task) (topo.Spout[T], error) {
		if start(); !o.sorted {
			t.HoldWatermark(time.UnixMilli(math.MinInt64))
		}
		return rows.Spout(t)
	}).Finite()
}
