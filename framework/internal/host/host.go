// Package host runs one topology in one runner, on Kafka: it deploys the plan, runs the executors, and keeps the
// background chores that connect them to the other runners.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/secret"
	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/internal/clock"
)

// Options are the runner's part in how a topology is run.
type Options struct {
	Runner    string // its identity
	Prefix    string
	Executors int  // for each component that does not say; 0 follows the number of cores
	Again     bool // start a finished job from the beginning
	Embedded  bool
	Budget    *store.Budget
	Standbys  int
	// Moved is set when a runner deploys again after ErrMoved, which is no wish to undo a kill.
	Moved bool
	// Submission is what a serving runner built the topology from.
	Submission *Submission
	Secrets    *secret.Keeper
	Log        *slog.Logger
}

// A Host is a deployed topology.
type Host struct {
	cluster  *kafka.Cluster
	topology *engine.Topology
	options  Options
	log      *slog.Logger
	names    plan.Names
	meta     *Meta // as it was deployed
	latest   atomic.Pointer[Meta]
	left     atomic.Pointer[string] // set at the end, to the error if there was one
	ordered  chan struct{}          // has a value when the orders have changed
	health   sync.Map               // the component of each executor's *kafka.Health
	Board    *engine.Board
	// standby is set if a newer plan was in use when it was deployed, and waiting once it stands by, to why it cannot take over.
	standby bool
	waiting atomic.Pointer[error]

	instructing sync.Mutex
}

// deployPatience bounds a deployment, so that a cluster that takes connections and does no work is reported.
const deployPatience = 2 * time.Minute

// Deploy checks a topology against what is stored for it, and makes its topics.
func Deploy(ctx context.Context, cluster *kafka.Cluster, t *engine.Topology, o Options) (*Host, error) {
	h := &Host{cluster: cluster, topology: t, options: o, ordered: make(chan struct{}, 1), log: o.Log.With("topology", t.Plan.Name),
		names: plan.Names{Prefix: o.Prefix, Topology: t.Plan.Name}, Board: engine.NewBoard(t.Plan, o.Runner)}
	t.Rehearse()
	ctx, cancel := context.WithTimeout(ctx, deployPatience)
	defer cancel()
	if err := h.deploy(ctx); err != nil {
		return nil, err
	}
	h.adopt(h.meta)
	for _, c := range t.Plan.Components {
		if c.Reads != nil && !h.standby {
			if err := h.survey(ctx, c); err != nil {
				return nil, fmt.Errorf("%s: %w", c.Name, err)
			}
		}
	}
	return h, nil
}

// Names returns the names of the generation that was deployed.
func (h *Host) Names() plan.Names { return h.names }

// Ready returns nil if every task that this runner holds is running, and otherwise why not. A submitted topology's failing
// tasks do not count: the runner has other topologies, and the same tasks would fail on every runner.
func (h *Host) Ready() error {
	for health, component := range h.health.Range {
		if err := health.(*kafka.Health).Err(); err != nil && h.options.Submission == nil {
			return fmt.Errorf("%s: %s keeps losing its connection: %w", h.names.Topology, component, err)
		}
	}
	if why := h.waiting.Load(); why != nil {
		return *why
	}
	for _, s := range h.Board.Statuses() {
		if s.Runner != h.options.Runner || s.Phase == engine.Released {
			continue
		}
		switch failing := s.Failure != nil || s.Phase == engine.Failed; {
		case failing && h.options.Submission != nil:
		case failing:
			return fmt.Errorf("%s: %s task %d is failing", h.names.Topology, s.Component, s.Task)
		case s.Phase != engine.Running:
			return fmt.Errorf("%s: %s task %d is %s", h.names.Topology, s.Component, s.Task, s.Phase)
		}
	}
	return nil
}

// stopPatience is how long user code that ignores its context can hold up a stop. What it had not committed is done again later.
const stopPatience = 8 * time.Second

var errFinished = errors.New("the topology has finished")

