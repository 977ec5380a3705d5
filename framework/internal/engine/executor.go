package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// An Executor is one member of a component's consumer group. It runs the tasks that the group gives it, and commits them
// together. It never waits: Run drives it in real time, and a simulation drives it step by step. One goroutine uses it.
type Executor struct {
	env  *Env
	def  *Component
	dial log.Dialer
	log  *slog.Logger
	surroundings
	fingerprints map[*plan.Edge]uint64
	deadTopic    log.Partition

	// All that lasts only as long as one connection.
	conn     log.Conn
	ctx      context.Context
	cancel   context.CancelFunc
	reader   *reader
	slots    []*slot // by task index; nil unless it is ours
	tails    []*tail // by task index; nil unless we keep a copy of it while it runs elsewhere
	warm     []int
	revoked  []func()
	batch    batch
	buffers  map[BufferName]any
	flying   bool
	landings int

	spare           []*log.Records
	encoded, commit []byte
	seals           atomic.Int64

	// The present step.
	now, wake  int64 // milliseconds since 1970
	budget     int
	bytes      int
	batchLimit int
	turn       int
	bell
	inquiries inquiries

	redialAt, nextWarning int64
	losses                int
	stopping              bool
	heavy                 bool // it stopped with state on the disk
	fatal                 error
}

// NewExecutor returns an executor that joins its group at its first step.
func NewExecutor(env *Env, def *Component, dial log.Dialer) *Executor {
	return &Executor{env: env, def: def, dial: dial, log: env.Log.With("component", def.Name), surroundings: survey(env, def),
		fingerprints: map[*plan.Edge]uint64{}, deadTopic: log.Partition{Topic: env.Names.Dead()},
		slots: make([]*slot, def.Tasks), tails: make([]*tail, def.Tasks), batchLimit: env.Limits.Batch}
}

func (e *Executor) fingerprint(edge *plan.Edge) (fingerprint uint64, err error) {
	if fingerprint = e.fingerprints[edge]; fingerprint == 0 {
		fingerprint, err = Fingerprint(edge)
		e.fingerprints[edge] = fingerprint
	}
	return fingerprint, Mark(err, StopWhole)
}

// wakeAt asks for another step no later than the given time.
func (e *Executor) wakeAt(at int64) { e.wake = min(e.wake, at) }

// Err returns the error that must stop the topology, if there has been one.
func (e *Executor) Err() error { return e.fatal }

// Work takes in the group's news, then makes up to budget calls of user code. It returns how many it made, and whether
// there was anything to do.
func (e *Executor) Work(budget int) (calls int, busy bool) {
	e.now, e.wake, e.budget = e.env.Now().UnixMilli(), frame.MaxTime, budget
	e.interrupt.Store(false)
	e.overtime.Store(false)
	if e.conn == nil && !e.connect() {
		return 0, false
	}
	for _, event := range e.conn.Events() {
		if busy = true; e.conn != nil {
			e.handle(event)
		}
	}
	if e.conn != nil && e.ctx.Err() != nil {
		e.lose(errors.New("user code did not return in time for a rebalance or a stop"))
	}
	if e.conn == nil {
		e.wakeAt(e.redialAt)
		return 0, busy
	}
	e.answer()
	busy = e.stepTails() || busy
	for range e.slots {
		e.turn = (e.turn + 1) % len(e.slots)
		if s := e.slots[e.turn]; s != nil {
			busy = s.step() || busy
		}
		if e.budget <= 0 || e.interrupt.Load() {
			busy = true
			break
		}
	}
	return budget - e.budget, e.releaseLeavers() || busy
}

// Fetch brings in what the broker has sent, waiting until ctx ends unless it is nil. It reports whether there was any.
func (e *Executor) Fetch(ctx context.Context) bool {
	if e.conn == nil {
		return false
	}
	e.reader.sync(e.conn)
	chunks := e.conn.Fetch(ctx)
	e.reader.deliver(chunks)
	return len(chunks) > 0
}

