// Package multilang runs spouts and bolts that were written for Apache Storm in other languages. Each task is a child
// process that speaks Storm's multilang protocol over its standard input and output.
//
// Delivery to a bolt's child, and from a spout's, is at least once. docs/multilang.md says exactly what is guaranteed.
package multilang

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// A Topology adds shell components to a builder, and keeps what their handshakes say of the rest of the topology.
// Task ids need no declaring: they are numbered from 1 over all of the builder's components in the order of their names.
type Topology struct {
	b     *topo.Builder
	conf  map[string]any
	edges []edge
}

type edge struct {
	from, stream, to string
	fields           []string
	grouping         tuple.Grouping
}

// New starts on the shell components of a builder. conf is Storm's configuration, which every child is sent. The settings
// that Spec names take effect from it, or from Spec.Conf, where the Spec's own field is zero.
func New(b *topo.Builder, conf map[string]any) *Topology { return &Topology{b: b, conf: conf} }

// Edge returns g.Of(from), as an input for the bolt named to, and records its field names for the handshakes of the
// components at either end. fields are those of the stream, or nil if they are known only at run time.
func (t *Topology) Edge(from topo.Source[tuple.Row], fields []string, to string, g tuple.Grouping) topo.Grouping[tuple.Row] {
	s := from.Stream()
	t.edges = append(t.edges, edge{s.From(), s.Name(), to, fields, g})
	for _, key := range g.Fields {
		if fields != nil && !slices.Contains(fields, key) {
			t.b.Fail(fmt.Errorf("%s: it groups by %q, and stream %s of %s has the fields %q", to, key, s.Name(), s.From(), fields))
		}
	}
	return g.Of(from)
}

// A Component is a shell spout or bolt. As a topo.Source it stands for its default stream. Its streams have their codecs.
// Subscribe to them with an edge and not with topo.Chain: a child emits when no tuple is in hand that could be set aside.
type Component struct {
	topology  *Topology
	name      string
	spec      Spec
	streams   map[string]topo.Stream[tuple.Row]
	tasks     func(int)
	executors func(int)
	parked    parking
}

// A Bolt is a shell bolt.
type Bolt struct {
	*Component
	node *topo.Node[*bolt, tuple.Row]
}

// AddSpout adds a shell spout. It never ends, since the protocol has no way to say so.
func (t *Topology) AddSpout(name string, spec Spec) *Component {
	c := t.component(name, spec, true)
	attach(c, topo.AddSpout(t.b, name, c.openSpout), func(s *spout) *emitter { return s.emitter })
	return c
}

// AddBolt adds a shell bolt, which needs at least one Input. Those may come later, so that bolts can form a cycle.
func (t *Topology) AddBolt(name string, spec Spec) *Bolt {
	c := t.component(name, spec, false)
	node := topo.AddBolt(t.b, name, c.openBolt, topo.Wakeups()).Rehearse(false)
	attach(c, node, func(b *bolt) *emitter { return b.emitter })
	if c.spec.Tick > 0 {
		topo.AddInput(node, topo.Ticks(c.spec.Tick), (*bolt).tick)
	}
	return &Bolt{c, node}
}

// Input subscribes the bolt to a stream. The arguments are as for Edge.
func (b *Bolt) Input(from topo.Source[tuple.Row], fields []string, g tuple.Grouping) *Bolt {
	topo.AddInput(b.node, b.topology.Edge(from, fields, b.name, g).Alike(), func(b *bolt, _ context.Context, r tuple.Row, _ topo.Out[tuple.Row]) error {
		return b.receive(r, fields)
	})
	return b
}

// Stream returns the default stream.
func (c *Component) Stream() topo.Stream[tuple.Row] { return c.streams[topo.DefaultStream] }

// Output returns a stream by its name, and whether the Spec declares it.
func (c *Component) Output(name string) (topo.Stream[tuple.Row], bool) {
	_, declared := c.spec.Streams[name]
	return c.streams[name], declared
}

// Tasks sets the number of tasks, and so of child processes, in all runners together.
func (c *Component) Tasks(n int) { c.tasks(n) }

// Executors is Node.Executors of package topo.
func (c *Component) Executors(n int) { c.executors(n) }

func (t *Topology) component(name string, spec Spec, spout bool) *Component {
	conf := map[string]any{}
	maps.Copy(conf, t.conf)
	maps.Copy(conf, spec.Conf)
	spec.Conf = conf
	if err := spec.complete(spout); err != nil {
		t.b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	return &Component{topology: t, name: name, spec: spec, streams: map[string]topo.Stream[tuple.Row]{}}
}

// attach gives a node its streams.
func attach[B any](c *Component, node *topo.Node[B, tuple.Row], of func(B) *emitter) {
	c.tasks, c.executors = func(n int) { node.Tasks(n) }, func(n int) { node.Executors(n) }
	c.streams[topo.DefaultStream] = tuple.Declare(node, c.spec.Streams[topo.DefaultStream]...)
	for _, name := range slices.Sorted(maps.Keys(c.spec.Streams)) {
		if name != topo.DefaultStream {
			s := topo.AddOutput(node, name, func(b B) *topo.Out[tuple.Row] { return &of(b).streams[name].out })
			c.streams[name] = tuple.Declare(s, c.spec.Streams[name]...)
		}
	}
}
