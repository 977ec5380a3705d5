package kafka

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newReader returns a conn that only reads, from a broker with the topic "in".
func newReader(t *testing.T, partitions int32) (*conn, *kfake.Cluster) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in"))
	must(t, err)
	t.Cleanup(broker.Close)
	cluster, err := Connect(ctx, Config{Brokers: broker.ListenAddrs(), Compression: "none", Embedded: true})
	must(t, err)
	t.Cleanup(cluster.Close)
	k := &conn{cluster: cluster, Member: Member{Names: plan.Names{Prefix: "p", Topology: "t"}}, reading: map[log.Partition]*readPoint{}, ctx: ctx}
	k.data, err = cluster.newClient(k.fetchOptions()...)
	must(t, err)
	t.Cleanup(func() { k.data.Close(); k.tasks.Wait() })
	return k, broker
}

func TestAnOffsetOutsideTheLogIsAnErrorThoughTheLeaderWasNotKnown(t *testing.T) {
	for offset, want := range map[int64]error{3: log.ErrOutOfRange, 5: nil, 10: nil, 1 << 30: log.ErrOutOfRange} {
		t.Run(fmt.Sprint(offset), func(t *testing.T) {
			k, broker := newReader(t, 1)
			in := log.Partition{Topic: "in"}
			for range 10 {
				must(t, k.cluster.Append(k.ctx, &log.Record{Topic: "in"}))
			}
			must(t, k.cluster.Trim(k.ctx, map[log.Partition]int64{in: 5}))
			asked := make(chan struct{})
			broker.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				defer close(asked)
				response := request.ResponseKind().(*kmsg.MetadataResponse)
				response.Topics = []kmsg.MetadataResponseTopic{{Topic: new("in"), ErrorCode: kerr.LeaderNotAvailable.Code}}
				return response, nil, true
			})
			k.Seek(map[log.Partition]int64{in: offset}, nil)
			<-asked // before the other client has cause to ask
			var chunks []log.Chunk
			for len(chunks) == 0 {
				wait, done := context.WithTimeout(k.ctx, 200*time.Millisecond)
				chunks = k.Fetch(wait)
				done()
				must(t, k.cluster.Append(k.ctx, &log.Record{Topic: "in"}))
			}
			if c := chunks[0]; !errors.Is(c.Err, want) || c.Start != 5 || want == nil && c.Records[0].Offset != offset {
				t.Errorf("got %d records before offset %d of a log that starts at %d, and the error %v", len(c.Records), c.Next, c.Start, c.Err)
			}
		})
	}
}
