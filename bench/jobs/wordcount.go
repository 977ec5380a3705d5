package main

import (
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type wordCount struct {
	Word         string
	Start, Count int64
}

func wordcount(b *topo.Builder, prefix string) {
	lines := kafka.Read(b, "lines", kafka.Topic(prefix+"-lines"), format.Text())
	words := flow.FlatMap(lines, func(line string, out topo.Out[string]) {
		for word := range strings.SplitSeq(line, " ") {
			if word != "" {
				out.Emit(word)
			}
		}
	})
	counts := flow.KeyBy(words, func(word string) string { return word }).Window(flow.Tumbling(5 * time.Minute)).Count("count")
	write(flow.Map(counts, func(r flow.Result[string, int64]) wordCount {
		return wordCount{r.Key, r.Start.UnixMilli(), r.Value}
	}), prefix)
}
