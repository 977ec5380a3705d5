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
	"github.com/freshet-stream/freshet/internal/clock"
)

// ErrLacking is the cause when a runner has no code for a submitted topology.
var ErrLacking = errors.New("this runner does not have it")

// A Library is the code that a serving runner has.
type Library interface {
	Names() []string
	Build(topology string, s *Submission) (*engine.Topology, error)
}

// A Server runs its share of every submitted topology, each apart from the others.
type Server struct {
	cluster *kafka.Cluster
	library Library
	options Options
	roster  Roster
	changed chan struct{} // has a value when there is something new to announce

	mu    sync.Mutex
	jobs  map[string]Job
	hosts map[string]*Host
	bells map[string]chan struct{}
}

// NewServer returns a server that has yet to Run.
func NewServer(cluster *kafka.Cluster, library Library, o Options) *Server {
	return &Server{cluster: cluster, library: library, options: o, changed: make(chan struct{}, 1),
		jobs: map[string]Job{}, hosts: map[string]*Host{}, bells: map[string]chan struct{}{}}
}

// Hosts returns the topologies that run here now.
func (s *Server) Hosts() []*Host {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.hosts))
}

// searchPeriod is how often a server looks for submissions that it was not told of.
const searchPeriod = time.Minute

// Run serves until ctx ends, and then hands its tasks over.
func (s *Server) Run(ctx context.Context) error {
	opening, cancel := context.WithTimeout(ctx, deployPatience)
	defer cancel()
	if err := OpenRoster(opening, s.cluster, s.options.Prefix); err != nil {
		return err
	}
	var all sync.WaitGroup
	look := func(topology string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.bells[topology] == nil {
			bell := make(chan struct{}, 1)
			s.bells[topology] = bell
			all.Go(func() { newSupervisor(s, topology).run(ctx, bell) })
		}
		ring(s.bells[topology])
	}
	// A search comes after the notices are followed, so that no submission falls between the two.
	search := sync.OnceFunc(func() { all.Go(func() { s.search(ctx, look) }) })
	all.Go(func() {
		for {
			err := s.roster.Follow(ctx, s.cluster, s.options.Prefix, func(changed string) {
				if search(); changed != "" {
					look(changed)
				}
			})
			if !clock.Sleep(ctx, time.Second) {
				return
			}
			s.options.Log.Warn("cannot hear the other runners", "error", err)
		}
	})
	s.options.Log.Info("waiting for topologies", "runner", s.options.Runner, "has", s.library.Names())
	for ctx.Err() == nil {
		s.announce(ctx, false)
		select {
		case <-ctx.Done():
		case <-s.changed:
		case <-time.After(heartbeat):
		}
	}
	s.announce(context.WithoutCancel(ctx), true)
	all.Wait()
	return nil
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

func (s *Server) search(ctx context.Context, look func(string)) {
	for wait := time.Duration(0); clock.Sleep(ctx, wait); {
		attempt, cancel := context.WithTimeout(ctx, chorePatience)
		names, err := Topologies(attempt, s.cluster, s.options.Prefix)
		cancel()
		if wait = searchPeriod; err != nil && ctx.Err() == nil {
			s.options.Log.Warn("cannot list the topologies", "error", err)
			wait = heartbeat
		}
		for _, name := range names {
			look(name)
		}
	}
}

func (s *Server) announce(ctx context.Context, left bool) {
	s.mu.Lock()
	p := Presence{Runner: s.options.Runner, Jobs: maps.Clone(s.jobs), Left: left}
	s.mu.Unlock()
	p.Has = s.library.Names()
	ctx, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	if err := announce(ctx, s.cluster, s.options.Prefix, notice{Presence: &p}); kafka.Forbidden(err) {
		s.options.Log.Warn("cannot announce this runner", "error", err)
	}
}

// note records a supervisor's state. A zero job is none.
func (s *Server) note(topology string, job Job, h *Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if job != s.jobs[topology] {
		ring(s.changed)
	}
	if s.jobs[topology] = job; job == (Job{}) {
		delete(s.jobs, topology)
	}
	if s.hosts[topology] = h; h == nil {
		delete(s.hosts, topology)
	}
}
