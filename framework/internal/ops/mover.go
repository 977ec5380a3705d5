package ops

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/disk"
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// MoveOptions are common to savepoints, rescales and restores.
type MoveOptions struct {
	// Timeout bounds each wait for the runners: to drain, to stop and to start again. The default is DefaultMoveTimeout.
	Timeout time.Duration
	// Progress, if it is set, is told what is being done.
	Progress func(doing string)
}

// DefaultMoveTimeout is how long runners get for each step of a move.
const DefaultMoveTimeout = 5 * time.Minute

const (
	// moveMemory is how much of one task's state a command holds before the rest goes to a temporary folder.
	moveMemory = 256 << 20
	// A savepoint renews its hold on the spouts, which lapses this long after its command dies. Its hold on trimming is not renewed.
	drainLease, copyLease = 30 * time.Second, time.Hour
)

// A mover is one command's work on one generation.
type mover struct {
	*Client
	MoveOptions
	id      string
	from    *host.Meta
	names   plan.Names
	scratch string
	budget  *store.Budget
}

func (c *Client) newMover(m *host.Meta, names plan.Names, o MoveOptions) *mover {
	v := &mover{Client: c, MoveOptions: o, id: rand.Text(), from: m, names: names.For(m.Plan)}
	if v.Timeout <= 0 {
		v.Timeout = DefaultMoveTimeout
	}
	if v.Progress == nil {
		v.Progress = func(string) {}
	}
	v.scratch = filepath.Join(os.TempDir(), "freshet-move-"+v.id)
	v.budget, _ = disk.NewBudget(v.scratch, moveMemory, slog.New(slog.DiscardHandler))
	return v
}

// tell stores an order, and returns what is stored after it.
func (v *mover) tell(ctx context.Context, move host.Move) (*host.Meta, error) {
	move.ID, move.Revision = v.id, v.from.Lineage.Revision
	if err := v.give(ctx, v.names, host.Order{Move: &move}); err != nil {
		return nil, err
	}
	m, _, err := v.meta(ctx, v.names.Topology)
	return m, err
}

// advance is tell for an order that must take effect.
func (v *mover) advance(ctx context.Context, move host.Move) (*host.Meta, error) {
	m, err := v.tell(ctx, move)
	if err == nil {
		err = v.holds(m)
	}
	return m, err
}

func (v *mover) holds(m *host.Meta) error {
	switch move := m.Move(); {
	case move != nil && move.ID == v.id:
		return nil
	case move != nil || m.Generation != v.from.Generation:
		return refuse("another command has taken topology %s over", v.names.Topology)
	case m.Over():
		return refuse("topology %s has ended meanwhile", v.names.Topology)
	}
	return refuse("topology %s was resumed, killed or upgraded meanwhile", v.names.Topology)
}

// end undoes the move unless it is done, even after an interrupt.
func (v *mover) end(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*patience)
	defer cancel()
	m, err := v.tell(ctx, host.Move{Stage: host.Undone})
	if err != nil {
		err = fmt.Errorf("the topology may still be held, so run the command again or resume it: %w", err)
	} else {
		err = m.Sweep(ctx, v.cluster, v.names, false)
	}
	return errors.Join(err, os.RemoveAll(v.scratch))
}

// poll calls try for as long as it returns an ErrRestless.
func (v *mover) poll(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(v.Timeout); ; {
		err := try()
		if !errors.Is(err, savepoint.ErrRestless) {
			return err
		}
		if time.Now().After(deadline) {
			return refuse("topology %s has not drained after %s: %s\nTo see why: status %[1]s", v.names.Topology, v.Timeout, err.Error())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollPeriod):
		}
	}
}

func restless(why string) error { return fmt.Errorf("%w: %s", savepoint.ErrRestless, why) }

// look returns what is known of the topology now.
func (v *mover) look(ctx context.Context) (*facts, *View, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	f, err := v.facts(ctx, v.names.Topology)
	if err != nil {
		return nil, nil, err
	}
	return f, f.view(), nil
}

// deserted returns an ErrRestless while any executor is in its group. After that it ends the transactions that they left open.
func (v *mover) deserted(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	members, err := v.cluster.Members(ctx, v.from.Plan.Groups(v.names)...)
	if err != nil {
		return err
	}
	if left := slices.Concat(slices.Collect(maps.Values(members))...); len(left) > 0 {
		return restless("runner " + plan.RunnerOf(left[0]) + " still has tasks")
	}
	_ = v.cluster.EndTransactions(ctx, v.names.Scope()) // they would also time out, and a cut waits for that
	return nil
}

