package file_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

type row = connectortest.Row

var formats = map[string]format.Stream[row]{
	"csv": format.CSV[row](), "json": format.JSON[row](), "avro": format.Avro[row](), "parquet": parquet.Format[row](),
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func save(path, text string) string {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func packed(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write([]byte(text)))
	check(w.Close())
	return b.String()
}

func numbered(n int) []row {
	rows := make([]row, n)
	for i := range rows {
		rows[i] = row{ID: int64(i), Text: fmt.Sprint("two\nlines ", i)}
	}
	return rows
}

func encode(f format.Stream[row], rows []row) string {
	var b strings.Builder
	w := must(f.NewWriter(&b))
	for i := range rows {
		if check(w.Write(&rows[i])); i%700 == 699 {
			check(w.Flush()) // ends a block
		}
	}
	check(w.Close())
	return b.String()
}

func byID(rows []row) []row {
	return slices.SortedFunc(slices.Values(rows), func(a, b row) int { return int(a.ID - b.ID) })
}

func reading[T any](t testing.TB, path string, f format.Stream[T], tasks int, options ...file.ReadOption) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		kafka.Write(file.Read(b, "in", path, f, options...).Tasks(tasks), "out", format.Avro[T]())
	}), topotest.MayFail())
}

func wantLines(t *testing.T, sim *topotest.Sim, want string) {
	t.Helper()
	sim.Drain()
	if got := strings.Join(topotest.Read[string](sim, "out"), " "); got != want || sim.Err() != nil {
		t.Fatalf("got %q and error %v, want %q", got, sim.Err(), want)
	}
}

func wantError(t *testing.T, sim *topotest.Sim, want string) {
	t.Helper()
	if sim.Drain(); sim.Err() == nil || !strings.Contains(sim.Err().Error(), want) || sim.Ended() {
		t.Fatalf("got error %v, want one with %q", sim.Err(), want)
	}
}

func TestReadConforms(t *testing.T) {
	for name, options := range map[string][]file.ReadOption{"finite": nil, "following": {file.Follow()}} {
		t.Run(name, connectortest.Spout{Guarantee: connectortest.ExactlyOnce, Endless: options != nil,
			New: func(t *testing.T, rows []row) func(*topo.Builder) topo.Source[row] {
				dir, half := t.TempDir(), len(rows)/2
				save(dir+"/a.csv", encode(formats["csv"], rows[:half]))
				save(dir+"/b.csv.gz", packed(encode(formats["csv"], rows[half:])))
				return func(b *topo.Builder) topo.Source[row] { return file.Read(b, "in", dir, formats["csv"], options...) }
			}}.Run)
	}
}

func TestTasksShareAFileThroughFaults(t *testing.T) {
	rows := numbered(5000)
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(encode(formats["csv"], rows)))
	contents := map[string]string{"csv utf16": utf16, "json gzip": packed(encode(formats["json"], rows))}
	for name, f := range formats {
		contents[name] = encode(f, rows)
	}
	for name, content := range contents {
		for _, tasks := range []int{1, 3} {
			t.Run(fmt.Sprint(name, " ", tasks), func(t *testing.T) {
				sim := reading(t, save(t.TempDir()+"/in", content), formats[strings.Fields(name)[0]], tasks, file.Stripe(3001))
				sim.Shake(rand.New(rand.NewPCG(uint64(tasks), 1)), 600)
				sim.Drain()
				got := topotest.Read[row](sim, "out")
				if tasks > 1 {
					got = byID(got)
				}
				if !slices.Equal(got, rows) || !sim.Ended() {
					t.Errorf("got %d rows of %d, error %v", len(got), len(rows), sim.Err())
				}
			})
		}
	}
}

func TestEveryTaskGetsAPart(t *testing.T) {
	path, counts := save(t.TempDir()+"/in", strings.Repeat("123456789\n", 900)), make([]int, 3)
	topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		lines := file.Read(b, "in", path, format.Text(), file.Stripe(1000)).Tasks(3)
		topo.AddBolt(b, "count", func(t *topo.Task) (topo.BoltFunc[string, topo.None], error) {
			return func(context.Context, string, topo.Out[topo.None]) error { counts[t.Index()]++; return nil }, nil
		}, topo.Chain(lines))
	})).Drain()
	if !slices.Equal(counts, []int{300, 300, 300}) {
		t.Errorf("the tasks read %v rows", counts)
	}
}

