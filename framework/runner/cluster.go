package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/secret"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A Cluster submits topologies to serving runners. Any goroutine may use it.
type Cluster struct {
	session  *session
	local    *library
	shutdown func() error
}

// Connect returns the cluster of the runners that serve under config's brokers and prefix.
// A topology that is submitted to it must be compiled into them, under the same name.
func Connect(ctx context.Context, config Config) (*Cluster, error) {
	s, err := openSession(ctx, config, "")
	if err != nil {
		return nil, err
	}
	return &Cluster{session: s, shutdown: sync.OnceValue(func() error { s.close(); return nil })}, nil
}

// StartLocal returns a cluster with a runner in this process, which runs whatever is submitted to it until Shutdown.
// With no brokers in config it has the embedded one.
func StartLocal(ctx context.Context, config Config) (*Cluster, error) {
	s, err := openSession(ctx, config, serving)
	if err != nil {
		return nil, err
	}
	c := &Cluster{session: s, local: &library{secrets: s.options.Secrets}}
	server, err := s.newServer(c.local)
	if err != nil {
		s.close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() { done <- unlessStopped(ctx, server.Run(ctx)) }()
	c.shutdown = sync.OnceValue(func() error {
		defer s.close()
		stop()
		return <-done
	})
	return c, nil
}

// Shutdown ends the connection. A local runner first commits and stops; other runners go on.
func (c *Cluster) Shutdown() error { return c.shutdown() }

// A Submission says how to run a topology.
type Submission struct {
	// Settings are stored in Kafka, so a secret goes in as {secret:NAME}, which each runner resolves.
	Settings map[string]string
	// Workers limits how many runners it uses. The default is all that have it.
	Workers int
	// Tasks replaces the topology's default task count.
	Tasks int
	// Again runs a job that has finished once more, from the beginning.
	Again bool
	// Paused starts it with its spouts and sources held.
	Paused bool
}

// request checks a submission against the topology's code, if that is at hand.
func (s Submission) request(name string, t *topo.Topology, around *ambient) (ops.Request, error) {
	r := ops.Request{Topology: name, Again: s.Again, Paused: s.Paused, Submission: host.Submission{Settings: s.Settings, Workers: s.Workers, Tasks: s.Tasks}}
	if t == nil {
		return r, nil
	}
	var secrets secret.Keeper
	built, given, err := build(t, s.Settings, around, s.Tasks, placehold(&secrets))
	// Only a runner can judge a setting that has a secret in it.
	if r.Settings = given; slices.ContainsFunc(slices.Collect(maps.Values(given)), secret.Refers) {
		return r, nil
	}
	if err == nil {
		built.Rehearse()
		r.Plan = built.Plan
	}
	return r, secrets.RedactError(err)
}

// placehold resolves settings where no secrets are held.
func placehold(secrets *secret.Keeper) func(name, value string) (string, error) {
	return func(name, value string) (string, error) {
		value, _ = secret.Placehold(value)
		return secrets.Setting(name, value)
	}
}

// Submit stores a topology, or new settings for it, and waits until every task runs or ctx ends.
func (c *Cluster) Submit(ctx context.Context, topology *topo.Topology, s Submission) error {
	request, err := s.request(topology.Name, topology, nil)
	if err != nil {
		return err
	}
	if c.local != nil {
		c.local.put(topology)
	}
	id, err := c.session.client.Submit(ctx, request)
	if err == nil {
		_, err = c.session.client.Started(ctx, topology.Name, id, func(*ops.View) {})
	}
	return err
}

// Wait returns when a finite topology has finished, has failed or is killed. If it set input aside, that is a *DeadLettersError.
func (c *Cluster) Wait(ctx context.Context, name string) error {
	v, err := c.session.client.Ended(ctx, name, func(*ops.View) {})
	if err != nil {
		return err
	}
	return lettersOf(ctx, c.session.client, v)
}

func lettersOf(ctx context.Context, client *ops.Client, v *ops.View) error {
	if v.DeadLetters == 0 {
		return nil
	}
	report := &DeadLettersError{Count: v.DeadLetters, Where: fmt.Sprintf("its dead-letter topic (dlq list %s)", v.Name)}
	letters, err := client.Letters(ctx, v.Name, ops.LetterQuery{Last: lettersShown})
	for _, l := range letters {
		report.First = append(report.First, fmt.Sprintf("%s: %s: %s", l.Component, l.Origin, l.Cause))
	}
	return errors.Join(report, err)
}

// Kill holds a topology's spouts, lets its edges empty for up to drain, and waits until it has stopped. Its state is kept.
func (c *Cluster) Kill(ctx context.Context, name string, drain time.Duration) error {
	err := c.session.client.Kill(ctx, name, drain)
	if err == nil {
		_, err = c.session.client.Halted(ctx, name, func(*ops.View) {})
	}
	return err
}