func (e *Executor) connect() bool {
	if e.stopping || e.fatal != nil {
		return false
	}
	if e.now < e.redialAt {
		e.wakeAt(e.redialAt)
		return false
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.reader, e.batch = newReader(), batch{txn: log.Txn{Changelog: new(log.Records)}}
	e.arm(e.cancel)
	conn, err := e.dial(e.hear(e.cancel))
	if err != nil {
		e.cancel()
		e.fatal = err
		e.wakeAt(e.now)
		return false
	}
	e.conn = conn
	return true
}

func (e *Executor) handle(event log.Event) {
	switch event.Kind {
	case log.Assigned:
		for _, index := range event.Tasks {
			if index < len(e.slots) && e.slots[index] == nil && !e.stopping {
				e.slots[index] = newSlot(e, index)
			}
		}
	case log.Follow:
		e.follow(event.Tasks)
	case log.Revoked:
		e.disarmRevoke()
		for _, index := range event.Tasks {
			if index < len(e.slots) && e.slots[index] != nil {
				e.slots[index].leave()
			}
		}
		e.revoked = append(e.revoked, event.Done)
	case log.Committed:
		e.landed()
		if e.landings++; e.landings > 1 {
			e.losses = 0
		}
	case log.Lost:
		e.lose(event.Err)
	}
}

// releaseLeavers gives up the tasks that are leaving once their last work has committed.
func (e *Executor) releaseLeavers() (busy bool) {
	waiting := false
	for _, s := range e.slots {
		if s == nil || !s.leaving {
			continue
		}
		inFlight := slices.ContainsFunc(e.batch.shares, func(sh share) bool { return sh.slot == s })
		if due := s.task != nil && s.task.changed(); due || inFlight {
			waiting = true
		} else {
			s.release()
			busy = true
		}
	}
	if !waiting {
		for _, done := range e.revoked {
			done()
		}
		e.revoked = nil
	}
	return busy
}

// lose drops the connection and every task, since their work may not commit or may have been taken over.
func (e *Executor) lose(cause error) {
	e.disconnect(false)
	e.losses++
	e.redialAt = e.now + e.backOff(e.losses-1, longestRetry/10)
	switch {
	case errors.Is(cause, log.ErrIdentityTaken) || errors.Is(cause, log.ErrRefused):
		e.fatal = cmp.Or(e.fatal, cause)
	case !e.stopping:
		e.log.Warn("rejoining the group and restoring from the last commit", "error", cause)
	}
}

// backOff is the wait in milliseconds after so many failures in a row. A simulation does not wait.
func (e *Executor) backOff(failures int, longest int64) int64 {
	if failures == 0 || e.env.Lockstep {
		return 0
	}
	return min(int64(firstRetry)<<min(failures-1, 20), longest)
}

func (e *Executor) disconnect(leave bool) {
	if e.conn == nil {
		return
	}
	e.cancel()
	durable := e.batch.txn.Durable.Load()
	for _, sh := range e.batch.shares {
		if durable {
			runAll(e.log, sh.commit)
		} else {
			runAll(e.log, sh.abort)
		}
	}
	for _, s := range e.slots {
		if s != nil {
			s.release()
		}
	}
	e.follow(nil)
	e.conn.Close(leave)
	e.warm, e.buffers = nil, nil
	e.conn, e.revoked, e.batch, e.flying, e.bytes, e.landings = nil, nil, batch{}, false, 0, 0
}

// Stop makes the executor commit what it has and give up its tasks.
func (e *Executor) Stop() {
	e.stopping = true
	e.follow(nil)
	for _, s := range e.slots {
		if s != nil {
			s.leave()
		}
	}
}

// Stopped reports whether a Stop has run its course.
func (e *Executor) Stopped() bool {
	return e.stopping && !slices.ContainsFunc(e.slots, func(s *slot) bool { return s != nil })
}

// Close drops whatever is not committed. With leave, it tells the group, unless others would take longer to restore its
// tasks than it takes to restart.
func (e *Executor) Close(leave bool) {
	e.disconnect(leave && (!e.heavy || e.env.Standbys > 0 || e.env.Board.Orders().Replaced))
}
