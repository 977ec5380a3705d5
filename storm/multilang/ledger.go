package multilang

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// maxHeldBytes bounds a task's tuples that are not yet acked.
const maxHeldBytes = 32 << 20

// A record is what state keeps of a tuple that is not yet acked.
type record struct {
	Message  []byte // as the child gets it, less the id
	Time     int64  // event time, in milliseconds since 1970
	Failures int
	// Its place in its edge, for a dead letter.
	Topic     string
	Partition int
	Offset    int64
	Index     int
}

// A held tuple is queued, with the child, or waiting to be tried again.
type held struct {
	record
	seq    int64
	place  int // in the ledger's heap, or -1 once it is done
	stored bool

	id      int64     // of its present delivery, or 0 if the child does not have it
	due     time.Time // when that delivery times out or the next is made; zero if neither is in sight
	suspect bool      // a child died before getting past it
}

// A ledger holds a task's tuples until they are done. Most are done within a commit, so only the rest reach state.
type ledger struct {
	task    *topo.Task
	state   *topo.Map[int64, record]
	byTime  byTime
	changed []*held
	bytes   int
	nextSeq int64
	saved   time.Time
}

func openLedger(t *topo.Task) *ledger {
	l := &ledger{task: t, state: topo.TaskMap[int64, record](t, "unacked", topo.CarryDrained())}
	for seq, r := range l.state.All() {
		l.nextSeq = seq
		l.push(r).stored = true
	}
	t.BeforeCommit(l.save)
	return l
}

func (l *ledger) push(r record) *held {
	h := &held{record: r, seq: l.nextSeq}
	l.nextSeq++
	l.bytes += len(r.Message)
	heap.Push(&l.byTime, h)
	l.task.HoldWatermark(time.UnixMilli(l.byTime[0].Time))
	return h
}

// add holds the tuple in hand.
func (l *ledger) add(message []byte, from topo.Origin) *held {
	h := l.push(record{message, l.task.EventTime().UnixMilli(), 0, from.Topic, from.Partition, from.Offset, from.Index})
	// A commit may be far off, and tuples that are done must not pile up until then.
	if len(l.changed) > 2*len(l.byTime)+1024 {
		l.changed = slices.DeleteFunc(l.changed, (*held).done)
	}
	l.changed = append(l.changed, h)
	return h
}

func (h *held) done() bool { return h.place < 0 }

func (l *ledger) finish(h *held) {
	heap.Remove(&l.byTime, h.place)
	l.bytes -= len(h.Message)
	if h.Message = nil; h.stored {
		l.state.Delete(h.seq)
	}
}

// countFailure records a failed attempt.
func (l *ledger) countFailure(h *held) {
	if h.Failures++; h.stored {
		l.state.Set(h.seq, h.record)
	}
}

func (l *ledger) setAside(h *held, cause error) {
	origin := fmt.Sprintf("%s partition %d offset %d, tuple %d", h.Topic, h.Partition, h.Offset, h.Index)
	l.task.WithEventTime(time.UnixMilli(h.Time), func() { l.task.DeadLetter(origin, h.Message, cause) })
	l.finish(h)
}

func (l *ledger) save(context.Context) error {
	for _, h := range l.changed {
		if !h.done() {
			h.stored = true
			l.state.Set(h.seq, h.record)
		}
	}
	clear(l.changed)
	l.changed, l.saved = l.changed[:0], time.Now()
	return nil
}

// inOrder returns the tuples that pass a test, in the order in which they came.
func (l *ledger) inOrder(test func(*held) bool) (some []*held) {
	for _, h := range l.byTime {
		if test(h) {
			some = append(some, h)
		}
	}
	slices.SortFunc(some, func(a, b *held) int { return cmp.Compare(a.seq, b.seq) })
	return some
}

// byTime is a heap with the earliest event time first.
type byTime []*held

func (s byTime) Len() int           { return len(s) }
func (s byTime) Less(i, j int) bool { return s[i].Time < s[j].Time }

func (s byTime) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i, j
}

func (s *byTime) Push(v any) {
	h := v.(*held)
	h.place, *s = len(*s), append(*s, h)
}

func (s *byTime) Pop() any {
	last := len(*s) - 1
	h := (*s)[last]
	(*s)[last], *s, h.place = nil, (*s)[:last], -1
	return h
}
