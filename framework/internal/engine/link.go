package engine

import (
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// markPeriod is the least time between frames that carry only a watermark, in milliseconds.
const markPeriod = 200

// A link is one task's output to one edge since the last seal.
type link struct {
	op          *Op
	edge        *plan.Edge
	fingerprint uint64
	timed       bool
	lanes       []lane // by partition
	first, last int    // the lanes that can ever get a tuple
	used        bool
	total       OutputState
}

type lane struct {
	frame.Buffer
	to     log.Partition
	tuple  uint64      // the last one that added to it,
	before frame.Point // and where it stood before that
	told   frame.Mark
}

// Fingerprint identifies the frames of an edge with this schema.
func Fingerprint(e *plan.Edge) (uint64, error) { return avro.Fingerprint(frame.Schema(e.Schema)) }

func newLink(op *Op, edge *plan.Edge) (*link, error) {
	env := op.Env()
	fingerprint, err := op.task.exec.fingerprint(edge)
	l := &link{op: op, edge: edge, fingerprint: fingerprint, timed: env.Plan.Component(edge.To).Timed && !edge.Timeless,
		lanes: make([]lane, env.Plan.Partitions(edge)), total: op.task.from.Output(edge.Name)}
	l.last = len(l.lanes) - 1
	if edge.Grouping == plan.Forward {
		l.first, l.last = op.Index(), op.Index()
	}
	for i := range l.lanes {
		l.lanes[i].to = edgePartition(env.Names, edge, i)
	}
	if op.task.exec.loop[edge.To] {
		l.total.Tuples = append(make([]int64, 0, len(l.lanes)), l.total.Tuples...)[:len(l.lanes)]
	}
	op.task.links = append(op.task.links, l)
	return l, err
}

func (l *link) add(partition int, tuple uint64, at int64, encoded []byte) {
	lane := &l.lanes[partition]
	if lane.tuple != tuple {
		lane.tuple, lane.before = tuple, lane.Point()
	}
	lane.Add(at, encoded)
	l.used = true
}

func (l *link) undo(tuple uint64) {
	for i := range l.lanes {
		if lane := &l.lanes[i]; lane.tuple == tuple {
			lane.Rewind(lane.before)
		}
	}
}

// mark is as much of the operator's progress as the receiver needs.
func (l *link) mark() frame.Mark {
	switch m := l.op.out; {
	case l.edge.Feedback:
		return frame.Mark{}
	case l.timed || m.State == frame.Ended:
		return m
	case m.Loaded:
		return frame.Mark{Watermark: frame.MinTime, State: frame.Active, Loaded: true}
	}
	return frame.Mark{}
}

// owes reports whether some receiver has not been told the mark, and whether that is more than a step of the watermark.
func (l *link) owes() (any, urgent bool) {
	mark := l.mark()
	for i := l.first; i <= l.last; i++ {
		told := l.lanes[i].told
		any = any || told != mark
		urgent = urgent || told.State != mark.State || told.Loaded != mark.Loaded
	}
	return any, urgent
}

// wakes reports whether a receiver may take the task for idle when it no longer is.
func (l *link) wakes(p int) bool {
	state := l.mark().State
	return l.timed && p >= l.first && p <= l.last && l.lanes[p].told.State != frame.Active && (state == frame.Active || state == frame.Ended)
}

// count adds the unsealed output to the link's totals, and returns them.
func (l *link) count() OutputState {
	l.total.Tuples = slices.Clone(l.total.Tuples)
	for i := range l.lanes {
		l.total.Bytes += int64(l.lanes[i].Size())
		l.total.Total += int64(l.lanes[i].Len())
		if len(l.total.Tuples) > 0 {
			l.total.Tuples[i] += int64(l.lanes[i].Len())
		}
	}
	return l.total
}

// pack turns the same link of several tasks into frames, one for each partition unless it grows too large. All tuples go
// after the news that a silence is over, and before all other marks: a task that shares a buffer sends those of others.
func (e *Executor) pack(out *log.Records, links []*link) {
	for p := range links[0].lanes {
		data := e.encoded[:0]
		carries := slices.ContainsFunc(links, func(l *link) bool { return l.lanes[p].Len() > 0 })
		finish := func() {
			if len(data) > 0 {
				e.encoded = frame.End(data)
				out.Add(&links[0].lanes[p].to, nil, e.encoded, nil, time.Time{})
				data = e.encoded[:0]
			}
		}
		add := func(section frame.Section) {
			if len(data)+len(section.Tuples) > frame.Target {
				finish()
			}
			if len(data) == 0 {
				data = frame.Begin(data, links[0].fingerprint)
			}
			data = frame.Append(data, section)
		}
		for _, l := range links {
			if carries && l.wakes(p) {
				add(frame.Section{Task: l.op.Index(), Mark: startMark})
			}
		}
		for _, l := range links {
			if lane := &l.lanes[p]; lane.Len() > 0 {
				for section := range lane.Sections(l.op.Index()) {
					add(section)
				}
				lane.Reset()
			}
		}
		for _, l := range links {
			lane, mark := &l.lanes[p], l.mark()
			if lane.told != mark && p >= l.first && p <= l.last && (carries || e.now >= l.op.task.nextMarks) {
				lane.told = mark
				add(frame.Section{Task: l.op.Index(), Mark: mark})
			}
		}
		finish()
	}
	for _, l := range links {
		l.used = false
	}
}
