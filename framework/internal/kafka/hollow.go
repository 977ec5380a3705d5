package kafka

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// Compaction can leave a batch with no records at the end of a user's partition. franz-go moves past it and reports
// nothing, so its reader would never be at the end: it would neither finish nor turn idle. A partition that has had such a
// batch and has gone quiet is therefore fetched once more by hand, to learn how far the emptiness goes.

const hollowWait = 500 * time.Millisecond

// OnFetchBatchRead is a franz-go hook.
func (k *conn) OnFetchBatchRead(_ kgo.BrokerMetadata, topic string, partition int32, batch kgo.FetchBatchMetrics) {
	if batch.NumRecords == 0 && !strings.HasPrefix(topic, k.Names.Root()) {
		k.hollow.Store(log.Partition{Topic: topic, Index: partition}, nil)
	}
}

// crossHollows appends a chunk for each quiet partition whose next offsets hold no record.
func (k *conn) crossHollows(chunks []log.Chunk) []log.Chunk {
	for key := range k.hollow.Range {
		p := key.(log.Partition)
		at := k.reading[p]
		if at == nil || time.Since(at.since) < hollowWait {
			continue
		}
		k.hollow.Delete(p) // before the probe, so that a batch that comes meanwhile is not forgotten
		found, next := k.probe(p, at.next)
		if at.since = time.Now(); found.Err == nil && len(found.Records) == 0 && next > at.next {
			at.next = next
			chunks = append(chunks, log.Chunk{Partition: p, Next: next, Start: found.LogStartOffset, Stable: found.LastStableOffset})
		}
		if found.Err != nil || at.next < found.LastStableOffset {
			k.hollow.Store(p, nil)
		}
	}
	return chunks
}

// probe fetches from an offset, and returns the offset after what came.
func (k *conn) probe(p log.Partition, offset int64) (kgo.FetchPartition, int64) {
	ctx, cancel := context.WithTimeout(k.ctx, 2*time.Second)
	defer cancel()
	metadata := kmsg.NewPtrMetadataRequest()
	metadata.Topics = []kmsg.MetadataRequestTopic{{Topic: &p.Topic}}
	described, err := k.data.RequestCachedMetadata(ctx, metadata, 0)
	if err != nil || len(described.Topics) != 1 {
		return kgo.FetchPartition{Err: cmp.Or(err, log.ErrGone)}, offset
	}
	leader, _, err := k.data.PartitionLeader(p.Topic, p.Index)
	if err != nil {
		return kgo.FetchPartition{Err: err}, offset
	}
	request, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.Index, offset, 64<<10
	request.IsolationLevel = 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, TopicID: described.Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	// The cluster's client has no long poll for this to queue behind.
	response, err := request.RequestWith(ctx, k.cluster.client.Broker(int(leader)))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return kgo.FetchPartition{Err: cmp.Or(err, log.ErrGone)}, offset
	}
	return kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: true},
		&response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
}
