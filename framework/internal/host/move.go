package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/internal/clock"
)

// A move's invariants:
//   - Nothing is written to the old generation, so ending a move before it is done is all that undoing takes.
//   - Each halt claims a generation number of its own, so what an earlier attempt wrote, or still writes, is never read.
//   - An executor reads the meta topic after it is assigned tasks and before it takes them. So once a halt is stored and the
//     groups have been seen empty, the old generation commits nothing more.
//   - One record makes the new generation the present one, and only if nothing has ended the move since its halt.

// A Stage is how far a savepoint, a rescale or a restore has got.
type Stage string

// The stages. A savepoint drains and copies, a rescale drains and halts, and a restore begins at the halt.
const (
	Draining Stage = "draining" // spouts, sources and clocks are held
	Copying  Stage = "copying"  // it runs again, and nothing is trimmed
	Halted   Stage = "halted"   // no task runs, and the new generation is being written
	Done     Stage = "done"
	Undone   Stage = "undone"
)

// A Move is an order that takes one command's work to a stage. An order to drain or halt takes over from any other command.
type Move struct {
	ID    string `json:"id"`
	Stage Stage  `json:"stage"`
	// Revision is that of the plan that the command has read.
	Revision int `json:"revision,omitempty"`
	// Until is set for a savepoint, which must not hold a topology for good if its command dies.
	Until time.Time `json:"until,omitzero"`
	// With a halt: the new generation's plan and, for a restore, the task counts and the ranks of versions in its savepoint.
	Plan     *plan.Plan     `json:"plan,omitempty"`
	Counts   map[string]int `json:"counts,omitempty"`
	Editions []string       `json:"editions,omitempty"`
	// Topics, once it is done, has the ids of the new generation's.
	Topics map[string]string `json:"topics,omitempty"`
}

// Moves is what a topology's moves add up to.
type Moves struct {
	move *Move
	// Claimed is the generation that the latest halt was for.
	Claimed int
	// Since is the first of the generations that the present one goes on from.
	Since int
	// Former has the plans of the generations that were moved from, or claimed and never run, and that of the last run.
	// Their topics may still exist.
	Former map[int]*plan.Plan
	// Counts lists the task counts that each component has had since Since, by its stored name.
	Counts map[string][]int
}

// Move returns the order of the move that is under way, or nil.
func (m *Meta) Move() *Move {
	if m.move == nil || !m.move.Until.IsZero() && time.Now().After(m.move.Until) {
		return nil
	}
	return m.move
}

// At reports whether a move is under way and at a stage.
func (m *Meta) At(stage Stage) bool {
	move := m.Move()
	return move != nil && move.Stage == stage
}

// Next is the number that a new generation gets.
func (m *Meta) Next() int { return max(m.Generation, m.Claimed) + 1 }

// Owns reports whether a generation is the present one, or one that it goes on from.
func (m *Meta) Owns(generation int) bool { return generation >= m.Since && generation <= m.Generation }

// Owns is Meta.Owns for the generation that was deployed.
func (h *Host) Owns(generation int) bool { return h.meta.Owns(generation) }

// advance takes in an order for the present generation. It reads no clock, so that every reader agrees.
func (m *Meta) advance(o *Move) {
	ours := m.move != nil && m.move.ID == o.ID
	rescaling := m.move != nil && m.move.Until.IsZero()
	switch {
	case o.Revision != m.Lineage.Revision:
	case o.Stage == Draining && !m.Over() && (o.Until.IsZero() || !rescaling), o.Stage == Copying && ours:
		m.move = o
	case o.Stage == Halted && o.Plan != nil && (o.Counts == nil) == (m.Plan != nil && !m.Over()):
		m.move, m.Claimed = o, m.Next()
		m.Former = with(m.Former, m.Claimed, o.Plan)
	case o.Stage == Undone && ours:
		m.move = nil
	case o.Stage == Done && ours && m.move.Stage == Halted:
		m.arrive(o)
	}
}

func (m *Meta) arrive(o *Move) {
	halt, moves := m.move, Moves{Claimed: m.Claimed, Since: m.Since, Former: with(m.Former, m.Generation, m.Plan), Counts: m.Counts}
	counts, upgrades := halt.Counts, Upgrades{Lineage: plan.Lineage{Editions: halt.Editions}, Retired: m.Retired}
	if counts == nil {
		counts, upgrades.Lineage = m.Plan.Counts(), m.Lineage.Rescaled()
	} else {
		moves.Since, moves.Counts = m.Claimed, nil
	}
	for _, c := range halt.Plan.Components {
		if n, name := counts[c.Name], c.StoredName(); n > 0 {
			moves.Counts = with(moves.Counts, name, append(slices.Clone(moves.Counts[name]), n))
		}
	}
	*m = Meta{Generation: m.Claimed, Deployment: o.ID, Plan: halt.Plan, Topics: map[string]string{}, Schemas: m.Schemas, Wishes: m.Wishes,
		Upgrades: upgrades, Moves: moves}
	maps.Copy(m.Topics, o.Topics)
}

