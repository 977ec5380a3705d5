package components_test

import (
	"context"
	"fmt"

	"github.com/freshet-stream/freshet/examples/components"
	"github.com/freshet-stream/freshet/framework/runner"
)

func Example() {
	if err := runner.Run(context.Background(), runner.Config{}, components.Topology); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// vertex 1 is in component 1
	// vertex 3 is in component 1
	// vertex 4 is in component 1
	// vertex 5 is in component 1
	// vertex 2 is in component 2
	// vertex 6 is in component 2
	// vertex 7 is in component 2
}
