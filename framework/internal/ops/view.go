package ops

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

func (f *facts) view() *View {
	m := f.meta
	v := &View{Summary: Summary{Name: f.names.Topology, Generation: m.Generation}, At: f.now, FinishedAt: m.Finished,
		Components: []Component{}, Edges: []Edge{}, Runners: []Runner{}}
	if s := m.Submission; s != nil {
		v.Submission = &Submission{ID: s.ID, At: s.At, Settings: s.Settings, Workers: s.Workers, Tasks: s.Tasks, Loader: s.Loader}
	}
	f.judgeRunners()
	if m.Plan != nil {
		v.Finite = m.Plan.Finite()
		statuses := f.statuses
		for _, c := range m.Plan.Components {
			v.Components = append(v.Components, f.component(c, statuses[:c.Tasks]))
			statuses = statuses[c.Tasks:]
		}
		for _, e := range m.Plan.Edges {
			v.Edges = append(v.Edges, f.edge(e))
			v.Backlog += f.backlogs[e.Name]
		}
		v.HoldsTime, v.Progress = f.laggard(), f.progress()
	}
	for _, c := range v.Components {
		v.Tasks, v.Lag, v.DeadLetters = v.Tasks+len(c.Tasks), v.Lag+c.Lag, v.DeadLetters+c.Dead
		for _, t := range c.Tasks {
			if t.Phase == TaskRunning || t.Phase == TaskEnded {
				v.TasksRunning++
			}
			if r, ok := f.runners[t.Runner]; ok {
				r.Tasks++
				f.runners[t.Runner] = r
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(f.runners)) {
		if r := f.runners[id]; r.Live || r.Error != "" || r.Stale && r.Tasks > 0 {
			if v.Runners = append(v.Runners, r); r.Live {
				v.LiveRunners++
			}
		}
	}
	v.State = f.state(v)
	f.diagnose(v)
	return v
}

// judgeRunners marks the silent ones, and keeps only the errors that still stand.
func (f *facts) judgeRunners() {
	var latest time.Time
	for _, r := range f.runners {
		if r.Error == "" && r.Heard.After(latest) {
			latest = r.Heard
		}
	}
	for id, r := range f.runners {
		if r.Live && f.now.Sub(r.Heard) > host.Silence {
			r.Live, r.Stale = false, true
		}
		// Serving runners say for themselves, and others have gone on long after one that failed.
		if r.Submission != "" || f.meta.Submission != nil || f.meta.Killed != nil || f.meta.Over() || latest.Sub(r.Heard) > time.Minute {
			r.Error = ""
		}
		f.runners[id] = r
	}
	for _, p := range f.servers {
		if job := p.Jobs[f.names.Topology]; job.Error != "" && !job.Lacks && job.Submission == f.meta.Submission.ID {
			r := f.runners[p.Runner]
			r.ID, r.Heard, r.Error, r.Submission = p.Runner, p.Heard, job.Error, cmp.Or(r.Submission, job.Submission)
			f.runners[p.Runner] = r
		}
	}
}

func (f *facts) state(v *View) State {
	m, live := f.meta, v.LiveRunners > 0
	failing := func(t Task) bool { return t.Phase == TaskFailed }
	switch {
	case m.Move() != nil && m.Move().Until.IsZero():
		return Rescaling
	case m.Killed != nil && live:
		return Draining
	case !m.Finished.IsZero() && m.Reset == nil && m.Wanted() == nil:
		return Finished
	case m.Killed != nil:
		return Killed
	case !live && slices.ContainsFunc(v.Runners, func(r Runner) bool { return r.Error != "" }):
		return Failed
	case !live && m.Submission != nil:
		return Waiting
	case !live:
		return Stopped
	case slices.ContainsFunc(v.Components, func(c Component) bool { return slices.ContainsFunc(c.Tasks, failing) }):
		return Failing
	case m.Paused || m.At(host.Draining):
		return Paused
	case v.TasksRunning < v.Tasks:
		return Starting
	}
	return Running
}

// eventTime is zero for the ends of time, and for a time that JSON cannot hold.
func eventTime(millis int64) time.Time {
	if t := time.UnixMilli(millis).UTC(); millis != frame.MinTime && millis != frame.MaxTime && t.Year() >= 1 && t.Year() <= 9999 {
		return t
	}
	return time.Time{}
}

// Reads lists the topics that a component reads, and then its pattern.
func Reads(c *plan.Component) []string {
	switch {
	case c.Reads == nil:
		return nil
	case c.Reads.Pattern == "":
		return c.Reads.Names
	}
	return append(slices.Clone(c.Reads.Names), c.Reads.Pattern)
}

func (f *facts) component(c *plan.Component, statuses []engine.Status) Component {
	out := Component{Name: c.Name, Kind: string(c.Kind), Chained: c.Chained, Reads: Reads(c), Writes: c.Writes}
	busiest, working, slowest, furthest, latest := int64(0), 0, int64(frame.MaxTime), int64(frame.MinTime), int64(frame.MinTime)
	for _, s := range statuses {
		t := f.task(c, s)
		out.Tasks = append(out.Tasks, t)
		out.Totals = Totals{out.In + t.In, out.Out + t.Out, out.Dead + t.Dead, out.StateEntries + t.StateEntries, out.StateBytes + t.StateBytes, out.Lag + t.Lag}
		if busiest = max(busiest, t.In); c.Kind != plan.Source || len(t.Inputs) > 0 {
			working++
		}
		if k := s.Committed; k != nil && k.Started {
			if latest, furthest = max(latest, k.Latest), max(furthest, k.Mark.Watermark); k.Mark.State == frame.Active {
				slowest = min(slowest, k.Mark.Watermark)
			}
		}
	}
	if slowest == frame.MaxTime {
		slowest = furthest
	}
	if out.Latest = eventTime(latest); c.Timed {
		out.Watermark = eventTime(slowest)
	}
	if out.In > 0 {
		out.Skew = float64(busiest) * float64(working) / float64(out.In)
	}
	return out
}

func (f *facts) task(c *plan.Component, s engine.Status) Task {
	k, runner := cmp.Or(s.Committed, new(engine.Checkpoint)), f.runners[s.Runner]
	t := Task{Index: s.Task, Runner: s.Runner, Idle: k.Mark.State == frame.Idle,
		Totals: Totals{In: k.In, Out: k.Out, Dead: k.Dead, StateEntries: int64(k.StateEntries), StateBytes: int64(k.StateBytes)}}
	t.Delay, t.Commits, t.CommitSeconds = float64(s.Timing.Delay)/1000, s.Timing.Commits, float64(s.Timing.CommitTime)/1000
	if s.At != 0 {
		t.Changed = eventTime(s.At)
	}
	if c.Timed && k.Started {
		t.Watermark = eventTime(k.Mark.Watermark)
	}
	if s.Failure != nil {
		t.Failure = &Failure{Error: s.Failure.Error, Stack: s.Failure.Stack, Attempts: s.Failure.Attempts, Since: eventTime(s.Failure.Since)}
		if at := s.Failure.At; at != nil {
			t.Failure.At = &Position{at.Topic, at.Index, at.Offset, at.Step}
		}
	}
	gone := s.Phase == "" || s.Phase == engine.Released || !runner.Live && !runner.Stale
	switch {
	case gone && k.Ended:
		t.Phase, t.Runner = TaskEnded, ""
	case gone:
		t.Phase, t.Runner = TaskUnassigned, ""
	case runner.Stale:
		t.Phase = TaskStale
	case s.Failure != nil:
		t.Phase = TaskFailed
	case s.Phase == engine.Restoring:
		t.Phase, t.Restored = TaskRestoring, s.Restored
	case k.Ended:
		t.Phase = TaskEnded
	default:
		t.Phase = TaskRunning
	}
	if k.Started {
		f.inputs(c, k, &t)
	}
	return t
}

func (f *facts) inputs(c *plan.Component, k *engine.Checkpoint, t *Task) {
	for _, in := range k.Inputs {
		input, extents := Input{Topic: in.Name, Partition: in.Partition, Offset: in.Offset, End: in.Offset}, f.extents[c.Name]
		if c.Kind == plan.Bolt {
			input.Topic, extents = f.names.Edge(in.Name), f.extents[""]
		} else if in.Name == f.names.Replay(c.Name) {
			continue
		} else {
			input.Latest = eventTime(in.Latest)
		}
		at := log.Partition{Topic: input.Topic, Index: in.Partition}
		if i := slices.IndexFunc(extents, func(x log.Extent) bool { return x.Partition == at }); i >= 0 {
			input.End = max(extents[i].End, in.Offset)
		}
		if c.Reads != nil {
			if c.Reads.Bounded {
				input.End = max(in.Until, in.Offset)
			}
			t.Lag += input.End - input.Offset
		}
		t.Inputs = append(t.Inputs, input)
	}
}

func (f *facts) edge(e *plan.Edge) Edge {
	out := Edge{Name: e.Name, From: e.From, To: e.To, Stream: e.Stream, Grouping: string(e.Grouping), Feedback: e.Feedback,
		Topic: f.names.Edge(e.Name), Backlog: f.backlogs[e.Name], Full: f.backlogs[e.Name] > engine.DefaultLimits().Backlog}
	for _, s := range f.statuses {
		if s.Component == e.From && s.Committed != nil {
			sent := s.Committed.Output(e.Name)
			out.Tuples, out.Bytes = out.Tuples+sent.Total, out.Bytes+sent.Bytes
		}
	}
	return out
}

// progress is the mean over the tasks that have input. It is nil if one cannot tell.
func (f *facts) progress() *float64 {
	var sum, tasks float64
	for _, s := range f.statuses {
		c, k := f.meta.Plan.Component(s.Component), cmp.Or(s.Committed, new(engine.Checkpoint))
		var left int64
		for _, in := range k.Inputs {
			left += max(in.Until-in.Offset, 0)
		}
		switch {
		case c.Kind == plan.Bolt || k.Ended && k.In == 0:
			continue
		case k.Ended:
			sum++
		case !c.Finite || !k.Started:
			return nil
		case c.Reads != nil:
			sum += float64(k.In) / float64(max(k.In+left, 1))
		case s.Progress == nil:
			return nil
		default:
			sum += *s.Progress
		}
		tasks++
	}
	if tasks == 0 {
		return nil
	}
	return new(sum / tasks)
}

// laggard finds the active spout or source task with the lowest watermark, and its slowest partition.
func (f *facts) laggard() (l *Laggard) {
	slowest, ahead := int64(frame.MaxTime), int64(frame.MinTime)
	for _, s := range f.statuses {
		c, k := f.meta.Plan.Component(s.Component), s.Committed
		if c.Kind == plan.Bolt || !c.Timed || k == nil || !k.Started {
			continue
		}
		if k.Mark.State != frame.Active {
			continue
		}
		if ahead = max(ahead, k.Mark.Watermark); k.Mark.Watermark >= slowest {
			continue
		}
		slowest, l = k.Mark.Watermark, &Laggard{Component: c.Name, Task: s.Task, Watermark: eventTime(k.Mark.Watermark)}
		// A partition that is behind the task's watermark is idle, and not the cause.
		lowest := int64(frame.MaxTime)
		for _, in := range k.Inputs {
			if in.Latest >= slowest && in.Latest < lowest && in.Name != f.names.Replay(c.Name) {
				lowest, l.Topic, l.Partition = in.Latest, in.Name, in.Partition
			}
		}
	}
	if l != nil {
		l.Ahead = eventTime(ahead)
	}
	return l
}
