package ops

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

// A Client operates the topologies under one prefix.
type Client struct {
	cluster *kafka.Cluster
	prefix  string
	ctx     context.Context
	close   context.CancelFunc

	mu      sync.Mutex
	watches map[string]*watch
	roster  *roster
	copies  copies
}

var _ API = (*Client)(nil)

// New returns a client, which asks nothing of the cluster until it is used.
func New(cluster *kafka.Cluster, prefix string) *Client {
	c := &Client{cluster: cluster, prefix: prefix, watches: map[string]*watch{}, copies: copies{turn: make(chan struct{}, 1)}}
	c.ctx, c.close = context.WithCancel(context.Background())
	return c
}

// Close ends the client's reading. The cluster stays open.
func (c *Client) Close() {
	c.close()
	c.copies.expire(nil)
}

// patience bounds one question to the cluster.
const patience = 20 * time.Second

type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

func notFound(format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), ErrNotFound}
}

func refuse(format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), ErrRefused}
}

// meta reads what is stored for a topology, and returns the names of its present generation.
func (c *Client) meta(ctx context.Context, topology string) (*host.Meta, plan.Names, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	names := plan.Names{Prefix: c.prefix, Topology: topology}
	if err := plan.CheckName("topology", topology); err != nil {
		return nil, names, notFound("%w", err)
	}
	m, err := host.ReadMeta(ctx, c.cluster, names)
	if errors.Is(err, log.ErrGone) {
		known, _ := host.Topologies(ctx, c.cluster, c.prefix)
		return nil, names, notFound("there is no topology %q under the prefix %q%s", topology, c.prefix, suggest.Nearest(topology, known))
	} else if err != nil {
		return nil, names, err
	}
	names.Generation = m.Generation
	return m, names.For(m.Plan), nil
}

// deployed is meta for what needs a plan.
func (c *Client) deployed(ctx context.Context, topology string) (*host.Meta, plan.Names, error) {
	m, names, err := c.meta(ctx, topology)
	if err == nil && m.Plan == nil {
		err = refuse("topology %s has never run", topology)
	}
	return m, names, err
}

// List implements API.
func (c *Client) List(ctx context.Context) (*Cluster, error) {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	names, err := host.Topologies(asking, c.cluster, c.prefix)
	if err != nil {
		return nil, err
	}
	servers, err := c.servers(asking)
	if err != nil {
		return nil, err
	}
	list := &Cluster{Topologies: []Summary{}, Servers: []Server{}}
	for _, name := range names {
		// One that cannot be read must not hide the others.
		if view, err := c.View(ctx, name); err == nil {
			list.Topologies = append(list.Topologies, view.Summary)
		} else if !errors.Is(err, ErrNotFound) {
			list.Topologies = append(list.Topologies, Summary{Name: name, State: Unknown, Findings: []Finding{{Severity: Error, What: err.Error()}}})
		}
	}
	for _, p := range servers {
		server := Server{ID: p.Runner, Has: append([]string{}, p.Has...), Runs: []string{}}
		for _, name := range names {
			if !p.Jobs[name].Since.IsZero() {
				server.Runs = append(server.Runs, name)
			}
		}
		list.Servers = append(list.Servers, server)
	}
	return list, ctx.Err()
}

// View implements API.
func (c *Client) View(ctx context.Context, topology string) (*View, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	f, err := c.facts(ctx, topology)
	if err != nil {
		return nil, err
	}
	f.earlier = c.earlier(ctx, f)
	return f.view(), nil
}

func (c *Client) facts(ctx context.Context, topology string) (*facts, error) {
	w, err := c.watch(ctx, topology)
	if err != nil {
		return nil, err
	}
	f, err := w.facts(ctx, c.cluster)
	if errors.Is(err, errOutdated) {
		c.forget(topology)
		return c.facts(ctx, topology)
	}
	if err == nil && f.meta.Submission != nil {
		f.servers, err = c.servers(ctx)
	}
	return f, err
}

func (c *Client) give(ctx context.Context, names plan.Names, o host.Order) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer c.forget(names.Topology) // so that the next view has the order in it
	return host.Give(ctx, c.cluster, names, o)
}

// order gives an order, and tells the serving runners if it concerns them.
func (c *Client) order(ctx context.Context, topology string, o host.Order) error {
	m, names, err := c.meta(ctx, topology)
	if err != nil {
		return err
	}
	if o.Pause != nil && (*o.Pause || m.Move() == nil) && (m.Killed != nil || m.Over() && m.Wanted() == nil) {
		return refuse("topology %s was killed or has ended: run or submit it again", topology)
	}
	if err := c.give(ctx, names, o); err != nil || m.Submission == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return host.Ring(ctx, c.cluster, names)
}

// Pause implements API.
func (c *Client) Pause(ctx context.Context, topology string) error {
	return c.order(ctx, topology, host.Order{Pause: new(true)})
}

// Resume implements API.
func (c *Client) Resume(ctx context.Context, topology string) error {
	return c.order(ctx, topology, host.Order{Pause: new(false)})
}

// Kill implements API.
func (c *Client) Kill(ctx context.Context, topology string, drain time.Duration) error {
	return c.order(ctx, topology, host.Order{Kill: &host.Kill{Drain: drain}})
}

// Names lists the topologies, without looking into them.
func (c *Client) Names(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return host.Topologies(ctx, c.cluster, c.prefix)
}
