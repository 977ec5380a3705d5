package savepoint_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/freshet-stream/freshet/framework/internal/disk"
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
	"github.com/freshet-stream/freshet/framework/internal/sim"
	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/partition"
)

// saved writes a savepoint of a hoarder that has had "a" twice and "b" once.
func saved(t *testing.T) (dir string, p *plan.Plan, from savepoint.Source) {
	built, err := topo.Define("saved", "", func(b *topo.Builder) {
		hoard := topo.AddBolt(b, "hoard", newHoarder, topo.Fields(lines(b, "in"), same))
		topo.AddInput(hoard, topo.Timers(), (*hoarder).onTimer)
		topo.AddInput(hoard, topo.ClockTimers(), (*hoarder).onTimer)
	}).Build(topo.Options{Tasks: 2})
	must(t, err)
	c := sim.New(topotest.Start, slog.New(slog.DiscardHandler))
	must(t, c.Deploy(built))
	for _, key := range []string{"a", "b", "a"} {
		c.Log.Append(&log.Record{Topic: "in", Value: []byte(key), Timestamp: topotest.Start})
	}
	c.Start(1)
	c.Drain()
	from, err = c.Halt()
	must(t, err)
	dir = filepath.Join(t.TempDir(), "new", "savepoint")
	_, err = savepoint.Write(dir, from, savepoint.Manifest{Plan: built.Plan, Generation: 1, Taken: topotest.Start})
	must(t, err)
	return dir, built.Plan, from
}

func contents(t *testing.T, p *plan.Plan, from savepoint.Source) (all []string) {
	for _, c := range p.Components {
		for task := range c.Tasks {
			must(t, from(c, task, func(held savepoint.Task) error {
				all = append(all, fmt.Sprintf("%s %d %+v", c.Name, task, held.Checkpoint))
				return held.Entries(func(e *savepoint.Entry) error {
					all = append(all, fmt.Sprintf("%s %d %q", c.Name, task, *e))
					return nil
				})
			}))
		}
	}
	slices.Sort(all)
	return all
}

func TestAFolderHoldsWhatWasWrittenAndAnyAvroLibraryReadsIt(t *testing.T) {
	dir, p, from := saved(t)
	folder, err := savepoint.Open(dir)
	must(t, err)
	if got, want := contents(t, folder.Plan, folder.Lend), contents(t, p, from); !slices.Equal(got, want) {
		t.Errorf("it holds\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	counts := map[string]any{}
	for _, file := range folder.Files {
		data, err := os.ReadFile(filepath.Join(dir, file.Path))
		must(t, err)
		reader, err := goavro.NewOCFReader(bytes.NewReader(data))
		must(t, err)
		records := int64(0)
		for ; reader.Scan(); records++ {
			datum, err := reader.Read()
			if must(t, err); file.Table == "count" {
				counts[string(datum.(map[string]any)["key"].([]byte))] = datum.(map[string]any)["value"]
			}
		}
		if reader.Err() != nil || records != file.Records {
			t.Errorf("%s has %d records, want %d: %v", file.Path, records, file.Records, reader.Err())
		}
	}
	if want := map[string]any{"a": int64(2), "b": int64(1)}; !reflect.DeepEqual(counts, want) {
		t.Errorf("the counts are %v, want %v", counts, want)
	}
}

func TestAFolderThatIsNotWholeIsRefused(t *testing.T) {
	whole, _, _ := saved(t)
	const first = "0000-in-0-checkpoint.avro"
	replace := func(old, new string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(new), 1) }
	}
	for _, test := range []struct {
		file   string
		damage func([]byte) []byte // nil removes the file
		want   string
	}{
		{savepoint.ManifestName, nil, "never finished"},
		{savepoint.ManifestName, func(data []byte) []byte { return data[:len(data)/2] }, "is damaged"},
		{savepoint.ManifestName, replace(first, "../"+first), "is damaged"},
		{savepoint.ManifestName, replace(`"tasks": 2`, `"tasks": 0`), "sound plan"},
		{first, nil, first},
		{first, func(data []byte) []byte { return data[:len(data)-1] }, "was written with"},
		{first, replace("Obj", "obj"), "checksum"},
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(whole)))
		path := filepath.Join(dir, test.file)
		data, err := os.ReadFile(path)
		if must(t, errors.Join(err, os.Remove(path))); test.damage != nil {
			must(t, os.WriteFile(path, test.damage(data), 0o600))
		}
		if _, err := savepoint.Open(dir); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got the error %v, want one with %q", test.file, err, test.want)
		}
	}
}

