package engine

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

const (
	// slice is the longest that one task works before the others, the group and the clock get a look in.
	slice = 20 * time.Millisecond
	// While there is more to do, commits start this far apart and stretch to the longest, which makes them cheap.
	shortInterval, longInterval = 50 * time.Millisecond, 800 * time.Millisecond
	// commitPause lets the broker write one transaction's markers before the next begins; otherwise it backs off for 20 ms.
	commitPause = 4 * time.Millisecond
	// The client fetches again as soon as it is polled, which for a trickle costs the broker more than commits do. Nothing can
	// be sealed while a commit is in flight, so an executor that has caught up then polls only this often.
	fetchPause = 20 * time.Millisecond
	// starvation is the longest that a busy executor goes without fetching for its other inputs.
	starvation = 100 * time.Millisecond
	// User code that has not returned this long after a stop or a rebalance began has its context ended.
	stopPatience, rebalancePatience = 5 * time.Second, 20 * time.Second
)

// A bell lets other goroutines wake an executor, or cut its step short.
type bell struct {
	interrupt atomic.Bool
	overtime  atomic.Bool // the step has outlasted its slice

	mu      sync.Mutex
	rung    bool
	waiter  context.CancelFunc
	abandon context.CancelFunc // ends the context of the user's code
	revoke  *time.Timer
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung = true; b.waiter != nil {
		b.waiter()
	}
}

// wait calls block with a context that ends at the next ring or after d, unless the bell has rung since the last wait.
func (b *bell) wait(d time.Duration, block func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	b.mu.Lock()
	rung := b.rung
	b.waiter = cancel
	b.mu.Unlock()
	if !rung {
		block(ctx)
	}
	b.mu.Lock()
	b.rung, b.waiter = false, nil
	b.mu.Unlock()
}

func (b *bell) arm(abandon context.CancelFunc) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abandon = abandon
}

// hear returns the function through which one connection announces its events.
func (e *Executor) hear(abandon context.CancelFunc) func(log.EventKind) {
	return func(kind log.EventKind) {
		if kind == log.Lost {
			abandon()
		}
		if kind == log.Revoked && !e.env.Lockstep {
			e.mu.Lock()
			e.revoke = time.AfterFunc(rebalancePatience, abandon)
			e.mu.Unlock()
		}
		e.interrupt.Store(true)
		e.ring()
	}
}

func (b *bell) disarmRevoke() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.revoke != nil {
		b.revoke.Stop()
	}
}

// Run drives the executor until ctx ends, then commits and leaves the group. It returns early with an error that must
// stop the topology.
//
// It commits when there is nothing more to do, or when the interval is up. So a quiet topology has little delay and a
// busy one has large transactions.
func (e *Executor) Run(ctx context.Context) error {
	defer e.Close(true)
	defer context.AfterFunc(ctx, func() {
		e.interrupt.Store(true)
		e.ring()
		time.AfterFunc(stopPatience, func() {
			e.mu.Lock()
			abandon := e.abandon
			e.mu.Unlock()
			if abandon != nil {
				abandon()
			}
			e.ring()
		})
	})()
	slicer := time.AfterFunc(slice, func() {
		e.overtime.Store(true)
		e.interrupt.Store(true)
	})
	defer slicer.Stop()

	var fetched, fed, landed, dueSince time.Time
	interval := shortInterval
	for {
		if (ctx.Err() != nil || e.fatal != nil) && !e.stopping {
			e.Stop()
		}
		slicer.Reset(slice)
		flying := e.flying
		_, busy := e.Work(math.MaxInt)
		slicer.Stop()
		if e.Stopped() {
			return e.fatal
		}
		now, full := time.Now(), e.bytes >= e.batchLimit
		if flying && !e.flying {
			landed = now
		}
		cutShort := e.interrupt.Load()
		sleep, resting := time.Hour, e.flying && now.Sub(fed) < fetchPause && !e.reader.behind()
		if resting {
			sleep = fetchPause - now.Sub(fed)
		} else if !full && (!cutShort || now.Sub(fetched) > starvation) {
			fetched = now
			if e.Fetch(nil) { //nolint:staticcheck // nil means not to wait
				busy, cutShort, fed = true, true, now
			}
		}
		if due, urgent := e.Due(); due {
			if dueSince.IsZero() {
				dueSince = now
			}
			at, pressed := landed.Add(commitPause), !urgent && (cutShort || e.reader.behind())
			if pressed {
				at = dueSince.Add(interval)
			}
			if sleep = at.Sub(now); sleep <= 0 {
				if pressed || full {
					interval = min(4*interval, longInterval)
				} else {
					interval = max(interval/2, shortInterval)
				}
				e.Seal()
				dueSince, busy = time.Time{}, true
			}
		} else if full && !e.flying {
			e.bytes, busy = 0, true // the bytes were those of a task that failed, or that delays its commit
		}
		if e.flying && e.bytes >= e.batchLimit {
			time.Sleep(time.Millisecond) // timers and wake-ups that wait for room would spin until the commit lands
		}
		if busy {
			continue
		}
		sleep = min(sleep, time.Duration(min(e.wake, e.now+time.Hour.Milliseconds())-e.now)*time.Millisecond)
		e.wait(sleep, func(ctx context.Context) {
			if full || resting || e.conn == nil {
				<-ctx.Done()
			} else if e.Fetch(ctx) {
				fed = time.Now()
			}
		})
	}
}
