package kafka

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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
		found, next := k.probe(k.ctx, p, at.next, true)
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
