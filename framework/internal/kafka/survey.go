package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/internal/clock"
)

// The timestamps that ListOffsets takes for a partition's ends.
const (
	logEnd   = -1
	logStart = -2
)

// Survey describes the partitions that a source reads. Topics under prefix are ours, and no pattern selects them.
// It is all or nothing, since a partition that is left out would be taken for deleted.
func (c *Cluster) Survey(ctx context.Context, reads *plan.Topics, prefix string) (*log.Layout, error) {
	layout, names := &log.Layout{At: clock.Now()}, reads.Names
	if reads.Pattern != "" {
		names = nil
	}
	topics, err := c.Topics(ctx, names...)
	if err != nil {
		return nil, err
	}
	var partitions []log.Partition
	selected := reads.Matcher(prefix)
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		for i := 0; i < topics[name].Partitions && selected(name); i++ {
			partitions = append(partitions, log.Partition{Topic: name, Index: int32(i)})
		}
	}
	starts, startErr := c.listOffsets(ctx, partitions, logStart)
	ends, endErr := c.listOffsets(ctx, partitions, logEnd)
	firsts, firstErr := c.firstOffsets(ctx, partitions, reads, ends)
	if errors.Is(firstErr, errNoOffsets) {
		layout.NoFirst, firstErr = firstErr, nil // they may have expired since the first start
	}
	if err := errors.Join(startErr, endErr, firstErr); err != nil {
		return nil, err
	}
	for _, p := range partitions {
		first, ok := firsts[p]
		if !ok {
			first = starts[p]
		}
		layout.Extents = append(layout.Extents, log.Extent{Partition: p, TopicID: topics[p.Topic].ID, Start: starts[p], End: ends[p], First: first})
	}
	return layout, nil
}

var errNoOffsets = errors.New("has no offsets to start from")

// firstOffsets returns where a first start begins, for the partitions where that is not their beginning.
func (c *Cluster) firstOffsets(ctx context.Context, partitions []log.Partition, reads *plan.Topics, ends map[log.Partition]int64) (map[log.Partition]int64, error) {
	switch {
	case reads.FromEnd:
		return ends, nil
	case !reads.FromTime.IsZero():
		firsts, err := c.listOffsets(ctx, partitions, max(reads.FromTime.UnixMilli(), 0))
		for p, offset := range firsts {
			if offset < 0 {
				firsts[p] = ends[p]
			}
		}
		return firsts, err
	case reads.FromGroup != "":
		committed, err := c.admin.FetchOffsets(kadm.RequireStable(ctx), reads.FromGroup)
		if err = errors.Join(err, committed.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("the offsets of group %s: %w", reads.FromGroup, err)
		}
		firsts := map[log.Partition]int64{}
		for _, p := range partitions {
			if o, ok := committed.Lookup(p.Topic, p.Index); ok && o.At >= 0 {
				firsts[p] = o.At
			}
		}
		// A misspelt group must not pass for one that has read nothing.
		if len(firsts) == 0 && len(partitions) > 0 {
			return nil, fmt.Errorf("group %s %w in topic %s", reads.FromGroup, errNoOffsets, partitions[0].Topic)
		}
		return firsts, nil
	}
	return nil, nil
}

// listOffsets waits out a partition that has no leader for the moment, as a new one has.
func (c *Cluster) listOffsets(ctx context.Context, partitions []log.Partition, timestamp int64) (map[log.Partition]int64, error) {
	found := map[log.Partition]int64{}
	for tries := 0; len(found) < len(partitions); tries++ {
		request := kmsg.NewPtrListOffsetsRequest()
		for _, p := range partitions {
			if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != p.Topic {
				request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
			}
			topic := &request.Topics[len(request.Topics)-1]
			topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Index, CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 1})
		}
		response, err := request.RequestWith(ctx, c.client)
		for i := 0; err == nil && i < len(response.Topics); i++ {
			for _, p := range response.Topics[i].Partitions {
				at := log.Partition{Topic: response.Topics[i].Topic, Index: p.Partition}
				if p.ErrorCode != 0 {
					err = fmt.Errorf("%s: %w", at, kerr.ErrorForCode(p.ErrorCode))
				} else {
					found[at] = p.Offset
				}
			}
		}
		if len(found) == len(partitions) {
			break
		}
		if err = cmp.Or(err, error(kerr.UnknownTopicOrPartition)); !kerr.IsRetriable(err) || tries == 50 {
			return nil, fmt.Errorf("list offsets: %w", err)
		}
		time.Sleep(time.Duration(tries+1) * 5 * time.Millisecond)
	}
	return found, nil
}
