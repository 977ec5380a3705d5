package engine

import (
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A Clock says what makes timers fire.
type Clock int

// The clocks.
const (
	EventClock   Clock = iota
	WallClock          // these also fire at the end of input
	ExpiryClock        // the wall clock alone
	SilenceClock       // the wall clock, while the input is idle
)

// Timers is a durable set of timers. Each is an entry of a table, whose key is the time, a tag and the owner's key;
// a heap orders those in memory. A deleted timer stays in the heap until it reaches the top.
type Timers struct {
	op    *Op
	clock Clock
	table *store.Table[struct{}]
	fire  func(at, tag int64) error
	heap  []timer
	// The last timer's key, and the owner of the last that fired.
	key, owner []byte
	// Timers from the key horizon on may be on the disk alone. It is nil if none is.
	horizon   []byte
	horizonAt int64
}

type timer struct {
	at int64
	id uint32
}

var emptyCodec = mustCodec[struct{}]()

// OpenTimers opens a named set of timers. Each calls fire once, with the key that was current when it was set.
func (op *Op) OpenTimers(name, kind string, clock Clock, fire func(at, tag int64) error) *Timers {
	s := &Timers{op: op, clock: clock, table: OpenTable(op, name, kind, emptyCodec), fire: fire}
	if op.spout != nil {
		op.Fail(fatalf("a spout can have neither timers nor state that expires"))
	}
	s.restart(frame.MinTime)
	s.table.Evicted = func() { s.restart(s.next()) }
	op.timers = append(op.timers, s)
	return s
}

// restart builds the heap from what is in memory, when no timer is before the given time.
func (s *Timers) restart(from int64) {
	if s.rebuild(); s.table.Resident() == s.table.Len() {
		s.horizon, s.horizonAt = nil, frame.MaxTime
	} else {
		s.horizon, s.horizonAt = store.AppendTime(nil, from), from
	}
}

// reach moves the horizon until the heap's top is the first timer, or the horizon is past a time.
func (s *Timers) reach(limit int64) {
	for s.horizon != nil && s.horizonAt <= limit && (len(s.heap) == 0 || s.heap[0].at > s.horizonAt) {
		if s.horizon, s.horizonAt = s.table.Load(s.horizon, 1024, s.enter), frame.MaxTime; s.horizon != nil {
			_, s.horizonAt, _, _ = store.SplitTimer(s.horizon)
		}
	}
}

func (s *Timers) enter(id uint32) {
	key, _ := s.table.Key(id)
	_, at, _, _ := store.SplitTimer(key)
	s.push(timer{at, id})
}

func (s *Timers) rebuild() {
	s.heap = nil
	for id := range s.table.IDs {
		s.enter(id)
	}
}

// tidy drops deleted timers from the heap if they are most of it. It runs at a seal, when none can be brought back.
func (s *Timers) tidy() {
	if cap(s.heap) > 4*s.table.Resident()+4096 {
		s.rebuild()
	}
}

func (s *Timers) keyFor(at, tag int64) []byte {
	s.key = store.AppendTimer(s.key[:0], s.op.key, at, tag, s.op.keyed)
	return s.key
}

// Set adds a timer for the current key, unless it has the same one.
func (s *Timers) Set(at, tag int64) {
	if id, added := s.table.Insert(s.keyFor(at, tag)); added {
		s.push(timer{at, id})
		if s.clock != EventClock {
			s.op.task.exec.wakeAt(at)
		}
	}
}

// Delete removes a timer of the current key, if it is there.
func (s *Timers) Delete(at, tag int64) { s.table.Delete(s.keyFor(at, tag)) }

// next is no later than the time of the first timer.
func (s *Timers) next() int64 {
	if len(s.heap) == 0 {
		return s.horizonAt
	}
	return min(s.heap[0].at, s.horizonAt)
}

func (s *Timers) due(limit int64) bool {
	return (len(s.heap) > 0 || s.horizon != nil) && s.next() <= limit
}

func (s *Timers) last() int64 {
	last := int64(frame.MinTime)
	if s.horizon != nil {
		_, last, _, _ = store.SplitTimer(s.table.LastOnDisk(append(store.AppendTime(nil, frame.MaxTime), 0xFF)))
	}
	for _, t := range s.heap {
		last = max(last, t.at)
	}
	return last
}

// fireUntil fires the timers up to a time, and reports false if the step ended first.
func (s *Timers) fireUntil(limit int64) bool {
	op, t := s.op, s.op.task
	for s.reach(limit); len(s.heap) > 0 && s.heap[0].at <= limit; s.reach(limit) {
		if !t.more() {
			return false
		}
		top := s.pop()
		key, ok := s.table.Key(top.id)
		owner, at, tag, keyed := store.SplitTimer(key)
		if !ok || at != top.at {
			continue // deleted, and its id may be another timer's by now
		}
		s.owner = append(s.owner[:0], owner...)
		op.key, op.keyed, t.feed = s.owner, keyed, nil
		t.exec.bytes += len(key) + 1 // the deletion must fit a commit too
		if s.table.DeleteID(top.id); len(s.heap) > 0 {
			s.table.WarmID(s.heap[0].id)
		}
		if s.clock == EventClock {
			t.begin(at)
		} else {
			t.begin(max(t.latest.at, op.out.Watermark))
		}
		if err := s.fire(at, tag); err != nil || t.err != nil {
			origin := fmt.Sprintf("the timer for %s", time.UnixMilli(at).UTC().Format(time.RFC3339Nano))
			if err != nil {
				err = op.named(err)
			}
			t.reject(err, Letter{Origin: origin, Key: append([]byte(nil), owner...)})
		}
	}
	return t.err == nil
}

func (s *Timers) push(t timer) {
	s.heap = append(s.heap, t)
	i := len(s.heap) - 1
	for ; i > 0 && s.heap[(i-1)/2].at > t.at; i = (i - 1) / 2 {
		s.heap[i] = s.heap[(i-1)/2]
	}
	s.heap[i] = t
}

func (s *Timers) pop() timer {
	top, n := s.heap[0], len(s.heap)-1
	moved, i := s.heap[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && s.heap[child+1].at < s.heap[child].at {
			child++
		}
		if s.heap[child].at >= moved.at {
			break
		}
		s.heap[i] = s.heap[child]
	}
	s.heap[i] = moved
	s.heap = s.heap[:n]
	return top
}
