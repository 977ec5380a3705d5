//go:build unix

package file_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func add(path, text string) {
	f := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	must(f.WriteString(text))
	check(f.Close())
}

func TestFollowGrowthAndNewFiles(t *testing.T) {
	dir := t.TempDir() + "/not-yet"
	sim := reading(t, dir, format.Text(), 1, file.Follow())
	wantLines(t, sim, "")
	save(dir+"/a", "one\ntw")
	sim.Advance(time.Hour)
	wantLines(t, sim, "one")
	add(dir+"/a", "o\n")
	sim.Crash()
	wantLines(t, sim, "one two")
	save(dir+"/sub/same", "one\ntwo\n")
	wantLines(t, sim, "one two one two")
	save(dir+"/a", "rewritten\n")
	wantLines(t, sim, "one two one two rewritten")
}

func TestFinishAfterTakesALastRowWithoutItsNewline(t *testing.T) {
	sim := reading(t, save(t.TempDir()+"/a", "one\ntwo"), format.Text(), 1, file.FinishAfter(time.Minute))
	sim.Advance(59 * time.Second)
	wantLines(t, sim, "one")
	sim.Advance(time.Second)
	wantLines(t, sim, "one two")
}

// The ways in which logrotate turns log into log.1. Each calls pause where a reader could look.
var rotations = map[string]func(log string, pause func()){
	"rename": func(log string, pause func()) {
		check(os.Rename(log, log+".1"))
		pause()
	},
	"copy and truncate": func(log string, pause func()) {
		save(log+".1", string(must(os.ReadFile(log))))
		pause()
		check(os.Truncate(log, 0))
	},
	"compress": func(log string, pause func()) {
		check(os.Rename(log, log+".1"))
		pause()
		save(log+".1.gz", packed(string(must(os.ReadFile(log+".1")))))
		pause()
		check(os.Remove(log + ".1"))
	},
}

func TestRotationLosesAndRepeatsNothing(t *testing.T) {
	for name, rotate := range rotations {
		for seed := range uint64(12) {
			pattern := []string{"/app.log", "/app.log*"}[seed%2]
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				dir, rng := t.TempDir(), rand.New(rand.NewPCG(seed, 2))
				log := dir + "/app.log"
				sim := reading(t, dir+pattern, format.Text(), 1, file.Follow())
				var want []string
				write := func() {
					want = append(want, fmt.Sprintf("%03d", len(want)))
					add(log, want[len(want)-1]+"\n")
				}
				pause := func() { sim.Shake(rng, rng.IntN(3)*10) }
				for round := range 4 {
					write()
					sim.Drain()
					write()
					pause()
					write()
					for n := round; n > 0; n-- {
						for _, gz := range []string{"", ".gz"} {
							_ = os.Rename(fmt.Sprint(log, ".", n, gz), fmt.Sprint(log, ".", n+1, gz)) // only one is there
						}
					}
					rotate(log, pause)
					write()
					pause()
					sim.Advance(time.Minute)
				}
				sim.Advance(time.Minute)
				if got := slices.Sorted(slices.Values(topotest.Read[string](sim, "out"))); !slices.Equal(got, want) || len(sim.DeadLetters()) > 0 {
					t.Errorf("got %v, want %v; dead letters %q", got, want, sim.DeadLetters())
				}
			})
		}
	}
}

