package engine

import (
	"errors"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
)

// A SourceWrapper feeds a task from users' topics. Partition p of each belongs to task p modulo the task count.
type SourceWrapper struct {
	task    *Task
	handle  func(*log.Record) error
	layout  *log.Layout
	parts   []*part
	current *part
	turn    int
}

type part struct {
	*feed
	strand
	topicID string
	until   int64
	// A part whose topic is not in the layout keeps its position, in case the topic is back in the next one.
	present bool
	listed  bool // the latest layout has it, so the group can hold its offset
	// A part of the replay topic brings dead letters back, and has no say in event time.
	replay bool
}

// Consume has a source's operator called with each record. The record is reused afterwards, and its bytes are not.
func (op *Op) Consume(handle func(*log.Record) error) {
	op.task.wrapper.(*SourceWrapper).handle = handle
}

func (w *SourceWrapper) start() {
	t := w.task
	for _, in := range t.from.Inputs {
		w.parts = append(w.parts, &part{feed: newFeed(log.Partition{Topic: in.Name, Index: in.Partition}, in.Offset, 0),
			strand: strand{latest: peak{at: in.Latest}, heard: t.exec.now}, topicID: in.TopicID, until: in.Until})
	}
	w.adopt(t.exec.env.Board.Layout(t.exec.def.Name), !t.from.Started)
}

// adopt brings the task's partitions in line with a survey.
func (w *SourceWrapper) adopt(layout *log.Layout, first bool) {
	t, def := w.task, w.task.exec.def
	w.layout, t.moved = layout, t.moved || first
	if first {
		t.fail(Mark(layout.NoFirst, StopWhole))
	}
	if first && def.Reads.Bounded && len(layout.Extents) == 0 {
		t.fail(fatalf("no topic matches the pattern %q", def.Reads.Pattern))
	}
	for _, p := range w.parts {
		p.listed = false
	}
	for _, x := range layout.Extents {
		if int(x.Index)%def.Tasks != t.slot.index {
			continue
		}
		i := slices.IndexFunc(w.parts, func(p *part) bool { return p.Partition == x.Partition })
		if i >= 0 && w.parts[i].topicID != x.TopicID {
			if !w.lose(w.parts[i], "deleted and created again") {
				return
			}
			w.parts, i = slices.Delete(w.parts, i, i+1), -1
		}
		if i < 0 {
			// A partition that appears later is new, so all of it is read whatever the first start was.
			p := &part{feed: newFeed(x.Partition, x.Start, 0), strand: strand{latest: peak{at: frame.MinTime}, heard: t.exec.now}, topicID: x.TopicID}
			if first {
				p.feed, p.until = newFeed(x.Partition, x.First, 0), x.Until
			}
			i, w.parts, t.moved = len(w.parts), append(w.parts, p), true
		}
		p := w.parts[i]
		if p.listed = true; !p.present && !w.exhausted(p) {
			w.seek(p, p.offset)
		} else if p.present && p.start < 0 && p.next < x.Start {
			// A client may have moved the offset to the end of an emptied log, and would say nothing until a record comes.
			p.take(log.Chunk{Start: x.Start, Stable: x.End, Err: log.ErrOutOfRange})
		}
		// A partition is idle only if it was at its end all along: silence alone could be a broker that is away.
		if len(p.queue) > 0 || p.offset < x.End {
			p.heard = t.exec.now
		} else if layout.At.UnixMilli()-p.heard >= millis(def.Time.Idle) {
			p.idle = true
		}
	}
	for _, p := range w.parts {
		if !p.listed {
			w.lose(p, "deleted")
		}
	}
}

// lose stops reading a partition whose topic has gone, and reports whether the task can do without it.
func (w *SourceWrapper) lose(p *part, how string) bool {
	t, reads := w.task, w.task.exec.def.Reads
	err := fatalf("topic %s was %s: what %s held from offset %d on is lost", p.Topic, how, p.Partition, p.offset)
	switch {
	case w.exhausted(p):
	case !reads.SkipLost && (reads.Bounded || slices.Contains(reads.Names, p.Topic)):
		t.fail(err)
	case p.present:
		t.exec.log.Warn("going on without a topic", "task", t.slot.index, "error", err)
	}
	w.drop(p)
	return t.err == nil
}

func (w *SourceWrapper) seek(p *part, offset int64) {
	w.drop(p)
	p.feed, p.present = newFeed(p.Partition, offset, 0), true
	p.replay = p.Topic == w.task.exec.env.Names.Replay(w.task.exec.def.Name)
	w.task.follow(p.feed)
}

func (w *SourceWrapper) drop(p *part) {
	w.task.exec.reader.remove(p.feed)
	w.task.feeds = slices.DeleteFunc(w.task.feeds, func(f *feed) bool { return f == p.feed })
	p.present, p.queue, p.err = false, nil, nil
}

func (w *SourceWrapper) exhausted(p *part) bool {
	return w.task.exec.def.Reads.Bounded && p.offset >= p.until
}

