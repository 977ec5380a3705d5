package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/internal/clock"
)

// The client needs a struct for each record until the broker has answered. They are lent a round at a time from a ring
// of two rounds, so that one is handed over while the broker writes the other.
const (
	roundSize = 16 << 10
	pageSize  = 64
)

// A ring gets its pages as commits come to need them.
type ring [2 * roundSize / pageSize]*[pageSize]kgo.Record

// A writing hands one transaction's records to the client.
type writing struct {
	ctx    context.Context
	client *kgo.Client
	ring   *ring
	lent   int
	// The promises of the present round, and what ends when all of the last round, and then of this one, are back.
	output, changelog func(*kgo.Record, error)
	last, this        context.Context

	// After a failure, promises can run when the executor has the transaction back. So they touch only these.
	failure atomic.Pointer[error]
	written stretches
}

func (k *conn) produce(ctx context.Context, txn *log.Txn) (stretches, error) {
	w := &writing{ctx: ctx, client: k.data, ring: &k.ring, written: stretches{}}
	now := clock.Wall().Truncate(time.Millisecond)
	txn.Changelog.Each(now, w.next, func(r *kgo.Record) { w.client.Produce(context.Background(), r, w.changelog) })
	for _, records := range txn.Outputs {
		records.Each(now, w.next, func(r *kgo.Record) { w.client.Produce(context.Background(), r, w.output) })
	}
	if w.flush(ctx); w.failure.Load() != nil {
		return nil, *w.failure.Load() // the client may still have part of the ring, but this connection commits no more
	}
	for _, page := range k.ring[:min((w.lent+pageSize-1)/pageSize, len(k.ring))] {
		clear(page[:]) // or the records that smaller commits leave alone would pin their bytes
	}
	return w.written, nil
}

// next returns nil after a failure.
func (w *writing) next() *kgo.Record {
	if w.lent%roundSize == 0 && w.failure.Load() == nil {
		w.beginRound()
	}
	if w.failure.Load() != nil {
		return nil
	}
	page, i := &w.ring[w.lent/pageSize%len(w.ring)], w.lent%pageSize
	if w.lent++; *page == nil {
		*page = new([pageSize]kgo.Record)
	}
	return &(*page)[i]
}

// beginRound sends the present round on its way, and waits for the structs of the one before.
func (w *writing) beginRound() {
	if w.lent == 0 {
		var none context.CancelFunc
		w.this, none = context.WithCancel(w.ctx)
		none()
	} else {
		w.flush(w.last)
	}
	this, repaid := context.WithCancel(w.ctx)
	back := 0 // promises run one at a time, in order within a partition
	output := func(r *kgo.Record, err error) {
		if err != nil {
			w.fail(fmt.Errorf("write to topic %s: %w", r.Topic, withCause(err)))
		}
		if back++; back == roundSize {
			repaid()
		}
	}
	w.last, w.this, w.output = w.this, this, output
	w.changelog = func(r *kgo.Record, err error) {
		if w.written.add(r); err == nil && r.Offset < 0 {
			err = errors.New("the broker took the record for a repeat, and did not say where it is")
		}
		output(r, err)
	}
}

// flush has the client send all that it holds, and waits for that or for the end of until.
func (w *writing) flush(until context.Context) {
	if err := w.client.Flush(until); err != nil && w.ctx.Err() != nil {
		w.fail(fmt.Errorf("write a transaction's records: %w", w.ctx.Err()))
	}
}

func (w *writing) fail(err error) { w.failure.CompareAndSwap(nil, &err) }

// withCause says why a topic rejects a record, which Kafka's own text does not.
func withCause(err error) error {
	switch {
	case errors.Is(err, kerr.InvalidRecord):
		return fmt.Errorf("it rejects a record, as a compacted topic does one with a null key: give every record a key: %w", err)
	case errors.Is(err, kerr.InvalidTimestamp):
		return fmt.Errorf("a record's time is further from the broker's clock than the topic's message.timestamp.before.max.ms or message.timestamp.after.max.ms allows: %w", err)
	}
	return err
}

// partitioner leaves the partitions of our own topics as they are set, and places users' records as Kafka's Java client does.
type partitioner struct{ root string }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if strings.HasPrefix(topic, p.root) {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(topic)
}
