package ops

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
)

// A task's runner is asked so many times, with so long to answer each, before its changelog is read instead.
const askTimes, askWait = 3, time.Second

// ask returns a task's committed state: from its runner, or from its changelog if it has none that answers.
func (c *Client) ask(ctx context.Context, w *watch, q engine.Question) (*engine.Answer, error) {
	for range askTimes {
		runner := w.owner(q.Component, q.Task)
		if runner == "" {
			break
		}
		if a, err := w.answers.ask(ctx, c.cluster, w, runner, q); a != nil || err != nil {
			return a, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	return c.copies.ask(ctx, c.cluster, log.Partition{Topic: w.names.Changelog(q.Component), Index: int32(q.Task)}, q)
}

// owner names the live runner that runs a task, if there is one.
func (w *watch) owner(component string, task int) string {
	statuses := w.board.Statuses()
	s := statuses[slices.IndexFunc(statuses, func(s engine.Status) bool { return s.Component == component })+task]
	w.mu.Lock()
	defer w.mu.Unlock()
	if r := w.runners[s.Runner]; s.Phase != engine.Running || !r.Live || time.Since(r.Heard) > host.Silence || w.ctx.Err() != nil {
		return ""
	}
	return s.Runner
}

// answers follows a topology's queries topic, from a watch's first question to the watch's end.
type answers struct {
	start   sync.Once
	current chan struct{}
	waiting sync.Map // the key of an answer to a channel for its value
}

func (a *answers) follow(cluster *kafka.Cluster, w *watch) {
	caught := sync.OnceFunc(func() { close(a.current) })
	w.end(cluster.Follow(w.ctx, w.names.Queries(), 1, func(r *log.Record, _ bool) {
		if caught(); r == nil || !strings.HasPrefix(string(r.Key), host.AnswerKey) {
			return
		}
		if waiter, ok := a.waiting.LoadAndDelete(string(r.Key)); ok {
			waiter.(chan []byte) <- r.Value
		}
	}))
}

// ask returns nil if no answer comes in time.
func (a *answers) ask(ctx context.Context, cluster *kafka.Cluster, w *watch, runner string, q engine.Question) (*engine.Answer, error) {
	a.start.Do(func() {
		a.current = make(chan struct{})
		go a.follow(cluster, w)
	})
	select {
	case <-a.current:
	case <-w.ctx.Done():
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	id, waiter := rand.Text(), make(chan []byte, 1)
	a.waiting.Store(host.AnswerKey+id, waiter)
	defer a.waiting.Delete(host.AnswerKey + id)
	value, _ := json.Marshal(host.Query{ID: id, Question: q}) // it cannot fail
	if err := cluster.Append(ctx, &log.Record{Topic: w.names.Queries(), Key: []byte(runner), Value: value}); kafka.Forbidden(err) {
		return nil, nil // whoever may only read can still read the changelog
	} else if err != nil {
		return nil, fmt.Errorf("write to topic %s: %w", w.names.Queries(), err)
	}
	select {
	case value = <-waiter:
		answer := new(engine.Answer)
		return answer, json.Unmarshal(value, answer)
	case <-time.After(askWait):
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
