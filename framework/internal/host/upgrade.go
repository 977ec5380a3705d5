package host

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/internal/clock"
)

// One plan runs at a time: of those that live runners have, the one that first ran last. A runner with a newer plan puts
// it in the meta topic, and the others commit and stand by. Checkpoints carry the revision, which fences one that is slow to hear.

// An upgrade replaces the plan within a generation, if it follows the revision that is in force.
type upgrade struct {
	Plan    *plan.Plan   `json:"plan"`
	Lineage plan.Lineage `json:"lineage"`
	At      time.Time    `json:"at"`
}

// Upgrades is what the upgrades of a generation add up to.
type Upgrades struct {
	Lineage plan.Lineage
	// Retired holds the topics of what was given up, with their ids. They may still exist, so later generations keep the list.
	Retired  map[string]string
	upgraded time.Time
}

func (m *Meta) upgrade(u *upgrade, names plan.Names) {
	if u.Plan == nil || u.Lineage.Revision != m.Lineage.Revision+1 {
		return
	}
	names.Generation = m.Generation
	retired, kept := map[string]string{}, ownTopics(u.Plan, names)
	maps.Copy(retired, m.Retired)
	for _, topic := range ownTopics(m.Plan, names) {
		if id, made := m.Topics[topic]; made && !slices.Contains(kept, topic) {
			retired[topic] = id
			delete(m.Topics, topic)
		}
	}
	m.Plan, m.Upgrades, m.move = u.Plan, Upgrades{u.Lineage, retired, u.At}, nil
}

func ownTopics(p *plan.Plan, names plan.Names) (topics []string) {
	for _, t := range p.Topics(names) {
		topics = append(topics, t.Name)
	}
	for _, c := range p.Components {
		topics = append(topics, names.For(p).Replay(c.Name))
	}
	return topics
}

// Conflicts lists what a plan would orphan or misread, with what is at stake according to the runners' last reports.
func (m *Meta) Conflicts(ctx context.Context, cluster *kafka.Cluster, names plan.Names, p *plan.Plan) []plan.Conflict {
	if m.Over() || m.Plan == nil || p == nil {
		return nil
	}
	conflicts := m.Lineage.Conflicts(m.Plan, m.Fit(p))
	if len(conflicts) > 0 {
		m.Weigh(ctx, cluster, names, conflicts)
	}
	return conflicts
}

// Weigh fills in what is at stake in each conflict, where every task concerned has a report that Kafka still keeps.
func (m *Meta) Weigh(ctx context.Context, cluster *kafka.Cluster, names plan.Names, conflicts []plan.Conflict) {
	names.Generation = m.Generation
	board := engine.NewBoard(m.Plan, "")
	_ = cluster.Scan(ctx, names.Status(), func(r *log.Record) bool { // without reports, a refusal only lacks its figures
		if report := ParseReport(r); report != nil {
			for _, s := range report.Tasks {
				board.Post(s)
			}
		}
		return true
	})
	statuses := board.Statuses()
	each := func(component string, of func(*engine.Checkpoint) int64) (values []int64) {
		for _, s := range statuses {
			if s.Component == component && s.Committed == nil {
				return nil
			} else if s.Component == component {
				values = append(values, of(s.Committed))
			}
		}
		return values
	}
	for i := range conflicts {
		c := &conflicts[i]
		if entries := each(c.Component, func(k *engine.Checkpoint) int64 { return int64(k.StateEntries) }); entries != nil {
			c.Entries = new(sum(entries))
		}
		unread, known := int64(0), len(c.Edges) > 0
		for _, name := range c.Edges {
			e := m.Plan.Edge(name)
			sent := each(e.From, func(k *engine.Checkpoint) int64 { return k.Output(name).Total })
			read := each(e.To, func(k *engine.Checkpoint) int64 { return k.Input(name).Tuples })
			if known = known && sent != nil && read != nil; known && e.Shared() {
				read = []int64{slices.Min(read)}
			}
			unread += max(sum(sent)-sum(read), 0)
		}
		if known {
			c.Unread = &unread
		}
	}
}

func sum(values []int64) (total int64) {
	for _, v := range values {
		total += v
	}
	return total
}

// agree makes this runner's plan the one in force, or has the runner stand by, or says why it cannot run.
func (h *Host) agree(ctx context.Context) error {
	for m := h.meta; m.Plan.Edition() != h.fit(m).Edition(); m = h.meta {
		p := h.topology.Plan
		if m.Killed == nil && m.Lineage.Older(m.Plan, p) {
			var err error
			if h.standby, err = h.inUse(ctx, m); err != nil || h.standby {
				h.names.Generation = m.Generation
				return err
			}
		}
		conflicts := m.Conflicts(ctx, h.cluster, h.names, p)
		if err := plan.Refusal(p.Name, conflicts); err != nil {
			return err
		}
		proposals, err := newSchemas(p, m)
		if err != nil {
			return err
		}
		u := &upgrade{p, m.Lineage.Advance(m.Plan, p), time.Now().UTC()}
		if err := h.prepare(ctx, m); err != nil {
			return err
		}
		if err := writeMeta(ctx, h.cluster, h.names, append(proposals, entry{Generation: m.Generation, Upgrade: u})...); err != nil {
			return err
		}
		// Another runner's proposal may have come first.
		if h.meta, err = ReadMeta(ctx, h.cluster, h.names); err != nil {
			return err
		}
		for _, c := range conflicts {
			h.log.Warn("losing what was given up", "part", c.Part, "because", c.What)
		}
	}
	h.topology.Plan.Inherit(h.meta.Plan)
	h.names = h.names.For(h.topology.Plan)
	return nil
}

