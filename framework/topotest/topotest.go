// Package topotest runs a topology in a unit test: the real engine, on a log in memory, under a manual clock.
// Nothing happens between calls, so a test can stop after any tuple and crash there.
package topotest

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/sim"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Start is the time on a new Sim's clock.
var Start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// An Option changes how a topology is run.
type Option func(*Sim)

// Set gives a setting a value.
func Set(name, value string) Option { return func(s *Sim) { s.options.Settings[name] = value } }

// Tasks replaces the default task count.
func Tasks(n int) Option { return func(s *Sim) { s.options.Tasks = n } }

// Topic creates a topic with that many partitions. Others have one.
func Topic(name string, partitions int) Option {
	return func(s *Sim) { s.cluster.Log.Create(name, partitions) }
}

// Small shrinks the engine's batches and its limits on backlog and on reading ahead, so that a few hundred tuples reach them.
func Small() Option {
	return func(s *Sim) {
		s.cluster.Limits.Batch, s.cluster.Limits.Backlog, s.cluster.Limits.Ahead, s.cluster.Log.FetchSize = 512, 1024, 256, 16
	}
}

// MayFail keeps an error that stops the topology for Err, where it would fail the test.
func MayFail() Option { return func(s *Sim) { s.mayFail = true } }

// A Sim is a topology under test. Code that keeps failing is retried a few times at once, and then stops the topology.
type Sim struct {
	t       testing.TB
	cluster *sim.Cluster
	options topo.Options
	mayFail bool
}

// New builds a topology and gives it a runner, which has done nothing yet. A mistake in the topology fails the test.
func New(t testing.TB, topology *topo.Topology, options ...Option) *Sim {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	s := &Sim{t: t, cluster: sim.New(Start, logger), options: topo.Options{Settings: map[string]string{}}}
	for _, option := range options {
		option(s)
	}
	t.Cleanup(func() { s.each(s.cluster.Kill) })
	if err := s.Deploy(topology); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *Sim) each(end func(*sim.Runner)) {
	for _, r := range slices.Clone(s.cluster.Runners) {
		end(r)
	}
}

// Deploy stops the runners cleanly and starts one with another version of the topology, on the same stored data.
// It returns the error with which a real runner would refuse that.
func (s *Sim) Deploy(topology *topo.Topology) error {
	built, err := topology.Build(s.options)
	if err != nil {
		return err
	}
	s.each(s.cluster.Stop)
	err = s.cluster.Deploy(built)
	s.cluster.Start(1)
	return err
}

// GiveUp lets the next Deploy lose the named components, states or edges, as the give-up command does.
func (s *Sim) GiveUp(parts ...string) { s.cluster.Lineage.GivenUp = parts }

func (s *Sim) check() {
	s.t.Helper()
	if err := s.cluster.Err(); err != nil && !s.mayFail {
		s.t.Fatal(err)
	}
}

// Step has one tuple, timer or signal processed, without committing that. It reports false if there is none.
func (s *Sim) Step() bool {
	s.t.Helper()
	defer s.check()
	return s.cluster.Step()
}

// Commit commits what has been processed.
func (s *Sim) Commit() {
	s.t.Helper()
	s.cluster.Commit()
	s.check()
}

// Drain processes and commits all that can be at the present time. It does not wait for a spout that waits on its context,
// for more than five seconds for one that blocks otherwise, or for other goroutines that will call Task.Wake.
func (s *Sim) Drain() {
	s.t.Helper()
	s.cluster.Drain()
	s.check()
}

// Crash kills every runner, losing what is not committed, and starts a new one.
func (s *Sim) Crash() {
	s.each(s.cluster.Kill)
	s.cluster.Start(1)
}

// AddRunner starts another runner, which takes over some of the tasks.
func (s *Sim) AddRunner() { s.cluster.Start(1) }

// Shake takes that many random steps of work and commits, mixed with crashes, rebalances, stale runners and commits whose
// outcome is lost. The clock stands still. A topology that is exactly once gives the same results after it as without.
func (s *Sim) Shake(rng *rand.Rand, steps int) {
	s.t.Helper()
	s.cluster.Shake(rng, steps)
	s.check()
}

// Now reads the clock.
func (s *Sim) Now() time.Time { return s.cluster.Now() }

// Advance drains, moves the clock in one jump, and drains again.
func (s *Sim) Advance(d time.Duration) {
	s.t.Helper()
	s.cluster.Drain()
	s.cluster.Advance(d)
	s.Drain()
}

// Ended reports whether a finite topology has run to its end.
func (s *Sim) Ended() bool { return s.cluster.Ended() }

// Err returns the error that stopped the topology, if one did.
func (s *Sim) Err() error { return s.cluster.Err() }

// StateEntries is the number of values, elements and timers in all tasks' committed state.
func (s *Sim) StateEntries() (n int) {
	s.cluster.Gossip()
	for _, status := range s.cluster.Runners[0].Board.Statuses() {
		if status.Committed != nil {
			n += status.Committed.StateEntries
		}
	}
	return n
}
