package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/internal/clock"
)

// A TopicInfo is what the cluster says of a topic.
type TopicInfo struct {
	ID         string
	Partitions int
}

// Topics describes those of the named topics that exist, or every topic if none is named.
//
// The broker that answers may be behind. So a named topic that was there before is asked for again, for two seconds.
func (c *Cluster) Topics(ctx context.Context, names ...string) (map[string]TopicInfo, error) {
	for tries := 0; ; tries++ {
		found, err := c.describe(ctx, names)
		if err != nil {
			return nil, err
		}
		vanished := false
		for _, name := range names {
			if _, there := found[name]; there {
				c.seen.Store(name, nil)
			} else if tries == 20 {
				c.seen.Delete(name)
			} else if _, seen := c.seen.Load(name); seen {
				vanished = true
			}
		}
		if !vanished {
			return found, nil
		}
		if !clock.Sleep(ctx, 100*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

func (c *Cluster) describe(ctx context.Context, names []string) (map[string]TopicInfo, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	found := map[string]TopicInfo{}
	for _, t := range response.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err == nil {
			found[*t.Topic] = TopicInfo{kadm.TopicID(t.TopicID).String(), len(t.Partitions)}
		} else if !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("topic %s: %w", *t.Topic, err)
		}
	}
	return found, nil
}

// A Retention is how a topic lets go of its records.
type Retention int

// The retentions.
const (
	Trimmed   Retention = iota // only when Freshet says so
	Compacted                  // never, the last for each key
	Hourly
)

func (r Retention) configs() map[string]*string {
	policy, age := "delete", "-1"
	switch r {
	case Compacted:
		policy = "compact"
	case Hourly:
		age = "3600000"
	case Trimmed:
	}
	// The disk is freed a segment at a time, and the default one is a gigabyte.
	return map[string]*string{"cleanup.policy": &policy, "retention.ms": &age, "retention.bytes": new("-1"), "segment.bytes": new("67108864")}
}

// Ensure creates the topics that are missing, with the broker's default replication, and waits until all are known.
func (c *Cluster) Ensure(ctx context.Context, retention Retention, topics ...plan.Topic) (map[string]TopicInfo, error) {
	var names []string
	for _, t := range topics {
		names = append(names, t.Name)
	}
	for round := 0; ; round++ {
		asked := round%50 != 0 // a topic that was being deleted has to be asked for again
		found, err := c.Topics(ctx, names...)
		if err != nil && !kerr.IsRetriable(err) {
			return nil, err
		}
		missing, short := map[int][]string{}, err != nil
		for _, t := range topics {
			if info, ok := found[t.Name]; !ok {
				missing[t.Partitions] = append(missing[t.Partitions], t.Name)
			} else if info.Partitions < t.Partitions {
				if short = true; !asked {
					// Another runner may have added them meanwhile.
					grown, err := c.admin.UpdatePartitions(ctx, t.Partitions, t.Name)
					if err = errors.Join(err, grown.Error()); err != nil && !errors.Is(err, kerr.InvalidPartitions) {
						return nil, fmt.Errorf("topic %s has %d partitions and needs %d: %w", t.Name, info.Partitions, t.Partitions, err)
					}
				}
			}
		}
		if len(missing) == 0 && !short {
			return found, nil
		}
		if asked {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		for partitions, names := range missing {
			if err := c.create(ctx, partitions, retention.configs(), names); err != nil {
				return nil, err
			}
		}
	}
}

func (c *Cluster) create(ctx context.Context, partitions int, configs map[string]*string, names []string) error {
	made, err := c.admin.CreateTopics(ctx, int32(partitions), -1, configs, names...)
	if err != nil {
		return fmt.Errorf("create topics: %w", err)
	}
	for _, t := range made.Sorted() {
		// Some managed services let nobody set the segment size.
		if configs["segment.bytes"] != nil && (errors.Is(t.Err, kerr.PolicyViolation) || errors.Is(t.Err, kerr.InvalidConfig)) {
			fewer := maps.Clone(configs)
			delete(fewer, "segment.bytes")
			return c.create(ctx, partitions, fewer, names)
		}
		if t.Err != nil && !errors.Is(t.Err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create topic %s: %w %s", t.Topic, t.Err, t.ErrMessage)
		}
	}
	return nil
}

// Delete removes the topics that exist.
func (c *Cluster) Delete(ctx context.Context, names ...string) error {
	deleted, err := c.admin.DeleteTopics(ctx, names...)
	for _, t := range deleted {
		if c.seen.Delete(t.Topic); t.Err != nil && !errors.Is(t.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, fmt.Errorf("delete topic %s: %w", t.Topic, t.Err))
		}
	}
	return err
}

// MaxRecords returns the limits of those topics that take smaller records than usual, as far as we may know them.
func (c *Cluster) MaxRecords(ctx context.Context, names ...string) map[string]int {
	limits := map[string]int{}
	if len(names) == 0 {
		return limits
	}
	described, _ := c.admin.DescribeTopicConfigs(ctx, names...) // writing a topic needs no right to describe its settings
	for _, topic := range described {
		for _, config := range topic.Configs {
			if size, err := strconv.Atoi(config.MaybeValue()); config.Key == "max.message.bytes" && err == nil && size-batchOverhead < log.MaxRecord {
				limits[topic.Name] = size - batchOverhead
			}
		}
	}
	return limits
}

// batchOverhead is room for the headers of a batch and of its one record.
const batchOverhead = 512

func offsets(at map[log.Partition]int64) kadm.Offsets {
	all := kadm.Offsets{}
	for p, offset := range at {
		all.Add(kadm.Offset{Topic: p.Topic, Partition: p.Index, At: offset, LeaderEpoch: -1})
	}
	return all
}

// Trim deletes each partition's records before an offset.
func (c *Cluster) Trim(ctx context.Context, before map[log.Partition]int64) error {
	trimmed, err := c.admin.DeleteRecords(ctx, offsets(before))
	return errors.Join(err, trimmed.Error())
}

// SetOffsets records offsets for a group that has no members.
func (c *Cluster) SetOffsets(ctx context.Context, group string, at map[log.Partition]int64) error {
	return c.admin.CommitAllOffsets(ctx, group, offsets(at))
}

// Append writes records outside any transaction, and sets their offsets.
func (c *Cluster) Append(ctx context.Context, records ...*log.Record) error {
	return c.client.ProduceSync(ctx, records...).FirstErr()
}

// Scan calls see with the committed records of a one-partition topic, until it returns false or has had all that were
// there at the call.
func (c *Cluster) Scan(ctx context.Context, topic string, see func(*log.Record) bool) error {
	layout, err := c.Survey(ctx, &plan.Topics{Names: []string{topic}}, "")
	if err == nil && len(layout.Extents) == 0 {
		return fmt.Errorf("topic %s: %w", topic, log.ErrGone)
	}
	if err != nil || layout.Extents[0].Start == layout.Extents[0].End {
		return err
	}
	return c.follow(ctx, topic, kgo.NewOffset().AtStart(), func(r *log.Record) bool {
		return (r.Attrs.IsControl() || see(r)) && r.Offset+1 < layout.Extents[0].End
	})
}

// Tail calls see with about the last n records of a one-partition topic, and with each new one until ctx ends.
func (c *Cluster) Tail(ctx context.Context, topic string, n int64, see func(*log.Record)) error {
	return c.follow(ctx, topic, kgo.NewOffset().AtEnd().Relative(-n), func(r *log.Record) bool {
		if !r.Attrs.IsControl() {
			see(r)
		}
		return true
	})
}

func (c *Cluster) follow(ctx context.Context, topic string, from kgo.Offset, see func(*log.Record) bool) error {
	reader, err := c.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: from}}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.DisableFetchSessions())
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		fetches := reader.PollFetches(ctx)
		for record := range fetches.RecordsAll() {
			if !see(record) {
				return nil
			}
		}
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read topic %s: %w", topic, err)
		}
	}
}
