package ops

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

// headerReplayed marks a record of the dead-letter topic that is no letter, and says that the one with that id was sent again.
const headerReplayed = "freshet.replayed"

func component(p *plan.Plan, name string) (*plan.Component, error) {
	var known []string
	for _, c := range p.Components {
		if known = append(known, c.Name); c.Name == name || slices.Contains(c.Chained, name) {
			return c, nil
		}
	}
	return nil, notFound("topology %s has no component %q%s", p.Name, name, suggest.Nearest(name, known))
}

// A mailbox is the dead letters that a query chooses.
type mailbox struct {
	*Client
	meta  *host.Meta
	names plan.Names
	query LetterQuery
	span  kafka.Span
}

func (c *Client) mailbox(ctx context.Context, topology string, q LetterQuery) (*mailbox, error) {
	m, names, err := c.deployed(ctx, topology)
	if err != nil {
		return nil, err
	}
	if q.Component != "" {
		def, err := component(m.Plan, q.Component)
		if err != nil {
			return nil, err
		}
		q.Component = def.Name
	}
	spans, err := c.cluster.Spans(ctx, names.Dead())
	return &mailbox{c, m, names, q, spans[0]}, err
}

// scan calls see with each chosen letter in a span, and notes which have been replayed.
func (b *mailbox) scan(ctx context.Context, span kafka.Span, replayed map[int64]bool, see func(*log.Record)) error {
	return b.cluster.Read(ctx, b.names.Dead(), map[int32]kafka.Span{0: span}, func(r *log.Record) bool {
		if engine.Header(r, engine.HeaderGeneration) == "" {
			replayed[number(r, headerReplayed)] = true
		} else if b.meta.Owns(int(number(r, engine.HeaderGeneration))) && (len(b.query.IDs) == 0 || slices.Contains(b.query.IDs, r.Offset)) &&
			(b.query.Component == "" || b.owner(r) == b.meta.Plan.Component(b.query.Component)) {
			see(r)
		}
		return true
	})
}

// owner returns the component that set a letter aside, whatever it is called now, or nil if it is gone.
func (b *mailbox) owner(letter *log.Record) *plan.Component {
	return b.meta.Plan.StoredAs(cmp.Or(engine.Header(letter, engine.HeaderFirstName), engine.Header(letter, engine.HeaderComponent)))
}

// number returns -1 for a header that is missing.
func number(r *log.Record, header string) int64 {
	if n, err := strconv.ParseInt(engine.Header(r, header), 10, 64); err == nil {
		return n
	}
	return -1
}

// Letters implements API.
func (c *Client) Letters(ctx context.Context, topology string, q LetterQuery) ([]Letter, error) {
	b, err := c.mailbox(ctx, topology, q)
	if err != nil {
		return nil, err
	}
	if len(q.IDs) > 0 {
		b.span.From = max(b.span.From, slices.Min(q.IDs))
	}
	// Word of a replay comes after its letter, so reading backwards meets it in time.
	letters, replayed, d := []Letter{}, map[int64]bool{}, c.decoder(ctx, topology, b.meta)
	for back, to := int64(256), b.span.To; to > b.span.From && (q.Last <= 0 || len(letters) < q.Last); back *= 4 {
		span := kafka.Span{From: max(b.span.From, to-back), To: to}
		var found []Letter
		if err := b.scan(ctx, span, replayed, func(r *log.Record) {
			if found = append(found, d.letter(r)); q.Last > 0 && len(found) > 2*q.Last {
				found = slices.Delete(found, 0, q.Last)
			}
		}); err != nil {
			return nil, err
		}
		letters, to = append(found, letters...), span.From
	}
	if q.Last > 0 {
		letters = letters[max(len(letters)-q.Last, 0):]
	}
	for i := range letters {
		letters[i].Replayed = replayed[letters[i].ID]
	}
	for _, id := range q.IDs {
		if !slices.ContainsFunc(letters, func(l Letter) bool { return l.ID == id }) {
			return nil, notFound("topology %s has no dead letter %d", topology, id)
		}
	}
	return append([]Letter{}, letters...), nil
}

func (d *decoder) letter(r *log.Record) Letter {
	header := func(key string) string { return engine.Header(r, key) }
	l := Letter{ID: r.Offset, At: r.Timestamp.UTC(), Component: header(engine.HeaderComponent), Task: int(number(r, engine.HeaderTask)),
		Input: header(engine.HeaderInput), Origin: header(engine.HeaderOrigin), Cause: header(engine.HeaderCause),
		Payload: plain(r.Key, r.Value), Cut: header(engine.HeaderFullSize) != ""}
	schema := header(engine.HeaderSchema)
	if fingerprint := header(engine.HeaderFingerprint); fingerprint != "" {
		schema, _ = d.schemaOf(fingerprint) // without it, the bytes are shown
	}
	if schema != "" {
		if value, _, err := d.tuple(schema, r.Value); err == nil {
			l.Payload = Payload{Value: value}
		}
	}
	return l
}
