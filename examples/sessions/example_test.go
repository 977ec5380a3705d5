package sessions_test

import (
	"context"
	"fmt"

	"github.com/freshet-stream/freshet/examples/sessions"
	"github.com/freshet-stream/freshet/framework/runner"
)

func Example() {
	if err := runner.Run(context.Background(), runner.Config{}, sessions.Topology); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// [2026-05-01T09:00:00Z, 2026-05-01T10:15:00Z) u1 [home cart pay]
	// [2026-05-01T09:05:00Z, 2026-05-01T09:35:00Z) u2 [home]
	// [2026-05-01T09:50:00Z, 2026-05-01T10:20:00Z) u2 [help]
}
