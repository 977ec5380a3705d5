package engine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Phase is where a task is in its life.
type Phase string

// The phases. A task that was never reported has none.
const (
	Restoring Phase = "restoring"
	Running   Phase = "running"
	Failed    Phase = "failed" // it waits to be tried again
	Released  Phase = "released"
)

// A Status is one task's report to the rest of the cluster.
type Status struct {
	Component string `json:"component"`
	Task      int    `json:"task"`
	Runner    string `json:"runner"`
	// Stored is the name of the component's changelog, whose offsets the epoch and the checkpoint hold. Empty means Component.
	Stored string `json:"stored,omitempty"`
	// Epoch rises with each restore and Seq with each report, so that the newest wins.
	Epoch int64 `json:"epoch"`
	Seq   int64 `json:"seq"`
	Phase Phase `json:"phase"`
	At    int64 `json:"at"` // milliseconds since 1970
	// Restored is the share of its changelog that a restoring task has read.
	Restored float64 `json:"restored,omitempty"`
	// Progress is the share of its input that a finite spout says it has read.
	Progress *float64 `json:"progress,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
	// Committed is the last durable checkpoint; nil until one is known.
	Committed *Checkpoint `json:"committed,omitempty"`
	Timing    Timing      `json:"timing,omitzero"`
	// Landed is the changelog offset of the latest commit that is known.
	Landed int64 `json:"landed,omitempty"`
}

// A Board is one runner's view of every task of a topology. Its own tasks write to it, and so do the status records of
// other runners. What it holds has committed, so an old view can delay a decision and never make it wrong.
type Board struct {
	// SurveyWanted has a value when a source's task waits for a new layout.
	SurveyWanted chan struct{}

	plan   *plan.Plan
	runner string
	orders

	mu       sync.Mutex
	tasks    map[string][]Status
	paces    map[string][]frame.Mark
	layouts  map[string]*log.Layout
	backlogs map[string]int64 // by edge; emptied by each change
	watchers []chan struct{}
}

// NewBoard returns the named runner's board, knowing nothing yet.
func NewBoard(p *plan.Plan, runner string) *Board {
	b := &Board{plan: p, runner: runner, tasks: map[string][]Status{}, paces: map[string][]frame.Mark{},
		layouts: map[string]*log.Layout{}, backlogs: map[string]int64{}, SurveyWanted: make(chan struct{}, 1)}
	for _, c := range p.Components {
		for task := range c.Tasks {
			b.tasks[c.Name] = append(b.tasks[c.Name], Status{Component: c.Name, Task: task, Epoch: -1})
			b.paces[c.Name] = append(b.paces[c.Name], startMark)
		}
	}
	return b
}

// Post records a status, unless a newer one is there.
func (b *Board) Post(s Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	tasks := b.tasks[s.Component]
	if s.Task < 0 || s.Task >= len(tasks) || cmp.Or(s.Stored, s.Component) != b.plan.Stored(s.Component) {
		return // from a runner with another plan
	}
	old := &tasks[s.Task]
	old.Landed = max(old.Landed, s.Landed) // an owner's last report can come after its successor's first
	if cmp.Or(cmp.Compare(s.Epoch, old.Epoch), cmp.Compare(s.Seq, old.Seq)) <= 0 {
		return
	}
	s.Committed, s.Landed = cmp.Or(s.Committed, old.Committed), old.Landed
	*old = s
	if s.Runner != b.runner && s.Committed != nil {
		b.paces[s.Component][s.Task] = s.Committed.Mark
	}
	clear(b.backlogs)
	for _, w := range b.watchers {
		select {
		case w <- struct{}{}:
		default:
		}
	}
}

// Watch returns a channel that has a value whenever the board has changed since it was last read.
func (b *Board) Watch() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers = append(b.watchers, make(chan struct{}, 1))
	return b.watchers[len(b.watchers)-1]
}

// Statuses returns every task's, in the plan's order.
func (b *Board) Statuses() []Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []Status
	for _, c := range b.plan.Components {
		all = append(all, b.tasks[c.Name]...)
	}
	return all
}

// SetLayout records the latest survey of a source's partitions. Where a first start begins and ends stays as the first
// survey found it, however long the tasks take to open.
func (b *Board) SetLayout(component string, layout *log.Layout) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, known := b.layouts[component], map[log.Partition]log.Extent{}
	if old != nil {
		layout.NoFirst = old.NoFirst
		for _, x := range old.Extents {
			known[x.Partition] = x
		}
	}
	for i := range layout.Extents {
		x := &layout.Extents[i]
		if x.Until = x.End; old == nil {
			continue
		}
		x.First = x.Start // of a new partition, and of one that is read from its beginning, which retention moves
		if was, ok := known[x.Partition]; ok && was.TopicID == x.TopicID {
			if x.Until = was.Until; was.First != was.Start {
				x.First = was.First
			}
		}
	}
	b.layouts[component] = layout
}

// Layout returns the latest survey of a source's partitions, or nil.
func (b *Board) Layout(component string) *log.Layout {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.layouts[component]
}

// surveyedSince reports whether a source's layout is no older than a time. An older one may lack partitions that a task's
// last owner read, or show a topic that has been replaced since.
func (b *Board) surveyedSince(component string, at int64) bool {
	layout := b.Layout(component)
	return layout != nil && layout.At.UnixMilli() >= at
}

func (b *Board) wantSurvey() {
	select {
	case b.SurveyWanted <- struct{}{}:
	default:
	}
}

// every reports whether all tasks of the chosen components pass a test.
func (b *Board) every(chosen func(*plan.Component) bool, test func(*Status) bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.plan.Components {
		for i := 0; i < c.Tasks && chosen(c); i++ {
			if !test(&b.tasks[c.Name][i]) {
				return false
			}
		}
	}
	return true
}

func anyComponent(*plan.Component) bool { return true }

// Ended reports whether every task has committed its end.
func (b *Board) Ended() bool {
	return b.every(anyComponent, func(s *Status) bool { return s.Committed != nil && s.Committed.Ended })
}

// Started reports whether every task of a component has committed a checkpoint.
func (b *Board) Started(component string) bool {
	return b.every(func(c *plan.Component) bool { return c.Name == component }, func(s *Status) bool { return s.checkpoint().Started })
}

// Ready reports whether every task is running.
func (b *Board) Ready() bool {
	return b.every(anyComponent, func(s *Status) bool { return s.Phase == Running && s.Failure == nil })
}

// finite reports whether every spout and source has ended or is known to.
func (b *Board) finite() bool {
	return b.every(func(c *plan.Component) bool { return c.Kind != plan.Bolt && !c.Finite },
		func(s *Status) bool { return s.Committed != nil && s.Committed.Ended })
}

// Backlog is the number of bytes on an edge that are committed and not yet read.
func (b *Board) Backlog(e *plan.Edge) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if backlog, ok := b.backlogs[e.Name]; ok {
		return backlog
	}
	var sent, read int64
	for _, s := range b.tasks[e.From] {
		sent += s.checkpoint().Output(e.Name).Bytes
	}
	for i, s := range b.tasks[e.To] {
		switch bytes := s.checkpoint().Input(e.Name).Bytes; {
		case !e.Shared():
			read += bytes
		case i == 0 || bytes < read:
			read = bytes
		}
	}
	b.backlogs[e.Name] = max(sent-read, 0)
	return b.backlogs[e.Name]
}

var noCheckpoint = new(Checkpoint)

func (s *Status) checkpoint() *Checkpoint { return cmp.Or(s.Committed, noCheckpoint) }

// Trimmable returns, for each partition of the edges and changelogs, the offset before which no task will ever read again.
func (b *Board) Trimmable(n plan.Names) map[log.Partition]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := map[log.Partition]int64{}
	for _, c := range b.plan.Components {
		for _, s := range b.tasks[c.Name] {
			before[log.Partition{Topic: n.Changelog(c.Name), Index: int32(s.Task)}] = s.checkpoint().LogFrom
			for _, e := range b.plan.Inputs(c.Name) {
				p, offset := edgePartition(n, e, s.Task), s.checkpoint().Input(e.Name).Offset
				if lowest, ok := before[p]; !ok || offset < lowest {
					before[p] = offset
				}
			}
		}
	}
	return before
}

// logged returns the offset from which a task's changelog was last said to be needed, and that of its last known commit.
func (b *Board) logged(component string, task int) (from, last int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.tasks[component][task]
	return s.checkpoint().LogFrom, s.Landed
}

func edgePartition(n plan.Names, e *plan.Edge, task int) log.Partition {
	if e.Shared() {
		task = 0
	}
	return log.Partition{Topic: n.Edge(e.Name), Index: int32(task)}
}

// loopDone reports whether a loop has run dry: each task was passive when it last committed, and had then read all that the
// others' commits say was sent to it. The first task to stir after its commit would have needed a tuple that breaks this sum.
func (b *Board) loopDone(loop map[string]bool) bool {
	return b.every(func(c *plan.Component) bool { return loop[c.Name] }, func(s *Status) bool {
		for _, e := range b.plan.Inputs(s.Component) {
			if !loop[e.From] {
				continue
			}
			unread, partition := -s.checkpoint().Input(e.Name).Tuples, int(edgePartition(plan.Names{}, e, s.Task).Index)
			for _, sender := range b.tasks[e.From] {
				if sent := sender.checkpoint().Output(e.Name).Tuples; partition < len(sent) {
					unread += sent[partition]
				}
			}
			if unread != 0 {
				return false
			}
		}
		return s.checkpoint().Passive
	})
}

// local lists a component's tasks that this runner holds.
func (b *Board) local(component string, dst []int) []int {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.tasks[component] {
		if s.Runner == b.runner && s.Phase == Running {
			dst = append(dst, s.Task)
		}
	}
	return dst
}

// pace records how far a source task has read in event time, and returns the lowest watermark of the active tasks of its peers.
func (b *Board) pace(component string, task int, mark frame.Mark, peers []string) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paces[component][task] = mark
	slowest := int64(frame.MaxTime)
	for _, peer := range peers {
		for m := range slices.Values(b.paces[peer]) {
			if m.State == frame.Active {
				slowest = min(slowest, m.Watermark)
			}
		}
	}
	return slowest
}
