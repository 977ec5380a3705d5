package ops

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/disk"
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// copies reads one changelog at a time, and keeps the latest for a while so that paging through it reads it once.
type copies struct {
	turn   chan struct{}
	latest *changelogCopy
}

type changelogCopy struct {
	*store.Copy
	of      log.Partition
	topicID string
	span    kafka.Span
	dir     string
	expiry  *time.Timer
}

// copyMemory is how much of a copy stays in memory. The rest goes to a temporary folder.
const copyMemory = 128 << 20

func (c *copies) ask(ctx context.Context, cluster *kafka.Cluster, p log.Partition, q engine.Question) (*engine.Answer, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	topics, err := cluster.Topics(ctx, p.Topic)
	if err != nil {
		return nil, err
	} else if len(topics) == 0 {
		return nil, notFound("the state's topic %s does not exist", p.Topic)
	}
	// A trim can overtake a reader, so a copy counts only if the log still starts where it did.
	for read := false; ; read = true {
		spans, err := cluster.Spans(ctx, p.Topic)
		if err != nil {
			return nil, err
		}
		span, k := spans[p.Index], c.latest
		if k == nil || k.of != p || k.topicID != topics[p.Topic].ID || k.span.From != span.From {
			c.drop()
			k = c.begin(p, topics[p.Topic].ID, span.From)
		} else if read || k.span == span {
			k.expiry.Reset(leaseTime)
			return q.Answer(k), nil
		}
		if err := k.readTo(ctx, cluster, span.To); err != nil {
			if ctx.Err() == nil { // otherwise the next query goes on from here
				c.drop()
			}
			return nil, err
		}
	}
}

func (c *copies) begin(p log.Partition, topicID string, from int64) *changelogCopy {
	k := &changelogCopy{of: p, topicID: topicID, span: kafka.Span{From: from, To: from}, dir: filepath.Join(os.TempDir(), "freshet-query-"+rand.Text())}
	_ = os.Mkdir(k.dir, 0o700) // for our eyes only; without it, just a copy that needs the disk fails
	budget, _ := disk.NewBudget(k.dir, copyMemory, slog.New(slog.DiscardHandler))
	k.Copy, k.expiry, c.latest = store.NewCopy(&store.Home{Budget: budget, Name: "copy"}), time.AfterFunc(leaseTime, func() { c.expire(k) }), k
	k.Starts(from)
	return k
}

func (k *changelogCopy) readTo(ctx context.Context, cluster *kafka.Cluster, end int64) error {
	var bad error
	err := cluster.Read(ctx, k.of.Topic, map[int32]kafka.Span{k.of.Index: {From: k.span.To, To: end}}, func(r *log.Record) bool {
		if bad = k.Apply(r.Offset, r.Key, r.Value); bad != nil {
			bad = fmt.Errorf("%s offset %d: %w", k.of, r.Offset, bad)
		}
		k.span.To = r.Offset + 1
		return bad == nil
	})
	if err = errors.Join(bad, err); err == nil {
		k.span.To = end
	}
	k.expiry.Reset(leaseTime)
	return err
}

// expire drops a copy if it is still the latest or, given nil, whichever is.
func (c *copies) expire(k *changelogCopy) {
	c.turn <- struct{}{}
	if k == nil || k == c.latest {
		c.drop()
	}
	<-c.turn
}

func (c *copies) drop() {
	if k := c.latest; k != nil {
		k.expiry.Stop()
		k.Close()
		_ = os.RemoveAll(k.dir) // it is temporary
	}
	c.latest = nil
}
