package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/topo"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A bench is a local cluster that the command line also finds.
type bench struct {
	*Cluster
	t   *testing.T
	ctx context.Context
}

func newBench(t *testing.T) bench {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	local, err := StartLocal(ctx, Config{Log: slog.New(slog.DiscardHandler)})
	noError(t, err)
	t.Cleanup(func() { cancel(); noError(t, local.Shutdown()) })
	t.Setenv("FRESHET_BROKERS", local.session.config.Brokers[0])
	return bench{local, t, ctx}
}

func (b bench) send(topic string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		noError(b.t, b.session.cluster.Append(b.ctx, &log.Record{Topic: topic, Value: []byte(text)}))
	}
}

func (b bench) await(name string, test func(*ops.View) bool) {
	b.t.Helper()
	_, err := b.session.client.Await(b.ctx, name, func(v *ops.View) (bool, error) { return test(v), nil })
	noError(b.t, err)
}

// filed counts words into files, which it would fill for an hour. Ticks keep one of its edges busy unless the clock is held.
// It rejects the word in one setting, and fails on that in another.
var filed = topo.Define("filed", "", func(b *topo.Builder) {
	bad, poison := topo.Setting(b, "bad", ""), topo.Setting(b, "poison", "")
	words := kafka.Read(b, "words", kafka.Topic("words"), format.Text())
	counts := topo.AddBolt(b, "count", func(t *topo.Task) (topo.BoltFunc[string, string], error) {
		n := topo.KeyedValue[int64](t, "n")
		return func(_ context.Context, word string, out topo.Out[string]) error {
			switch *n.Edit()++; word {
			case bad:
				return topo.Bad(errors.New("it is bad"))
			case poison:
				return errors.New("it is poison")
			}
			out.Emit(fmt.Sprint(word, n.Get()))
			return nil
		}, nil
	}, topo.Fields(words, func(word string) string { return word }))
	file.Write(b, "files", topo.Shuffle(counts), topo.Setting(b, "dir", ""), format.Text(), file.RollEvery(time.Hour)).Tasks(2)
	ticker := topo.AddBolt(b, "ticker", topo.Func(func(context.Context, string, topo.Out[time.Time]) error { return nil }), topo.Global(words))
	topo.AddInput(ticker, topo.Ticks(5*time.Millisecond), func(_ topo.BoltFunc[string, time.Time], _ context.Context, now time.Time, out topo.Out[time.Time]) error {
		out.Emit(now)
		return nil
	})
	topo.AddBolt(b, "ticks", func(t *topo.Task) (topo.BoltFunc[time.Time, topo.None], error) {
		n := topo.TaskValue[int64](t, "n")
		return func(context.Context, time.Time, topo.Out[topo.None]) error { *n.Edit()++; return nil }, nil
	}, topo.Global(ticker))
})

// linesIn also shows a file that is still hidden, by its name.
func linesIn(t *testing.T, dir string) (lines []string) {
	noError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if lines = append(lines, strings.Fields(string(text))...); strings.HasPrefix(entry.Name(), ".") {
			lines = append(lines, entry.Name())
		}
		return err
	}))
	slices.Sort(lines)
	return lines
}

