package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

// mirror copies whole records across an edge.
var mirror = register(topo.Define("mirror", "", func(b *topo.Builder) {
	topics := topo.Topics{Pattern: topo.Setting(b, "pattern", ""), FromEnd: topo.Setting(b, "end", false), FromGroup: topo.Setting(b, "group", ""),
		Bounded: topo.Setting(b, "bounded", false), SkipLost: topo.Setting(b, "skip", false)}
	if in := topo.Setting(b, "in", ""); in != "" {
		topics.Names = []string{in}
	}
	if at := topo.Setting(b, "time", int64(0)); at != 0 {
		topics.FromTime = time.UnixMilli(at)
	}
	b.Tasks(2)
	records := kafka.ReadMessages(b, "in", topics, format.Bytes(), format.Bytes())
	kafka.WriteMessages(flow.From(records).Global("across"), topo.Setting(b, "out", ""), format.Bytes(), format.Bytes())
}))

// awaitTexts waits for as many records as are wanted, and compares their sorted values.
func (c *cluster) awaitTexts(topic string, want ...string) {
	c.t.Helper()
	if got := slices.Sorted(slices.Values(texts(c.await(topic, len(want))))); !slices.Equal(got, want) {
		c.t.Errorf("topic %s has %q, want %q", topic, got, want)
	}
}

// produceAt writes through a new client, which knows nothing of a topic's earlier lives.
func (c *cluster) produceAt(topic string, partition int32, values ...string) {
	c.t.Helper()
	client := c.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for _, v := range values {
		must(c.t, client.ProduceSync(c.t.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: []byte(v)}).FirstErr())
	}
}

func (c *cluster) deleteTopic(topic string) {
	c.t.Helper()
	_, err := c.admin.DeleteTopic(c.t.Context(), topic)
	must(c.t, err)
}

func TestKafkaRecordsArriveWhole(t *testing.T) {
	c := newCluster(t)
	in, out := c.topic("in", 1), c.topic("out", 7)
	var sent []*kgo.Record
	for _, key := range [][]byte{nil, {}, []byte("foobar")} {
		for _, value := range [][]byte{nil, {}, []byte("x")} {
			sent = append(sent, &kgo.Record{Key: key, Value: value, Timestamp: time.Now().Truncate(time.Second).Add(-time.Duration(100-len(sent)) * time.Second),
				Headers: []kgo.RecordHeader{{Key: "h", Value: key}, {Key: "h", Value: value}}})
		}
	}
	c.produce(in, sent...)
	// The topic ends in an aborted record and its marker.
	aborting := c.newClient(kgo.TransactionalID(c.name("aborting")))
	must(t, aborting.BeginTransaction())
	must(t, aborting.ProduceSync(t.Context(), &kgo.Record{Topic: in, Value: []byte("aborted")}).FirstErr())
	must(t, aborting.EndTransaction(t.Context(), kgo.TryAbort))

	c.run(mirror, "--set=in="+in, "--set=out="+out, "--set=bounded=true").succeeds()
	got := c.await(out, len(sent))
	slices.SortFunc(got, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	if !slices.EqualFunc(got, sent, func(a, b *kgo.Record) bool {
		return a.Timestamp.Equal(b.Timestamp) && reflect.DeepEqual([]any{a.Key, a.Value, a.Headers}, []any{b.Key, b.Value, b.Headers})
	}) {
		t.Errorf("%d records were copied, and they differ from the %d sent", len(got), len(sent))
	}
	// Java's murmur2 of "foobar" is -790332482.
	if r := got[len(got)-1]; r.Partition != (-790332482&0x7fffffff)%7 {
		t.Errorf("key %q is on partition %d", r.Key, r.Partition)
	}
}

func TestKafkaStartPositions(t *testing.T) {
	minute := time.Now().Truncate(time.Minute).Add(-time.Hour)
	for name, want := range map[string][]string{"time": {"1", "2"}, "group": {"2"}, "end": nil} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			in, out, group := c.topic("in", 1), c.topic("out", 1), c.name("other-engine")
			for i := range 3 {
				c.produce(in, &kgo.Record{Value: fmt.Append(nil, i), Timestamp: minute.Add(time.Duration(i) * time.Second)})
			}
			args := []string{"--set=in=" + in, "--set=out=" + out, "--set=bounded=true",
				"--set=" + name + "=" + map[string]string{"time": fmt.Sprint(minute.UnixMilli() + 1), "group": group, "end": "true"}[name]}
			if name == "group" {
				c.run(mirror, args...).fails("has no offsets")
				eventually(t, func() error {
					return c.admin.CommitAllOffsets(t.Context(), group, kadm.Offsets{in: {0: {Topic: in, At: 2, LeaderEpoch: -1}}})
				})
			}
			c.run(mirror, args...).succeeds()
			c.awaitTexts(out, want...)
		})
	}
}

func TestKafkaPatternFollowsTopics(t *testing.T) {
	c := newCluster(t)
	a, out := c.topic("in-a", 1), c.topic("out", 1)
	c.produceAt(a, 0, "1", "2")
	p := c.run(mirror, "--set=pattern="+c.name("in-.*"), "--set=out="+out)
	c.awaitTexts(out, "1", "2")

	b := c.topic("in-b", 1)
	_, err := c.admin.UpdatePartitions(t.Context(), 3, a)
	must(t, err)
	c.produceAt(b, 0, "3")
	eventually(t, func() error {
		if n := len(c.extents(a)); n < 3 {
			return fmt.Errorf("%s has %d partitions", a, n)
		}
		return nil
	})
	c.produceAt(a, 1, "4")
	c.awaitTexts(out, "1", "2", "3", "4")

	c.deleteTopic(a)
	c.deleteTopic(b)
	c.produceAt(c.topic("in-a", 1), 0, "5", "6", "7")
	c.awaitTexts(out, "1", "2", "3", "4", "5", "6", "7")
	p.stop()
	c.awaitTexts(out, "1", "2", "3", "4", "5", "6", "7")
}

func TestKafkaTopicThatIsReplacedStopsTheJob(t *testing.T) {
	c := newCluster(t)
	in, out := c.topic("in", 1), c.topic("out", 1)
	c.produceAt(in, 0, "1")
	p := c.run(mirror, "--set=in="+in, "--set=out="+out)
	c.awaitTexts(out, "1")
	c.deleteTopic(in)
	c.produceAt(c.topic("in", 1), 0, "2", "3")
	p.fails("was deleted", "from offset 1")
	c.awaitTexts(out, "1")
}

func TestKafkaLostOffsetsStopTheJobUnlessSkipped(t *testing.T) {
	c := newCluster(t)
	in, out := c.topic("in", 1), c.topic("out", 1)
	c.produceAt(in, 0, "0")
	p := c.run(mirror, "--set=in="+in, "--set=out="+out)
	c.awaitTexts(out, "0")
	p.kill()
	c.produceAt(in, 0, "1", "2", "3", "4", "5")
	_, err := c.admin.DeleteRecords(t.Context(), kadm.Offsets{in: {0: {Topic: in, At: 4}}})
	must(t, err)
	c.run(mirror, "--set=in="+in, "--set=out="+out).fails("has lost offsets 1 to 3")
	c.run(mirror, "--set=in="+in, "--set=out="+out, "--set=skip=true")
	c.awaitTexts(out, "0", "4", "5")
}
