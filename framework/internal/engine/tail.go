package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A tail reads a task's changelog into a copy: to restore the task, or to be ready for it while it runs elsewhere.
type tail struct {
	exec      *Executor
	index     int
	copy      *store.Copy
	feed      *feed // nil until the copy has taken all that the disk has
	patience  int64 // until when it waits for its disk
	skippedTo int64
	barrier   int64 // the offset of the last one that it has read
	misses    int

	// What read found, until step takes it.
	busy, replaying bool
	err             error

	// While the task runs elsewhere.
	warm    bool // it has been at the log's end
	retryAt int64
}

const diskPatience = 5000 // milliseconds

// HomeName names a task's copy on a runner's disk. A log that is made anew belongs to another deployment.
func (env *Env) HomeName(component string, task int) string {
	return fmt.Sprintf("%s.%d.%s", env.Names.Group(component), task, env.Deployment)
}

func (e *Executor) changelog(task int) log.Partition {
	return log.Partition{Topic: e.env.Names.Changelog(e.def.Name), Index: int32(task)}
}

// open waits a while for a disk that is in use, which is quicker than doing without it.
func (t *tail) open() bool {
	e := t.exec
	var home *store.Home
	if e.env.Budget != nil {
		// A spout works on a copy of all its state, so that stays in memory.
		if home = (&store.Home{Budget: e.env.Budget}); e.def.Kind != plan.Spout {
			home.Name = e.env.HomeName(e.def.Name, t.index)
		}
	}
	if t.patience = cmp.Or(t.patience, e.now+diskPatience); home.Taken() && e.now < t.patience {
		e.wakeAt(e.now + pollPeriod)
		return false
	}
	t.copy, t.patience = store.NewCopy(home), 0
	return true
}

// close ends the reading. What is on the disk stays, unless the error tells against it.
func (t *tail) close(err error) {
	if t != nil && t.copy != nil {
		if t.feed != nil {
			t.exec.reader.remove(t.feed)
		}
		t.copy.CloseAfter(err)
		t.copy, t.feed, t.warm, t.replaying, t.err = nil, nil, false, false, nil
	}
}

// step takes what has been fetched. After an error, the next step begins again.
func (t *tail) step() (busy bool, err error) {
	if t.copy == nil {
		return t.open(), nil
	}
	if t.err == nil && !t.busy {
		t.err = t.read()
	}
	if busy, err, t.busy, t.err = t.busy, t.err, false, nil; err != nil {
		if t.close(err); errors.Is(err, store.ErrStale) {
			return true, nil
		}
		return true, err
	}
	if t.feed == nil && !t.replaying {
		t.feed, t.barrier = newFeed(t.exec.changelog(t.index), t.from(), 0), -1
		t.exec.reader.add(t.feed)
	}
	return busy, nil
}

// from is where to read from. An empty copy passes over what is about to be trimmed, unless that has been tried: the
// report may be older than the last trim.
func (t *tail) from() int64 {
	from, _ := t.exec.env.Board.logged(t.exec.def.Name, t.index)
	if t.copy.Offset() >= 0 || from <= t.skippedTo {
		return t.copy.Offset()
	}
	t.skippedTo = from
	t.copy.Starts(from)
	return from
}

// readTails has all the tails that have input read it at once, so that a restore uses every core.
func (e *Executor) readTails() {
	var reading sync.WaitGroup
	for index, t := range e.tails {
		if s := e.slots[index]; s != nil && !s.leaving {
			t = s.tail
		}
		if t != nil && t.copy != nil && t.err == nil && (t.replaying || t.feed != nil && len(t.feed.queue) > 0) && !e.env.Lockstep {
			reading.Go(func() { t.err = t.read() })
		}
	}
	reading.Wait()
}

