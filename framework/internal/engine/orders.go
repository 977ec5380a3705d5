package engine

import (
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// Orders are what an operator has asked of a topology.
type Orders struct {
	// Paused holds the spouts and sources.
	Paused bool
	// Draining, with Paused, also holds ticks and wall-clock timers, and lets no task delay a commit.
	Draining bool
	// Replaced is set once another plan has taken effect, so that no task waits for this runner to come back.
	Replaced bool
	Skips    []Skip
}

// A Skip has a task dead-letter the tuple at a position without running it.
type Skip struct {
	Component string   `json:"component"`
	Task      int      `json:"task"`
	At        Position `json:"at"`
	Cause     string   `json:"cause"`
}

type orders struct{ given atomic.Pointer[Orders] }

var noOrders = new(Orders)

// SetOrders replaces the orders, which must not change afterwards. Tasks see them within ordersPeriod.
func (o *orders) SetOrders(given *Orders) { o.given.Store(given) }

// Orders returns the present ones.
func (o *orders) Orders() *Orders {
	if given := o.given.Load(); given != nil {
		return given
	}
	return noOrders
}

// ordersPeriod is how often a task that waits to be tried again looks for a skip, in milliseconds.
const ordersPeriod = 500

// awaitRetry waits out a failed task's back-off, which a new skip cuts short.
func (s *slot) awaitRetry() {
	e := s.exec
	if n := len(e.env.Board.Orders().Skips); n != s.skipsSeen && s.fatal == nil {
		s.skipsSeen, s.retryAt = n, e.now
	}
	e.wakeAt(min(s.retryAt, e.now+ordersPeriod))
}

// skipsAhead returns the skips that a feed has yet to reach.
func (t *Task) skipsAhead(f *feed) []Skip {
	return slices.DeleteFunc(slices.Clone(t.exec.env.Board.Orders().Skips), func(s Skip) bool {
		return s.Component != t.exec.def.Name || s.Task != t.slot.index || s.At.Partition != f.Partition ||
			s.At.Offset < f.offset || s.At.Offset == f.offset && s.At.Step < f.index
	})
}

// skipped returns the error that sets the tuple in hand aside, if it is to be skipped.
func (f *feed) skipped() error {
	if len(f.skips) == 0 {
		return nil
	}
	return f.takeSkip()
}

func (f *feed) takeSkip() error {
	i := slices.IndexFunc(f.skips, func(s Skip) bool { return s.At == f.position() })
	if i < 0 {
		return nil
	}
	cause := f.skips[i].Cause
	f.skips = slices.Delete(f.skips, i, i+1)
	return Mark(errors.New("skipped after: "+cause), SetAside)
}

// The headers of a dead letter that is sent again. On an edge it is a frame of one tuple with no mark, which names its
// task because a partition may be shared. A source's goes to the source's replay topic, and names the record's first place.
const (
	HeaderReplayTask      = "freshet.replay.task"
	HeaderReplayTopic     = "freshet.replay.topic"
	HeaderReplayPartition = "freshet.replay.partition"
	HeaderReplayOffset    = "freshet.replay.offset"
)

// replayFor reports whether a frame is a replay, and if so whether it is another task's.
func replayFor(frame *log.Record, task int) (replay, others bool) {
	to := Header(frame, HeaderReplayTask)
	return to != "", to != "" && to != strconv.Itoa(task)
}

// asFirstRead returns a record of a replay topic as its source first read it. The three headers that say so come first.
func asFirstRead(r *log.Record) *log.Record {
	partition, _ := strconv.ParseInt(Header(r, HeaderReplayPartition), 10, 32)
	offset, _ := strconv.ParseInt(Header(r, HeaderReplayOffset), 10, 64)
	return &log.Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp, Headers: r.Headers[min(3, len(r.Headers)):],
		Topic: Header(r, HeaderReplayTopic), Partition: int32(partition), Offset: offset}
}

// InputHeaders returns the headers that a dead letter's record had as input.
func InputHeaders(letter *log.Record) []log.Header {
	own := []string{HeaderGeneration, HeaderComponent, HeaderFirstName, HeaderTask, HeaderOrigin, HeaderCause, HeaderInput, HeaderFingerprint, HeaderSchema, HeaderTime, HeaderFullSize, HeaderKeyHash}
	return slices.DeleteFunc(slices.Clone(letter.Headers), func(h log.Header) bool { return slices.Contains(own, h.Key) })
}
