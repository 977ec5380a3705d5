package kafka

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// The group checks that a committer is a member, and only our balancer keeps two members from having one task. So the
// changelog has the last word: a task's records commit only if no barrier has come between them and its previous ones.

// A stretch is where a transaction's records are in one changelog partition.
type stretch struct {
	log.Partition
	Span
	records int64
	barrier bool
}

// stretches has those of one transaction, by task.
type stretches map[int32]*stretch

func (all stretches) add(r *kgo.Record) {
	s := all[r.Partition]
	if s == nil {
		s = &stretch{Partition: log.Partition{Topic: r.Topic, Index: r.Partition}, Span: Span{From: r.Offset}, barrier: isBarrier(r)}
		all[r.Partition] = s
	}
	s.To = r.Offset + 1
	s.records++
}

func isBarrier(r *kgo.Record) bool { return bytes.Equal(r.Key, store.BarrierKey) }

// unrivalled returns an error unless each stretch is a barrier or follows on from the connection's last.
func (k *conn) unrivalled(ctx context.Context, written stretches) error {
	for task, s := range written {
		// As a rule, all that lies between is the marker of the last transaction.
		if since := (Span{k.logged[task], s.To}); !s.barrier && since.To-since.From != 1+s.records {
			if err := k.findNoBarrier(ctx, s.Partition, since); err != nil {
				return fmt.Errorf("changelog %s: %w", s.Partition, err)
			}
		}
		k.logged[task] = s.To
	}
	return nil
}

// findNoBarrier tells a rival from what is harmless: a marker that was sent twice, or records of an earlier owner.
func (k *conn) findNoBarrier(ctx context.Context, p log.Partition, span Span) error {
	for span.From < span.To {
		found, next := k.probe(ctx, p, span.From, false)
		if found.Err != nil {
			return found.Err
		} else if next == span.From {
			return fmt.Errorf("offset %d cannot be read", next)
		}
		for _, r := range found.Records {
			if r.Offset < span.To && isBarrier(r) {
				return fmt.Errorf("runner %s has claimed the task, at offset %d", r.Value, r.Offset)
			}
		}
		span.From = next
	}
	return nil
}
