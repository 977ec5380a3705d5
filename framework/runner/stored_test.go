package runner

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/internal/disk"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
	"github.com/freshet-stream/freshet/framework/internal/sim"
	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// Each folder under testdata/stored was written by some release, from the topology below. Neither may ever change.

var quiet = slog.New(slog.DiscardHandler)

// sample has each kind of state. With the setting stall, its keeper stops at the word "d", which leaves tuples on its edge.
var sample = topo.Define("sample", "", func(b *topo.Builder) {
	b.Tasks(2)
	stall, same := topo.Setting(b, "stall", false), func(word string) string { return word }
	words := kafka.Read(b, "words", kafka.Topic("words"), format.Text())
	keep := topo.AddBolt(b, "keep", func(t *topo.Task) (*keeper, error) {
		return &keeper{t, stall, topo.KeyedValue[tally](t, "value"), topo.KeyedMap[string, int64](t, "map", topo.TTL(time.Hour)),
			topo.KeyedList[int64](t, "list"), topo.TaskValue[int64](t, "all", topo.CarrySum())}, nil
	}, topo.Fields(words, same))
	topo.AddInput(keep, topo.Timers(), (*keeper).ring)
	topo.AddInput(keep, topo.ClockTimers(), (*keeper).ring)
	kafka.Write(keep, "out", format.Text())
	windows := flow.KeyBy(words, same).Window(flow.Tumbling(time.Minute)).Count("window")
	kafka.Write(flow.Map(windows, func(r flow.Result[string, int64]) string { return fmt.Sprint("window ", r.Key, r.Value) }), "out", format.Text())
	kafka.Write(generator.Values(b, "spout", "once"), "out", format.Text())
})

type tally struct {
	Count int64
	First time.Time
}

type keeper struct {
	task    *topo.Task
	stall   bool
	value   *topo.Value[tally]
	entries *topo.Map[string, int64]
	list    *topo.List[int64]
	all     *topo.Value[int64]
}

func (k *keeper) Execute(_ context.Context, word string, _ topo.Out[string]) error {
	if word == "bad" {
		return topo.Bad(fmt.Errorf("it is %s", word))
	}
	v := k.value.Edit()
	if v.Count++; v.Count == 1 {
		v.First = k.task.EventTime()
		k.task.SetTimer(topo.Timer{Time: v.First.Add(time.Minute), Tag: 1})
		k.task.SetClockTimer(topo.Timer{Time: k.task.Now().Add(2 * time.Hour), Tag: 2})
	}
	k.entries.Set(fmt.Sprint("e", v.Count), v.Count)
	k.list.Append(v.Count)
	*k.all.Edit()++
	k.task.PauseInput(k.stall && word == "d")
	return nil
}

func (k *keeper) ring(_ context.Context, timer topo.Timer, out topo.Out[string]) error {
	if word := topo.CurrentKey[string](k.task); word != "end" {
		out.Emit(fmt.Sprint("timer ", timer.Tag, " ", word, k.value.Get().Count, " ", k.value.Get().First.UTC().Second(),
			maps.Collect(k.entries.All()), slices.Collect(k.list.All())))
	}
	return nil
}

const sampleWords = "a b a c d a b d c"

// sampleResults follow from sampleWords, one a second, when time has passed.
var sampleResults = []string{
	"timer 1 a3 0 map[e1:1 e2:2 e3:3] [1 2 3]", "timer 1 b2 1 map[e1:1 e2:2] [1 2]", "timer 1 c2 3 map[e1:1 e2:2] [1 2]", "timer 1 d2 4 map[e1:1 e2:2] [1 2]",
	"timer 2 a3 0 map[] [1 2 3]", "timer 2 b2 1 map[] [1 2]", "timer 2 c2 3 map[] [1 2]", "timer 2 d2 4 map[] [1 2]",
	"window a3", "window b2", "window c2", "window d2",
}

func sampleSim(t *testing.T, settings map[string]string) *sim.Cluster {
	built, err := sample.Build(topo.Options{Settings: settings})
	noError(t, err)
	c := sim.New(topotest.Start, quiet)
	c.Log.Create("words", 1) // first, so that its id is the same each time
	noError(t, c.Deploy(built))
	t.Cleanup(func() {
		for _, r := range slices.Clone(c.Runners) {
			c.Kill(r)
		}
	})
	for i, word := range strings.Fields(sampleWords) {
		c.Log.Append(&log.Record{Topic: "words", Value: []byte(word), Timestamp: topotest.Start.Add(time.Duration(i)*time.Second - time.Hour)})
	}
	return c
}

// playOut lets every window close and every timer fire.
func playOut(c *sim.Cluster) (results []string, err error) {
	c.Log.Append(&log.Record{Topic: "words", Value: []byte("end"), Timestamp: topotest.Start})
	c.Start(1)
	for range 3 {
		c.Drain()
		c.Advance(time.Hour)
	}
	for _, r := range c.Log.Records("out") {
		results = append(results, string(r.Value))
	}
	slices.Sort(results)
	return results, c.Err()
}

// A storedPartition is one as a sample holds it.
type storedPartition struct {
	log.Partition
	End     int64
	Records []storedRecord
}