func TestACopyThatTheReaderHasOutrunIsNotRead(t *testing.T) {
	for _, lines := range []int{2, 2000} {
		for _, gz := range []string{"never", "at once", "later"} {
			t.Run(fmt.Sprint(lines, " packed ", gz), func(t *testing.T) {
				log := t.TempDir() + "/app.log"
				sim := reading(t, log+"*", format.Text(), 1, file.Follow())
				var want []string
				write := func(n int) {
					for range n {
						want = append(want, fmt.Sprintf("%04d", len(want)))
						add(log, want[len(want)-1]+"\n")
					}
					sim.Advance(time.Second)
				}
				pack := func(when string) {
					if gz == when {
						copied := must(os.Stat(log + ".1")).ModTime()
						save(log+".1.gz", packed(string(must(os.ReadFile(log+".1")))))
						check(errors.Join(os.Chtimes(log+".1.gz", copied, copied), os.Remove(log+".1")))
					}
				}
				write(lines)
				save(log+".1", string(must(os.ReadFile(log))))
				write(1)
				before := must(os.Stat(log)).ModTime().Add(-time.Second) // the clock of files is coarse
				check(os.Chtimes(log+".1", before, before))
				check(os.Truncate(log, 0))
				pack("at once")
				write(1)
				pack("later")
				sim.Advance(time.Minute)
				for _, ending := range []string{"", ".gz"} {
					_ = os.Rename(log+".1"+ending, log+".2"+ending) // only one is there
				}
				sim.Advance(time.Minute)
				sim.Advance(time.Minute)
				if got := topotest.Read[string](sim, "out"); !slices.Equal(got, want) || len(sim.DeadLetters()) > 0 {
					t.Errorf("got %d rows, want %d; dead letters %q", len(got), len(want), sim.DeadLetters())
				}
			})
		}
	}
}

func TestACopyIsReadOnFromThePositionThoughItsOriginalWasWrittenToLater(t *testing.T) {
	for ending, pack := range map[string]func(string) string{".1": strings.Clone, ".1.gz": packed} {
		log := t.TempDir() + "/app.log"
		sim := reading(t, log+"*", format.Text(), 1, file.Follow())
		add(log, "a\nb")
		sim.Advance(time.Second)
		save(log+ending, pack("a\nb\nc\n"))
		before := must(os.Stat(log)).ModTime().Add(-time.Second)
		check(errors.Join(os.Chtimes(log+ending, before, before), os.Truncate(log, 0)))
		sim.Advance(time.Minute)
		sim.Advance(time.Minute)
		if got := topotest.Read[string](sim, "out"); !slices.Equal(got, []string{"a", "b", "c"}) || len(sim.DeadLetters()) > 0 {
			t.Errorf("%s: got %q; dead letters %q", ending, got, sim.DeadLetters())
		}
	}
}

func TestALiveFileWithADatedNameIsReadAtOnce(t *testing.T) {
	dir := t.TempDir()
	sim := reading(t, dir+"/app.log*", format.Text(), 1, file.Follow())
	want := []string{strings.Repeat("long", 100)}
	add(dir+"/app.log", want[0]+"\n")
	sim.Drain()
	for i := 1; i <= 6; i++ {
		want = append(want, fmt.Sprint("line ", i))
		add(fmt.Sprint(dir, "/app.log.2030-01-0", 1+i/2), want[i]+"\n")
		if sim.Advance(time.Second); !slices.Equal(topotest.Read[string](sim, "out"), want) {
			t.Fatalf("%s has not been read", want[i])
		}
	}
}

func TestFollowWaitsForWholeFilesAndGoesOnPastBadOnes(t *testing.T) {
	dir, rows := t.TempDir(), numbered(10)
	content := encode(formats["parquet"], rows)
	sim := reading(t, dir, formats["parquet"], 1, file.Follow())
	save(dir+"/a", content[:50])
	sim.Advance(time.Second)
	add(dir+"/a", content[50:])
	save(dir+"/bad", "no Parquet")
	for range 2 {
		sim.Advance(time.Minute)
		sim.Crash()
	}
	sim.Advance(time.Minute)
	letters := sim.DeadLetters()
	if got := topotest.Read[row](sim, "out"); !slices.Equal(got, rows) || len(letters) != 1 || !strings.HasSuffix(letters[0].Origin, "bad") {
		t.Errorf("got %v, and dead letters %q", got, letters)
	}
}

func TestAFileThatGoesAwayUnfinishedIsReported(t *testing.T) {
	path := save(t.TempDir()+"/a", "one\ntw")
	sim := reading(t, path, format.Text(), 1, file.Follow())
	sim.Drain()
	check(os.Remove(path))
	if sim.Drain(); len(sim.DeadLetters()) != 1 || sim.DeadLetters()[0].Origin != path+" line 2" {
		t.Errorf("dead letters %q", sim.DeadLetters())
	}
}
