package host

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/internal/clock"
)

// On the queries topic, a question's key is the runner that is to answer, and an answer's is AnswerKey and the question's id.

// AnswerKey starts the key of an answer. No runner's identity has it.
const AnswerKey = "answer "

// A Query is a question as it is written to the topic.
type Query struct {
	ID string `json:"id"`
	engine.Question
}

// queriesKept is how long questions and answers stay in their topic, at least. They are gone after twice that.
const queriesKept = 30 * time.Second

// answer passes the questions for this runner to its executors, and writes their answers.
func (h *Host) answer(ctx context.Context, executors []*engine.Executor) {
	type reply struct {
		id     string
		answer *engine.Answer
	}
	var end atomic.Int64
	var reading sync.WaitGroup
	defer reading.Wait()
	replies := make(chan reply, 256)
	see := func(r *log.Record, _ bool) {
		if r == nil {
			return
		}
		var q Query
		if end.Store(r.Offset + 1); string(r.Key) != h.options.Runner || json.Unmarshal(r.Value, &q) != nil {
			return
		}
		for _, e := range executors {
			e.Ask(q.Question, func(a *engine.Answer) {
				select {
				case replies <- reply{q.ID, a}:
				default: // it will be asked again
				}
			})
		}
	}
	reading.Go(func() {
		for err := h.cluster.Follow(ctx, h.names.Queries(), 1, see); clock.Sleep(ctx, time.Second); err = h.cluster.Follow(ctx, h.names.Queries(), 1, see) {
			h.log.Warn("cannot read the queries", "error", err)
		}
	})
	tick := time.NewTicker(queriesKept)
	defer tick.Stop()
	for trimmed, old := int64(0), int64(0); ; {
		var err error
		select {
		case <-ctx.Done():
			return
		case r := <-replies:
			r.answer.Error = h.options.Secrets.Redact(r.answer.Error)
			value, _ := json.Marshal(r.answer) // it cannot fail
			attempt, cancel := context.WithTimeout(ctx, heartbeat)
			err = h.cluster.Append(attempt, &log.Record{Topic: h.names.Queries(), Key: []byte(AnswerKey + r.id), Value: value})
			cancel()
		case <-tick.C:
			if old > trimmed && h.Board.Statuses()[0].Runner == h.options.Runner {
				attempt, cancel := context.WithTimeout(ctx, heartbeat)
				err, trimmed = h.cluster.Trim(attempt, map[log.Partition]int64{{Topic: h.names.Queries()}: old}), old
				cancel()
			}
			old = end.Load()
		}
		if err != nil {
			h.log.Debug("the queries topic could not be written or trimmed", "error", err)
		}
	}
}
