package file_test

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// files returns the paths below dir that readers see, and the hidden ones.
func files(dir string) (shown, hidden []string) {
	check(filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil || e.IsDir():
		case e.Name()[0] == '.':
			hidden = append(hidden, path)
		default:
			shown = append(shown, path)
		}
		return err
	}))
	return shown, hidden
}

func published[T any](dir string, f format.Stream[T]) (rows []T) {
	shown, _ := files(dir)
	for _, path := range shown {
		r := must(f.NewReader(strings.NewReader(string(must(os.ReadFile(path)))), format.ReadOptions{}))
		for {
			var v T
			err := r.Read(&v)
			if errors.Is(err, io.EOF) {
				break
			}
			rows = append(rows, must(v, err))
		}
	}
	return rows
}

func TestWriteConforms(t *testing.T) {
	for _, name := range []string{"csv", "parquet"} {
		t.Run(name, connectortest.Sink{Guarantee: connectortest.ExactlyOnce,
			New: func(t *testing.T) (func(topo.Source[row]), func(*topotest.Sim) []row) {
				dir := t.TempDir()
				return func(src topo.Source[row]) {
						file.Write(src.Stream().Builder(), "out", topo.Shuffle(src), dir, formats[name])
					},
					func(*topotest.Sim) []row { return published(dir, formats[name]) }
			}}.Run)
	}
}

func writingRows(t *testing.T, dir string, f format.Stream[row], rows []row, options ...file.WriteOption) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		in := generator.Values(b, "in", rows...).EventTime(func(r row) time.Time { return time.Unix(r.ID*3600, 0) })
		file.Write(b, "out", topo.Shuffle(in), dir, f, options...)
	}), topotest.Small(), topotest.MayFail())
}

func TestReadersNeverSeeAPartialOrRepeatedRow(t *testing.T) {
	for name, f := range formats {
		t.Run(name, func(t *testing.T) {
			dir, rows := t.TempDir(), numbered(200)
			sim, rng := writingRows(t, dir, f, rows, file.RollSize(200), file.Folders("2006/01-02")), rand.New(rand.NewPCG(uint64(len(name)), 3))
			var seen []row
			for range 40 {
				sim.Shake(rng, 40)
				now := byID(published(dir, f))
				if len(slices.Compact(slices.Clone(now))) != len(now) || len(now) < len(seen) {
					t.Fatalf("after %v a reader saw %v", seen, now)
				}
				seen = now
			}
			// The clock stands still, so this also shows that tasks that fill files do not hold the spout back.
			sim.Drain()
			if _, hidden := files(dir); !slices.Equal(byID(published(dir, f)), rows) || !sim.Ended() || len(hidden) > 0 {
				t.Fatalf("%d rows of %d; ended %v; error %v; left %v", len(published(dir, f)), len(rows), sim.Ended(), sim.Err(), hidden)
			}
			if got := byID(published(dir+"/1970/01-02", f)); !slices.Equal(got, rows[24:48]) {
				t.Errorf("the second day's folder has %v", got)
			}
		})
	}
}

func writingText(t *testing.T, dir string, options ...file.WriteOption) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		file.Write(b, "out", topo.Global(kafka.Read(b, "in", kafka.Topic("in"), format.Avro[string]())), dir, format.Text(), options...)
	}), topotest.MayFail())
}

func contents(dir string) (texts []string) {
	shown, _ := files(dir)
	for _, path := range shown {
		texts = append(texts, string(must(os.ReadFile(path))))
	}
	return texts
}

func TestRolling(t *testing.T) {
	dir := t.TempDir()
	sim := writingText(t, dir, file.RollSize(4), file.RollEvery(time.Hour))
	topotest.Send(sim, "in", 0, topotest.Start, "a", "b", "c", "d", "bad\nrow")
	sim.Advance(59 * time.Minute)
	if got := contents(dir); got != nil {
		t.Fatalf("%q came early", got)
	}
	sim.Advance(time.Minute)
	topotest.Send(sim, "in", 0, topotest.Start, "e")
	sim.Advance(time.Hour)
	if got := contents(dir); !slices.Equal(got, []string{"a\nb\n", "c\nd\n", "e\n"}) || len(sim.DeadLetters()) != 1 {
		t.Errorf("files %q, dead letters %q", got, sim.DeadLetters())
	}
}

