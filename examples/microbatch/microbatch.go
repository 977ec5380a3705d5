// Package microbatch counts the words from a TCP socket in one-second batches, as Spark Streaming's first example does.
// Run `nc -lk 8888` beside it, and type.
package microbatch

import (
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/socket"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Topology prints each word's count for each batch.
var Topology = topo.Define("microbatch", "Count words from `nc -lk 8888` in one-second batches", func(b *topo.Builder) {
	lines := socket.Read(b, "lines", topo.Setting(b, "address", "localhost:8888"), format.Text())
	words := flow.FlatMap(flow.From(lines).MicroBatch("batches", time.Second), func(line string, out topo.Out[string]) {
		for word := range strings.FieldsSeq(line) {
			out.Emit(word)
		}
	})
	flow.KeyBy(words, func(word string) string { return word }).PerBatch().Count("count").Print()
})
