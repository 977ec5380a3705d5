package runner

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/framework/topotest"
)

var samples = flag.String("samples", "", "write samples of today's stored formats to this new folder under testdata/stored")

func TestWriteSamples(t *testing.T) {
	if *samples == "" {
		t.Skip("it runs only with -samples")
	}
	dir := filepath.Join("testdata/stored", *samples)
	noError(t, os.Mkdir(dir, 0o777))
	write := func(name string, partitions []storedPartition) {
		text, err := json.MarshalIndent(partitions, "", " ")
		noError(t, err)
		noError(t, os.WriteFile(filepath.Join(dir, name), append(text, '\n'), 0o666))
	}

	c := sampleSim(t, map[string]string{"stall": "true"})
	c.Start(1)
	c.Drain()
	var partitions []storedPartition
	for _, topic := range c.Plan().Topics(c.Names) {
		for _, x := range c.Log.Survey(&plan.Topics{Names: []string{topic.Name}}).Extents {
			p := storedPartition{Partition: x.Partition, End: x.End}
			for _, r := range c.Log.Records(x.Topic) {
				if r.Partition == x.Index {
					p.Records = append(p.Records, storedRecord{Offset: r.Offset, Key: r.Key, Value: r.Value})
				}
			}
			if x.End > 0 {
				partitions = append(partitions, p)
			}
		}
	}
	write("log.json", partitions)

	spilled := store.NewCopy(homeIn(dir))
	for _, r := range keptLog(partitions) {
		noError(t, spilled.Apply(r.Offset, r.Key, r.Value))
	}
	entriesOf(t, spilled) // reading saves what is left in memory
	spilled.Close()

	journaled, err := store.NewCopy(journalIn(dir)).Finish(0)
	noError(t, err)
	codec, err := avro.For[int64]()
	noError(t, err)
	table, err := store.Open(journaled, "n", "value keyed by string", codec)
	noError(t, err)
	for i, word := range strings.Fields(sampleWords) {
		journaled.Begin()
		*table.Edit([]byte(word))++
		_, err = journaled.Seal(nil, []byte(word))
		journaled.Landed(int64(i))
		noError(t, errors.Join(err, journaled.Tend()))
	}
	journaled.Close()

	c = sampleSim(t, nil)
	c.Start(1)
	c.Drain()
	from, err := c.Halt()
	noError(t, err)
	_, err = savepoint.Write(filepath.Join(dir, "savepoint"), from, savepoint.Manifest{Plan: c.Plan(), Generation: 1, Taken: topotest.Start})
	noError(t, err)

	b := newBench(t)
	noError(t, b.Submit(b.ctx, sample, Submission{}))
	b.send("words", strings.Fields(sampleWords+" bad")...)
	b.await("sample", func(v *ops.View) bool { return v.Components[1].In == 10 })
	noError(t, b.Rescale(b.ctx, "sample", Tasks{Default: 3}))
	noError(t, b.Kill(b.ctx, "sample", 0))
	names := plan.Names{Prefix: plan.DefaultPrefix, Topology: "sample", Generation: 2}
	partitions = nil
	for _, topic := range []string{names.Meta(), names.Status(), names.Dead()} {
		p := storedPartition{Partition: log.Partition{Topic: topic}}
		noError(t, b.session.cluster.Scan(b.ctx, topic, func(r *log.Record) bool {
			p.Records, p.End = append(p.Records, storedRecord{r.Offset, r.Key, r.Value, r.Headers}), r.Offset+1
			return true
		}))
		partitions = append(partitions, p)
	}
	write("meta.json", partitions)
}
