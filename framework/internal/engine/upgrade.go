package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// ErrOutdated is why a task does not run here once another plan has taken effect.
var ErrOutdated = Mark(errors.New("another version of the topology has taken over"), Wait)

// catchUp brings a task's state under this runner's plan, before its operators open. Once a task has committed under a
// revision, no runner of an earlier one opens it, however late that runner hears of the upgrade.
func (t *Task) catchUp() error {
	env := t.exec.env
	if t.from.Revision == env.Lineage.Revision {
		return nil
	}
	if t.from.Revision > env.Lineage.Revision {
		return ErrOutdated
	}
	for _, table := range t.store.Orphans() {
		if env.Lineage.Wiped(t.exec.def.Component, table, t.from.Revision) {
			t.store.Drop(table)
		}
	}
	t.moved = true
	return nil
}

// keepsFields guards the types that no two plans could compare: that of state which this plan lacks, where nothing tells
// older code from code that drops a field on purpose, and after going back, one that no rehearsal ever saw.
func (op *Op) keepsFields(table, stored, schema string) error {
	if stored == "" || stored == schema {
		return nil
	}
	env, c := op.Env(), op.task.exec.def.Component
	advice := "allow Node.Rehearse"
	if slices.ContainsFunc(c.States, func(s plan.State) bool { return s.Name == table }) {
		part, agreed := env.Lineage.Forgoes(c, table)
		if agreed || !env.Lineage.WentBack || env.Plan.Knows(c, table, stored) {
			return nil
		}
		advice = fmt.Sprintf("give-up %s %s", env.Plan.Name, part)
	} else if back, _ := env.Plan.Revived(c, table, stored, schema); len(back) > 0 {
		return fmt.Errorf("state %q has fields that an earlier version dropped, and that would get their old values back (%s): "+
			"give them other names or, to take those values on purpose, %s", table, strings.Join(back, ", "), advice)
	}
	if lost := plan.LostFields(stored, schema); len(lost) > 0 {
		return fmt.Errorf("state %q has fields that this code would strip (%s): run the newer code or, to drop them on purpose, %s",
			table, strings.Join(lost, ", "), advice)
	}
	return nil
}

// Upgraded reports whether every task has committed under a revision.
func (b *Board) Upgraded(revision int) bool {
	return b.every(anyComponent, func(s *Status) bool { return s.checkpoint().Revision == revision })
}

// A rehearsal is what one operator's constructor opens and drops.
type rehearsal struct {
	states  []plan.State
	dropped []string
}

func (r *rehearsal) open(name, kind, schema string) {
	if r != nil {
		r.states = append(r.states, plan.State{Name: name, Kind: kind, Schema: schema})
	}
}

func (r *rehearsal) drop(name string) {
	if r != nil {
		r.dropped = append(r.dropped, name)
	}
}

// rehearsalPatience is how long a constructor that ignores its context can hold up a start.
const rehearsalPatience = 10 * time.Second

// Rehearse records in the plan which states the code opens. It calls the constructors that allow it, as task 0 with no
// state and a context that has ended, and then their cleanups. One that fails is left for its tasks to check.
func (t *Topology) Rehearse() {
	env := &Env{Topology: t, Names: plan.Names{Topology: t.Plan.Name}, Board: NewBoard(t.Plan, ""), Log: slog.New(slog.DiscardHandler),
		Now: time.Now, Limits: DefaultLimits()}
	for _, def := range t.Components {
		def.States, def.Dropped, def.Unrehearsed = nil, nil, nil
		for i, operator := range def.Operators {
			op, done := standIn(env, def, i), make(chan error, 1)
			prefix := op.stateName("")
			go func() { done <- op.rehearse(operator.Rehearse) }()
			select {
			case err := <-done:
				if err == nil {
					def.States, def.Dropped = append(def.States, op.rehearsal.states...), append(def.Dropped, op.rehearsal.dropped...)
					continue
				}
			case <-time.After(rehearsalPatience):
			}
			def.Unrehearsed = append(def.Unrehearsed, prefix)
		}
		slices.SortFunc(def.States, func(a, b plan.State) int { return strings.Compare(a.Name, b.Name) })
		slices.Sort(def.Dropped)
	}
}

// standIn returns an operator of a task that will never run or commit.
func standIn(env *Env, def *Component, index int) *Op {
	e := NewExecutor(env, def, nil)
	t := &Task{exec: e, slot: &slot{exec: e}, store: store.New(0), from: noCheckpoint}
	t.ctx, t.end = context.WithCancel(context.Background())
	t.end()
	t.begin(frame.MinTime)
	op := newOp(t, def.Operators[index])
	if op.rehearsal = new(rehearsal); index > 0 {
		op.parent = newOp(t, def.Operators[0])
	}
	return op
}

func (op *Op) rehearse(construct func(*Op) error) error {
	if construct == nil {
		return errors.ErrUnsupported
	}
	defer func() { runAll(op.Env().Log, op.cleanups) }()
	return errors.Join(protect(func() error { return construct(op) }), op.fx.err)
}
