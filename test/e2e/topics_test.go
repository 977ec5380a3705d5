package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

// transact writes values to partition 0 of a topic in one transaction, and commits or aborts it.
func (c *cluster) transact(topic string, end kgo.TransactionEndTry, values ...string) {
	c.t.Helper()
	client := c.newClient(kgo.TransactionalID(c.name("writer")), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(c.t, client.BeginTransaction())
	for _, value := range values {
		must(c.t, client.ProduceSync(c.t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	must(c.t, client.EndTransaction(c.t.Context(), end))
}

// deleteBefore deletes the start of partition 0 of a topic, as retention would.
func (c *cluster) deleteBefore(topic string, offset int64) {
	c.t.Helper()
	deleted, err := c.admin.DeleteRecords(c.t.Context(), kadm.Offsets{topic: {0: {Topic: topic, At: offset}}})
	must(c.t, errors.Join(err, deleted.Error()))
}

// stoppedTally returns a tally of one task a component that has counted one record and stopped.
func stoppedTally(t *testing.T) *tallyJob {
	j := newTally(newCluster(t), 1)
	j.send("a")
	p := j.start()
	j.checkExact()
	p.stop()
	return j
}

func TestRestoreEndsWhateverIsAtTheEndOfTheChangelog(t *testing.T) {
	j := stoppedTally(t)
	changelog := j.internal(tally, "g1.state.count")
	for _, aborted := range [][]string{nil, {"never", "committed"}} {
		if aborted != nil {
			j.transact(changelog, kgo.TryAbort, aborted...)
		}
		p := j.start()
		j.send("a")
		j.checkExact()
		p.stop()
	}
	j.deleteBefore(changelog, j.extents(changelog)[0].stable)
	j.start().fails(changelog, "lost offsets 0 to")
}

func TestRestoreReadsAllOfTheChangelogWhenInputStartsAtItsEnd(t *testing.T) {
	j := newTally(newCluster(t), 1)
	j.produceText(j.in, "from before the first start")
	p := j.start("--set=from-end=true")
	j.awaitCaughtUp(j.internal(tally, "g1.read"), j.in)
	j.send("a")
	j.checkExact()
	p.stop()

	j.send("a")
	j.start("--set=from-end=true", "--data-dir", t.TempDir())
	j.checkExact()
}

func TestLostInputStopsTheRunnerUnlessItIsToldToSkip(t *testing.T) {
	j := stoppedTally(t)
	j.produceText(j.in, "lost", "lost", "lost")
	j.send("a", "b")
	j.deleteBefore(j.in, 4)
	j.start().fails(j.in, "1 to 3")

	p := j.start("--set=skip-lost=true")
	j.checkExact()
	p.awaitLog("skipping lost input")
}

func TestDeletedInternalTopicIsNotMadeAgain(t *testing.T) {
	for _, name := range []string{"state.count", "edge.read.count"} {
		t.Run(name, func(t *testing.T) {
			j := newTally(newCluster(t), 1)
			j.send("a")
			running := j.start()
			j.checkExact()
			topic := j.internal(tally, "g1."+name)
			_, err := j.admin.DeleteTopic(t.Context(), topic)
			must(t, err)
			running.fails(topic, "deleted")
			j.start().fails(topic, "deleted")
			if slices.Contains(j.topics(t.Context()), topic) {
				t.Errorf("topic %s is back", topic)
			}
		})
	}
}

func TestGapsInOffsetsAndMarkersLeaveNoLag(t *testing.T) {
	j := newTally(newCluster(t), 1, "cleanup.policy=compact", "segment.ms=50", "min.cleanable.dirty.ratio=0")
	j.produce(j.in, kgo.KeyStringRecord("first", "a"))
	written := 1
	eventually(t, func() error {
		j.produce(j.in, kgo.KeyStringRecord("replaced", "b"))
		if written++; len(j.read(j.in)) == written {
			return errors.New("the input has not been compacted")
		}
		return nil
	})
	// From here on it is a plain topic with holes, which keeps what it has and takes records with no key.
	altered, err := j.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}, j.in)
	must(t, errors.Join(err, altered[0].Err))
	eventually(t, func() error {
		return j.client.ProduceSync(t.Context(), &kgo.Record{Topic: j.in, Value: []byte("c")}).FirstErr()
	})
	j.transact(j.in, kgo.TryCommit, "c")
	j.start()
	j.awaitCaughtUp(j.internal(tally, "g1.read"), j.in)
	for _, key := range texts(j.read(j.in)) {
		j.sent[key]++
	}
	j.checkExact()

	j.transact(j.in, kgo.TryAbort, "aborted")
	j.send("a")
	j.transact(j.in, kgo.TryAbort, "aborted")
	j.checkExact()
	j.awaitCaughtUp(j.internal(tally, "g1.read"), j.in)
}

// gated passes its input on, and fails on "wait" for as long as a file is missing.
var gated = register(topo.Define("gated", "", func(b *topo.Builder) {
	b.Tasks(1)
	gate := topo.Setting(b, "gate", "")
	lines := kafka.Read(b, "read", kafka.Topic(topo.Setting(b, "in", "")), format.Text())
	passed := topo.AddBolt(b, "pass", topo.Func(func(_ context.Context, line string, out topo.Out[string]) (err error) {
		if out.Emit(line); line == "wait" {
			_, err = os.Stat(gate)
		}
		return topo.Temporary(err)
	}), topo.Shuffle(lines))
	kafka.Write(passed, topo.Setting(b, "out", ""), format.Text())
}))

func TestTrimmingKeepsWhatWasReadAndNotCommitted(t *testing.T) {
	c := newCluster(t)
	in, out, gate := c.topic("in", 1), c.topic("out", 1), filepath.Join(t.TempDir(), "gate")
	c.produceText(in, "first")
	p := c.run(gated, "--set=in="+in, "--set=out="+out, "--set=gate="+gate)
	c.await(out, 1)
	c.produceText(in, "wait", "last")
	p.awaitLog("a task failed")
	c.awaitTrimmed(c.internal(gated, "g1.edge.read.pass"), map[int32]extent{0: {stable: 1}})
	p.kill()

	must(t, os.WriteFile(gate, nil, 0o600))
	c.run(gated, "--set=in="+in, "--set=out="+out, "--set=gate="+gate)
	if got, want := texts(c.await(out, 3)), []string{"first", "wait", "last"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// awaitTrimmed waits until all that a topic once held has been deleted.
func (c *cluster) awaitTrimmed(topic string, once map[int32]extent) {
	c.t.Helper()
	eventually(c.t, func() error {
		for p, x := range c.extents(topic) {
			if x.start < once[p].stable {
				return fmt.Errorf("%s/%d holds offsets %d to %d, and was to be trimmed up to %d", topic, p, x.start, x.stable, once[p].stable)
			}
		}
		return nil
	})
}

func TestInternalTopicsStayBoundedUnderASteadyFlow(t *testing.T) {
	j := newTally(newCluster(t), 1)
	// A changelog of a few megabytes is not worth rewriting, so the keys are large.
	stopFlow, p := j.flow(1000), j.start()
	j.awaitProgress()
	for range 2 {
		held := map[string]map[int32]extent{}
		for _, name := range []string{"edge.read.count", "state.count"} {
			held[j.internal(tally, "g1."+name)] = j.extents(j.internal(tally, "g1."+name))
		}
		for topic, once := range held {
			j.awaitTrimmed(topic, once)
		}
	}
	// What is left is enough to restore from.
	p.kill()
	j.start()
	j.awaitProgress()
	stopFlow()
	j.checkExact()
}
