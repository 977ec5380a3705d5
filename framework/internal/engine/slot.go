package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A slot is an executor's ownership of one task index. It restores the task, runs it, and runs it again after a failure.
//
// A restore first commits a barrier to the changelog. That commit is fenced, so whatever an earlier owner could still
// commit lies before it, and reading up to it gives the whole state whatever else is at the log's end.
type slot struct {
	exec      *Executor
	index     int
	changelog log.Partition
	since     int64 // when it was assigned
	leaving   bool

	// While it restores.
	tail        *tail
	barrier     int64 // its offset; -1 until it has landed
	barrierSent bool
	restores    int // tells the commits of an earlier restore from this one's

	store     *store.Store
	sealed    *Checkpoint
	committed *Checkpoint
	landed    int64 // the offset of its last commit
	timing    Timing
	task      *Task
	nextTend  int64
	large     bool

	fatal     error
	failure   *Failure
	failedAt  *Position
	retryAt   int64
	lastBad   int64
	careless  bool // it is restoring in order to undo a bad tuple
	skipsSeen int
	progress  atomic.Pointer[float64]
	seq       int64
	epoch     int64

	// The latest failure, even once it is cleared, and how many tuples had come in and gone out by then.
	lastFailure *Failure
	lastDone    int64
}

// A Failure is the error that keeps a task from getting on.
type Failure struct {
	Error    string    `json:"error"`
	Stack    string    `json:"stack,omitempty"`
	At       *Position `json:"at,omitempty"`
	Attempts int       `json:"attempts"`
	Since    int64     `json:"since"` // milliseconds since 1970
}

const (
	// A finite job gives up after this many attempts at the same input.
	maxAttempts = 4
	// maxReadings is how often a changelog is read, over ten seconds or more, before what is missing from it counts as lost.
	maxReadings = 8
	// Retries start after the first wait, which doubles up to the longest. In milliseconds.
	firstRetry, longestRetry = 100, 30_000
	// carefulFor is how long after a bad tuple a task keeps paying to be able to undo any other, in milliseconds.
	carefulFor = 60_000
	// tendPeriod is how often a task with much state and no commits sees whether others need its memory, in milliseconds.
	tendPeriod = 1000
)

func newSlot(e *Executor, index int) *slot {
	s := &slot{exec: e, index: index, since: e.now, epoch: -1, lastBad: frame.MinTime,
		changelog: e.changelog(index), tail: e.tails[index]}
	e.tails[index] = nil
	s.forget()
	if e.def.Kind == plan.Source {
		e.env.Board.wantSurvey()
	}
	return s
}

// forget drops the state, so that the next run starts with a restore.
func (s *slot) forget() {
	if s.store != nil {
		s.store.Close()
	}
	s.store, s.barrier, s.barrierSent = nil, -1, false
	s.restores++
}

func (s *slot) wantsBarrier() bool {
	return (s.tail != nil || s.fatal != nil) && !s.barrierSent && !s.leaving
}

func (s *slot) report(phase Phase) {
	s.seq++
	status := Status{Component: s.exec.def.Name, Task: s.index, Runner: s.exec.env.Board.runner,
		Epoch: s.epoch, Seq: s.seq, Phase: phase, At: s.exec.now, Progress: s.progress.Load(), Failure: s.failure, Committed: s.committed, Timing: s.timing, Landed: s.landed}
	if stored := s.exec.env.Plan.Stored(status.Component); stored != status.Component {
		status.Stored = stored
	}
	if s.tail != nil && s.tail.feed != nil {
		if f := s.tail.feed; f.start >= 0 && s.barrier > f.start {
			status.Restored = min(float64(f.offset-f.start)/float64(s.barrier-f.start), 1)
		}
	}
	if s.epoch >= 0 {
		s.exec.env.Board.Post(status)
	}
}

// step moves the slot on, and reports whether there was anything to do.
func (s *slot) step() (busy bool) {
	e := s.exec
	switch {
	case s.leaving:
	case s.task != nil:
		if s.store.Careful && e.now > s.lastBad+carefulFor {
			s.store.Careful = false
		}
		if busy = s.task.step(); s.task.err != nil {
			s.fail(s.task.err)
			return true
		}
		if e.now >= s.nextTend && !e.flying {
			s.tend()
		} else if s.nextTend > e.now && s.large {
			e.wakeAt(s.nextTend)
		}
	case e.now < s.retryAt:
		s.awaitRetry()
	case s.store == nil:
		return s.stepRestore()
	case e.def.Kind == plan.Source && !e.env.Board.surveyedSince(e.def.Name, s.since):
		e.wakeAt(e.now + pollPeriod)
	default:
		if s.careless {
			s.lastBad, s.careless = e.now, false
		}
		s.store.Reopen()
		s.store.Careful = e.now <= s.lastBad+carefulFor
		s.task = &Task{exec: e, slot: s, store: s.store, from: s.sealed}
		if err := s.task.open(); err != nil {
			s.fail(err)
		} else {
			s.report(Running)
		}
		return true
	}
	return busy
}

// tend keeps the running task's state within the budget. No commit of it may be in flight.
func (s *slot) tend() {
	if err := s.store.Tend(); err != nil {
		s.fail(err)
		return
	}
	if s.nextTend, s.large = s.exec.now+tendPeriod, s.store.Large(); s.large {
		s.exec.wakeAt(s.nextTend)
	}
}

