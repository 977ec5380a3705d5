package host

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/internal/clock"
)

// An Order is what an operator asks of a topology. It is stored in the meta topic, so runners that start later obey it too.
type Order struct {
	Submit *Submission `json:"submit,omitempty"`
	// Withdraw takes back the submission with that id, if it is the latest.
	Withdraw string `json:"withdraw,omitempty"`
	Pause    *bool  `json:"pause,omitempty"`
	Kill     *Kill  `json:"kill,omitempty"`
	// Start undoes a kill.
	Start bool `json:"start,omitempty"`

	// These concern one generation.
	Skip  *engine.Skip `json:"skip,omitempty"`
	Reset *time.Time   `json:"reset,omitempty"`
	Move  *Move        `json:"move,omitempty"`
	// GiveUp replaces the list of parts that the next upgrade may lose.
	GiveUp *[]string `json:"giveUp,omitempty"`
}

// A Submission asks serving runners to run a topology.
type Submission struct {
	ID       string            `json:"id"`
	At       time.Time         `json:"at"`
	Settings map[string]string `json:"settings,omitempty"`
	Workers  int               `json:"workers,omitempty"`
	Tasks    int               `json:"tasks,omitempty"`
	// Edition is that of its plan, if the submitter could build that.
	Edition string `json:"edition,omitempty"`
	// Redo is the finished generation that may be run again.
	Redo int `json:"redo,omitempty"`
	// Loader reads the Document of a topology that is not compiled in.
	Loader   string `json:"loader,omitempty"`
	Document []byte `json:"document,omitempty"`
}

func (s *Submission) redoes(m *Meta) bool { return s != nil && s.Redo == m.Generation }

// A Kill stops a topology once its edges are empty, or after Drain.
type Kill struct {
	Drain time.Duration `json:"drain"`
}

// Wishes are the orders that outlive a generation.
type Wishes struct {
	Submission *Submission
	Paused     bool
	Killed     *Kill

	before *Wishes // the latest submission
}

// Wanted returns the submission that serving runners should be running, if there is one.
func (m *Meta) Wanted() *Submission {
	if m.Admit(m.Submission.redoes(m)) != nil {
		return nil
	}
	return m.Submission
}

func (m *Meta) obey(o *Order, generation int) {
	switch {
	case o.Submit != nil:
		before := m.Wishes
		before.before = nil
		m.Submission, m.Killed, m.before = o.Submit, nil, &before
		m.Lineage.Submitted = o.Submit.Edition
	case o.Withdraw != "" && m.before != nil && m.Submission.ID == o.Withdraw:
		m.Wishes, m.Lineage.Submitted = *m.before, ""
	case o.Kill != nil:
		m.Wishes, m.move = Wishes{Killed: o.Kill}, nil
	case o.Start:
		m.Killed = nil
	case o.Move != nil && generation == m.Generation:
		m.advance(o.Move)
	case generation != m.Generation || m.Plan == nil:
	case o.Skip != nil:
		m.Skips = append(m.Skips, *o.Skip)
	case o.GiveUp != nil:
		m.Lineage.GivenUp = *o.GiveUp
	case o.Reset != nil:
		m.Reset = o.Reset
	}
	if o.Pause != nil {
		if m.Paused = *o.Pause; !m.Paused {
			m.move = nil
		}
	}
}

// Give stores an order for the generation in names.
func Give(ctx context.Context, cluster *kafka.Cluster, names plan.Names, o Order) error {
	return writeMeta(ctx, cluster, names, entry{Generation: names.Generation, Order: &o})
}

// OpenReplay makes a source's replay topic, and has the runners read it from now on.
func OpenReplay(ctx context.Context, cluster *kafka.Cluster, names plan.Names, source *plan.Component) error {
	topic := names.Replay(source.Name)
	found, err := ensure(ctx, cluster, kafka.Trimmed, plan.Topic{Name: topic, Partitions: source.Tasks})
	if err != nil {
		return err
	}
	return writeMeta(ctx, cluster, names, entry{Generation: names.Generation, Topics: map[string]string{topic: found[topic].ID}})
}

func (h *Host) adopt(m *Meta) {
	if old := h.latest.Swap(m); old != nil && old.Paused != m.Paused && m.Killed == nil {
		h.log.Info("the operator's orders have changed", "paused", m.Paused)
	}
	h.instruct()
	ring(h.ordered)
}

// instruct gives the tasks the latest orders, as they stand now.
func (h *Host) instruct() {
	h.instructing.Lock()
	defer h.instructing.Unlock()
	m := h.latest.Load()
	draining := m.Killed != nil || m.At(Draining) || h.movedIn(m)
	h.Board.SetOrders(&engine.Orders{Paused: m.Paused || draining, Draining: draining, Replaced: h.replacedIn(m), Skips: m.Skips})
}

var errKilled = errors.New("the topology was killed")

// obey passes orders on to the tasks, and stops the topology when it has been killed and has drained.
func (h *Host) obey(ctx context.Context, stop context.CancelCauseFunc) {
	endDrain := func() {}
	defer func() { endDrain() }()
	see := func(m *Meta) {
		if h.movedIn(m) {
			h.adopt(m)
			stop(ErrMoved)
			return
		}
		if m.Generation != h.names.Generation || m.Reset != nil {
			h.latest.Store(m)
			// If it has finished, the next generation is another run of the job.
			if !h.Board.Ended() {
				stop(failure{errors.New("the topology was reset, or started again, while this runner ran it")})
			}
			return
		}
		if h.adopt(m); h.replacedIn(m) {
			stop(engine.ErrOutdated)
		}
		if endDrain(); m.Killed != nil {
			var draining context.Context
			draining, endDrain = context.WithCancel(ctx)
			go h.drain(draining, m.Killed.Drain, stop)
		}
	}
	for see(h.meta); ; {
		err := FollowMeta(ctx, h.cluster, h.names, h.latest.Load(), see)
		if !clock.Sleep(ctx, time.Second) {
			return
		}
		h.log.Warn("cannot read the operator's orders", "error", err)
	}
}

// settle is how long the edges must stay empty to count as drained. It covers a commit and its report.
const settle = 1500 * time.Millisecond

func (h *Host) drain(ctx context.Context, limit time.Duration, stop context.CancelCauseFunc) {
	h.log.Info("killed: draining", "limit", limit)
	start, quiet := time.Now(), time.Now()
	for time.Since(quiet) < settle && time.Since(start) < limit {
		if !clock.Sleep(ctx, 50*time.Millisecond) {
			return
		}
		if slices.ContainsFunc(h.topology.Plan.Edges, func(e *plan.Edge) bool { return h.Board.Backlog(e) > 0 }) {
			quiet = time.Now()
		}
	}
	stop(errKilled)
}