// prepare makes the topics that an upgrade adds. If that failed only afterwards, the older runners would have stood down,
// and could not go back without giving up what is new.
func (h *Host) prepare(ctx context.Context, m *Meta) error {
	names := h.names
	names.Generation = m.Generation
	_, err := ensure(ctx, h.cluster, kafka.Trimmed, slices.DeleteFunc(h.topology.Plan.Topics(names), func(t plan.Topic) bool {
		return t.Name == names.Status() || t.Name != names.Tasks() && m.Topics[t.Name] != "" // that of tasks may have to grow
	})...)
	return err
}

// inUse reports whether some runner works under the plan in force, or has only just deployed it.
func (h *Host) inUse(ctx context.Context, m *Meta) (bool, error) {
	if time.Since(m.upgraded).Abs() < Silence {
		return true, nil
	}
	names := h.names
	names.Generation = m.Generation
	members, err := h.cluster.Members(ctx, m.Plan.Groups(names)...)
	// A member with our own identity is what this runner was before it crashed.
	return slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(members))...), func(instance string) bool {
		return plan.RunnerOf(instance) != h.options.Runner
	}), err
}

// replacedIn reports whether another plan has taken effect since this runner deployed its own.
func (h *Host) replacedIn(m *Meta) bool {
	return m.Generation == h.meta.Generation && m.Lineage.Revision != h.meta.Lineage.Revision
}

// replaced is replacedIn for the very latest that is stored.
func (h *Host) replaced(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, chorePatience)
	defer cancel()
	if m, err := ReadMeta(ctx, h.cluster, h.names); err == nil {
		return h.replacedIn(m)
	}
	return h.replacedIn(h.latest.Load())
}

// ErrRedeploy asks Run's caller to build and deploy the topology again.
var ErrRedeploy = errors.New("the topology must be deployed again")

// Run runs this runner's share of the tasks until ctx ends, the topology finishes, or an error stops it.
// It then commits, and hands the tasks to the other runners. While a newer plan is in force, it stands by.
func (h *Host) Run(ctx context.Context) (finished bool, err error) {
	if !h.standby {
		// An error may only mean that newer code has written what ours cannot read.
		if finished, err = h.work(ctx); err == nil || ctx.Err() != nil || !h.replaced(ctx) {
			if errors.Is(err, engine.ErrOutdated) && ctx.Err() != nil {
				err = nil
			}
			return finished, err
		}
	}
	return h.standBy(ctx)
}

// vacancy is how long the newer runners must all be gone before an older one takes over. It covers a quick restart.
const vacancy = 3 * time.Second

func (h *Host) standBy(ctx context.Context) (finished bool, err error) {
	h.log.Info("standing by: a newer version of the topology runs elsewhere")
	h.left.Store(nil)
	h.waiting.Store(new(error))
	following, stop := context.WithCancel(ctx)
	var chores sync.WaitGroup
	status := newPublisher(h)
	chores.Go(func() { status.run(following) })
	chores.Go(func() {
		for ok := true; ok; ok = clock.Sleep(following, time.Second) {
			_ = FollowMeta(following, h.cluster, h.names, h.latest.Load(), h.latest.Store) // it is tried again
		}
	})
	defer func() {
		stop()
		chores.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		h.left.Store(new(""))
		status.publish(last, true)
	}()
	for p, used := h.topology.Plan, time.Now(); clock.Sleep(ctx, vacancy/6); {
		m := h.latest.Load()
		switch {
		case !m.Finished.IsZero() || m.Killed != nil || m.Reset != nil:
			return !m.Finished.IsZero(), nil
		case m == h.meta && !h.standby:
			continue // it has yet to hear of what replaced it
		case m.Generation != h.meta.Generation || m.Plan.Edition() == p.Edition():
			return false, ErrRedeploy
		}
		attempt, cancel := context.WithTimeout(ctx, chorePatience)
		inUse, err := h.inUse(attempt, m)
		cancel()
		var refusal error
		if inUse || err != nil {
			used = time.Now()
		} else if time.Since(used) > vacancy {
			if refusal = plan.Refusal(p.Name, m.Lineage.Conflicts(m.Plan, m.Fit(p))); refusal == nil {
				return false, ErrRedeploy
			}
		}
		if was := h.waiting.Swap(&refusal); refusal != nil && *was == nil {
			h.log.Error("no newer runner is left, and this one cannot take over", "error", refusal)
		}
	}
	return false, nil
}

// retire deletes the topics of what was given up, once no task can go back to them.
func (h *Host) retire(ctx context.Context) {
	for len(h.meta.Retired) > 0 && clock.Sleep(ctx, time.Second) {
		if !h.Board.Upgraded(h.meta.Lineage.Revision) {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, chorePatience)
		found, err := h.cluster.Topics(attempt, slices.Collect(maps.Keys(h.meta.Retired))...)
		if maps.DeleteFunc(found, func(name string, info kafka.TopicInfo) bool { return info.ID != h.meta.Retired[name] }); len(found) > 0 {
			err = h.cluster.Delete(attempt, slices.Collect(maps.Keys(found))...)
		}
		if cancel(); err != nil && ctx.Err() == nil {
			h.log.Warn("the topics of what was given up could not be deleted", "error", err)
		}
		return
	}
}
