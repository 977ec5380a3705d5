package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// recordPool reuses the Record structs of fetches. Their bytes are never reused, since tuples point into them.
type recordPool struct{ free sync.Pool }

var records = new(recordPool)

func (p *recordPool) GetRecords(n int) []kgo.Record {
	if n < 16 {
		return make([]kgo.Record, n) // frames come few to a batch, and are not given back
	}
	if r, ok := p.free.Get().(*[]kgo.Record); ok && cap(*r) >= n {
		return (*r)[:n]
	}
	return make([]kgo.Record, n, n+n/8)
}

func (p *recordPool) PutRecords(r []kgo.Record) {
	if cap(r) >= 16 {
		p.free.Put(&r)
	}
}

func (k *conn) fetchOptions() []kgo.Opt {
	// A partition that is added or resumed waits out the fetch in flight.
	waiting := []kgo.Opt{kgo.FetchMaxWait(250 * time.Millisecond)}
	if k.cluster.config.Embedded {
		// Its sessions serve first the partitions that last had data, so one with a backlog would starve the rest.
		waiting = []kgo.Opt{kgo.FetchMaxWait(40 * time.Millisecond), kgo.DisableFetchSessions()}
	}
	return append(waiting,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepRetryableFetchErrors(), // or a corrupt log would be fetched for ever in silence
		// Larger fetches leave the processor's cache before they are used, and smaller ones cost the broker more.
		kgo.FetchMaxBytes(1<<20), kgo.FetchMaxPartitionBytes(512<<10),
		kgo.MaxDecompressBatchBytes(256<<20), kgo.WithPools(records), kgo.WithHooks(k),
	)
}

// A readPoint is how far a partition has been delivered, and when it last moved.
type readPoint struct {
	next  int64
	epoch int32 // the leader's, at the last record
	since time.Time
	// How many fetches in a row have not found its topic, and when the last was.
	misses int
	missed time.Time

	behind, diverted bool
	begun            bool // records have come since it was sought
}

// strayed reports whether the first records come from a log that lacks the offset that was sought. A client that did not
// know the partition's leader yet moves such an offset into the log, and says nothing.
func (at *readPoint) strayed(f *kgo.FetchPartition) bool {
	if at == nil || at.begun || len(f.Records) == 0 {
		return false
	}
	at.begun = true
	return at.next != log.Earliest && (at.next < f.LogStartOffset || at.next > f.HighWatermark)
}

func (k *conn) Seek(start map[log.Partition]int64, stop []log.Partition) {
	moved, add := map[string][]int32{}, map[string]map[int32]kgo.Offset{}
	for p, offset := range start {
		if k.undivert(p); k.reading[p] != nil {
			moved[p.Topic] = append(moved[p.Topic], p.Index)
		}
		if k.reading[p] = (&readPoint{next: offset, since: time.Now()}); add[p.Topic] == nil {
			add[p.Topic] = map[int32]kgo.Offset{}
		}
		if add[p.Topic][p.Index] = kgo.NewOffset().At(offset); offset == log.Earliest {
			add[p.Topic][p.Index] = kgo.NewOffset().AtStart()
		}
	}
	stopped := map[string][]int32{}
	for _, p := range stop {
		if _, again := start[p]; !again && k.reading[p] != nil {
			k.undivert(p)
			stopped[p.Topic] = append(stopped[p.Topic], p.Index)
			delete(k.reading, p)
		}
	}
	// Removing cancels the fetch in flight and adding does not, so removing comes last where it can.
	k.data.RemoveConsumePartitions(moved)
	k.data.AddConsumePartitions(add)
	k.data.RemoveConsumePartitions(stopped)
}

func (k *conn) Hold(p log.Partition, held bool) {
	clients := []*kgo.Client{k.data}
	if at := k.reading[p]; at != nil && at.diverted {
		clients = append(clients, k.second)
	}
	for _, client := range clients {
		if held {
			client.PauseFetchPartitions(only(p))
		} else {
			client.ResumeFetchPartitions(only(p))
		}
	}
}

func (k *conn) Fetch(ctx context.Context) (chunks []log.Chunk) {
	k.poll(ctx).EachPartition(func(f kgo.FetchTopicPartition) {
		p := log.Partition{Topic: f.Topic, Index: f.Partition}
		if k.reading[p].strayed(&f.FetchPartition) {
			f.Records, f.Err = nil, kerr.OffsetOutOfRange
		}
		if n := len(f.Records); n > 0 {
			chunk := log.Chunk{Partition: p, Next: f.Records[n-1].Offset + 1, Start: f.LogStartOffset, Stable: f.LastStableOffset}
			if at := k.reading[p]; at != nil {
				at.next, at.epoch, at.since, at.misses = max(at.next, chunk.Next), f.Records[n-1].LeaderEpoch, time.Now(), 0
			}
			chunk.Records = trimMarkers(f.Records)
			chunks = append(chunks, chunk)
		}
		if f.Err != nil && !errors.Is(f.Err, context.Canceled) && !errors.Is(f.Err, context.DeadlineExceeded) {
			if chunk, ok := k.explain(p, f.Err); ok {
				chunks = append(chunks, chunk)
			}
		}
	})
	k.share(chunks, ctx != nil)
	return k.crossHollows(chunks)
}

// trimMarkers leaves the markers between records, since looking for them would bring every record from memory once more.
func trimMarkers(records []*kgo.Record) []*kgo.Record {
	for len(records) > 0 && records[len(records)-1].Attrs.IsControl() {
		records = records[:len(records)-1]
	}
	return records
}

// miss counts a fetch that did not find the topic, and reports whether there have been too many for a broker that is just behind.
func (at *readPoint) miss() bool {
	if time.Since(at.missed) > 5*time.Second {
		at.misses = 0
	}
	at.misses, at.missed = at.misses+1, time.Now()
	return at.misses > 5
}

// explain turns a fetch error into one for the partition's readers, leaves it to the client to try again, or gives up the connection.
func (k *conn) explain(p log.Partition, err error) (chunk log.Chunk, ok bool) {
	loss, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	switch {
	case errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition):
		if at := k.reading[p]; at == nil || !at.miss() {
			return chunk, false
		}
		err = log.ErrGone // a client clings to a topic's old id, so only a new one could read a topic of that name
	case kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage):
		return chunk, false
	case truncated || errors.Is(err, kerr.OffsetOutOfRange):
		ctx, cancel := context.WithTimeout(k.ctx, 10*time.Second)
		defer cancel()
		starts, startErr := k.cluster.listOffsets(ctx, []log.Partition{p}, logStart)
		ends, endErr := k.cluster.listOffsets(ctx, []log.Partition{p}, logEnd)
		if err = errors.Join(startErr, endErr); err != nil {
			break
		}
		if truncated {
			ends[p] = loss.ResetTo
		}
		return log.Chunk{Partition: p, Start: starts[p], Stable: ends[p], Err: log.ErrOutOfRange}, true
	}
	k.lose(fmt.Errorf("read %s: %w", p, err))
	return chunk, false
}
