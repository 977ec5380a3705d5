package console

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/internal/feed"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Read adds a spout of the rows on standard input, which ends when that does. It is for a single runner. Standard input
// cannot be read again, so the death of the process loses the rows that had not committed.
//
// Event time follows the rows as they come. For rows that are not sorted by time, set the node's Disorder or read a file.
func Read[T any](b *topo.Builder, name string, f format.Stream[T]) *topo.Node[topo.Spout[T], T] {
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
		start()
		return rows.Spout(t)
	}).Finite()
}
