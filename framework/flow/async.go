package flow

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Async are the limits of AsyncMap. A zero field takes its default.
type Async struct {
	// Concurrency is how many tuples a task has waiting or in calls at once: 64.
	Concurrency int
	// Timeout ends the context of each attempt: 30 seconds.
	Timeout time.Duration
	// Attempts is how often a call is tried: 3.
	Attempts int
	// Backoff is the wait before the second attempt, and doubles for each after it, up to a minute: 100 milliseconds.
	Backoff time.Duration
}

// AsyncMap calls a slow service for several tuples at once, and emits the results in the order of each sending task.
// Waiting tuples are in state, so after a crash f is called for them again, and each result is still emitted once.
//
// f must return when ctx ends. An error marked by topo.Bad dead-letters the tuple at once. Any other fails the task after
// the last attempt, and the task starts again from its last commit.
func AsyncMap[T, U any](src topo.Source[T], name string, limits Async, f func(ctx context.Context, v T) (U, error)) Stream[U] {
	s := From(src)
	if limits.Concurrency < 0 || limits.Timeout < 0 || limits.Attempts < 0 || limits.Backoff < 0 {
		s.failf(name, "its limits must not be negative: %+v", limits)
	}
	limits = Async{cmp.Or(limits.Concurrency, 64), cmp.Or(limits.Timeout, 30*time.Second),
		cmp.Or(limits.Attempts, 3), cmp.Or(limits.Backoff, 100*time.Millisecond)}
	n, out := component(s, name, func(t *topo.Task) (*caller[T, U], error) {
		c := &caller[T, U]{Async: limits, task: t, f: f, codec: s.out.Encoding(), waiting: newQueue(t, s), idle: make(chan *call[T, U])}
		t.Cleanup(func() { close(c.idle) })
		c.launch()
		return c, nil
	}, s.inOrder(name))
	topo.AddInput(n, topo.Wakeups(), (*caller[T, U]).collect)
	return out
}

type caller[T, U any] struct {
	Async
	task    *topo.Task
	f       func(context.Context, T) (U, error)
	codec   *avro.Codec[T]
	waiting *queue[T]
	calls   []*call[T, U] // for the first of those waiting
	idle    chan *call[T, U]
}

type call[T, U any] struct {
	tuple  T
	done   atomic.Bool
	result U
	err    error
}

func (c *caller[T, U]) Execute(_ context.Context, v T, _ topo.Out[U]) error {
	c.waiting.push(v)
	c.launch()
	return nil
}

func (c *caller[T, U]) launch() {
	for len(c.calls) < min(c.waiting.len(), c.Concurrency) {
		next := &call[T, U]{tuple: copyOf(c.codec, c.waiting.tuples.At(len(c.calls)))}
		c.calls = append(c.calls, next)
		select {
		case c.idle <- next:
		default:
			go c.work(next)
		}
	}
	c.task.PauseInput(c.waiting.len() >= c.Concurrency)
}

// work makes calls until the task closes. A new goroutine would have to grow its stack for each.
func (c *caller[T, U]) work(next *call[T, U]) {
	for ; next != nil; next = <-c.idle {
		next.result, next.err = c.retry(c.task.Context(), next.tuple)
		next.done.Store(true)
		c.task.Wake()
	}
}

func (c *caller[T, U]) retry(ctx context.Context, v T) (U, error) {
	for attempt, wait := 1, c.Backoff; ; attempt, wait = attempt+1, min(2*wait, time.Minute) {
		u, err := c.attempt(ctx, copyOf(c.codec, v))
		if err == nil || topo.IsBad(err) {
			return u, err
		}
		if attempt == c.Attempts {
			return u, fmt.Errorf("the last of %d calls failed: %w", attempt, err)
		}
		select {
		case <-ctx.Done():
			return u, err
		case <-time.After(wait):
		}
	}
}

func (c *caller[T, U]) attempt(ctx context.Context, v T) (_ U, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return c.f(ctx, v)
}

func (c *caller[T, U]) collect(_ context.Context, _ topo.None, out topo.Out[U]) error {
	for ; len(c.calls) > 0 && c.calls[0].done.Load(); c.calls = c.calls[1:] {
		done := c.calls[0]
		if done.err != nil && !topo.IsBad(done.err) {
			return done.err
		}
		if v, at := c.waiting.pop(); done.err != nil {
			setAside(c.task, c.codec, v, done.err)
		} else {
			out.EmitAlone(done.result, at)
		}
	}
	c.launch()
	return nil
}
