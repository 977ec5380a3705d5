package flow_test

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

func ExampleKeyed_Count() {
	counts := topo.Define("counts", "", func(b *topo.Builder) {
		numbers := flow.Values[int64](b, "numbers", 1, 2, 3)
		flow.KeyBy(numbers, func(n int64) int64 { return n % 2 }).Count("count").Print()
	})
	if err := runner.Run(context.Background(), runner.Config{}, counts); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// 0 1
	// 1 1
	// 1 2
}

// Each tuple here is a time in seconds. The end of the input closes the last window.
func ExampleKeyed_Window() {
	minutes := topo.Define("minutes", "", func(b *topo.Builder) {
		seconds := flow.Values[int64](b, "seconds", 10, 20, 21, 70).EventTime(func(s int64) time.Time { return time.Unix(s, 0) })
		flow.KeyBy(seconds, func(s int64) int64 { return s % 2 }).Window(flow.Tumbling(time.Minute)).Count("count").Print()
	})
	if err := runner.Run(context.Background(), runner.Config{}, minutes); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// [1970-01-01T00:00:00Z, 1970-01-01T00:01:00Z) 0 2
	// [1970-01-01T00:00:00Z, 1970-01-01T00:01:00Z) 1 1
	// [1970-01-01T00:01:00Z, 1970-01-01T00:02:00Z) 0 1
}
