package kafka

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// probe fetches from an offset by hand, and returns the offset after what came.
func (k *conn) probe(ctx context.Context, p log.Partition, offset int64, committed bool) (kgo.FetchPartition, int64) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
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
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.Index, offset, 512<<10
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, KeepControlRecords: true}
	if committed {
		request.IsolationLevel, options.IsolationLevel = 1, kgo.ReadCommitted()
	}
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, TopicID: described.Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	// The cluster's client has no long poll for this to queue behind.
	response, err := request.RequestWith(ctx, k.cluster.client.Broker(int(leader)))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return kgo.FetchPartition{Err: cmp.Or(err, log.ErrGone)}, offset
	}
	return kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
}
