// Package wrongtype must not compile: each step wants strings, and gets numbers.
package wrongtype

import (
	"strings"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

func wire(numbers flow.Stream[int], sink func(*topo.Task) (topo.BoltFunc[string, string], error)) {
	flow.Map(numbers, strings.ToUpper)
	numbers.Filter(func(string) bool { return true })
	topo.AddBolt(numbers.Stream().Builder(), "sink", sink, topo.Shuffle(numbers))
}
