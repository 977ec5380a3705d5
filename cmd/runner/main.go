// Runner runs Freshet's examples. A program of your own is the same call with your topologies.
package main

import (
	"github.com/freshet-stream/freshet/examples/archive"
	"github.com/freshet-stream/freshet/examples/components"
	"github.com/freshet-stream/freshet/examples/ledger"
	"github.com/freshet-stream/freshet/examples/microbatch"
	"github.com/freshet-stream/freshet/examples/nexmark"
	"github.com/freshet-stream/freshet/examples/sessions"
	"github.com/freshet-stream/freshet/examples/shipments"
	"github.com/freshet-stream/freshet/examples/totals"
	"github.com/freshet-stream/freshet/examples/windowed"
	"github.com/freshet-stream/freshet/examples/wordcount"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux"
)

func main() {
	runner.Program{Loaders: []runner.Loader{flux.NewLoader()}, Topologies: []*topo.Topology{
		wordcount.Topology,
		windowed.Topology,
		microbatch.Topology,
		sessions.Topology,
		shipments.Topology,
		components.Topology,
		nexmark.Topology,
		totals.Topology,
		ledger.Topology,
		archive.Topology,
	}}.Main()
}
