package e2e

import (
	"maps"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/examples/wordcount"
)

var countWords = register(wordcount.Topology)

const book = "../../LICENSE"

// checkWords compares what a runner printed with a plain count of the book.
func checkWords(t *testing.T, p *process) {
	t.Helper()
	p.succeeds()
	text, err := os.ReadFile(book)
	must(t, err)
	want, got := map[string]int{}, map[string]int{}
	for _, word := range regexp.MustCompile(`[\pL\p{Nd}]+`).FindAllString(string(text), -1) {
		want[strings.ToLower(word)]++
	}
	for line := range strings.Lines(p.stdout()) {
		word, count, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if _, twice := got[word]; twice {
			t.Errorf("%q is printed twice", word)
		}
		got[word], err = strconv.Atoi(count)
		must(t, err)
	}
	if len(want) < 400 || !maps.Equal(got, want) {
		t.Errorf("counted\n%v\nwant\n%v", got, want)
	}
}

func TestWordCountOnTheEmbeddedBroker(t *testing.T) {
	t.Parallel()
	checkWords(t, spawn(t, "run", "wordcount", "--set", "input="+book))
}

func TestFinishedJobRunsAgainOnlyWhenAsked(t *testing.T) {
	c := newCluster(t)
	checkWords(t, c.run(countWords, "--set=input="+book))

	refused := c.run(countWords, "--set=input="+book)
	if refused.fails("ran to its end", "--again"); refused.stdout() != "" {
		t.Errorf("the refused run printed %q", refused.stdout())
	}

	checkWords(t, c.run(countWords, "--set=input="+book, "--again"))
	for _, topic := range c.topics(t.Context()) {
		if strings.HasPrefix(topic, c.internal(countWords, "g1.")) {
			t.Errorf("topic %s of the first run is left", topic)
		}
	}
}
