package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

type row = connectortest.Row

func TestWriteConforms(t *testing.T) {
	connectortest.Sink{Guarantee: connectortest.AtLeastOnce, New: func(t *testing.T) (func(topo.Source[row]), func(*topotest.Sim) []row) {
		var out bytes.Buffer
		add := func(src topo.Source[row]) {
			console.Write(src.Stream().Builder(), "out", topo.Shuffle(src), format.JSON[row](), console.To(&out))
		}
		return add, func(*topotest.Sim) (rows []row) {
			for line := range bytes.Lines(out.Bytes()) {
				var r row
				if err := json.Unmarshal(line, &r); err != nil {
					t.Fatal(err)
				}
				rows = append(rows, r)
			}
			return rows
		}
	}}.Run(t)
}

// pipeToStdin makes standard input a pipe that write fills.
func pipeToStdin(t testing.TB, write func(io.Writer)) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	stdin := os.Stdin
	os.Stdin = r
	t.Cleanup(func() { os.Stdin = stdin; _ = r.Close() })
	go func() { write(w); _ = w.Close() }()
}

func TestReadConforms(t *testing.T) {
	connectortest.Spout{Guarantee: connectortest.AtMostOnce, New: func(t *testing.T, rows []row) func(*topo.Builder) topo.Source[row] {
		pipeToStdin(t, func(w io.Writer) {
			for _, r := range rows {
				_ = json.NewEncoder(w).Encode(r) // the suite counts what is lost
			}
		})
		return func(b *topo.Builder) topo.Source[row] { return console.Read(b, "in", format.JSON[row]()) }
	}}.Run(t)
}

func TestARetryReadsTheSameRowsAgain(t *testing.T) {
	pipeToStdin(t, func(w io.Writer) { _, _ = io.WriteString(w, "a\nb\n\xff\nc") })
	var out strings.Builder
	failed := false
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		flaky := topo.AddBolt(b, "flaky", topo.Func(func(_ context.Context, line string, out topo.Out[string]) error {
			if out.Emit(line); line == "b" && !failed {
				failed = true
				return errors.New("once")
			}
			return nil
		}), topo.Chain(console.Read(b, "in", format.Text())))
		console.Print(b, "out", topo.Global(flaky), console.To(&out))
	}))
	for deadline := time.Now().Add(time.Minute); !sim.Ended() && time.Now().Before(deadline); {
		sim.Drain()
	}
	if letters := sim.DeadLetters(); out.String() != "a\nb\nc\n" || len(letters) != 1 || letters[0].Origin != "standard input line 3" {
		t.Errorf("printed %q, with dead letters %q", out.String(), letters)
	}
}

func printing(t testing.TB, values []string, options ...console.WriteOption) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		console.Print(b, "out", topo.Chain(generator.Values(b, "in", values...)), options...)
	}), topotest.MayFail())
}

func TestTextStaysText(t *testing.T) {
	const text = "é\t茶\x1b[2J\r\n\u009b\u202e\xff\x7f"
	var escaped, verbatim strings.Builder
	printing(t, []string{text}, console.To(&escaped)).Drain()
	printing(t, []string{text}, console.To(&verbatim), console.Verbatim()).Drain()
	if want := "é\t茶" + `\u001b[2J\u000d\n\u009b\u202e\xff\u007f` + "\n"; escaped.String() != want || verbatim.String() != text+"\n" {
		t.Errorf("got %q and %q", escaped.String(), verbatim.String())
	}
}

// dribble takes a byte at a time, as a slow terminal may.
type dribble struct{ bytes.Buffer }

func (d *dribble) Write(p []byte) (int, error) {
	for _, c := range p {
		d.WriteByte(c)
		runtime.Gosched()
	}
	return len(p), nil
}

func TestLinesNeverInterleave(t *testing.T) {
	var out dribble
	var tasks sync.WaitGroup
	lines := []string{strings.Repeat("a", 100), strings.Repeat("b", 100), strings.Repeat("c", 100)}
	for _, line := range lines {
		tasks.Go(printing(t, slices.Repeat([]string{line}, 50), console.To(&out)).Drain)
	}
	tasks.Wait()
	if got := slices.Sorted(strings.FieldsSeq(out.String())); len(got) != 150 || !slices.Equal(slices.Compact(got), lines) {
		t.Errorf("got %q", got)
	}
}

func TestOutputThatCannotBeWrittenStopsTheJob(t *testing.T) {
	r, w := io.Pipe()
	_ = r.Close()
	sim := printing(t, []string{"a"}, console.To(w))
	if sim.Drain(); !errors.Is(sim.Err(), io.ErrClosedPipe) {
		t.Errorf("got %v", sim.Err())
	}
}
