package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

func (k *conn) Seek(start map[log.Partition]int64, stop []log.Partition) {
	moved, add := map[string][]int32{}, map[string]map[int32]kgo.Offset{}
	for p, offset := range start {
		if k.reading[p] != nil {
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
	if which := map[string][]int32{p.Topic: {p.Index}}; held {
		k.data.PauseFetchPartitions(which)
	} else {
		k.data.ResumeFetchPartitions(which)
	}
}

func (k *conn) Fetch(ctx context.Context) (chunks []log.Chunk) {
	k.data.PollFetches(ctx).EachPartition(func(f kgo.FetchTopicPartition) {
		p := log.Partition{Topic: f.Topic, Index: f.Partition}
		if n := len(f.Records); n > 0 {
			chunk := log.Chunk{Partition: p, Next: f.Records[n-1].Offset + 1, Start: f.LogStartOffset, Stable: f.LastStableOffset}
			chunk.Records = slices.DeleteFunc(f.Records, func(r *kgo.Record) bool { return r.Attrs.IsControl() })
			chunks = append(chunks, chunk)
			if at := k.reading[p]; at != nil {
				*at = readPoint{next: max(at.next, chunk.Next), since: time.Now()}
			}
		}
		if f.Err != nil && !errors.Is(f.Err, context.Canceled) && !errors.Is(f.Err, context.DeadlineExceeded) {
			if chunk, ok := k.explain(p, f.Err); ok {
				chunks = append(chunks, chunk)
			}
		}
	})
	return k.crossHollows(chunks)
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
