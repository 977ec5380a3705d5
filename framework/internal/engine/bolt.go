package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/partition"
)

func newWrapper(t *Task) wrapper {
	switch t.exec.def.Kind {
	case plan.Spout:
		return newSpoutWrapper(t)
	case plan.Source:
		return &SourceWrapper{task: t}
	default:
		return &BoltWrapper{task: t}
	}
}

// A BoltWrapper feeds a task from its edges, and keeps each sender's mark.
type BoltWrapper struct {
	task    *Task
	inlets  []*inlet
	current *inlet
	turn    int
	senders
}

// An inlet is one task's reading of one edge.
type inlet struct {
	*feed
	edge     *plan.Edge
	state    InputState
	deaf     bool // a global edge's tuples are for task 0; the others want only its marks
	onLoaded []func() error
	yields   bool // to an edge that is loading

	// The frame in hand, and how many of its steps a restored task has yet to pass over.
	sections    []frame.Section
	parsed      []frame.Section
	size, count int // of the first section before any of it was taken
	fingerprint uint64
	skip        int
	// A replay was counted when it was first sent, and may be for another task.
	replay, others bool

	choose  func(fingerprint uint64) error
	consume func(s *frame.Section)
}

// Listen has a bolt's operator called with each tuple of an edge. With keyOf, each call has a current key.
func Listen[T any](op *Op, edge *plan.Edge, codec *avro.Codec[T], keyOf func([]byte, *T) []byte, handle func(T) error) error {
	t, w := op.task, op.task.wrapper.(*BoltWrapper)
	state := t.from.Input(edge.Name)
	in := &inlet{edge: edge, state: state, skip: state.Index, deaf: edge.Grouping == plan.Global && op.Index() > 0,
		feed: newFeed(edgePartition(op.Env().Names, edge, op.Index()), state.Offset, state.Index)}
	if in.state.Marks = slices.Clone(state.Marks); len(state.Marks) == 0 {
		in.state.Marks = slices.Repeat([]frame.Mark{startMark}, op.Env().Plan.Component(edge.From).Tasks)
		if edge.Grouping == plan.Forward {
			in.state.Marks = in.state.Marks[:1]
		}
	}
	w.inlets = append(w.inlets, in)

	own, err := t.exec.fingerprint(edge)
	reading, readers := codec, map[uint64]*avro.Codec[T]{own: codec}
	in.choose = func(fingerprint uint64) error {
		if reading = readers[fingerprint]; reading != nil {
			return nil
		}
		schema, err := op.Env().Schema(fingerprint)
		if err == nil {
			reading, err = codec.Reading(schema)
			readers[fingerprint], err = reading, Mark(err, StopWhole)
		}
		return err
	}
	ahead := new(lookahead[T])
	in.consume = func(s *frame.Section) {
		for op.keyed = keyOf != nil; s.Count > 0 && t.more() && t.pauses == 0; s.Count-- {
			if ahead.wants() {
				if t.fail(ahead.fill(op, s, reading, keyOf)); t.err != nil {
					return
				}
			}
			d := &ahead.tuples[ahead.next%ringLength]
			if in.skip > 0 {
				in.skip--
				s.Tuples, s.Time, ahead.next = s.Tuples[d.size:], s.Time+d.delta, ahead.next+1
				continue
			}
			if in.watched && !t.admit(in.feed) {
				return
			}
			if t.begin(s.Time + d.delta); !edge.Timeless {
				t.latest.see(t.time, t.tuple)
			}
			if keyOf != nil {
				op.key = ahead.keys[ahead.next%ringLength]
			}
			var err error
			if op.endCalled {
				err = badf("it came round the loop after the loop had ended")
			} else if err = in.skipped(); err == nil {
				err = handle(d.value)
			}
			if (err != nil || t.err != nil) && !t.reject(err, in.letter(s.Tuples[d.start:d.size], op.key)) {
				return
			}
			s.Tuples, s.Time, ahead.next = s.Tuples[d.size:], s.Time+d.delta, ahead.next+1
			in.index++
			t.taken++
			t.moved = true
		}
	}
	return err
}

func (in *inlet) letter(tuple, key []byte) Letter {
	l := Letter{Origin: in.position().String(), Value: tuple, input: in.edge.Name, fingerprint: in.fingerprint}
	if in.edge.Grouping == plan.Fields {
		l.keyHash = fmt.Sprint(partition.Hash(key))
	}
	return l
}