type storedRecord struct {
	Offset     int64
	Key, Value []byte
	Headers    []log.Header `json:",omitempty"`
}

func readSample(t *testing.T, dir, name string) (partitions []storedPartition) {
	data, err := os.ReadFile(filepath.Join(dir, name))
	noError(t, err)
	noError(t, json.Unmarshal(data, &partitions))
	return partitions
}

func loadLog(c *sim.Cluster, partitions []storedPartition) {
	for _, p := range partitions {
		next := int64(0)
		for _, r := range p.Records {
			c.Log.Skip(p.Partition, r.Offset-next)
			c.Log.Append(&log.Record{Topic: p.Topic, Partition: p.Index, Key: r.Key, Value: r.Value})
			next = r.Offset + 1
		}
		c.Log.Skip(p.Partition, p.End-next)
	}
}

func (b bench) load(partitions []storedPartition) {
	for _, p := range partitions {
		_, err := b.session.cluster.Ensure(b.ctx, 0, plan.Topic{Name: p.Topic, Partitions: 1})
		noError(b.t, err)
		for _, r := range p.Records {
			noError(b.t, b.session.cluster.Append(b.ctx, &log.Record{Topic: p.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers}))
		}
	}
}

// keptLog returns the changelog that the sample of a disk was made from.
func keptLog(partitions []storedPartition) []storedRecord {
	return partitions[slices.IndexFunc(partitions, func(p storedPartition) bool { return p.Topic == "freshet.sample.g1.state.keep" && p.Index == 0 })].Records
}

func homeIn(dir string) *store.Home {
	budget, _ := disk.NewBudget(dir, 1, quiet)
	return &store.Home{Budget: budget, Name: "disk"}
}

func journalIn(dir string) *store.Home {
	budget, _ := disk.NewBudget(dir, 1<<20, quiet)
	budget.JournalAbove = 1
	return &store.Home{Budget: budget, Name: "journal"}
}

// replayed returns the counts in the sample of a journal.
func replayed(t *testing.T, dir string) map[string]int64 {
	c, counts := store.NewCopy(journalIn(dir)), map[string]int64{}
	defer c.Close()
	for more := true; more; {
		var err error
		more, err = c.Replay()
		noError(t, err)
	}
	noError(t, c.Each("n", func(key []byte, _ string, value []byte) error {
		counts[string(key)], _ = binary.Varint(value)
		return nil
	}))
	return counts
}

func entriesOf(t *testing.T, c *store.Copy) (all []string) {
	for _, table := range c.Tables() {
		noError(t, c.Each(table.Name, func(key []byte, schema string, value []byte) error {
			all = append(all, fmt.Sprintf("%v %q %s %q", table, key, schema, value))
			return nil
		}))
	}
	slices.Sort(all)
	return all
}

func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	releases, err := os.ReadDir("testdata/stored")
	if noError(t, err); len(releases) == 0 {
		t.Fatal("there are no samples")
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			dir := t.TempDir()
			noError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata/stored", release.Name()))))
			test(t, dir)
		})
	}
}

func TestStoredChangelogsAndFramesGoOn(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		c := sampleSim(t, nil)
		loadLog(c, readSample(t, dir, "log.json"))
		if got, err := playOut(c); err != nil || !slices.Equal(got, sampleResults) {
			t.Errorf("got %q and the error %v", got, err)
		}
	})
}

func TestStoredSavepointsGoOn(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		folder, err := savepoint.Open(filepath.Join(dir, "savepoint"))
		noError(t, err)
		c := sampleSim(t, nil)
		noError(t, c.Move(folder.Lend, folder.Plan, plan.Counts{Default: 3}))
		if got, err := playOut(c); err != nil || !slices.Equal(got, sampleResults) {
			t.Errorf("got %q and the error %v", got, err)
		}
	})
}

func TestStoredDisksHoldWhatTheirChangelogsDo(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		fromLog, fromDisk := store.NewCopy(nil), store.NewCopy(homeIn(dir))
		defer fromDisk.Close()
		for _, r := range keptLog(readSample(t, dir, "log.json")) {
			noError(t, fromLog.Apply(r.Offset, r.Key, r.Value))
		}
		got, want := entriesOf(t, fromDisk), entriesOf(t, fromLog)
		if len(got) == 0 || !slices.Equal(got, want) || fromDisk.Offset() != fromLog.Offset() || !bytes.Equal(fromDisk.Checkpoint(), fromLog.Checkpoint()) {
			t.Errorf("at offset %d the disk has\n%q\nand at %d the changelog has\n%q", fromDisk.Offset(), got, fromLog.Offset(), want)
		}
	})
}