func TestRescaleSavepointAndRestore(t *testing.T) {
	b, dir, saves := newBench(t), t.TempDir(), t.TempDir()
	submit := func(tasks int, setting, value string) error {
		return b.Submit(b.ctx, filed, Submission{Tasks: tasks, Settings: map[string]string{"dir": dir, setting: value}})
	}
	counted := func(n int64) {
		t.Helper()
		b.await("filed", func(v *ops.View) bool { return v.Components[1].In == n })
	}
	hasFiled := func(want string) {
		t.Helper()
		if got := fmt.Sprint(linesIn(t, dir)); got != want {
			t.Fatalf("the files have %s, want %s", got, want)
		}
	}
	noError(t, submit(2, "bad", ""))
	b.send("words", "a", "b", "c", "d")
	counted(4)
	noError(t, submit(2, "bad", "b"))
	b.send("words", "b")
	b.await("filed", func(v *ops.View) bool { return v.DeadLetters == 1 && v.Components[4].In > 0 })

	expect(t, "rescale filed", 1, "--tasks N")
	expect(t, "rescale filed --tasks 0", 1, "from 1 to")
	expect(t, "rescale filed --tasks cuont=3", 1, `did you mean "count"?`)
	expect(t, "rescale filed --tasks 3 --tasks ticks=2", 1, `ticks cannot change its task count: its state "n"`)
	expect(t, "rescale filed --tasks 3 --savepoint "+saves, 1, "overwrites nothing")
	first := filepath.Join(saves, "first")
	expect(t, "rescale filed --tasks 5,files=1 --savepoint "+first, 0, "generation ", "count      2       5", "ticks      1       1", "5 entries")
	hasFiled("[a1 b1 c1 d1]")

	// A letter from before goes to the task that has its key now. The old count still does, and one that it never had does not.
	if err := submit(3, "bad", ""); err == nil || !strings.Contains(err.Error(), "rescale filed --tasks 3") {
		t.Errorf("a new task count gave the error %v", err)
	}
	noError(t, submit(2, "poison", "x"))
	expect(t, "dlq replay filed --all", 0, "Sent 1 ")
	b.send("words", "a")
	counted(7)
	noError(t, b.Savepoint(b.ctx, "filed", filepath.Join(saves, "second")))
	hasFiled("[a1 a2 b1 b2 c1 d1]")

	// One that cannot drain is undone.
	b.send("words", "x")
	b.await("filed", func(v *ops.View) bool { return v.State == ops.Failing })
	expect(t, "rescale filed --tasks 1 --timeout 2s", 1, "has not drained")
	noError(t, b.Kill(b.ctx, "filed", 0))
	expect(t, "rescale filed --tasks 1", 1, "no runner runs", "count has tuples to read")

	expect(t, "restore filed "+first, 1, "reset it first")
	expect(t, "reset filed --yes", 0)
	expect(t, "restore filed "+first+" --tasks 3", 0, "count      2       3")
	noError(t, b.Rescale(b.ctx, "filed", Tasks{Of: map[string]int{"count": 4}}))

	// A command that died after its halt holds the topology until it is resumed.
	names := plan.Names{Prefix: plan.DefaultPrefix, Topology: "filed"}
	dir = t.TempDir()
	noError(t, submit(2, "bad", ""))
	counted(7)
	m, err := host.ReadMeta(b.ctx, b.session.cluster, names)
	noError(t, err)
	// A rescale that has to halt twice uses up two numbers.
	if names.Generation = m.Generation; m.Generation < 4 {
		t.Errorf("three moves have led to generation %d", m.Generation)
	}
	noError(t, host.Give(b.ctx, b.session.cluster, names, host.Order{Move: &host.Move{ID: "dead", Stage: host.Halted, Plan: m.Plan, Revision: m.Lineage.Revision}}))
	b.await("filed", func(v *ops.View) bool { return v.State == ops.Rescaling && v.TasksRunning == 0 })
	expect(t, "status filed", 0, "resume filed")
	expect(t, "savepoint filed "+filepath.Join(saves, "third"), 1, "under way")
	expect(t, "resume filed", 0)

	// The hold of a savepoint that died lapses by itself.
	until := time.Now().Add(2 * time.Second)
	noError(t, host.Give(b.ctx, b.session.cluster, names, host.Order{Move: &host.Move{ID: "dead", Stage: host.Draining, Until: until, Revision: m.Lineage.Revision}}))
	time.Sleep(time.Until(until))
	b.send("words", "c")
	counted(8)
	expect(t, "kill filed", 0)
	hasFiled("[a2 c2 x1]")

	expect(t, "delete filed --yes", 0)
	topics, err := b.session.cluster.Topics(b.ctx)
	for topic := range topics {
		if strings.HasPrefix(topic, names.Root()) {
			t.Errorf("topic %s is left", topic)
		}
	}
	noError(t, err)
}