func (w *SourceWrapper) look() {
	t, e := w.task, w.task.exec
	if layout := e.env.Board.Layout(e.def.Name); layout != w.layout {
		w.adopt(layout, false)
	}
	wholly := w.mark().State == frame.Idle
	for _, p := range w.parts {
		if p.err != nil && len(p.queue) == 0 {
			w.recover(p)
		}
		if !slices.ContainsFunc(p.queue, func(q batchOfRecords) bool { return q.pending() }) {
			continue
		}
		if p.idle, p.heard = false, e.now; wholly {
			for _, other := range w.parts {
				other.idle, other.heard = false, e.now
			}
		}
	}
	throttled, slowest := e.throttled(), int64(frame.MaxTime)
	if e.def.Timed {
		slowest = e.env.Board.pace(e.def.Name, t.slot.index, w.mark(), e.peers)
	}
	for _, p := range w.parts {
		// A replay topic ends with its generation, so a drain empties it.
		held := throttled && (!p.replay || !e.draining())
		if p.blocked = p.ahead(slowest, e.env.Limits.Ahead, e.def.Time) || held || t.pauses > 0; p.blocked && len(p.queue) > 0 {
			e.wakeAt(e.now + pollPeriod)
		}
	}
	e.wakeAt(e.now + silencePeriod)
}

func (w *SourceWrapper) recover(p *part) {
	t := w.task
	switch {
	case errors.Is(p.err, log.ErrGone):
		// The next survey tells what became of it. Until then it must not pass for one that has ended.
	case errors.Is(p.err, log.ErrOutOfRange) && t.exec.def.Reads.SkipLost:
		t.exec.log.Warn("skipping lost input", "task", t.slot.index, "error", p.lostInput())
		to := min(max(p.next, p.start), p.stable)
		t.lost, t.moved = t.lost+max(to-p.next, p.next-to), true
		w.seek(p, to)
	default:
		t.fail(p.lostInput())
	}
}

func (w *SourceWrapper) run() bool {
	for range w.parts {
		w.turn = (w.turn + 1) % len(w.parts)
		if w.current = w.parts[w.turn]; !w.current.blocked && len(w.current.queue) > 0 {
			read := w.current.read
			w.runPart(w.current)
			w.task.read += w.current.read - read
			return w.task.err == nil // going on would forget which record failed
		}
	}
	return false
}

func (w *SourceWrapper) runPart(p *part) {
	t, op := w.task, w.task.ops[0]
	t.feed, op.keyed = p.feed, false
	until := int64(frame.MaxTime)
	if t.exec.def.Reads.Bounded {
		until = p.until
	}
	for offset := p.offset; t.more() && t.pauses == 0; offset = p.offset {
		record := p.head()
		if t.moved = t.moved || p.offset != offset; p.offset >= until {
			w.drop(p)
			return
		}
		if record == nil || p.watched && !t.admit(p.feed) {
			return
		}
		at := record.Timestamp.UnixMilli()
		if at == -1 { // Kafka's "no timestamp"
			at = frame.MinTime
		}
		t.begin(at)
		err := p.skipped()
		if err == nil && p.replay {
			err = w.handle(asFirstRead(record))
		} else if err == nil {
			err = w.handle(record)
		}
		if err != nil || t.err != nil {
			letter := Letter{Origin: p.position().String(), Key: record.Key, Value: record.Value, input: p.Topic, headers: record.Headers}
			if !t.reject(err, letter) {
				return
			}
		}
		p.read += int64(len(record.Value)) + 1
		p.pop()
		if q := &p.queue[0]; q.done-q.freed >= recordRun || !q.pending() {
			q.endRun()
		}
		t.taken++
		t.moved = true
	}
}

func (w *SourceWrapper) observe(t *Task, at int64) {
	if w.current != nil && !w.current.replay {
		w.current.observe(t, at)
	}
}

func (w *SourceWrapper) mark() frame.Mark {
	e, all := w.task.exec, newMerge()
	for _, p := range w.parts {
		if p.replay {
			continue
		}
		mark := p.mark(e.def.Time, e.now)
		mark.Loaded = p.offset >= p.until || !p.present
		if e.def.Reads.Bounded && mark.Loaded {
			mark.State = frame.Ended
		} else if !p.present {
			mark.State = frame.Vacant
		}
		all.add(mark)
	}
	all.open = all.open || !e.def.Reads.Bounded
	return all.mark()
}

func (w *SourceWrapper) save(c *Checkpoint, offsets map[log.Partition]int64) {
	for _, p := range w.parts {
		c.Inputs = append(c.Inputs, InputState{Name: p.Topic, Partition: p.Index, Offset: p.offset,
			TopicID: p.topicID, Latest: p.latest.at, Until: p.until})
		if p.listed {
			offsets[p.Partition] = p.offset
		}
	}
}

func (w *SourceWrapper) stop() {}
