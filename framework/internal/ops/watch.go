package ops

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A lease keeps something reading from Kafka for as long as it is asked about.
type lease struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	expiry  *time.Timer
	current chan struct{} // closed once it has caught up
	caught  func()
}

const leaseTime = time.Minute

var errOutdated = errors.New("what was read is out of date")

func newLease(ctx context.Context) lease {
	l := lease{current: make(chan struct{})}
	l.ctx, l.end = context.WithCancelCause(ctx)
	l.expiry, l.caught = time.AfterFunc(leaseTime, func() { l.end(errOutdated) }), sync.OnceFunc(func() { close(l.current) })
	return l
}

func (l *lease) await(ctx context.Context) error {
	l.expiry.Reset(leaseTime)
	select {
	case <-l.current:
		return nil
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

type roster struct {
	lease
	host.Roster
}

// servers returns none on a cluster where no runner has ever served, or whose principal is not meant to know.
func (c *Client) servers(ctx context.Context) ([]host.Presence, error) {
	c.mu.Lock()
	if c.roster == nil || c.roster.ctx.Err() != nil {
		r := &roster{lease: newLease(c.ctx)}
		c.roster = r
		go func() { r.end(r.Follow(r.ctx, c.cluster, c.prefix, func(string) { r.caught() })) }()
	}
	r := c.roster
	c.mu.Unlock()
	if err := r.await(ctx); err != nil && !errors.Is(err, log.ErrGone) && !kafka.Forbidden(err) {
		return nil, err
	}
	return r.Live(), nil
}

// A watch follows one topology's status. It ends when the meta topic changes, which is seldom.
type watch struct {
	lease
	names   plan.Names
	meta    *host.Meta
	board   *engine.Board
	answers answers

	mu      sync.Mutex
	runners map[string]Runner

	surveying sync.Mutex
	surveyed  time.Time
	extents   map[string][]log.Extent
}

// reportsBack is how far back a watch starts. It covers a heartbeat of many busy runners.
const reportsBack = 1024

func (c *Client) watch(ctx context.Context, topology string) (*watch, error) {
	for {
		c.mu.Lock()
		w := c.watches[topology]
		if w == nil || w.ctx.Err() != nil {
			w = &watch{lease: newLease(c.ctx), runners: map[string]Runner{}}
			c.watches[topology] = w
			go func() {
				w.end(w.follow(c, topology))
				c.mu.Lock()
				defer c.mu.Unlock()
				if c.watches[topology] == w {
					delete(c.watches, topology)
				}
			}()
		}
		c.mu.Unlock()
		if err := w.await(ctx); !errors.Is(err, errOutdated) {
			return w, err
		}
	}
}

func (c *Client) forget(topology string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watches[topology]; w != nil {
		w.end(errOutdated)
	}
}

func (w *watch) follow(c *Client, topology string) (err error) {
	if w.meta, w.names, err = c.meta(w.ctx, topology); err != nil {
		return err
	}
	if w.meta.Plan != nil {
		w.board = engine.NewBoard(w.meta.Plan, "")
	}
	if _, made := w.meta.Topics[w.names.Status()]; !made || w.meta.Reset != nil {
		w.caught()
	} else {
		go w.listen(c.cluster)
	}
	return host.FollowMeta(w.ctx, c.cluster, w.names, w.meta, func(*host.Meta) { w.end(errOutdated) })
}

func (w *watch) listen(cluster *kafka.Cluster) {
	live := false
	err := cluster.Follow(w.ctx, w.names.Status(), reportsBack, func(r *log.Record, current bool) {
		if r != nil {
			w.take(host.ParseReport(r), host.HeardAt(r, live))
		}
		if live = current; live {
			w.caught()
		}
	})
	// The topics of a generation go when the next begins.
	if errors.Is(err, log.ErrGone) {
		w.caught()
	}
	w.end(err)
}

func (w *watch) take(report *host.Report, at time.Time) {
	if report == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runners[report.Runner] = Runner{ID: report.Runner, Heard: at, Live: !report.Left, Paused: report.Paused, Submission: report.Submission, Error: report.Error,
		Standby: report.Standby, Blocked: report.Blocked}
	for _, s := range report.Tasks {
		w.board.Post(s)
	}
}

// facts is all that a view is worked out from.
type facts struct {
	now      time.Time
	names    plan.Names
	meta     *host.Meta
	statuses []engine.Status
	backlogs map[string]int64
	runners  map[string]Runner
	servers  []host.Presence
	// extents holds the partitions of each source, by its name, and those of all edges under no name.
	extents map[string][]log.Extent
	// earlier holds where partitions ended stuckAfter ago, for those that a quiet task has yet to read.
	earlier map[log.Partition]int64
}

func (w *watch) facts(ctx context.Context, cluster *kafka.Cluster) (*facts, error) {
	extents, err := w.survey(ctx, cluster)
	w.mu.Lock()
	defer w.mu.Unlock()
	f := &facts{now: time.Now(), names: w.names, meta: w.meta, runners: maps.Clone(w.runners), extents: extents, backlogs: map[string]int64{}}
	if w.board != nil {
		f.statuses = w.board.Statuses()
		for _, e := range w.meta.Plan.Edges {
			f.backlogs[e.Name] = w.board.Backlog(e)
		}
	}
	return f, err
}

// surveyAge is how long the ends of partitions are taken as known.
const surveyAge = 900 * time.Millisecond

func (w *watch) survey(ctx context.Context, cluster *kafka.Cluster) (map[string][]log.Extent, error) {
	w.surveying.Lock()
	defer w.surveying.Unlock()
	if time.Since(w.surveyed) < surveyAge {
		return w.extents, nil
	}
	reads := map[string]*plan.Topics{"": {Names: []string{w.names.Meta()}}}
	if p := w.meta.Plan; p != nil && !w.meta.Over() {
		for _, e := range p.Edges {
			reads[""].Names = append(reads[""].Names, w.names.Edge(e.Name))
		}
		for _, c := range p.Components {
			if c.Reads != nil {
				reads[c.Name] = &plan.Topics{Names: c.Reads.Names, Pattern: c.Reads.Pattern}
			}
		}
	}
	extents := map[string][]log.Extent{}
	for name, topics := range reads {
		layout, err := cluster.Survey(ctx, topics, w.names.Prefix)
		if err != nil {
			return nil, err
		}
		extents[name] = layout.Extents
	}
	// The topology may have been deleted, and even made again.
	metaID := func(all []log.Extent) string {
		if i := slices.IndexFunc(all, func(x log.Extent) bool { return x.Topic == w.names.Meta() }); i >= 0 {
			return all[i].TopicID
		}
		return ""
	}
	if id := metaID(extents[""]); id == "" || w.extents != nil && id != metaID(w.extents[""]) {
		return nil, errOutdated
	}
	w.extents, w.surveyed = extents, time.Now()
	return extents, nil
}

// earlier asks, of the partitions that tasks have long left unread, which offset was the end stuckAfter ago.
func (c *Client) earlier(ctx context.Context, f *facts) map[log.Partition]int64 {
	topics, ends := &plan.Topics{FromTime: f.now.Add(-stuckAfter)}, map[log.Partition]int64{}
	for _, s := range f.statuses {
		if s.Phase != engine.Running || s.Committed == nil || f.now.Sub(time.UnixMilli(s.At)) <= stuckAfter {
			continue
		}
		var t Task
		f.inputs(f.meta.Plan.Component(s.Component), s.Committed, &t)
		for _, in := range t.Inputs {
			if in.Offset < in.End && !slices.Contains(topics.Names, in.Topic) {
				topics.Names = append(topics.Names, in.Topic)
			}
		}
	}
	if len(topics.Names) == 0 {
		return nil
	}
	// Without it a view lacks only one kind of finding.
	if layout, err := c.cluster.Survey(ctx, topics, c.prefix); err == nil {
		for _, x := range layout.Extents {
			ends[x.Partition] = x.First
		}
	}
	return ends
}
