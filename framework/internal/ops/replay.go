package ops

import (
	"cmp"
	"context"
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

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
	if err := b.deliverable(b.meta); err != nil {
		return nil, err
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
	}, func() error {
		// A move that begins after this finds the transaction, or its tuples unread.
		latest, _, err := c.meta(ctx, topology)
		if err != nil {
			return err
		}
		return b.deliverable(latest)
	})
}

// deliverable says why no task would read what is sent by the mailbox's plan, going by what is stored.
func (b *mailbox) deliverable(m *host.Meta) error {
	switch topology, move := b.names.Topology, m.Move(); {
	case m.Over():
		return refuse("topology %s has ended, so no task would read its dead letters", topology)
	case move != nil && move.Until.IsZero():
		return underWay(topology)
	case m.Generation != b.meta.Generation || m.Lineage.Revision != b.meta.Lineage.Revision:
		return refuse("topology %s was rescaled or upgraded meanwhile, so nothing was sent: try again", topology)
	}
	return nil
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