func (s *slot) stepRestore() (busy bool) {
	if s.tail == nil {
		s.tail = &tail{exec: s.exec, index: s.index}
	}
	busy, err := s.tail.step()
	switch t := s.tail; {
	case err != nil:
	case t.feed == nil || s.barrier < 0 || t.feed.offset <= s.barrier:
		if busy {
			s.report(Restoring)
		}
		return busy
	default:
		// After a miss the barrier stays, since a new one could be read after the same gap.
		if err = t.missed(s.barrier); err != nil {
			t.misses++
			if t.close(store.ErrStale); t.misses < maxReadings {
				err = Mark(err, Wait)
			} else {
				err = fatalf("%w, in %d readings", err, t.misses)
			}
			break
		}
		var checkpoint *Checkpoint
		if s.store, checkpoint, err = t.finish(); s.store != nil {
			s.sealed, s.committed, s.tail = checkpoint, checkpoint, nil
			s.store.Landed(s.barrier)
		}
	}
	if err != nil {
		s.fail(err)
	}
	return true
}

// fail drops the task's unsealed work and decides when it runs again.
func (s *slot) fail(err error) {
	e := s.exec
	var at *Position
	stalled := false // it has taken nothing that is not committed
	if t := s.task; t != nil {
		stalled = t.taken == s.sealed.In
		if t.feed != nil {
			at = new(t.feed.position())
		}
		s.careless = s.careless || t.buffered // the fault may be that of an earlier tuple, which a careful run will find
		s.task = nil
		if t.close(); t.sharing {
			e.dropBuffers()
		}
		// The state in memory will do if the failed call was the only thing to touch it since the last seal.
		if fault := s.store.Fault(); fault != nil {
			err, at = Mark(fault, Wait), nil
			s.forget()
		} else if !s.store.Undo() || s.store.Dirty() || errors.Is(err, errUnsealable) {
			s.forget()
		}
	}
	if e.ctx.Err() != nil {
		return // the executor is being taken down, and that is the cause
	}
	if errors.Is(err, errCareless) {
		s.careless, s.failedAt = true, cmp.Or(at, s.failedAt)
		return
	}
	failure := Failure{Attempts: 1, Since: e.now, At: at}
	// Any commit clears a failure that has no position, even one of marks alone. If no tuple has moved since, this is the same failure.
	sealed, old := cmp.Or(s.sealed, noCheckpoint), s.failure
	done := sealed.In + sealed.Out + sealed.Dead
	if old == nil && done == s.lastDone && e.now-s.retryAt < 4*longestRetry {
		old = s.lastFailure
	}
	if s.lastFailure, s.lastDone = &failure, done; old != nil && (at == nil) == (old.At == nil) && (at == nil || *at == *old.At) {
		failure.Attempts, failure.Since = old.Attempts+1, old.Since
	}
	where := fmt.Sprintf("%s task %d", e.def.Name, s.index)
	if at != nil {
		where += ", at " + at.String()
	}
	err = fmt.Errorf("%s: %w", where, err)
	if p, ok := errors.AsType[*Panic](err); ok {
		failure.Stack = p.Stack
	}
	failure.Error = err.Error()
	// A retry that comes while a server still wants a pause must not forget how far the last attempt got, or none would commit.
	if s.failure = &failure; !stalled || at == nil || s.failedAt == nil || RemedyFor(err) != Wait {
		s.failedAt = at
	}
	s.retryAt = e.now + e.backOff(failure.Attempts, longestRetry)
	if RemedyFor(err) == Wait {
		s.retryAt = e.now + min(int64(firstRetry)<<min(failure.Attempts-1, 20), longestRetry/6)
	}
	s.report(Failed)

	switch remedy := RemedyFor(err); {
	case remedy == StopWhole:
		s.doom(err)
	case remedy != Wait && failure.Attempts >= maxAttempts && (e.env.GiveUp || e.env.Board.finite()):
		s.doom(fmt.Errorf("giving up after %d attempts: %w", failure.Attempts, err))
	case failure.Stack != "" && failure.Attempts == 1:
		e.log.Error("a task failed and will be tried again", "error", err, "attempt", failure.Attempts, "stack", failure.Stack)
	default:
		e.log.Error("a task failed and will be tried again", "error", err, "attempt", failure.Attempts)
	}
}

// doom stops the topology once a new barrier has shown that the task is still ours.
// A stale owner meets errors that mean nothing, such as input that its successor has read and trimmed.
func (s *slot) doom(err error) {
	s.forget()
	s.fatal, s.retryAt = err, frame.MaxTime
}

// recovered reports whether the running task has got past what it last failed on.
func (s *slot) recovered() bool {
	if at := s.failedAt; at != nil {
		for _, f := range s.task.feeds {
			if f.Partition == at.Partition {
				return f.offset > at.Offset || f.offset == at.Offset && f.index > at.Step
			}
		}
	}
	return !s.task.halted
}

// leave stops the task from taking input, ahead of its last commit.
func (s *slot) leave() {
	if t := s.task; t != nil && !s.leaving {
		if t.fail(protect(func() error { t.wrapper.stop(); return nil })); t.err != nil {
			s.fail(t.err)
		}
	}
	s.leaving = true
}

// release gives the task up.
func (s *slot) release() {
	if s.task != nil {
		s.task.close()
	}
	s.tail.close(nil)
	if s.store != nil {
		s.exec.heavy = s.exec.heavy || s.exec.stopping && s.store.OnDisk()
		s.store.Close()
	}
	s.report(Released)
	s.task, s.exec.slots[s.index] = nil, nil
}
