package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
)

// Saved describes a savepoint.
type Saved struct {
	Topology string    `json:"topology"`
	Folder   string    `json:"folder"`
	Taken    time.Time `json:"taken"`
	Entries  int64     `json:"entries"`
	Bytes    int64     `json:"bytes"`
}

func saved(dir string, f *savepoint.Folder) *Saved {
	entries, bytes := f.Size()
	return &Saved{f.Plan.Name, dir, f.Taken, entries, bytes}
}

func manifestOf(m *host.Meta, taken time.Time) savepoint.Manifest {
	return savepoint.Manifest{Taken: taken, Generation: m.Generation, Plan: m.Plan, Editions: m.Lineage.Rescaled().Editions}
}

// Moved is the outcome of a rescale or a restore.
type Moved struct {
	Topology   string `json:"topology"`
	Generation int    `json:"generation"`
	// Before and Tasks are the task counts, by component.
	Before map[string]int `json:"before"`
	Tasks  map[string]int `json:"tasks"`
	// Running is set if runners have started every task.
	Running   bool   `json:"running"`
	Savepoint *Saved `json:"savepoint,omitempty"`
}

// Savepoint writes a consistent copy of a topology's state and positions to a new folder. The topology is held until it
// has drained, and runs again while it is copied.
func (c *Client) Savepoint(ctx context.Context, topology, dir string, o MoveOptions) (_ *Saved, err error) {
	if err := savepoint.Vacant(dir); err != nil {
		return nil, err
	}
	m, names, err := c.deployed(ctx, topology)
	switch {
	case err != nil:
		return nil, err
	case m.Reset != nil:
		return nil, refuse("topology %s was reset, and has no state", topology)
	case m.Move() != nil && m.Move().Until.IsZero():
		return nil, underWay(topology)
	}
	v := c.newMover(m, names, o)
	defer func() { err = errors.Join(err, v.end(ctx)) }()
	logs, err := v.drain(ctx, drainLease)
	taken := time.Now()
	if err == nil && !m.Over() {
		_, err = v.advance(ctx, host.Move{Stage: host.Copying, Until: taken.Add(copyLease).UTC()})
	}
	if err != nil {
		return nil, err
	}
	v.Progress("writing " + dir)
	folder, err := savepoint.Write(dir, logs.Lend, manifestOf(m, taken))
	if err != nil {
		return nil, err
	}
	return saved(dir, folder), nil
}

func underWay(topology string) error {
	return refuse("a rescale or a restore of topology %s is under way: let it finish, run it again if it has died, or undo it with resume", topology)
}

// Rescale moves a topology to a new generation with other task counts, by way of a savepoint in dir unless that is empty.
// It takes over from a rescale that is under way, and undoes one if the counts are the present ones.
func (c *Client) Rescale(ctx context.Context, topology string, counts plan.Counts, dir string, o MoveOptions) (*Moved, error) {
	m, names, err := c.deployed(ctx, topology)
	if err != nil {
		return nil, err
	}
	v := c.newMover(m, names, o)
	f, view, err := v.look(ctx)
	if err != nil {
		return nil, err
	}
	next, err := rescaled(m, view, counts)
	if err == nil {
		err = savepoint.Check(m.Plan, next, savepoint.Reported(f.statuses))
	}
	if err == nil && dir != "" {
		err = savepoint.Vacant(dir)
	}
	if err != nil {
		return nil, refuse("%w", err)
	}
	moved := &Moved{Topology: topology, Before: m.Plan.Counts(), Tasks: next.Counts()}
	if !maps.Equal(moved.Before, moved.Tasks) {
		moved.Savepoint, err = v.rescale(ctx, next, dir)
		err = errors.Join(err, v.end(ctx))
	} else if move := m.Move(); move != nil && move.Until.IsZero() {
		v.id = move.ID
		err = v.end(ctx)
	}
	if err != nil {
		return nil, err
	}
	return moved, v.settle(ctx, moved, view.LiveRunners > 0 || m.Wanted() != nil && len(f.servers) > 0)
}

func rescaled(m *host.Meta, view *View, counts plan.Counts) (*plan.Plan, error) {
	switch {
	case m.Over():
		return nil, fmt.Errorf("topology %s has ended or was reset, so it may have any task counts when it next runs", view.Name)
	case slices.ContainsFunc(view.Runners, func(r Runner) bool { return r.Live && r.Standby }):
		return nil, fmt.Errorf("runners with an older version of topology %s stand by: finish the upgrade first", view.Name)
	}
	return resized(m.Plan, counts)
}

