package ops

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/frame"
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

// Skip implements API.
func (c *Client) Skip(ctx context.Context, topology, name string, task int) (*Failure, error) {
	m, _, err := c.deployed(ctx, topology)
	if err != nil {
		return nil, err
	}
	def, err := component(m.Plan, name)
	if err != nil {
		return nil, err
	}
	v, err := c.View(ctx, topology)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(v.Components, func(c Component) bool { return c.Name == def.Name })
	if i < 0 || task < 0 || task >= len(v.Components[i].Tasks) {
		return nil, notFound("%s has no task %d: they are numbered 0 to %d", def.Name, task, def.Tasks-1)
	}
	f := v.Components[i].Tasks[task].Failure
	switch {
	case f == nil:
		return nil, refuse("%s task %d is not failing, so there is nothing to skip", def.Name, task)
	case f.At == nil:
		return nil, refuse("%s task %d does not fail on a tuple that it read from Kafka, so there is nothing to skip: %s", def.Name, task, f.Error)
	}
	at := engine.Position{Partition: log.Partition{Topic: f.At.Topic, Index: f.At.Partition}, Offset: f.At.Offset, Step: f.At.Step}
	cause := strings.TrimPrefix(f.Error, fmt.Sprintf("%s task %d, at %s: ", def.Name, task, at))
	return f, c.order(ctx, topology, host.Order{Skip: &engine.Skip{Component: def.Name, Task: task, At: at, Cause: cause}})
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

// A Replay is what became of the dead letters that were to be sent again.
type Replay struct {
	Sent int `json:"sent"`
	// Before counts those that had been sent already, and Left those that cannot be, by the reason.
	Before int            `json:"before"`
	Left   map[string]int `json:"left"`
}

// Replay sends each chosen dead letter, once, to the task that set it aside. One that fails again becomes a new letter.
func (c *Client) Replay(ctx context.Context, topology string, q LetterQuery) (*Replay, error) {
	b, err := c.mailbox(ctx, topology, q)
	if err != nil {
		return nil, err
	}
	if b.meta.Over() {
		return nil, refuse("topology %s has ended, so no task would read its dead letters", topology)
	}
	if b.meta.Move() != nil && b.meta.Move().Until.IsZero() {
		return nil, underWay(topology)
	}
	if len(q.IDs) > 0 {
		if _, err := c.Letters(ctx, topology, q); err != nil {
			return nil, err
		}
	}
	v, err := c.View(ctx, topology)
	if err != nil {
		return nil, err
	}
	result := &Replay{Left: map[string]int{}}
	// The letters and the word that they were sent commit together, and the fence keeps two operators from both sending one.
	return result, c.cluster.Transact(ctx, b.names.Root()+"replay", func(send func(*log.Record)) error {
		replayed, sources := map[int64]bool{}, map[*plan.Component]bool{}
		// Scan waits for the transactions before it, an earlier replay's among them.
		if err := c.cluster.Scan(ctx, b.names.Dead(), func(r *log.Record) bool {
			if engine.Header(r, engine.HeaderGeneration) == "" {
				replayed[number(r, headerReplayed)] = true
			}
			return true
		}); err != nil {
			return err
		}
		var failed error
		err := b.scan(ctx, b.span, replayed, func(letter *log.Record) {
			again, to, why := b.again(letter, v)
			switch {
			case replayed[letter.Offset]:
				result.Before++
			case again == nil:
				result.Left[why]++
			case failed == nil:
				if to.Reads != nil && !sources[to] && b.meta.Topics[again.Topic] == "" {
					if sources[to], failed = true, host.OpenReplay(ctx, c.cluster, b.names, to); failed != nil {
						return
					}
				}
				send(again)
				send(&log.Record{Topic: b.names.Dead(), Headers: []log.Header{header(headerReplayed, strconv.FormatInt(letter.Offset, 10))}})
				result.Sent++
			}
		})
		return cmp.Or(failed, err)
	})
}

func header(key, value string) log.Header { return log.Header{Key: key, Value: []byte(value)} }

var origin = regexp.MustCompile(`\[(\d+)\] offset (\d+)$`)

// again returns the record that brings a letter back to its task, or else why there is none.
func (b *mailbox) again(letter *log.Record, v *View) (_ *log.Record, to *plan.Component, why string) {
	input, task := engine.Header(letter, engine.HeaderInput), int(number(letter, engine.HeaderTask))
	to = b.owner(letter)
	at, err := strconv.ParseInt(engine.Header(letter, engine.HeaderTime), 10, 64)
	if err != nil {
		at = frame.MinTime
	}
	// After a rescale, a letter goes to the task that has its key, or else to the heir of its own.
	edge, moved := b.meta.Plan.Edge(input), int(number(letter, engine.HeaderGeneration)) != b.names.Generation
	if hash := number(letter, engine.HeaderKeyHash); moved && to != nil {
		if task %= to.Tasks; hash >= 0 {
			task = int(hash) % to.Tasks
		}
	}
	ended := func(c Component) bool { return c.Name == to.Name && c.Tasks[task].Phase == TaskEnded }
	place := origin.FindStringSubmatch(engine.Header(letter, engine.HeaderOrigin))
	switch {
	case to == nil || input == "" || task < 0 || task >= to.Tasks:
		return nil, nil, "it was not kept as it came from an edge or a topic"
	case engine.Header(letter, engine.HeaderFullSize) != "":
		return nil, nil, "it was too large to keep whole"
	case slices.ContainsFunc(v.Components, ended) || to.Reads != nil && to.Reads.Bounded:
		return nil, nil, "its task reads no more input"
	case moved && edge != nil && edge.Grouping == plan.All:
		return nil, nil, "it was one task's copy of a tuple for all, and the tasks have changed since"
	case to.Reads != nil && place != nil:
		r := &log.Record{Topic: b.names.Replay(to.Name), Partition: int32(task), Key: letter.Key, Value: letter.Value, Timestamp: time.UnixMilli(max(at, -1))}
		if engine.Header(letter, engine.HeaderReplayTopic) == "" { // or else it has these from the last time
			r.Headers = []log.Header{header(engine.HeaderReplayTopic, input), header(engine.HeaderReplayPartition, place[1]), header(engine.HeaderReplayOffset, place[2])}
		}
		r.Headers = append(r.Headers, engine.InputHeaders(letter)...)
		return r, to, ""
	}
	fingerprint, err := strconv.ParseUint(engine.Header(letter, engine.HeaderFingerprint), 16, 64)
	if edge == nil || err != nil {
		return nil, nil, "it was not kept as it came from an edge or a topic"
	}
	section := frame.Section{Time: at, Count: 1, Tuples: append(binary.AppendVarint(nil, 0), letter.Value...)}
	r := &log.Record{Topic: b.names.Edge(input), Value: frame.End(frame.Append(frame.Begin(nil, fingerprint), section)),
		Headers: []log.Header{header(engine.HeaderReplayTask, strconv.Itoa(task))}}
	if !edge.Shared() {
		r.Partition = int32(task)
	}
	return r, to, ""
}