// OnLoaded calls f, once each time the task opens, when every sender on the edge has passed on its initial input.
func (op *Op) OnLoaded(edge *plan.Edge, f func() error) {
	for _, in := range op.task.wrapper.(*BoltWrapper).inlets {
		if in.edge == edge {
			in.onLoaded = append(in.onLoaded, f)
		}
	}
}

func (w *BoltWrapper) start() {
	for _, in := range w.inlets {
		w.task.follow(in.feed)
	}
	w.begin()
}

func (w *BoltWrapper) look() {
	// Tuples that come before a table has loaded have to wait in state, so what has arrived of the table goes first.
	loading := slices.ContainsFunc(w.inlets, func(in *inlet) bool { return len(in.onLoaded) > 0 && in.behind() })
	for _, in := range w.inlets {
		in.yields = loading && len(in.onLoaded) == 0
		if in.blocked = w.task.pauses > 0 || in.yields; in.err != nil {
			w.task.fail(in.lostInput())
		}
	}
	w.review()
}

// lostInput describes a feed's error.
func (f *feed) lostInput() error {
	switch {
	case !errors.Is(f.err, log.ErrOutOfRange):
		return fatalf("%s cannot be read from offset %d: %w", f.Partition, f.next, f.err)
	case f.next < f.start:
		return fatalf("%s has lost offsets %d to %d before they were read", f.Partition, f.next, f.start-1)
	}
	return fatalf("%s has lost offsets %d to %d: it now ends before what was already read", f.Partition, f.stable, f.next-1)
}

func (w *BoltWrapper) run() bool {
	for range w.inlets {
		w.turn = (w.turn + 1) % len(w.inlets)
		if w.current = w.inlets[w.turn]; !w.current.yields && w.runSection(w.current) {
			return true
		} else if w.task.err != nil {
			break // going on would blame another edge
		}
	}
	return false
}

// runSection works on the next section of an edge. Time moves only between sections.
func (w *BoltWrapper) runSection(in *inlet) bool {
	t := w.task
	t.feed = in.feed
	if len(in.sections) == 0 && !w.load(in) {
		return false
	}
	s := &in.sections[0]
	if in.count == 0 {
		in.size, in.count = len(s.Tuples), s.Count
	}
	if t.sender = s.Task; in.deaf || in.others {
		s.Count, s.Tuples = 0, nil
	}
	if in.consume(s); s.Count > 0 || t.err != nil {
		return t.err == nil
	}
	if len(s.Tuples) > 0 {
		t.fail(Mark(frame.ErrCorrupt, StopWhole))
		return false
	}
	if in.skip > 0 {
		in.skip--
	} else {
		in.index++
		if !in.replay {
			in.state.Bytes += int64(in.size)
			in.state.Tuples += int64(in.count)
		}
		t.read += int64(in.size)
		t.exec.bytes += in.size / 8 // state grows with input, and must fit a commit too
		t.moved = true
		w.hear(in, s.Task, s.Mark)
	}
	if in.sections, in.count = in.sections[1:], 0; len(in.sections) == 0 {
		in.pop()
	}
	return t.err == nil
}

func (w *BoltWrapper) load(in *inlet) bool {
	t, offset := w.task, in.offset
	record := in.head()
	if t.moved = t.moved || in.offset != offset; record == nil {
		return false
	}
	var err error
	in.fingerprint, in.parsed, err = frame.Parse(in.parsed[:0], record.Value)
	if err == nil && len(in.parsed) == 0 {
		err = frame.ErrCorrupt
	}
	if err != nil {
		// A frame may hold marks, so it cannot be set aside like a tuple.
		t.fail(Mark(err, StopWhole))
		return false
	}
	if err := in.choose(in.fingerprint); err != nil {
		t.fail(fmt.Errorf("the frame's schema %016x: %w", in.fingerprint, err))
		return false
	}
	in.sections = in.parsed
	in.replay, in.others = replayFor(record, t.slot.index)
	return true
}

func (w *BoltWrapper) save(c *Checkpoint, offsets map[log.Partition]int64) {
	for _, in := range w.inlets {
		s := in.state
		s.Partition, s.Offset, s.Index, s.Marks = in.Index, in.offset, in.index, slices.Clone(s.Marks)
		c.Inputs = append(c.Inputs, s)
		// The tasks of an all grouping have groups of their own.
		if !in.deaf && in.edge.Grouping != plan.All {
			offsets[in.Partition] = in.offset
		}
	}
	c.Waking, c.Passive = w.wakingUntil != 0, w.passive()
}

func (w *BoltWrapper) stop() {}
