// Package sim runs a cluster of real executors on an in-memory log, one step at a time, under a manual clock.
package sim

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/memlog"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A Cluster is a log and the runners of one topology.
type Cluster struct {
	Log     *memlog.Log
	Names   plan.Names
	Limits  engine.Limits
	Runners []*Runner
	Lineage plan.Lineage

	topology   *engine.Topology
	deployment string
	logger     *slog.Logger
	schemas    map[uint64]string
	clock      atomic.Int64 // spouts read it from their own goroutines
	started    int
	err        error
	shelves    []store.Shelf // of runners that have ended
}

// A Runner stands for one process.
type Runner struct {
	Board     *engine.Board
	executors []*executor
	budget    *store.Budget
}

type executor struct {
	*engine.Executor
	conn *memlog.Conn
}

// New returns a cluster with nothing deployed.
func New(start time.Time, logger *slog.Logger) *Cluster {
	c := &Cluster{Limits: engine.DefaultLimits(), deployment: rand.Text(), logger: logger, schemas: map[uint64]string{}}
	c.Limits.SweepFloor = 1 << 10
	c.clock.Store(start.UnixNano())
	c.Log = memlog.New(c.Now)
	return c
}

// Deploy sets the topology that runners started from now on run, unless it conflicts with the one before.
func (c *Cluster) Deploy(t *engine.Topology) error {
	if old := c.topology; old != nil {
		old.Rehearse()
		t.Rehearse()
		if err := plan.Refusal(t.Plan.Name, c.Lineage.Conflicts(old.Plan, t.Plan)); err != nil {
			return err
		}
		c.Lineage = c.Lineage.Advance(old.Plan, t.Plan)
	}
	c.topology, c.Names = t, plan.Names{Prefix: plan.DefaultPrefix, Topology: t.Plan.Name, Generation: max(c.Names.Generation, 1)}.For(t.Plan)
	for _, topic := range t.Plan.Topics(c.Names) {
		c.Log.Create(topic.Name, topic.Partitions)
	}
	for _, def := range t.Components {
		for i := 0; def.Reads != nil && i < len(def.Reads.Names); i++ {
			c.Log.Create(def.Reads.Names[i], 1)
		}
	}
	for _, e := range t.Plan.Edges {
		fingerprint, err := engine.Fingerprint(e)
		if err != nil {
			return err
		}
		c.schemas[fingerprint] = e.Schema
	}
	return nil
}

// Now reads the clock.
func (c *Cluster) Now() time.Time { return time.Unix(0, c.clock.Load()).UTC() }

// Advance moves the clock.
func (c *Cluster) Advance(d time.Duration) { c.clock.Add(int64(d)) }

// Start adds a runner with that many executors for each component.
func (c *Cluster) Start(executors int) *Runner { return c.StartWith(executors, nil) }

// StartWith is Start for a runner that has a budget for state.
func (c *Cluster) StartWith(executors int, budget *store.Budget) *Runner {
	c.started++
	name := fmt.Sprint("runner-", c.started)
	r := &Runner{Board: engine.NewBoard(c.topology.Plan, name), budget: budget}
	env := &engine.Env{Topology: c.topology, Names: c.Names, Deployment: c.deployment, Board: r.Board, Log: c.logger.With("runner", name),
		Now: c.Now, Schema: c.schema, Limits: c.Limits, Budget: budget, Lockstep: true, GiveUp: true, Lineage: c.Lineage}
	for _, def := range c.topology.Components {
		for i := range min(executors, def.Tasks) {
			x := new(executor)
			x.Executor = engine.NewExecutor(env, def, func(notify func(log.EventKind)) (log.Conn, error) {
				x.conn = c.Log.Join(c.Names.Group(def.Name), def.Tasks, plan.Instance(name, i), notify)
				return x.conn, nil
			})
			r.executors = append(r.executors, x)
		}
	}
	c.Runners = append(c.Runners, r)
	return r
}

func (c *Cluster) schema(fingerprint uint64) (string, error) {
	if schema, ok := c.schemas[fingerprint]; ok {
		return schema, nil
	}
	return "", engine.Mark(errors.New("no deployment has recorded it"), engine.StopWhole)
}

