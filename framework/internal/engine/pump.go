package engine

import (
	"cmp"
	"context"
	"io"
	"time"
)

// pump is the goroutine that calls a spout. Its waits are real time even under a manual clock, since they concern only
// how long user code takes.
type pump struct {
	cancel context.CancelFunc
	done   chan struct{}
	// In lockstep: one turn for each call, a value when the call returns, and one when it looks as if it will block.
	turns, returned, blocking chan struct{}
	calling                   bool
}

const (
	// A spout that has nothing to say is called this many times at once, then after rests that double up to the longest.
	eagerCalls  = 16
	longestRest = 50 * time.Millisecond
	// stopGrace is how long a call gets to return after its context ends.
	stopGrace = 100 * time.Millisecond
)

func (w *SpoutWrapper) startPump(calls int64) {
	ctx, cancel := context.WithCancel(w.task.ctx)
	w.cancel, w.done = cancel, make(chan struct{})
	lockstep, callCtx := w.task.exec.env.Lockstep, ctx
	if lockstep {
		w.turns, w.returned, w.blocking = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
		callCtx = tellingContext{ctx, w.blocking}
	}
	go func() {
		defer close(w.done)
		for empties, going := 0, true; going && w.await(ctx); calls++ {
			var said bool
			if said, going = w.callOnce(callCtx, calls); said {
				empties = 0
			} else {
				empties++
			}
			if lockstep {
				w.returned <- struct{}{}
			} else if going && empties > eagerCalls {
				select {
				case <-ctx.Done():
				case <-time.After(min(time.Millisecond<<min(empties-eagerCalls-1, 10), longestRest)):
				}
			}
		}
	}()
}

// await waits until the spout may be called, and reports false if it never may again.
func (w *SpoutWrapper) await(ctx context.Context) bool {
	if w.turns != nil {
		select {
		case <-w.turns:
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for (w.throttled || w.ready.tuples+len(w.ready.letters) >= w.room || w.ready.calls >= 16*maxReadyTuples && !w.ready.empty()) && ctx.Err() == nil {
		w.changed.Wait()
	}
	return ctx.Err() == nil
}

func (w *SpoutWrapper) callOnce(ctx context.Context, calls int64) (said, going bool) {
	def, call := w.task.exec.def, &w.call
	err := protect(func() error { return w.next(ctx) })
	said = call.tuples+len(call.letters) > 0
	switch {
	case err == io.EOF: //nolint:errorlint // a wrapped one is a connection that broke, not the end
		call.exhausted = true
	case RemedyFor(err) == SetAside:
		call.letters, said = append(call.letters, Letter{Origin: "a call of spout " + def.Name, Cause: err, time: w.callTime()}), true
	default:
		call.err = cmp.Or(call.err, err)
	}
	// A spout that is cut short by a stop has not run out.
	if ctx.Err() != nil && (call.exhausted || def.UntilEmpty && !said) {
		call.exhausted, call.err = false, ctx.Err()
	}
	call.calls = 1
	call.exhausted = call.exhausted || def.Limit > 0 && calls+1 >= def.Limit || def.UntilEmpty && !said
	going = call.err == nil && !call.exhausted
	w.publish()
	return said, going
}

func (w *SpoutWrapper) stopPump() {
	if w.cancel == nil {
		return
	}
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.changed.Broadcast()
	select {
	case <-w.done:
	case <-time.After(stopGrace):
	}
	w.cancel = nil
}

// grant lets the spout make one call, and waits for it unless it blocks.
func (w *SpoutWrapper) grant() {
	patience := time.NewTimer(5 * time.Second)
	defer patience.Stop()
	if w.calling {
		patience.Reset(0)
	} else {
		w.turns <- struct{}{}
		w.calling = true
	}
	for {
		select {
		case <-w.returned:
			w.calling = false
			return
		case <-w.done:
			return
		case <-w.blocking:
			patience.Reset(20 * time.Millisecond)
		case <-patience.C:
			return
		}
	}
}

// A tellingContext reports each call of Done, which is what code does before it blocks.
type tellingContext struct {
	context.Context
	tell chan struct{}
}

func (c tellingContext) Done() <-chan struct{} {
	select {
	case c.tell <- struct{}{}:
	default:
	}
	return c.Context.Done()
}