func resized(p *plan.Plan, counts plan.Counts) (*plan.Plan, error) {
	if counts.Default != 0 && !slices.ContainsFunc(p.Components, func(c *plan.Component) bool { return c.ByDefault }) {
		return nil, fmt.Errorf("each component of %s sets its own task count, so name them: --tasks %s=%d", p.Name, p.Components[len(p.Components)-1].Name, counts.Default)
	}
	return p.Resized(counts)
}

// rescale goes back to draining if a tuple has slipped onto an edge before the runners stopped.
func (v *mover) rescale(ctx context.Context, next *plan.Plan, dir string) (kept *Saved, err error) {
	drained := v.from.At(host.Halted) // by a command that has died
	err = v.poll(ctx, func() error {
		if !drained {
			if _, err := v.drain(ctx, 0); err != nil {
				return err
			}
		}
		drained = false
		v.Progress("stopping the tasks")
		halted, err := v.advance(ctx, host.Move{Stage: host.Halted, Plan: next})
		if err != nil {
			return err
		}
		logs, err := v.lastCut(ctx)
		if err != nil {
			return err
		}
		from := logs.Lend
		if dir != "" {
			v.Progress("writing " + dir)
			folder, err := savepoint.Write(dir, from, manifestOf(v.from, time.Now()))
			if err != nil {
				return err
			}
			from, kept = folder.Lend, saved(dir, folder)
		}
		return v.arrive(ctx, halted, from, v.from.Plan)
	})
	return kept, err
}

// lastCut waits until a halted generation can commit nothing more.
func (v *mover) lastCut(ctx context.Context) (logs savepoint.Changelogs, err error) {
	var verdict error
	err = v.poll(ctx, func() error {
		f, _, err := v.look(ctx)
		if err == nil {
			err = v.holds(f.meta)
		}
		if err == nil {
			err = v.deserted(ctx)
		}
		if err != nil {
			return err
		}
		if logs, verdict = v.cut(ctx, f.statuses, true); errors.Is(verdict, errBusy) {
			return verdict
		}
		return nil
	})
	if err != nil {
		return logs, err
	}
	return logs, verdict
}

// settle fills in the generation. With runners, it waits for every task, and then deletes the former generations.
func (v *mover) settle(ctx context.Context, moved *Moved, runners bool) error {
	m, names, err := v.meta(ctx, moved.Topology)
	if err != nil {
		return err
	}
	if moved.Generation = m.Generation; !runners || m.Killed != nil {
		return nil
	}
	v.Progress(fmt.Sprintf("starting generation %d", m.Generation))
	ctx, cancel := context.WithTimeoutCause(ctx, v.Timeout, fmt.Errorf("its tasks have not all started after %s", v.Timeout))
	defer cancel()
	if _, err := v.Await(ctx, moved.Topology, func(view *View) (bool, error) {
		if view.State == Failed || view.State == Killed {
			return false, view.Trouble()
		}
		return view.Generation >= m.Generation && (view.State == Finished || view.TasksRunning == view.Tasks), nil
	}); err != nil {
		return fmt.Errorf("generation %d of %s has the new task counts and all the state, but %w", m.Generation, moved.Topology, err)
	}
	moved.Running = true
	return m.Sweep(ctx, v.cluster, names, true)
}

// Restore gives a topology that has no state that of a savepoint. It goes on from there when it is run or submitted.
func (c *Client) Restore(ctx context.Context, dir, topology string, counts plan.Counts, o MoveOptions) (*Moved, error) {
	if err := plan.CheckName("topology", topology); err != nil {
		return nil, err
	}
	folder, err := savepoint.Open(dir)
	if err != nil {
		return nil, err
	}
	next, err := resized(folder.Plan, counts)
	if err != nil {
		return nil, refuse("%w", err)
	}
	next.Name = topology
	names := plan.Names{Prefix: c.prefix, Topology: topology}
	opening, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	m, err := host.OpenMeta(opening, c.cluster, names)
	if err != nil {
		return nil, err
	}
	if names.Generation = m.Generation; m.Plan != nil && !m.Over() {
		return nil, refuse("topology %s has state of its own: restore under another name, or kill and reset it first", topology)
	}
	v := c.newMover(m, names, o)
	moved := &Moved{Topology: topology, Before: folder.Plan.Counts(), Tasks: next.Counts(), Savepoint: saved(dir, folder)}
	halted, err := v.advance(ctx, host.Move{Stage: host.Halted, Plan: next, Counts: moved.Before, Editions: folder.Editions})
	if err == nil {
		err = v.arrive(ctx, halted, folder.Lend, folder.Plan)
	}
	if err = errors.Join(err, v.end(ctx)); err != nil {
		return nil, err
	}
	if moved.Generation = halted.Claimed; m.Submission != nil {
		return moved, host.Ring(ctx, c.cluster, names)
	}
	return moved, nil
}
