// Package wordcount counts the words of a text, in the style of Storm: a spout and bolts, wired by groupings.
//
//	go run ./cmd/runner run wordcount --set input=FILE
package wordcount

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Topology prints each word and its count, with a tab between them, at the end of the input.
var Topology = topo.Define("wordcount", "Count the words in a file (--set input=FILE)", func(b *topo.Builder) {
	words := topo.AddBolt(b, "split", topo.Func(split), topo.Shuffle(lines(b)))
	counts := topo.AddBolt(b, "count", newCounter, topo.Fields(words, func(word string) string { return word }))
	topo.AddInput(counts, topo.EndOfInput(), (*counter).report)
	console.Print(b, "print", topo.Global(counts))
})

func lines(b *topo.Builder) topo.Source[string] {
	if path := topo.Setting(b, "input", ""); path != "" {
		return file.Read(b, "lines", path, format.Text())
	}
	return generator.Values(b, "lines", "The snow melts and the river rises.", "The river runs to the sea.")
}

// split emits each run of letters and digits, in lower case. NFC joins an accent that is stored apart to its letter.
func split(_ context.Context, line string, out topo.Out[string]) error {
	for word := range strings.FieldsFuncSeq(norm.NFC.String(line), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		out.Emit(strings.ToLower(word))
	}
	return nil
}

type wordCount struct {
	Word  string
	Count int64
}

func (c wordCount) String() string { return fmt.Sprintf("%s\t%d", c.Word, c.Count) }

// A counter keeps its counts in keyed state, so they survive a crash and move with the task.
type counter struct{ count *topo.Value[int64] }

func newCounter(t *topo.Task) (*counter, error) {
	return &counter{topo.KeyedValue[int64](t, "count")}, nil
}

func (c *counter) Execute(context.Context, string, topo.Out[wordCount]) error {
	*c.count.Edit()++
	return nil
}

func (c *counter) report(_ context.Context, _ topo.None, out topo.Out[wordCount]) error {
	for word := range topo.Keys[string](c.count) {
		out.Emit(wordCount{word, c.count.Get()})
	}
	return nil
}