func TestStoredJournalsAreReplayed(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		if got := fmt.Sprint(replayed(t, dir)); got != "map[a:3 b:2 c:2 d:2]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestStoredPlansReportsAndLettersAreRead(t *testing.T) {
	eachRelease(t, func(t *testing.T, dir string) {
		b := newBench(t)
		noError(t, host.OpenRoster(b.ctx, b.session.cluster, plan.DefaultPrefix))
		b.load(append(readSample(t, dir, "meta.json"), storedPartition{Partition: log.Partition{Topic: "words"}}))
		v, err := b.session.client.View(b.ctx, "sample")
		noError(t, err)
		if keep := v.Components[1]; v.Generation != 2 || v.State != "killed" || len(keep.Tasks) != 3 || keep.In != 10 || keep.Dead != 1 {
			t.Errorf("generation %d is %s, with %+v", v.Generation, v.State, keep)
		}
		expect(t, "dlq list sample", 0, "keep", "it is bad")
		built, err := sample.Build(topo.Options{})
		noError(t, err)
		built.Rehearse()
		names := plan.Names{Prefix: plan.DefaultPrefix, Topology: "sample"}
		m, err := host.ReadMeta(b.ctx, b.session.cluster, names)
		noError(t, err)
		if conflicts := m.Conflicts(b.ctx, b.session.cluster, names, built.Plan); len(conflicts) > 0 || len(m.Schemas) != 2 || len(m.Plan.Components[1].States) == 0 {
			t.Errorf("there are %d schemas, the states %v, and the conflicts %+v", len(m.Schemas), m.Plan.Components[1].States, conflicts)
		}
	})
}

func TestNewerFormatsAreRefused(t *testing.T) {
	const newer = 63
	refused := func(t *testing.T, what string, err error) {
		t.Helper()
		if want := fmt.Sprintf("%s has format version %d, and this runner reads version", what, newer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
	bump := func(text []byte, after string) []byte {
		start, rest, _ := bytes.Cut(text, []byte(after))
		_, rest, _ = bytes.Cut(rest, []byte(","))
		return fmt.Appendf(nil, "%s%s%d,%s", start, after, newer, rest)
	}
	eachRelease(t, func(t *testing.T, dir string) {
		for what, change := range map[string]func(topic string, r storedRecord){
			"frame": func(topic string, r storedRecord) {
				if strings.Contains(topic, ".edge.") {
					r.Value[10] = 2 * newer
				}
			},
			"changelog": func(topic string, r storedRecord) {
				if strings.Contains(topic, ".state.") {
					r.Key[0] = newer
				}
			},
			"checkpoint": func(topic string, r storedRecord) {
				if strings.Contains(topic, ".state.") && !bytes.Equal(r.Key, store.BarrierKey) {
					_, length := binary.Uvarint(r.Value[8:])
					r.Value[8+length] = newer
				}
			},
		} {
			c, partitions := sampleSim(t, nil), readSample(t, dir, "log.json")
			for _, p := range partitions {
				for _, r := range p.Records {
					change(p.Topic, r)
				}
			}
			loadLog(c, partitions)
			_, err := playOut(c)
			refused(t, what, err)
		}

		b, stored := newBench(t), readSample(t, dir, "meta.json")
		planned := stored[0].Records[slices.IndexFunc(stored[0].Records, func(r storedRecord) bool { return bytes.Contains(r.Value, []byte(`"plan":`)) })]
		for what, after := range map[string]string{"record": `"version":`, "plan": `"plan":{"version":`} {
			names := plan.Names{Prefix: plan.DefaultPrefix, Topology: what}
			b.load([]storedPartition{{Partition: log.Partition{Topic: names.Meta()}, Records: []storedRecord{{Value: bump(planned.Value, after)}}}})
			_, err := b.session.client.View(b.ctx, what)
			refused(t, what, err)
		}
		if report := stored[1].Records[0].Value; host.ParseReport(&log.Record{Value: report}) == nil || host.ParseReport(&log.Record{Value: bump(report, `"version":`)}) != nil {
			t.Error("a status report is not read, or a newer one is")
		}

		manifest := filepath.Join(dir, "savepoint", savepoint.ManifestName)
		text, err := os.ReadFile(manifest)
		noError(t, err)
		for what, after := range map[string]string{"it": `"version": `, "its plan": "\"plan\": {\n    \"version\": "} {
			noError(t, os.WriteFile(manifest, bump(text, after), 0o600))
			_, err = savepoint.Open(filepath.Dir(manifest))
			refused(t, what, err)
		}

		// A disk holds nothing that the changelog does not, so a newer one is set aside.
		home, catalogKey := homeIn(dir), make([]byte, 4)
		db, err := home.Shelf.Open(home.Name)
		noError(t, err)
		catalog, err := db.Get(catalogKey)
		noError(t, err)
		noError(t, db.Write(nil, func(yield func(_, _ []byte) bool) { yield(catalogKey, bump(catalog, `"Version":`)) }))
		db.Close()
		if c := store.NewCopy(home); c.Offset() != -1 || len(c.Tables()) > 0 {
			t.Errorf("a newer disk was taken up at offset %d", c.Offset())
		}
		db, err = home.Shelf.Open("journal.log")
		noError(t, err)
		noError(t, db.Write(nil, func(yield func(_, _ []byte) bool) {
			yield(binary.BigEndian.AppendUint64(nil, 100), append([]byte{newer}, make([]byte, 17)...))
		}))
		db.Close()
		if got := replayed(t, dir); len(got) > 0 {
			t.Errorf("a newer journal gave %v", got)
		}
	})
}
