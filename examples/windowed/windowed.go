// Package windowed counts words in five-minute windows of event time.
package windowed

import (
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type line struct {
	Text string
	Time time.Time
}

var noon = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)

// Topology prints each word's count for each window.
var Topology = topo.Define("windowed", "Count words in five-minute windows", func(b *topo.Builder) {
	lines := generator.Values(b, "lines",
		line{"rain rain", noon}, line{"more rain", noon.Add(4 * time.Minute)}, line{"more sun", noon.Add(5 * time.Minute)},
	).EventTime(func(l line) time.Time { return l.Time })

	words := flow.FlatMap(lines, func(l line, out topo.Out[string]) {
		for word := range strings.FieldsSeq(l.Text) {
			out.Emit(word)
		}
	})
	flow.KeyBy(words, func(word string) string { return word }).
		Window(flow.Tumbling(5 * time.Minute)).
		Count("count").
		Print()
})
