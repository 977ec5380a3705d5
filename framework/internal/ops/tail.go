package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

// maxLast bounds the tuples that a query holds in memory.
const maxLast = 100_000

// Tail implements API.
func (c *Client) Tail(ctx context.Context, topology string, q TailQuery, see func(Tuple) bool) error {
	m, names, err := c.deployed(ctx, topology)
	if err != nil {
		return err
	}
	var known []string
	for _, e := range m.Plan.Edges {
		if known = append(known, e.Name); e.Name == q.Of {
			q.Of = names.Edge(e.Name)
			return c.tail(ctx, q, c.decoder(ctx, topology, m).frame, see)
		}
	}
	for _, component := range m.Plan.Components {
		if known = append(known, component.Writes...); component.Reads != nil {
			if known = append(known, component.Reads.Names...); q.Of != "" && component.Reads.Matcher(c.prefix)(q.Of) {
				known = append(known, q.Of)
			}
		}
	}
	if !slices.Contains(known, q.Of) {
		return notFound("topology %s has no edge or topic %q%s", topology, q.Of, suggest.Nearest(q.Of, known))
	}
	return c.TailTopic(ctx, q, see)
}

// TailTopic is Tail for any topic that the client may read.
func (c *Client) TailTopic(ctx context.Context, q TailQuery, see func(Tuple) bool) error {
	return c.tail(ctx, q, func(r *log.Record) ([]Tuple, error) {
		return []Tuple{{Position{r.Topic, r.Partition, r.Offset, 0}, eventTime(r.Timestamp.UnixMilli()), plain(r.Key, r.Value)}}, nil
	}, see)
}

func (c *Client) tail(ctx context.Context, q TailQuery, decode func(*log.Record) ([]Tuple, error), see func(Tuple) bool) error {
	if q.Last < 0 || q.Last > maxLast {
		return refuse("the number of tuples must be 0 to %d", maxLast)
	}
	if found, err := c.cluster.Topics(ctx, q.Of); err != nil {
		return err
	} else if len(found) == 0 {
		return notFound("there is no topic %q", q.Of)
	}
	spans, err := c.cluster.Spans(ctx, q.Of)
	if err != nil {
		return err
	}
	read := func(spans map[int32]kafka.Span, use func(*log.Record, []Tuple) bool) (err error) {
		readErr := c.cluster.Read(ctx, q.Of, spans, func(r *log.Record) bool {
			var tuples []Tuple
			if tuples, err = decode(r); err != nil {
				err = fmt.Errorf("%s[%d] offset %d: %w", r.Topic, r.Partition, r.Offset, err)
			}
			return err == nil && use(r, tuples)
		})
		return cmp.Or(err, readErr)
	}
	last, err := latest(spans, q.Last, read)
	if err != nil || slices.ContainsFunc(last, func(t Tuple) bool { return !see(t) }) || !q.Follow {
		return err
	}
	for index, span := range spans {
		spans[index] = kafka.Span{From: span.To, To: math.MaxInt64}
	}
	err = read(spans, func(_ *log.Record, tuples []Tuple) bool {
		return !slices.ContainsFunc(tuples, func(t Tuple) bool { return !see(t) })
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// latest returns the n tuples that were written last. An offset may hold thousands or none, so it looks ever further back.
func latest(spans map[int32]kafka.Span, n int, read func(map[int32]kafka.Span, func(*log.Record, []Tuple) bool) error) ([]Tuple, error) {
	type written struct {
		Tuple
		at int64
	}
	var kept []written
	trim := func() {
		slices.SortFunc(kept, func(a, b written) int {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Step, b.Step))
		})
		kept = slices.Delete(kept, 0, max(len(kept)-n, 0))
	}
	unread, found := maps.Clone(spans), map[int32]int{}
	for back := int64(2); n > 0 && len(unread) > 0 && back < 16*maxLast; back *= 8 {
		next := map[int32]kafka.Span{}
		for index, span := range unread {
			from := max(span.From, span.To-back)
			next[index], unread[index] = kafka.Span{From: from, To: span.To}, kafka.Span{From: span.From, To: from}
		}
		if err := read(next, func(r *log.Record, tuples []Tuple) bool {
			for _, t := range tuples[max(len(tuples)-n, 0):] {
				kept = append(kept, written{t, r.Timestamp.UnixMilli()})
			}
			if found[r.Partition] += len(tuples); len(kept) > 2*n {
				trim()
			}
			return true
		}); err != nil {
			return nil, err
		}
		maps.DeleteFunc(unread, func(index int32, span kafka.Span) bool { return span.From == span.To || found[index] >= n })
	}
	trim()
	tuples := make([]Tuple, len(kept))
	for i, w := range kept {
		tuples[i] = w.Tuple
	}
	return tuples, nil
}