func TestPaths(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"b.txt", "a.txt", "c[1].log", "sub/d.txt", ".hidden.txt", "_temporary/e.txt"} {
		save(filepath.Join(dir, name), name)
	}
	for path, want := range map[string]string{"": "a.txt b.txt c[1].log sub/d.txt", "*.txt": "a.txt b.txt",
		"c[1].log": "c[1].log", "s*": "sub/d.txt", ".h*": ".hidden.txt"} {
		wantLines(t, reading(t, filepath.Join(dir, path), format.Text(), 1), want)
	}
	wantError(t, reading(t, dir+"/gone.txt", format.Text(), 2), "gone.txt")
	wantError(t, reading(t, dir+"/*.csv", format.Text(), 2), "there are no files in")
	wantError(t, reading(t, os.DevNull, format.Text(), 1), "console.Read")
	wantError(t, reading(t, save(dir+"/cut.gz", packed("a\nb\n")[:20]), format.Text(), 1), "cut.gz: it is cut short")
	wantError(t, reading(t, save(dir+"/x.csv", "id,other\n1,2\n"), formats["csv"], 1), "x.csv: ")
}

func TestLinksRepeatNoRows(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	save(dir+"/day/a.log", "a")
	save(outside+"/b.log", "b")
	for name, to := range map[string]string{"current.log": "day/a.log", "day/up": "..", "latest": "day", "more": outside, "broken": "gone"} {
		if err := os.Symlink(to, filepath.Join(dir, name)); err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skip("no symbolic links here:", err)
		}
	}
	for path, want := range map[string]string{"": "a b", "current.log": "a", "more": "b"} {
		wantLines(t, reading(t, filepath.Join(dir, path), format.Text(), 1), want)
	}
}

func TestBadRowsAreSetAsideOnceWithTheirLines(t *testing.T) {
	path := save(t.TempDir()+"/in.csv", "id,text\n"+strings.Repeat("1,a\n", 100)+"x,b\n2,c\n")
	sim := reading(t, path, formats["csv"], 3, file.Stripe(50))
	sim.Drain()
	letters := sim.DeadLetters()
	if len(letters) != 1 || letters[0].Origin != path+" line 102" || string(letters[0].Value) != "x,b" || len(sim.Records("out")) != 101 {
		t.Errorf("dead letters %q, and %d rows", letters, len(sim.Records("out")))
	}
}

func TestAChangeUnderAStoredPositionIsNoticed(t *testing.T) {
	text := strings.Repeat("123456789\n", 5000)
	for name, changed := range map[string]string{"shorter": text[:40000], "longer": "0\n" + text, "middle": text[:9000] + "x" + text[9001:]} {
		t.Run(name, func(t *testing.T) {
			path := save(t.TempDir()+"/in", text)
			check(os.Chtimes(path, topotest.Start, topotest.Start))
			sim := reading(t, path, format.Text(), 1)
			for len(sim.Records("out")) == 0 {
				sim.Step()
				sim.Commit()
			}
			sim.Crash()
			save(path, changed)
			wantError(t, sim, "has changed since reading began")
		})
	}
}

func TestUnsortedRowsAreLateOnlyIfSaidToBeSorted(t *testing.T) {
	rows := numbered(4000)
	slices.Reverse(rows)
	path := t.TempDir()
	save(path+"/a", encode(formats["json"], rows[:3000]))
	save(path+"/b.gz", packed(encode(formats["json"], rows[3000:])))
	late := func(options ...file.ReadOption) (n int) {
		sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
			in := file.Read(b, "in", path, formats["json"], options...).EventTime(func(r row) time.Time { return time.Unix(r.ID*60, 0) })
			topo.AddBolt(b, "late", func(t *topo.Task) (topo.BoltFunc[row, topo.None], error) {
				return func(context.Context, row, topo.Out[topo.None]) error {
					if t.Late(0) {
						n++
					}
					return nil
				}, nil
			}, topo.Global(in)).UsesTime()
		}), topotest.Small())
		for range 1500 {
			sim.Step()
		}
		sim.Crash()
		sim.Advance(time.Minute)
		return n
	}
	if finite, following, sorted := late(), late(file.Follow()), late(file.Sorted()); finite+following > 0 || sorted == 0 {
		t.Errorf("late rows: %d by default, %d when following and %d with Sorted", finite, following, sorted)
	}
}