// drain holds the topology, and returns its changelogs at a moment when it is at rest. With a lease, the hold can lapse.
func (v *mover) drain(ctx context.Context, lease time.Duration) (logs savepoint.Changelogs, err error) {
	v.Progress("draining")
	var ordered time.Time
	err = v.poll(ctx, func() error {
		if !v.from.Over() && (ordered.IsZero() || lease > 0 && time.Since(ordered) > lease/3) {
			move := host.Move{Stage: host.Draining}
			if ordered = time.Now(); lease > 0 {
				move.Until = ordered.Add(lease).UTC()
			}
			if _, err := v.advance(ctx, move); err != nil {
				return err
			}
		}
		f, view, err := v.look(ctx)
		if err == nil && !v.from.Over() {
			err = v.holds(f.meta)
		}
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(view.Runners, func(r Runner) bool { return r.Live && !r.Paused && !r.Standby }):
			return restless("some runner has not heard of it")
		case view.LiveRunners > 0:
			logs, err = v.cut(ctx, f.statuses, false)
			return err
		}
		if err := v.deserted(ctx); err != nil {
			return err
		}
		if logs, err = v.cut(ctx, f.statuses, true); errors.Is(err, savepoint.ErrRestless) && !errors.Is(err, errBusy) {
			return refuse("no runner runs topology %s, and %s\nRun or submit it, and try again", v.names.Topology, err.Error())
		}
		return err
	})
	return logs, err
}

var errBusy = restless("it is still committing")

// cut returns the changelogs as they are now, or an ErrRestless. The statuses must have been read before the call.
// Old ones can only make tuples seem unread; with thorough, the changelogs' own then decide.
//
// If no partition has an open transaction, and none has grown when they are all asked again, then their ends are one
// moment's, in which no transaction is half visible. The topology may go on from there.
func (v *mover) cut(ctx context.Context, statuses []engine.Status, thorough bool) (logs savepoint.Changelogs, err error) {
	p, known := v.from.Plan, savepoint.Reported(statuses)
	latest, _, err := v.meta(ctx, v.names.Topology) // for the replay topics
	if err != nil {
		return logs, err
	}
	topics := slices.DeleteFunc(slices.Collect(maps.Keys(latest.Topics)), func(topic string) bool { return topic == v.names.Status() })
	if latest.Generation != v.from.Generation || len(topics) == 0 {
		return logs, restless("its topics have yet to be made")
	}
	bounds := func() (map[log.Partition]kafka.Span, bool, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return v.cluster.Bounds(ctx, topics...)
	}
	before, wasOpen, firstErr := bounds()
	spans, open, err := bounds()
	if err = errors.Join(firstErr, err); err != nil {
		return logs, err
	} else if wasOpen || open || !maps.Equal(before, spans) {
		return logs, errBusy
	}
	logs = savepoint.Changelogs{Names: v.names, Budget: v.budget, Statuses: statuses, Read: func(at log.Partition, see func(*log.Record) error) (int64, error) {
		var bad error
		err := v.cluster.Read(ctx, at.Topic, map[int32]kafka.Span{at.Index: spans[at]}, func(r *log.Record) bool {
			bad = see(r)
			return bad == nil
		})
		if err = errors.Join(bad, err); err != nil {
			return 0, err
		}
		left, err := v.cluster.Spans(ctx, at.Topic)
		return left[at.Index].From, err
	}}
	scan := func(topic string, from map[int32]int64, see func(*log.Record) bool) error {
		unread := map[int32]kafka.Span{}
		for index, offset := range from {
			span := spans[log.Partition{Topic: topic, Index: index}]
			unread[index] = kafka.Span{From: max(offset, span.From), To: span.To}
		}
		return v.cluster.Read(ctx, topic, unread, see)
	}
	if err = savepoint.AtRest(p, v.from.Lineage.Revision, v.names, known, scan); thorough && errors.Is(err, savepoint.ErrRestless) {
		if known, err = logs.Checkpoints(p); err == nil {
			err = savepoint.AtRest(p, v.from.Lineage.Revision, v.names, known, scan)
		}
	}
	if err != nil {
		return logs, err
	}
	// A trim that was under way may have hidden tuples that were read only after the cut.
	after, _, err := bounds()
	if err == nil && !maps.EqualFunc(spans, after, func(a, b kafka.Span) bool { return a.From == b.From }) {
		err = errBusy
	}
	return logs, err
}

// arrive writes the generation that a halt has claimed, and makes it the present one.
func (v *mover) arrive(ctx context.Context, halted *host.Meta, from savepoint.Source, old *plan.Plan) error {
	next := halted.Move().Plan
	names := v.names.For(next)
	names.Generation = halted.Claimed
	v.Progress(fmt.Sprintf("writing generation %d", names.Generation))
	making, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	topics, err := host.MakeGeneration(making, v.cluster, names, next)
	if err != nil {
		return err
	}
	layout, err := v.cluster.Survey(making, &plan.Topics{Names: slices.Collect(maps.Keys(topics))}, "")
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(layout.Extents, func(x log.Extent) bool { return x.End > 0 }); i >= 0 {
		return refuse("topic %s was there already, and has been written to", layout.Extents[i].Topic)
	}
	if err := v.cluster.Fill(ctx, func(send func(*log.Record)) error { return savepoint.Deal(from, old, next, names, send) }); err != nil {
		return err
	}
	m, err := v.tell(ctx, host.Move{Stage: host.Done, Topics: topics})
	if err == nil && m.Deployment != v.id {
		err = v.holds(m)
	}
	return err
}