func TestNothingIsOverwrittenAndAFailureLeavesNothing(t *testing.T) {
	dir, p, from := saved(t)
	if _, err := savepoint.Write(dir, from, savepoint.Manifest{Plan: p, Generation: 1, Taken: topotest.Start}); err == nil || !strings.Contains(err.Error(), "overwrites nothing") {
		t.Errorf("got the error %v", err)
	}
	_, err := savepoint.Open(dir)
	must(t, err)
	broken := errors.New("the broker has gone")
	_, err = savepoint.Write(dir+"-2", func(c *plan.Component, task int, use func(savepoint.Task) error) error {
		if c.Name == "hoard" && task == 1 {
			return broken
		}
		return from(c, task, use)
	}, savepoint.Manifest{Plan: p, Generation: 1, Taken: topotest.Start})
	if !errors.Is(err, broken) || savepoint.Vacant(dir+"-2") != nil {
		t.Errorf("got the error %v, and then %v", err, savepoint.Vacant(dir+"-2"))
	}
}

// The state takes many commits and blocks, has two schemas in one table, and is larger than the budget.
func TestLargeStateGoesThroughADiskAndAFolder(t *testing.T) {
	const keys, kind = 40_000, "value keyed by string"
	schemas := []string{`"string"`, `"bytes"`}
	p := &plan.Plan{Version: plan.Version, Name: "large", Components: []*plan.Component{{Name: "bolt", Kind: plan.Bolt, Tasks: 1, ByDefault: true}}}
	valueOf := func(key []byte) []byte { return fmt.Appendf([]byte{2 * 60}, "%60s", key) }
	var from savepoint.Source = func(_ *plan.Component, _ int, use func(savepoint.Task) error) error {
		return use(savepoint.Task{Checkpoint: &engine.Checkpoint{Started: true, In: keys}, Entries: func(see func(*savepoint.Entry) error) (err error) {
			for i := 0; i < keys && err == nil; i++ {
				key := fmt.Append(nil, i)
				err = see(&savepoint.Entry{Table: "table", Kind: kind, Schema: schemas[i/100%2], Key: key, Value: valueOf(key)})
			}
			return err
		}})
	}
	scratch := filepath.Join(t.TempDir(), "scratch")
	budget, _ := disk.NewBudget(scratch, 1<<20, slog.New(slog.DiscardHandler))
	for _, tasks := range []int{1, 3} {
		folder, err := savepoint.Write(filepath.Join(t.TempDir(), "savepoint"), from, savepoint.Manifest{Plan: p, Generation: 1, Taken: topotest.Start})
		must(t, err)
		next, err := p.Resized(plan.Counts{Default: tasks})
		must(t, err)
		var records []*log.Record
		must(t, savepoint.Deal(folder.Lend, p, next, plan.Names{}, func(r *log.Record) { r.Offset, records = int64(len(records)), append(records, r) }))
		p, from = next, savepoint.Changelogs{Budget: budget, Read: func(at log.Partition, see func(*log.Record) error) (_ int64, err error) {
			for _, r := range records {
				if r.Partition == at.Index && err == nil {
					err = see(r)
				}
			}
			return 0, err
		}}.Lend
	}
	seen := map[string]int{}
	for task := range 3 {
		must(t, from(p.Components[0], task, func(held savepoint.Task) error {
			return held.Entries(func(e *savepoint.Entry) error {
				if owner, _ := store.Owner(e.Kind, e.Key); partition.Of(owner, 3) != task || !bytes.Equal(e.Value, valueOf(e.Key)) {
					return fmt.Errorf("task %d has %q", task, *e)
				}
				seen[e.Schema]++
				return nil
			})
		}))
	}
	if want := map[string]int{schemas[0]: keys / 2, schemas[1]: keys / 2}; !maps.Equal(seen, want) {
		t.Errorf("the entries by schema are %v, want %v", seen, want)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("the scratch folder, which the state should have passed through, has %v: %v", left, err)
	}
}
