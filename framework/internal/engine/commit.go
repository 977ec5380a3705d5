package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// The commit protocol's invariants:
//   - A task's output, state changes, checkpoint and dead letters are sealed together, between two tuples, into one transaction.
//   - One transaction is in flight at most, and the executor computes the next meanwhile. If it fails, or ownership is in
//     doubt, every task is dropped with all later work, and is rebuilt from its changelog.
//   - Each transaction commits offsets as a member of the group, which a stale owner cannot do.
//   - Nothing that others act on (trimming, back pressure, the end) is posted before its transaction has committed.

// A batch is a sealed transaction, and what to do when it has committed.
type batch struct {
	txn    log.Txn
	frames log.Records
	shares []share
	sealed int64 // milliseconds since 1970
}

type share struct {
	slot          *slot
	restores      int
	checkpoint    *Checkpoint // nil for a barrier
	recovered     bool
	commit, abort []func()
}

var errUnsealable = errors.New("its state cannot be committed")

// due reports whether the task has something for the next commit, and whether that cannot wait.
func (t *Task) due() (due, urgent bool) {
	e := t.exec
	urgent = t.halted || t.slot.leaving
	ended := t.ops[0].out.State == frame.Ended
	// What is read and not committed counts as backlog, so all tasks together must hold too little to stop the spouts.
	if e.now < t.delayUntil && !urgent && !t.sharing && !ended && !e.draining() && t.read < max(e.def.DelayLimit, e.env.Limits.Backlog/int64(max(4, 2*e.def.Tasks))) {
		e.wakeAt(min(t.delayUntil, e.now+ordersPeriod))
		return false, false
	}
	for _, l := range t.links {
		if owes, now := l.owes(); now {
			due, t.nextMarks = true, 0
		} else if owes && e.now >= t.nextMarks {
			due = true
		} else if owes {
			e.wakeAt(t.nextMarks)
		}
	}
	due = due || t.halted || t.changed() || t.slot.failure != nil && t.slot.failedAt == nil && e.now > t.slot.retryAt+longestRetry/10
	return due, due && urgent
}

// Due reports whether a commit would record anything, and whether progress waits for it.
func (e *Executor) Due() (due, urgent bool) {
	if e.conn == nil || e.flying {
		return false, false
	}
	for _, s := range e.slots {
		switch {
		case s == nil:
		case s.wantsBarrier():
			return true, true
		case s.task != nil:
			d, u := s.task.due()
			due, urgent = due || d, urgent || u
		}
	}
	return due, urgent || due && e.bytes >= e.batchLimit
}

// Seal starts a commit of all that is due, unless one is in flight.
func (e *Executor) Seal() {
	if e.conn == nil || e.flying {
		return
	}
	b := &e.batch
	b.txn.Offsets, b.txn.Landed, b.txn.Readable = map[log.Partition]int64{}, map[int32]int64{}, false
	b.txn.Durable.Store(false)
	var tasks []*Task
	for _, t := range e.flushDue() {
		err := e.sealTask(t)
		switch {
		case err == nil:
			tasks = append(tasks, t)
		case t.sharing:
			e.lose(err) // the batch may have some of its tuples already
			return
		default:
			t.slot.fail(err)
		}
	}
	for _, s := range e.slots {
		if s != nil && s.wantsBarrier() {
			s.barrierSent = true
			b.txn.Changelog.Add(&s.changelog, store.BarrierKey, []byte(e.env.Board.runner), nil, time.Time{})
			b.shares = append(b.shares, share{slot: s, restores: s.restores})
			b.txn.Offsets[e.anchor(s)] = 0
		}
	}
	e.bytes = 0
	if len(b.shares) == 0 {
		return
	}
	if len(b.txn.Offsets) == 0 {
		b.txn.Offsets[e.anchor(b.shares[0].slot)] = 0
	}
	if len(tasks) > 0 {
		links := make([]*link, len(tasks))
		for i := range tasks[0].links {
			for j, t := range tasks {
				links[j] = t.links[i]
			}
			e.pack(&b.frames, links)
		}
	}
	for _, t := range tasks {
		if e.now >= t.nextMarks && !e.env.Lockstep {
			t.nextMarks = e.now + markPeriod
		}
	}
	b.txn.Outputs = append(b.txn.Outputs, &b.frames)
	e.flying, b.sealed = true, e.env.Now().UnixMilli()
	e.seals.Add(1)
	e.conn.Commit(&b.txn)
}

func (e *Executor) anchor(s *slot) log.Partition {
	return log.Partition{Topic: e.env.Names.Tasks(), Index: int32(s.index)}
}

