package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/topo"
)

// scatter writes to many partitions at its end, and prints how many could not be read once that had committed.
var scatter = register(topo.Define("scatter", "", func(b *topo.Builder) {
	b.Tasks(1)
	brokers, out := topo.Setting(b, "kafka", ""), topo.Setting(b, "out", "")
	once := topo.AddSpout(b, "once", func(*topo.Task) (topo.SpoutFunc[int], error) {
		return func(context.Context, topo.Out[int]) error { return nil }, nil
	}).Limit(1)
	keys := topo.AddBolt(b, "keys", topo.Func(func(context.Context, int, topo.Out[int]) error { return nil }), topo.Shuffle(once))
	topo.AddInput(keys, topo.EndOfInput(), func(_ topo.BoltFunc[int, int], _ context.Context, _ topo.None, out topo.Out[int]) error {
		for key := range 20 * scatterPartitions {
			out.Emit(key)
		}
		return nil
	})
	topo.WriteTopic(keys, out, func(t *topo.Task) (topo.Encoder[int], error) {
		client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...))
		if err != nil {
			return nil, err
		}
		t.Cleanup(client.Close)
		// Asking once now leaves only one round trip for the moment that matters.
		_, err = unreadable(client, out)
		return func(_ context.Context, key *int, r *topo.Record) error {
			if r.Key = fmt.Append(r.Key, *key); *key == 0 {
				t.AfterCommit(func() { fmt.Println(unreadable(client, out)) })
			}
			return nil
		}, topo.Temporary(err)
	})
}))

const scatterPartitions = 30

// unreadable counts the partitions in which nothing is committed yet.
func unreadable(client *kgo.Client, topic string) (n int, err error) {
	request := kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: 1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic}}}
	for p := range int32(scatterPartitions) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: -1})
	}
	response, err := request.RequestWith(context.Background(), client)
	if err != nil {
		return 0, err
	}
	for _, p := range response.Topics[0].Partitions {
		if p.Offset <= 0 {
			n++
		}
	}
	return n, nil
}

// Kafka accepts a commit before it shows the records, and whoever waits for a job reads its output next.
func TestOutputCanBeReadBeforeAJobCountsAsFinished(t *testing.T) {
	c := newCluster(t)
	p := c.run(scatter, "--set=kafka="+c.brokers, "--set=out="+c.topic("out", scatterPartitions))
	if p.succeeds(); p.stdout() != "0 <nil>\n" {
		t.Errorf("partitions that could not be read after the last commit: %q", p.stdout())
	}
}
