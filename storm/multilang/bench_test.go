package multilang_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// BenchmarkPythonBolt compares a child between two edges with the same child between two files. The child times itself
// from its first tuple to its last. FRESHET_TEST_BROKERS names a Kafka to use in place of the embedded broker.
func BenchmarkPythonBolt(b *testing.B) {
	for _, library := range []string{"pystorm", "storm"} {
		for _, words := range []int{1, 8} {
			b.Run(fmt.Sprintf("%s/emits=%d", library, words), func(b *testing.B) {
				n, sentence := 100_000/(1+words), strings.TrimSpace(strings.Repeat("word ", words))
				result := filepath.Join(b.TempDir(), "seconds")
				spec := emitting(multilang.Spec{Command: []string{"python3", "testdata/timed_split.py", library, strconv.Itoa(n), result}}, "word")
				answers := ""
				if library == "storm" {
					spec.Env, answers = stockPython(b)().Env, strings.Repeat("[1]\nend\n", words)
				} else {
					needPystorm(b)
				}
				seconds := func() float64 {
					defer os.Remove(result)
					return must(strconv.ParseFloat(string(must(os.ReadFile(result))), 64))
				}
				var file, engine float64
				for b.Loop() {
					runFromFile(b, spec, n, sentence, answers)
					file += seconds()
					runInEngine(b, spec, n, sentence)
					engine += seconds()
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(n*b.N)/file, "file-tuples/s")
				b.ReportMetric(float64(n*b.N)/engine, "engine-tuples/s")
				b.ReportMetric(100*file/engine, "%-of-file")
			})
		}
	}
}

func runFromFile(b *testing.B, spec multilang.Spec, n int, sentence, answers string) {
	dir := b.TempDir()
	var input bytes.Buffer
	fmt.Fprintf(&input, `{"conf":{},"pidDir":%q,"context":{"componentid":"split","source->stream->fields":{"in":{"default":["text"]}}}}`+"\nend\n", dir)
	for i := range n {
		fmt.Fprintf(&input, `{"id":"%d","comp":"in","stream":"default","task":2,"tuple":[%q]}`+"\nend\n%s", i, sentence, answers)
	}
	must(0, os.WriteFile(filepath.Join(dir, "in"), input.Bytes(), 0o600))
	in, out := must(os.Open(filepath.Join(dir, "in"))), must(os.Create(filepath.Join(dir, "out")))
	defer in.Close()
	defer out.Close()
	cmd := exec.CommandContext(b.Context(), spec.Command[0], spec.Command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Env = in, out, append(os.Environ(), spec.Env...)
	_ = cmd.Run() // the libraries take the end of input for an error
}

func runInEngine(b *testing.B, spec multilang.Spec, n int, sentence string) {
	config := runner.Config{Tasks: 1, Prefix: "bench-" + rand.Text()[:8], DataDir: b.TempDir(), Log: slog.New(slog.DiscardHandler)}
	if brokers := os.Getenv("FRESHET_TEST_BROKERS"); brokers != "" {
		config.Brokers = strings.Split(brokers, ",")
	}
	words := 0
	must(0, runner.Run(b.Context(), config, topo.Define("bench", "", func(t *topo.Builder) {
		in := tuple.Declare(topo.AddSpout(t, "in", func(*topo.Task) (topo.SpoutFunc[tuple.Row], error) {
			return func(_ context.Context, out topo.Out[tuple.Row]) error {
				out.Emit(tuple.Row{Names: textField, Values: []any{sentence}})
				return nil
			}, nil
		}).Limit(int64(n)), textField...)
		split := multilang.New(t, nil).AddBolt("split", spec).Input(in, textField, shuffle)
		topo.AddBolt(t, "count", topo.Func(func(context.Context, tuple.Row, topo.Out[topo.None]) error { words++; return nil }), topo.Shuffle(split))
	})))
	if want := n * len(strings.Fields(sentence)); words != want {
		b.Fatalf("%d words came out, want %d", words, want)
	}
}