// flushDue calls the last hooks of the tasks that are due, and returns those that are still running then.
func (e *Executor) flushDue() (tasks []*Task) {
	for _, s := range e.slots {
		if s == nil || s.task == nil {
			continue
		}
		t := s.task
		if due, _ := t.due(); !due {
			continue
		}
		if t.fail(protect(func() error {
			for _, op := range t.ops {
				op.sealing = true
				op.callAll(op.BeforeCommit)
			}
			return nil
		})); t.err != nil {
			s.fail(t.err)
		}
		tasks = append(tasks, t)
	}
	return slices.DeleteFunc(tasks, func(t *Task) bool { return t.slot.task != t })
}

// sealTask adds all of a task's work to the batch, apart from its frames.
func (e *Executor) sealTask(t *Task) error {
	b, s := &e.batch, t.slot
	t.post()
	t.unsealed = 0
	offsets := map[log.Partition]int64{}
	c := t.checkpoint(offsets)
	var err error
	if e.encoded, err = c.Encode(e.encoded[:0]); err == nil {
		e.commit, err = t.store.Seal(e.commit[:0], e.encoded)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUnsealable, err)
	}
	store.Pieces(e.commit, func(key, value []byte) { b.txn.Changelog.Add(&s.changelog, key, value, nil, time.Time{}) })
	if cap(e.commit) > e.batchLimit {
		e.commit = nil
	}
	c.LogFrom = t.store.From()
	c.StateEntries, c.StateBytes = t.store.Size()
	for p, offset := range offsets {
		b.txn.Offsets[p] = offset
	}
	// Whoever hears of an end or of a dead letter goes to read it next.
	b.txn.Readable = b.txn.Readable || c.Ended || c.Dead > s.sealed.Dead
	b.shares = append(b.shares, share{s, s.restores, c, s.recovered(), t.commit, t.abort})
	if t.records.Len() > 0 {
		b.txn.Outputs = append(b.txn.Outputs, t.records)
		if t.records = new(log.Records); len(e.spare) > 0 {
			t.records, e.spare = e.spare[len(e.spare)-1], e.spare[:len(e.spare)-1]
		}
	}
	for _, op := range t.ops {
		op.sealing = false
		for _, timers := range op.timers {
			timers.tidy()
		}
	}
	s.sealed, t.commit, t.abort, t.read, t.delayUntil = c, nil, nil, 0, 0
	t.moved, t.buffered, t.sharing, t.halted = false, false, false, false
	return nil
}

func (t *Task) checkpoint(offsets map[log.Partition]int64) *Checkpoint {
	c := &Checkpoint{Started: true, Latest: t.latest.at, Mark: t.wrapper.mark(), Ended: true, In: t.taken, Out: t.slot.sealed.Out + t.written, Dead: t.dead, Lost: t.lost}
	t.written = 0
	t.wrapper.save(c, offsets)
	c.Revision = t.exec.env.Lineage.Revision
	for _, l := range t.links {
		before := l.total.Total
		c.Outputs = append(c.Outputs, l.count())
		c.Out += l.total.Total - before
	}
	for _, op := range t.ops {
		c.Operators = append(c.Operators, OperatorState{op.Name, op.watermark, op.out.Watermark, op.endCalled})
		c.Ended = c.Ended && op.out.State == frame.Ended
	}
	c.States, c.Unsettled = t.states, t.unsettled(c)
	return c
}

// landed runs when the batch in flight is durable.
func (e *Executor) landed() {
	b := &e.batch
	for _, sh := range b.shares {
		s, offset := sh.slot, b.txn.Landed[int32(sh.slot.index)]
		runAll(e.log, sh.commit)
		if sh.checkpoint != nil {
			s.timing.note(s.committed, sh.checkpoint, b.sealed, e.now)
			s.committed, s.landed = sh.checkpoint, offset
		}
		switch {
		case sh.restores != s.restores:
		case s.fatal != nil:
			s.epoch, e.fatal = offset, cmp.Or(e.fatal, s.fatal)
			s.report(Failed)
		case sh.checkpoint == nil:
			s.barrier, s.epoch = offset, offset
			s.report(Restoring)
		default:
			s.store.Landed(offset)
			if s.task == nil {
				s.report(Failed)
				break
			}
			if sh.recovered && s.recovered() {
				s.failure, s.failedAt = nil, nil
			}
			if s.report(Running); !s.leaving {
				s.tend()
			}
		}
	}
	for _, records := range b.txn.Outputs {
		if records.Reset(); records != &b.frames {
			e.spare = append(e.spare, records)
		}
	}
	b.txn.Changelog.Reset()
	b.txn.Outputs, b.shares, e.flying = nil, nil, false
}