func TestRollSizeOutlastsTheLimitOnBacklog(t *testing.T) {
	dir, rows := t.TempDir(), numbered(5000)
	writingRows(t, dir, formats["csv"], rows, file.RollSize(1<<20)).Drain()
	shown, _ := files(dir)
	second := func(path string) bool { return !strings.HasSuffix(path, "-00000001.csv") }
	if slices.ContainsFunc(shown, second) || !slices.Equal(byID(published(dir, formats["csv"])), rows) {
		t.Errorf("want all rows in one file for each task, and there are %q", shown)
	}
}

func TestAStopPublishesWhatIsOpen(t *testing.T) {
	dir := t.TempDir()
	sim := writingText(t, dir)
	topotest.Send(sim, "in", 0, topotest.Start, "a")
	sim.Drain()
	check(sim.Deploy(topo.Define("test", "", func(b *topo.Builder) {
		file.Write(b, "out", topo.Global(kafka.Read(b, "in", kafka.Topic("in"), format.Avro[string]())), dir, format.Text())
	})))
	if got := contents(dir); !slices.Equal(got, []string{"a\n"}) {
		t.Errorf("files %q", got)
	}
}

func TestASinkThatIsGivenUpGivesNewNames(t *testing.T) {
	dir := t.TempDir()
	keyed := func(group func(topo.Source[string]) topo.Grouping[string]) *topo.Topology {
		return topo.Define("test", "", func(b *topo.Builder) {
			file.Write(b, "out", group(kafka.Read(b, "in", kafka.Topic("in"), format.Avro[string]())), dir, format.Text())
		})
	}
	sim := topotest.New(t, keyed(func(s topo.Source[string]) topo.Grouping[string] { return topo.Fields(s, strings.ToLower) }), topotest.Tasks(1))
	topotest.Send(sim, "in", 0, topotest.Start, "a")
	sim.Advance(time.Minute)
	sim.GiveUp("out")
	check(sim.Deploy(keyed(func(s topo.Source[string]) topo.Grouping[string] {
		return topo.Fields(s, func(v string) int { return len(v) })
	})))
	topotest.Send(sim, "in", 0, topotest.Start, "b")
	sim.Advance(time.Minute)
	if got := slices.Sorted(slices.Values(contents(dir))); !slices.Equal(got, []string{"a\n", "b\n"}) {
		t.Errorf("files %q", got)
	}
}

func TestAnotherFileIsNeverOverwritten(t *testing.T) {
	dir := t.TempDir()
	sim := writingText(t, dir)
	topotest.Send(sim, "in", 0, topotest.Start, "a")
	sim.Advance(time.Minute)
	shown, _ := files(dir)
	save(strings.Replace(shown[0], "1.txt", "2.txt", 1), "theirs")
	topotest.Send(sim, "in", 0, topotest.Start, "b")
	sim.Advance(time.Minute)
	wantError(t, sim, "is in the way")
	if got := contents(dir); !slices.Equal(got, []string{"a\n", "theirs"}) {
		t.Errorf("files %q", got)
	}
}

func TestAFailedLastPublishFailsTheJob(t *testing.T) {
	dir := t.TempDir()
	save(dir+"/1970", "a file where the folder should be")
	wantError(t, writingRows(t, dir, formats["csv"], numbered(1), file.Folders("2006")), "its rows are safe in")
}

func TestAFileThatIsRemovedBeforeItIsPublishedIsReported(t *testing.T) {
	dir := t.TempDir()
	sim := writingText(t, dir)
	topotest.Send(sim, "in", 0, topotest.Start, "a")
	sim.Drain()
	_, hidden := files(dir)
	check(os.Remove(hidden[0]))
	if sim.Advance(time.Minute); len(sim.DeadLetters()) != 1 {
		t.Errorf("dead letters %q", sim.DeadLetters())
	}
}

func TestAChainedSinkIsRefused(t *testing.T) {
	wantError(t, topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		file.Write(b, "out", topo.Chain(generator.Values(b, "in", "a")), t.TempDir(), format.Text())
	}), topotest.MayFail()), "cannot be chained")
}
