package multilang_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	textField = []string{"text"}
	shuffle   = tuple.Grouping{Type: tuple.Shuffle}
)

// A journal is the file in which children note what they do.
type journal string

func (j journal) lines(prefix string) (lines []string) {
	text, _ := os.ReadFile(string(j)) // there is none before the first note
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

func specFor(role string, j journal) multilang.Spec {
	return multilang.Spec{Command: []string{must(os.Executable())}, Streams: map[string][]string{"default": textField},
		Env: []string{roleVariable + "=" + role, journalVariable + "=" + string(j), "GORACE=atexit_sleep_ms=0"}}
}

func puppetSpec(t *testing.T, role string) (multilang.Spec, journal) {
	t.Parallel()
	j := journal(filepath.Join(t.TempDir(), "journal"))
	return specFor(role, j), j
}

// feed adds a spout named "in" that emits the values, a second apart in event time, and ends.
func feed(b *topo.Builder, values ...any) topo.Stream[tuple.Row] {
	return tuple.Declare(topo.AddSpout(b, "in", func(t *topo.Task) (topo.SpoutFunc[tuple.Row], error) {
		position := topo.TaskValue[int](t, "position")
		return func(_ context.Context, out topo.Out[tuple.Row]) error {
			i := position.Get()
			if i == len(values) {
				return io.EOF
			}
			out.EmitAt(tuple.Row{Names: textField, Values: values[i : i+1]}, time.Unix(int64(i+1), 0))
			position.Set(i + 1)
			return nil
		}, nil
	}).Finite().Disorder(0), textField...)
}

// record writes each row's values to the topic "out", as JSON with spaces between.
func record(src topo.Source[tuple.Row]) {
	topo.WriteTopic(src, "out", func(*topo.Task) (topo.Encoder[tuple.Row], error) {
		return func(_ context.Context, row *tuple.Row, r *topo.Record) error {
			var parts []string
			for _, v := range row.Values {
				text := must(tuple.Row{Names: []string{""}, Values: []any{v}}.MarshalJSON())
				parts = append(parts, strings.Trim(string(text[4:len(text)-1]), `"`))
			}
			r.Value = []byte(strings.Join(parts, " "))
			return nil
		}, nil
	})
}

func simulate(t *testing.T, wire func(*topo.Builder, *multilang.Topology)) *topotest.Sim {
	t.Helper()
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) { wire(b, multilang.New(b, nil)) }), topotest.Tasks(1), topotest.MayFail())
}

// through sends values through one shell bolt, and records what comes out.
func through(t *testing.T, spec multilang.Spec, values ...any) *topotest.Sim {
	t.Helper()
	return simulate(t, func(b *topo.Builder, shell *multilang.Topology) {
		record(shell.AddBolt("bolt", spec).Input(feed(b, values...), textField, shuffle))
	})
}

// eventually turns a hang into a failure, and says nothing about speed.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func drainUntil(t *testing.T, sim *topotest.Sim, what string, done func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		if sim.Drain(); sim.Err() != nil {
			t.Fatal(sim.Err())
		}
		return done()
	})
}

func recorded(sim *topotest.Sim) (values []string) {
	for _, r := range sim.Records("out") {
		values = append(values, string(r.Value))
	}
	return values
}

// finish runs to the end of input, and returns what was recorded.
func finish(t *testing.T, sim *topotest.Sim) []string {
	t.Helper()
	drainUntil(t, sim, "the end", sim.Ended)
	return recorded(sim)
}

func numbered(prefix string, n int) (values []any, texts []string) {
	for i := range n {
		texts = append(texts, prefix+strconv.Itoa(i))
		values = append(values, texts[i])
	}
	return values, texts
}

func sorted(s []string) []string { return slices.Sorted(slices.Values(s)) }

func equal(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %q", part, text)
		}
	}
}

// oneDeadLetter checks that just that value was set aside, for a cause with those parts in it.
func oneDeadLetter(t *testing.T, sim *topotest.Sim, value string, parts ...string) {
	t.Helper()
	letters := sim.DeadLetters()
	if len(letters) != 1 {
		t.Fatalf("the dead letters are %s, want one", letters)
	}
	contains(t, string(letters[0].Value), value)
	contains(t, letters[0].Cause, parts...)
}
