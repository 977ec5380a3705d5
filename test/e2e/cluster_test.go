package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/topo"
)

// metadataAge is how soon a client asks again about a topic that is new.
const metadataAge = 100 * time.Millisecond

// A cluster is one test's corner of Kafka. All its names start with its prefix, and its topics are deleted afterwards.
type cluster struct {
	t       testing.TB
	brokers string
	prefix  string // the runners' --prefix
	dataDir string // the runners' --data-dir, which they share, so that a new one takes the identity of one that has gone
	client  *kgo.Client
	admin   *kadm.Client
}

// newCluster is the first call of a test. It also makes the test parallel.
func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	return openCluster(t)
}

func openCluster(t testing.TB) *cluster {
	t.Helper()
	c := &cluster{t: t, brokers: brokers(t), prefix: "e2e-" + strings.ToLower(rand.Text()[:8]), dataDir: t.TempDir()}
	c.client = c.newClient(kgo.ProducerLinger(0))
	c.admin = kadm.NewClient(c.client)
	// A new broker makes its coordinators when it is first asked for them, and runners would warn of the wait.
	eventually(t, func() error {
		return errors.Join(c.admin.FindGroupCoordinators(t.Context(), c.prefix).Error(), c.admin.FindTxnCoordinators(t.Context(), c.prefix).Error())
	})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if ours := c.topics(ctx); len(ours) > 0 {
			_, err := c.admin.DeleteTopics(ctx, ours...)
			must(t, err)
		}
	})
	return c
}

// newClient returns a client that is closed when the test ends.
func (c *cluster) newClient(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(c.brokers, ",")...), kgo.MetadataMinAge(metadataAge))...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// name makes a name unique to the test.
func (c *cluster) name(short string) string { return c.prefix + "-" + short }

// internal is the name of one of a topology's own topics or groups, such as "dead", "g1.count" or "g1.state.count".
func (c *cluster) internal(topology *topo.Topology, rest string) string {
	return c.prefix + "." + topology.Name + "." + rest
}

// topics lists the test's topics, internal ones included.
func (c *cluster) topics(ctx context.Context) []string {
	c.t.Helper()
	all, err := c.admin.ListTopics(ctx)
	must(c.t, err)
	return slices.DeleteFunc(all.Names(), func(name string) bool { return !strings.HasPrefix(name, c.prefix) })
}

// topic creates a topic, with settings written as key=value, and returns its full name.
func (c *cluster) topic(short string, partitions int32, settings ...string) string {
	c.t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := c.admin.CreateTopic(c.t.Context(), partitions, -1, configs, c.name(short))
	must(c.t, err)
	// For a moment, the broker may still have the log of a deleted topic of that name.
	eventually(c.t, func() error {
		if first := c.extents(c.name(short))[0]; first.stable > 0 {
			return fmt.Errorf("the new topic %s ends at %d", short, first.stable)
		}
		return nil
	})
	return c.name(short)
}

// produce writes records to a topic, placed by their keys.
func (c *cluster) produce(topic string, records ...*kgo.Record) {
	c.t.Helper()
	for _, r := range records {
		r.Topic = topic
	}
	must(c.t, c.client.ProduceSync(c.t.Context(), records...).FirstErr())
}

// produceText writes a record with no key for each value.
func (c *cluster) produceText(topic string, values ...string) {
	c.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kgo.StringRecord(value))
	}
	c.produce(topic, records...)
}

// An extent is a partition's first offset, and the end of what is committed or aborted.
type extent struct{ start, stable int64 }

// extents describes a topic's partitions, waiting for the topic to exist.
func (c *cluster) extents(topic string) (all map[int32]extent) {
	c.t.Helper()
	eventually(c.t, func() error {
		starts, startErr := c.admin.ListStartOffsets(c.t.Context(), topic)
		ends, endErr := c.admin.ListCommittedOffsets(c.t.Context(), topic)
		if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
			return fmt.Errorf("topic %s: %w", topic, err)
		}
		all = map[int32]extent{}
		for p, end := range ends[topic] {
			all[p] = extent{starts[topic][p].Offset, end.Offset}
		}
		return nil
	})
	return all
}

// read returns the records that a topic has committed so far, each partition's in order.
func (c *cluster) read(topic string) (records []*kgo.Record) {
	c.t.Helper()
	unread, from := c.extents(topic), map[int32]kgo.Offset{}
	for p, x := range unread {
		if from[p] = kgo.NewOffset().AtStart(); x.start >= x.stable {
			delete(unread, p)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	reader := c.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(metadataAge), kgo.DisableFetchSessions())
	defer reader.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		must(c.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			x, wanted := unread[r.Partition]
			if wanted && !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= x.stable {
				delete(unread, r.Partition)
			}
		}
	}
	return records
}

// await waits until a topic has committed at least n records, and returns all that it has.
func (c *cluster) await(topic string, n int) (records []*kgo.Record) {
	c.t.Helper()
	eventually(c.t, func() error {
		if records = c.read(topic); len(records) < n {
			return fmt.Errorf("topic %s has %d records, want %d", topic, len(records), n)
		}
		return nil
	})
	return records
}

// texts returns the records' values.
func texts(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}
