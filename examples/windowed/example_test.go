package windowed_test

import (
	"context"
	"fmt"

	"github.com/freshet-stream/freshet/examples/windowed"
	"github.com/freshet-stream/freshet/framework/runner"
)

func Example() {
	if err := runner.Run(context.Background(), runner.Config{}, windowed.Topology); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// [2026-05-01T12:00:00Z, 2026-05-01T12:05:00Z) rain 3
	// [2026-05-01T12:00:00Z, 2026-05-01T12:05:00Z) more 1
	// [2026-05-01T12:05:00Z, 2026-05-01T12:10:00Z) more 1
	// [2026-05-01T12:05:00Z, 2026-05-01T12:10:00Z) sun 1
}
