package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/examples/archive"
)

var archiveEvents = register(archive.Topology)

// archived returns each published row with its folder, sorted. A repeated row fails the test at once.
func archived(t *testing.T, dir string) (rows []string) {
	t.Helper()
	paths, err := filepath.Glob(dir + "/*/*.parquet")
	must(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		r, err := parquet.Format[archive.Event]().NewReader(bytes.NewReader(data), format.ReadOptions{})
		must(t, err)
		var e archive.Event
		for err = r.Read(&e); !errors.Is(err, io.EOF); err = r.Read(&e) {
			must(t, err)
			rows = append(rows, fmt.Sprint(filepath.Base(filepath.Dir(path)), e))
		}
	}
	if slices.Sort(rows); len(slices.Compact(slices.Clone(rows))) != len(rows) {
		t.Fatalf("a row is repeated in %s", dir)
	}
	return rows
}

func TestFilesAfterKillsEqualACleanRuns(t *testing.T) {
	c := newCluster(t)
	topic, killedDir, cleanDir := c.topic("events", 2), t.TempDir(), t.TempDir()
	args := func(dir string) []string {
		return []string{"--tasks=2", "--set=topic=" + topic, "--set=output=" + dir, "--set=roll=20ms"}
	}
	sent := 0
	send := func() {
		var events []string
		for ; len(events) < 100; sent++ {
			events = append(events, fmt.Sprintf(`{"id":%d,"time":"2020-01-0%dT12:00:00Z","user":"u%d"}`, sent, 1+sent%3, sent%7))
		}
		c.produceText(topic, events...)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 6 {
		before := len(archived(t, killedDir))
		p := c.run(archiveEvents, args(killedDir)...)
		eventually(t, func() error {
			if send(); len(archived(t, killedDir)) == before {
				return errors.New("the runner has published nothing")
			}
			return nil
		})
		for end := time.Now().Add(time.Duration(rng.IntN(300)) * time.Millisecond); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
			send()
		}
		p.kill()
	}

	send() // so that the next runner has something to publish before it is stopped
	clean := *c
	clean.prefix, clean.dataDir = c.prefix+"-clean", t.TempDir()
	runs := map[string]*process{killedDir: c.run(archiveEvents, args(killedDir)...), cleanDir: clean.run(archiveEvents, args(cleanDir)...)}
	for dir, p := range runs {
		eventually(t, func() error {
			left, err := filepath.Glob(dir + "/.*")
			if n := len(archived(t, dir)); n < sent || len(left) > 0 {
				return fmt.Errorf("%d of %d rows are published, and %q are unfinished", n, sent, left)
			}
			return err
		})
		p.stop()
	}
	if got, want := archived(t, killedDir), archived(t, cleanDir); len(want) != sent || !slices.Equal(got, want) {
		t.Errorf("%d rows were sent; the clean run has %d, and the %d after kills differ", sent, len(want), len(got))
	}
}
