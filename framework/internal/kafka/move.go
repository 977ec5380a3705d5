package kafka

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// Bounds is Spans for several topics. It also reports whether any of their partitions had an open transaction.
func (c *Cluster) Bounds(ctx context.Context, topics ...string) (spans map[log.Partition]Span, open bool, err error) {
	starts, startErr := c.admin.ListStartOffsets(ctx, topics...)
	stable, stableErr := c.admin.ListCommittedOffsets(ctx, topics...)
	ends, endErr := c.admin.ListEndOffsets(ctx, topics...)
	if err := errors.Join(startErr, stableErr, endErr, starts.Error(), stable.Error(), ends.Error()); err != nil {
		return nil, false, err
	}
	spans = map[log.Partition]Span{}
	ends.Each(func(end kadm.ListedOffset) {
		span := Span{starts[end.Topic][end.Partition].Offset, stable[end.Topic][end.Partition].Offset}
		spans[log.Partition{Topic: end.Topic, Index: end.Partition}], open = span, open || span.To != end.Offset
	})
	return spans, open, nil
}

// EndTransactions aborts the open transactions whose ids have a prefix, and fences their producers.
func (c *Cluster) EndTransactions(ctx context.Context, prefix string) error {
	open, err := c.admin.ListTransactions(ctx, nil, []string{"Ongoing"})
	for id := range open {
		if strings.HasPrefix(id, prefix) {
			err = errors.Join(err, c.endTransaction(ctx, id))
		}
	}
	return err
}

func (c *Cluster) endTransaction(ctx context.Context, id string) error {
	successor, err := c.newClient(kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond))
	if err != nil {
		return err
	}
	defer successor.Close()
	_, _, err = successor.ProducerID(ctx)
	return err
}

// Fill writes what write sends to the partitions that the records name, outside any transaction, so there may be any amount.
// After an error, any part of it may have been written.
func (c *Cluster) Fill(ctx context.Context, write func(send func(*log.Record)) error) error {
	client, err := c.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedBytes(32<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	sent := kgo.AbortingFirstErrPromise(client)
	if err := write(func(r *log.Record) { client.Produce(ctx, r, sent.Promise()) }); err != nil {
		return err
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	return sent.Err()
}
