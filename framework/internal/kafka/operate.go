package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Follow is Tail for a topic that is written outside transactions. It also says of each record whether it is as new
// as the topic was at the call. If the topic is empty, see gets nil first.
func (c *Cluster) Follow(ctx context.Context, topic string, n int64, see func(r *log.Record, current bool)) error {
	layout, err := c.Survey(ctx, &plan.Topics{Names: []string{topic}}, "")
	if err != nil {
		return err
	}
	if len(layout.Extents) == 0 {
		return fmt.Errorf("topic %s: %w", topic, log.ErrGone)
	}
	x := layout.Extents[0]
	if x.Start == x.End {
		see(nil, true)
	}
	return c.follow(ctx, topic, kgo.NewOffset().At(max(x.Start, x.End-n)), func(r *log.Record) bool {
		see(r, r.Offset+1 >= x.End)
		return true
	})
}

// A Span is the offsets of a partition from one up to, and not including, another.
type Span struct{ From, To int64 }

// Spans returns what can be read now of each partition of a topic.
func (c *Cluster) Spans(ctx context.Context, topic string) (map[int32]Span, error) {
	starts, startErr := c.admin.ListStartOffsets(ctx, topic)
	ends, endErr := c.admin.ListCommittedOffsets(ctx, topic)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	spans := map[int32]Span{}
	for index, end := range ends[topic] {
		spans[index] = Span{starts[topic][index].Offset, end.Offset}
	}
	return spans, nil
}

// Read calls see with the committed records in the spans, until it returns false. It passes over those that are deleted meanwhile.
func (c *Cluster) Read(ctx context.Context, topic string, spans map[int32]Span, see func(*log.Record) bool) error {
	unread, from := map[int32]int64{}, map[int32]kgo.Offset{}
	for index, span := range spans {
		if span.From < span.To {
			unread[index], from[index] = span.To, kgo.NewOffset().At(span.From)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	reader, err := c.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}), kgo.FetchMaxBytes(8<<20),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.DisableFetchSessions())
	if err != nil {
		return err
	}
	defer reader.Close()
	for len(unread) > 0 {
		poll, cancel := context.WithTimeout(ctx, time.Second)
		fetches := reader.PollFetches(poll)
		cancel()
		for r := range fetches.RecordsAll() {
			to, wanted := unread[r.Partition]
			if wanted && r.Offset < to && !r.Attrs.IsControl() && !see(r) {
				return nil
			}
			if r.Offset+1 >= to {
				delete(unread, r.Partition)
			}
		}
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			left, err := c.Spans(ctx, topic)
			if err != nil {
				return err
			}
			for index, to := range unread {
				if left[index].From >= to {
					delete(unread, index)
				}
			}
		} else if err != nil {
			return fmt.Errorf("read topic %s: %w", topic, err)
		}
	}
	return nil
}

// Transact commits what write sends, or none of it. Earlier callers with the same id are fenced before write is called.
// It asks confirm last, when the brokers have the records.
func (c *Cluster) Transact(ctx context.Context, id string, write func(send func(*log.Record)) error, confirm func() error) error {
	client, err := c.newClient(kgo.TransactionalID(id), kgo.TransactionTimeout(2*transactionTimeout), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedBytes(32<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, _, err := client.ProducerID(ctx); err != nil {
		return fmt.Errorf("transactional id %s: %w", id, err)
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	sent := kgo.AbortingFirstErrPromise(client)
	err = write(func(r *log.Record) { client.Produce(ctx, r, sent.Promise()) })
	if err = errors.Join(err, client.Flush(ctx), sent.Err()); err == nil && confirm != nil {
		err = confirm()
	}
	// An open transaction would hold up every reader, so it is ended even after an interrupt.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionTimeout)
	defer cancel()
	if err = errors.Join(err, client.EndTransaction(ctx, kgo.TransactionEndTry(err == nil))); err == nil {
		c.awaitMarkers(ctx, id)
	}
	return err
}

// Members returns the instance ids of the members of those groups that exist, by group.
func (c *Cluster) Members(ctx context.Context, groups ...string) (map[string][]string, error) {
	members := map[string][]string{}
	if len(groups) == 0 {
		return members, nil
	}
	described, err := c.admin.DescribeGroups(ctx, groups...)
	for name, group := range described {
		if errors.Is(group.Err, kerr.GroupIDNotFound) || group.State == "Dead" {
			continue
		}
		err, members[name] = errors.Join(err, group.Err), nil
		for _, m := range group.Members {
			members[name] = append(members[name], instanceOf(m))
		}
	}
	return members, err
}

func instanceOf(m kadm.DescribedGroupMember) string {
	if m.InstanceID == nil {
		return m.MemberID
	}
	return *m.InstanceID
}

// DeleteGroups removes the groups that exist, with their offsets.
func (c *Cluster) DeleteGroups(ctx context.Context, groups ...string) error {
	deleted, err := c.admin.DeleteGroups(ctx, groups...)
	for _, g := range deleted {
		if g.Err != nil && !errors.Is(g.Err, kerr.GroupIDNotFound) {
			err = errors.Join(err, fmt.Errorf("delete group %s: %w", g.Group, g.Err))
		}
	}
	return err
}

// Facts are what decides whether a cluster can run Freshet, and how safely.
type Facts struct {
	Brokers int
	// Version is a guess from the requests that the first broker knows.
	Version string
	TxnV2   bool
}

// Facts asks the brokers about themselves.
func (c *Cluster) Facts(ctx context.Context) (Facts, error) {
	versions, err := c.admin.ApiVersions(ctx)
	facts := Facts{Brokers: len(versions), TxnV2: c.txnV2}
	for i, broker := range versions.Sorted() {
		if broker.Err != nil {
			err = errors.Join(err, fmt.Errorf("broker %d: %w", broker.NodeID, broker.Err))
		} else if i == 0 {
			facts.Version = broker.VersionGuess()
		}
	}
	return facts, err
}

// Replicas returns how many copies a topic's first partition has.
func (c *Cluster) Replicas(ctx context.Context, topic string) (int, error) {
	topics, err := c.admin.ListTopics(ctx, topic)
	return len(topics[topic].Partitions[0].Replicas), errors.Join(err, topics.Error())
}

// ListTransactions checks that the brokers list open transactions, which is how those of a dead runner are found.
func (c *Cluster) ListTransactions(ctx context.Context) error {
	_, err := c.admin.ListTransactions(ctx, nil, []string{"Ongoing"})
	return err
}
