package multilang_test

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
	"github.com/freshet-stream/freshet/test/stormlib"
)

const (
	resources = "../../examples/yaml/resources"
	book      = "../../LICENSE"
)

var wordPattern = regexp.MustCompile(`[\pL\p{Nd}]+`)

func needPystorm(t testing.TB) {
	t.Helper()
	stormlib.Need(t, "python3 with pystorm", exec.Command("python3", "-c", "import pystorm").Run())
}

func stockPython(t testing.TB) func(args ...string) multilang.Spec {
	env := []string{"PYTHONPATH=" + stormlib.Fetch(t, "python3", "python", "storm.py")}
	return func(args ...string) multilang.Spec {
		return multilang.Spec{Command: append([]string{"python3", "stock_parts.py"}, args...), Dir: "testdata", Env: env}
	}
}

func examplePython(args ...string) multilang.Spec {
	return multilang.Spec{Command: append([]string{"python3", args[0] + ".py"}, args[1:]...), Dir: resources}
}

func emitting(spec multilang.Spec, fields ...string) multilang.Spec {
	spec.Streams = map[string][]string{"default": fields}
	return spec
}

func bookWords() (words []any, counts map[string]int) {
	counts = map[string]int{}
	for _, word := range wordPattern.FindAllString(strings.ToLower(string(must(os.ReadFile(book)))), -1) {
		words = append(words, word)
		counts[word]++
	}
	return words, counts
}

func tally(lines []string, combine func(old, n int) int) map[string]int {
	counts := map[string]int{}
	for _, line := range lines {
		word, n, _ := strings.Cut(line, " ")
		counts[word] = combine(counts[word], must(strconv.Atoi(n)))
	}
	return counts
}

func countWords(t *testing.T, part func(args ...string) multilang.Spec) {
	words, want := bookWords()
	sim := simulate(t, func(_ *topo.Builder, shell *multilang.Topology) {
		sentences := shell.AddSpout("sentences", emitting(part("sentences", must(filepath.Abs(book))), "sentence"))
		split := shell.AddBolt("split", emitting(part("split"), "word")).Input(sentences, []string{"sentence"}, shuffle)
		count := shell.AddBolt("count", emitting(part("count"), "word", "count"))
		count.Input(split, []string{"word"}, tuple.Grouping{Type: tuple.Fields, Fields: []string{"word"}}).Tasks(2)
		record(count)
	})
	drainUntil(t, sim, "every word", func() bool { return len(sim.Records("out")) >= len(words) })
	if got := tally(recorded(sim), func(old, n int) int { return max(old, n) }); !maps.Equal(got, want) {
		t.Errorf("counted %v, want %v", got, want)
	}
}

func TestWordCountOnPystorm(t *testing.T) {
	t.Parallel()
	needPystorm(t)
	countWords(t, examplePython)
}

func TestWordCountOnStormsPythonLibrary(t *testing.T) {
	t.Parallel()
	countWords(t, stockPython(t))
}

func TestWordCountOnStormsJavaScriptLibrary(t *testing.T) {
	t.Parallel()
	env := []string{"NODE_PATH=" + stormlib.Fetch(t, "node", "javascript", "storm.js")}
	countWords(t, func(args ...string) multilang.Spec {
		return multilang.Spec{Command: append([]string{"node", "stock_parts.js"}, args...), Dir: "testdata", Env: env}
	})
}

func pystormPart(t *testing.T, name string, fields ...string) multilang.Spec {
	t.Parallel()
	needPystorm(t)
	return emitting(multilang.Spec{Command: []string{"python3", "testdata/pystorm_parts.py", name}}, fields...)
}

func TestPystormsBatchingBoltReachesTheEnd(t *testing.T) {
	spec := pystormPart(t, "batches", "word", "count")
	spec.Tick, spec.MaxPending = time.Second, 300
	words, want := bookWords()
	sim := through(t, spec, words...)
	drainUntil(t, sim, "the end", func() bool { sim.Advance(time.Second); return sim.Ended() })
	if got := tally(recorded(sim), func(old, n int) int { return old + n }); !maps.Equal(got, want) {
		t.Errorf("counted %v, want %v", got, want)
	}
}

func TestPystormsExceptionSetsOnlyItsTupleAside(t *testing.T) {
	sim := through(t, pystormPart(t, "echo", "text"), "a", "poison", 1.0, []any{nil, int64(1) << 62}, "é")
	equal(t, "output", finish(t, sim), "a", "1.0", "[null,4611686018427387904]", "é")
	oneDeadLetter(t, sim, "poison", "ValueError: cannot stomach it")
}

func TestPystormsReliableSpoutEmitsAgainAfterAnAbort(t *testing.T) {
	t.Parallel()
	needPystorm(t)
	_, lines := numbered("line ", 50)
	path := filepath.Join(t.TempDir(), "lines")
	must(0, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	seen := 0
	sim := simulate(t, func(b *topo.Builder, shell *multilang.Topology) {
		spout := shell.AddSpout("spout", emitting(examplePython("sentences", path), "sentence"))
		topo.AddBolt(b, "watch", topo.Func(func(context.Context, tuple.Row, topo.Out[topo.None]) error { seen++; return nil }), topo.Chain(spout))
		record(spout)
	})
	stepUntil(t, sim, "tuples that are not committed", func() bool { return seen >= 20 })
	sim.Crash()
	drainUntil(t, sim, "every line", func() bool { return slices.Contains(recorded(sim), lines[49]) })
	equal(t, "output", sorted(recorded(sim)), sorted(lines)...)
}