// Kill ends a runner at once, losing what it has not committed.
func (c *Cluster) Kill(r *Runner) {
	for _, x := range r.executors {
		x.Close(false)
	}
	if r.budget != nil {
		c.shelves = append(c.shelves, r.budget.Shelf)
	}
	c.Runners = slices.DeleteFunc(c.Runners, func(other *Runner) bool { return other == r })
}

// Stop ends a runner cleanly.
func (c *Cluster) Stop(r *Runner) {
	for _, x := range r.executors {
		for x.Stop(); !x.Stopped(); {
			c.commit(x)
			c.work(x, 0)
		}
	}
	c.Gossip()
	c.Kill(r)
}

// Gossip does what runners do in the background: they share their statuses, survey sources and trim.
func (c *Cluster) Gossip() {
	for _, from := range c.Runners {
		for _, to := range c.Runners {
			if from != to {
				for _, s := range from.Board.Statuses() {
					to.Board.Post(s)
				}
			}
		}
		for _, def := range c.topology.Components {
			if def.Reads != nil {
				from.Board.SetLayout(def.Name, c.Log.Survey(def.Reads))
			}
		}
		for p, before := range from.Board.Trimmable(c.Names) {
			c.Log.Trim(p, before)
		}
	}
}

func (c *Cluster) work(x *executor, budget int) (calls int, busy bool) {
	fetched := x.Fetch(nil) //nolint:staticcheck // nil means not to wait
	calls, busy = x.Work(budget)
	c.err = cmp.Or(c.err, x.Err())
	return calls, busy || fetched
}

func (c *Cluster) commit(x *executor) bool {
	x.Seal() // with nothing due, this still makes room for a task that delays its commit to read on
	return x.conn != nil && x.conn.Land()
}

func (c *Cluster) executors() (all []*executor) {
	for _, r := range c.Runners {
		all = append(all, r.executors...)
	}
	return all
}

// Step makes one call of user code, committing only as much as it takes to have one to make. It prefers components
// further downstream, and reports false if there is nothing to do.
func (c *Cluster) Step() bool {
	for quiet := 0; quiet < 2 && c.err == nil; {
		c.Gossip()
		busy := false
		for _, x := range slices.Backward(c.executors()) {
			calls, did := c.work(x, 1)
			if calls > 0 && did {
				return true
			}
			if _, urgent := x.Due(); urgent {
				did = c.commit(x)
			}
			busy = busy || did
		}
		if quiet++; busy || c.Commit() {
			quiet = 0
		}
	}
	return false
}

// Commit commits what every task has done, and reports whether there was anything.
func (c *Cluster) Commit() (any bool) {
	for _, x := range c.executors() {
		if c.commit(x) {
			any = true
			c.work(x, 0)
		}
	}
	return any
}

// maxRounds is far more than a test's input needs.
const maxRounds = 50_000

// Drain works and commits until nothing is left to do at the present time.
func (c *Cluster) Drain() {
	for rounds, quiet := 0, 0; quiet < 3 && c.err == nil; rounds++ {
		c.Gossip()
		quiet++
		for _, x := range c.executors() {
			_, busy := c.work(x, max(1000, c.Log.FetchSize))
			if c.commit(x) || busy || x.conn != nil && x.conn.Heartbeat() {
				quiet = 0
			}
		}
		if rounds == maxRounds {
			c.err = errors.New("the topology does not come to rest: use Step with an endless spout")
		}
	}
}

// Ask puts a question to every executor.
func (c *Cluster) Ask(q engine.Question, reply func(*engine.Answer)) {
	for _, x := range c.executors() {
		x.Ask(q, reply)
	}
}

// Err returns the error that stopped the topology, if one did.
func (c *Cluster) Err() error { return c.err }

// Ended reports whether every task has committed its end.
func (c *Cluster) Ended() bool {
	return slices.ContainsFunc(c.Runners, func(r *Runner) bool { return r.Board.Ended() })
}
