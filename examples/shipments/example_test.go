package shipments_test

import (
	"context"
	"fmt"

	"github.com/freshet-stream/freshet/examples/shipments"
	"github.com/freshet-stream/freshet/framework/runner"
)

func Example() {
	if err := runner.Run(context.Background(), runner.Config{}, shipments.Topology); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// order 1 shipped after 5h0m0s
	// order 2 is overdue
	// order 3 shipped after 22h0m0s
}