// work is Run for as long as this runner's plan is in force.
func (h *Host) work(ctx context.Context) (finished bool, err error) {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	chores, endChores := context.WithCancel(context.WithoutCancel(ctx))
	var choresDone, executorsDone sync.WaitGroup
	defer choresDone.Wait()
	defer endChores()
	status := newPublisher(h)
	choresDone.Go(func() { status.run(chores) })
	choresDone.Go(func() { h.listen(chores) })
	choresDone.Go(func() { h.obey(chores, stop) })
	choresDone.Go(func() { h.watchSources(chores) })
	choresDone.Go(func() { h.tidy(chores, stop) })
	choresDone.Go(func() { h.keepTrimmed(chores) })
	choresDone.Go(func() { h.retire(chores) })
	choresDone.Go(func() { h.sweep(chores) })

	changed, env := h.Board.Watch(), h.env(chores)
	var executors []*engine.Executor
	for _, def := range h.topology.Components {
		for i := range h.executors(def) {
			health := new(kafka.Health)
			h.health.Store(health, def.Name)
			executor := engine.NewExecutor(env, def, h.cluster.Dialer(kafka.Member{Names: h.names, Component: def.Component, Health: health,
				Instance: plan.Instance(h.options.Runner, i), Inputs: h.inputs(def.Component), MaxRecord: env.MaxRecord, Admit: h.admit,
				Stored: func(task int) (spilled, stored bool) { return env.Budget.Stores(env.HomeName(def.Name, task)) }, Standbys: env.Standbys, Log: h.log.With("component", def.Name)}))
			executors = append(executors, executor)
			executorsDone.Go(func() {
				if err := executor.Run(running); err != nil {
					stop(failure{err})
				}
			})
		}
	}
	choresDone.Go(func() { h.answer(chores, executors) })
	h.log.Info("running", "runner", h.options.Runner, "generation", h.names.Generation)
	for running.Err() == nil {
		select {
		case <-running.Done():
		case <-changed:
			if h.Board.Ended() {
				stop(errFinished)
			}
			time.Sleep(10 * time.Millisecond) // a busy board changes with every commit
		}
	}

	stopped := make(chan struct{})
	go func() { executorsDone.Wait(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(stopPatience):
		h.log.Warn("some code has not returned; what it had not committed will be done again")
	}
	if h.awaitMove(ctx, context.Cause(running)) {
		return false, ErrMoved
	}
	last, cancel := context.WithTimeout(chores, 2*time.Second)
	defer cancel()
	f, failed := errors.AsType[failure](context.Cause(running))
	if h.left.Store(new("")); failed {
		h.left.Store(new(h.options.Secrets.Redact(f.Error())))
	}
	if status.publish(last, true); failed {
		return false, f.error
	}
	if errors.Is(context.Cause(running), engine.ErrOutdated) || h.Board.Ended() && h.replaced(chores) {
		return false, engine.ErrOutdated
	}
	if !h.Board.Ended() {
		return false, nil
	}
	last, cancel = context.WithTimeout(chores, deployPatience)
	defer cancel()
	return true, writeMeta(last, h.cluster, h.names, entry{Generation: h.names.Generation, Finished: time.Now().UTC()})
}

type failure struct{ error }

// executors gives a component half the cores, since components are seldom equally busy and each executor commits on its
// own. One that is the whole topology, or has a chain of several operators, gets them all.
func (h *Host) executors(def *engine.Component) int {
	share := runtime.GOMAXPROCS(0)
	if len(h.topology.Components) > 1 && len(def.Operators) < 3 {
		share = (share + 1) / 2
	}
	return min(cmp.Or(def.Executors, h.options.Executors, share), def.Tasks)
}

func (h *Host) env(ctx context.Context) *engine.Env {
	var writes []string
	for _, c := range h.topology.Plan.Components {
		writes = append(writes, c.Writes...)
	}
	return &engine.Env{Topology: h.topology, Names: h.names, Deployment: h.meta.Deployment, Board: h.Board, Log: h.log, Now: clock.Now,
		MaxRecord: h.cluster.MaxRecords(ctx, writes...), Limits: engine.DefaultLimits(), GiveUp: h.options.Embedded && h.options.Submission == nil,
		Budget: h.options.Budget, Standbys: h.options.Standbys, Redact: h.options.Secrets.Redact, Lineage: h.meta.Lineage,
		Schema: func(fingerprint uint64) (string, error) {
			key := fmt.Sprintf("%016x", fingerprint)
			if schema, ok := h.meta.Schemas[key]; ok {
				return schema.Tuple, nil
			}
			// A runner with newer code may have stored it since we started.
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			meta, err := ReadMeta(ctx, h.cluster, h.names)
			if err != nil {
				return "", engine.Mark(err, engine.Wait)
			} else if h.replacedIn(meta) {
				return "", engine.ErrOutdated
			}
			if schema, ok := meta.Schemas[key]; ok {
				return schema.Tuple, nil
			}
			return "", engine.Mark(fmt.Errorf("it is not in topic %s", h.names.Meta()), engine.StopWhole)
		}}
}

// inputs returns the partitions that each of a component's tasks reads under the component's group.
func (h *Host) inputs(c *plan.Component) func(int) []log.Partition {
	return func(task int) (partitions []log.Partition) {
		if c.Reads != nil {
			for _, x := range h.Board.Layout(c.Name).Extents {
				if int(x.Index)%c.Tasks == task && x.Topic != h.names.Replay(c.Name) {
					partitions = append(partitions, x.Partition)
				}
			}
		}
		for _, e := range h.topology.Plan.Inputs(c.Name) {
			if !e.Shared() || e.Grouping == plan.Global && task == 0 {
				partitions = append(partitions, log.Partition{Topic: h.names.Edge(e.Name), Index: int32(task)})
			}
		}
		return partitions
	}
}