// read touches nothing but the tail.
func (t *tail) read() (err error) {
	f := t.feed
	if f == nil {
		t.replaying, err = t.copy.Replay()
		t.busy = true
		return Mark(err, Wait)
	}
	// A trim can overtake a reader, and a disk that was away.
	if errors.Is(f.err, log.ErrOutOfRange) {
		return store.ErrStale
	} else if f.err != nil {
		return f.lostInput()
	}
	for record := f.head(); record != nil; record = f.head() {
		t.copy.Starts(f.start)
		switch err := t.copy.Apply(record.Offset, record.Key, record.Value); {
		case errors.Is(err, store.ErrDisk) || errors.Is(err, store.ErrStale):
			return Mark(err, Wait)
		case err != nil:
			return fatalf("%s: %w", f.position(), err)
		}
		if bytes.Equal(record.Key, store.BarrierKey) {
			t.barrier = record.Offset
		}
		f.pop()
		t.busy = true
	}
	return nil
}

// missed returns an error if the copy has been read past a barrier and lacks something that is known to lie before it.
// It would hold an old state, and all since would be done twice.
func (t *tail) missed(barrier int64) error {
	switch _, last := t.exec.env.Board.logged(t.exec.def.Name, t.index); {
	case t.barrier < barrier:
		return fmt.Errorf("its changelog %s was read past offset %d, and the barrier there was not seen", t.feed.Partition, barrier)
	case max(t.copy.Offset(), 0) < last && last >= t.feed.start && last < barrier: // finish reports what is trimmed
		return fmt.Errorf("its changelog %s was read past offset %d, and the commit there was not seen", t.feed.Partition, last)
	}
	return nil
}

// finish hands the copy over as a store. It returns nil and no error if the reading must begin again.
func (t *tail) finish() (*store.Store, *Checkpoint, error) {
	t.copy.Starts(t.feed.start)
	s, err := t.copy.Finish(t.exec.env.Limits.SweepFloor)
	checkpoint := &Checkpoint{Latest: startMark.Watermark, Mark: startMark}
	if data := t.copy.Checkpoint(); err == nil && data != nil {
		if checkpoint, err = DecodeCheckpoint(data); err == nil {
			checkpoint.LogFrom = s.From()
		}
	}
	if err == nil {
		t.exec.reader.remove(t.feed)
		t.copy = nil
		return s, checkpoint, nil
	}
	if t.close(err); errors.Is(err, store.ErrStale) {
		return nil, nil, nil
	}
	return nil, nil, fatalf("its changelog %s: %w", t.exec.changelog(t.index), err)
}

// follow keeps copies of these tasks, other than those that run here, and of no others.
func (e *Executor) follow(tasks []int) {
	for index, t := range e.tails {
		if wanted := slices.Contains(tasks, index) && !e.stopping; !wanted {
			t.close(nil)
			e.tails[index] = nil
		} else if t == nil && e.slots[index] == nil {
			e.tails[index] = &tail{exec: e, index: index}
		}
	}
}

// stepTails moves the copies on, and tells the group which have caught up.
func (e *Executor) stepTails() (busy bool) {
	var warm []int
	e.readTails()
	for index, t := range e.tails {
		if t == nil {
			continue
		}
		if e.now < t.retryAt {
			e.wakeAt(t.retryAt)
			continue
		}
		did, err := t.step()
		if err == nil && t.feed != nil {
			if err = t.copy.Tend(); err != nil {
				t.close(err)
			}
			e.wakeAt(e.now + tendPeriod)
		}
		if busy = busy || did; err != nil {
			e.log.Warn("cannot keep a copy of a task's state", "task", index, "error", err)
			t.retryAt = e.now + longestRetry/6
		}
		if t.feed == nil {
			continue
		}
		t.feed.blocked = true // so that no commit waits for it
		if t.warm = t.warm || t.feed.start >= 0 && !t.feed.behind(); t.warm {
			warm = append(warm, index)
		}
	}
	if !slices.Equal(warm, e.warm) {
		e.warm = warm
		e.conn.Warm(warm)
	}
	return busy
}