// with leaves its argument as it is, since clones of a Meta share it.
func with[K comparable, V any](old map[K]V, key K, value V) map[K]V {
	next := map[K]V{}
	maps.Copy(next, old)
	next[key] = value
	return next
}

// Fit returns a plan with the stored task count wherever it has one that a move has replaced. So a runner that is started
// with its old flags joins in, while a count that the component never had is still a conflict.
func (m *Meta) Fit(p *plan.Plan) *plan.Plan {
	counts := plan.Counts{Of: map[string]int{}}
	for _, c := range p.Components {
		if name := c.StoredName(); slices.Contains(m.Counts[name], c.Tasks) && !m.Over() && m.Plan.StoredAs(name) != nil {
			counts.Of[c.Name] = m.Plan.StoredAs(name).Tasks
		}
	}
	if fitted, err := p.Resized(counts); err == nil && !maps.Equal(fitted.Counts(), p.Counts()) {
		return fitted
	}
	return p // if a new forward edge ties different counts, the conflict says so
}

// fit gives the host's topology the task counts that Fit does, and returns its plan.
func (h *Host) fit(m *Meta) *plan.Plan {
	if p := m.Fit(h.topology.Plan); p != h.topology.Plan {
		h.log.Info("taking the stored task counts, which only the rescale command changes", "tasks", p.Counts())
		h.topology, h.Board = h.topology.With(p), engine.NewBoard(p, h.options.Runner)
	}
	return h.topology.Plan
}

// MakeGeneration makes the topics of a generation that has been claimed, and returns their ids.
func MakeGeneration(ctx context.Context, cluster *kafka.Cluster, names plan.Names, p *plan.Plan) (map[string]string, error) {
	found, err := ensureGeneration(ctx, cluster, p.Topics(names))
	ids := map[string]string{}
	for name, info := range found {
		ids[name] = info.ID
	}
	return ids, err
}

// Leftovers returns the topics and groups that may remain of the former generations that chosen accepts.
func (m *Meta) Leftovers(names plan.Names, chosen func(generation int) bool) (topics, groups []string) {
	for generation, p := range m.Former {
		if names.Generation = generation; p != nil && generation != m.Generation && chosen(generation) {
			topics, groups = append(topics, ownTopics(p, names)...), append(groups, p.Groups(names.For(p))...)
		}
	}
	return topics, groups
}

// Sweep deletes what remains of the attempts that were given up, and with earlier also of the generations before the present one.
func (m *Meta) Sweep(ctx context.Context, cluster *kafka.Cluster, names plan.Names, earlier bool) error {
	topics, groups := m.Leftovers(names, func(generation int) bool {
		return (earlier || generation > m.Generation) && (generation != m.Claimed || !m.At(Halted))
	})
	if len(topics) == 0 {
		return nil
	}
	found, err := cluster.Topics(ctx, topics...)
	if err != nil || len(found) == 0 {
		return err
	}
	return errors.Join(cluster.DeleteGroups(ctx, groups...), cluster.Delete(ctx, slices.Collect(maps.Keys(found))...))
}

// sweep removes the former generations once every task of this one runs.
func (h *Host) sweep(ctx context.Context) {
	for len(h.meta.Former) > 0 && clock.Sleep(ctx, time.Second) {
		if !h.Board.Ready() {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, chorePatience)
		defer cancel()
		if err := h.meta.Sweep(attempt, h.cluster, h.names, true); err != nil && ctx.Err() == nil {
			h.log.Warn("the topics of a former generation could not be deleted", "error", err)
		}
		return
	}
}

// ErrMoved asks Run's caller to deploy the same topology again, because a rescale has finished or has been undone.
var ErrMoved = errors.New("the topology is being rescaled")

// movedIn reports whether this runner's generation has been halted, or moved from.
func (h *Host) movedIn(m *Meta) bool {
	return m.Owns(h.names.Generation) && (m.Generation != h.names.Generation || m.At(Halted) && !m.Over())
}

// admit is asked by an executor before it takes tasks, and reads the very latest that is stored.
func (h *Host) admit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, chorePatience)
	defer cancel()
	m := h.latest.Load()
	spans, err := h.cluster.Spans(ctx, h.names.Meta())
	if err == nil && spans[0].To != m.read {
		m, err = ReadMeta(ctx, h.cluster, h.names)
	}
	if err != nil {
		return fmt.Errorf("read the operator's orders: %w", err)
	} else if h.movedIn(m) {
		return ErrMoved
	}
	return nil
}

// awaitMove waits out a move if that is what has stopped the tasks, and reports whether the runner is to go on after it.
func (h *Host) awaitMove(ctx context.Context, cause error) bool {
	// A runner that is slow to hear of a move may first find its topics gone.
	if _, failed := errors.AsType[failure](cause); !errors.Is(cause, ErrMoved) && (!failed || !errors.Is(h.admit(ctx), ErrMoved)) {
		return false
	}
	h.log.Info("waiting for a rescale")
	for clock.Sleep(ctx, 50*time.Millisecond) {
		if m := h.latest.Load(); m.Generation != h.names.Generation || !m.At(Halted) {
			return true
		}
	}
	return false
}
