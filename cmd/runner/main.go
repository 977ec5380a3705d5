// Runner runs Freshet's examples. A program of your own is the same call with your topologies.
package main

import (
	"github.com/freshet-stream/freshet/examples/archive"
	"github.com/freshet-stream/freshet/examples/ledger"
	"github.com/freshet-stream/freshet/examples/totals"
	"github.com/freshet-stream/freshet/examples/wordcount"
	"github.com/freshet-stream/freshet/framework/runner"
)

func main() {
	runner.Main(
		wordcount.Topology,
		totals.Topology,
		ledger.Topology,
		archive.Topology,
	)
}
