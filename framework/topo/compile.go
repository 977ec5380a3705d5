package topo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

const maxTasks = plan.MaxTasks

func (n *node) before(other *node) bool {
	i := slices.Index(other.b.nodes, n)
	return i >= 0 && i < slices.Index(other.b.nodes, other)
}

// compile turns the nodes into a plan, and records every mistake that it finds.
func (b *Builder) compile() *engine.Topology {
	b.Fail(plan.CheckName("topology", b.name))
	if n := b.defaultTasks(); n < 1 || n > maxTasks {
		b.Fail(fmt.Errorf("the default is %d tasks, and must be 1 to %d", n, maxTasks))
	}
	if len(b.nodes) == 0 && len(b.errs) == 0 {
		b.Fail(errors.New("it has no components"))
	}
	built := &engine.Topology{Plan: &plan.Plan{Version: plan.Version, Name: b.name}}
	b.checkRenames()
	components, operators := map[*node]*engine.Component{}, map[*node]int{}
	for i, n := range b.nodes {
		n.check(b.nodes[:i])
		c := components[n.head()]
		if c == nil {
			c = n.component(components)
			components[n] = c
			built.Components, built.Plan.Components = append(built.Components, c), append(built.Plan.Components, c.Component)
		} else {
			c.Chained = append(c.Chained, n.name)
		}
		operators[n] = len(c.Operators)
		c.Operators = append(c.Operators, &engine.Operator{Name: n.stored(), Label: n.name, Parent: operators[n.parent], Open: n.open, Rehearse: n.rehearsal()})
		c.UsesTime = c.UsesTime || n.usesTime
		for setting, value := range n.pinned {
			if n.parent != nil {
				setting = n.stored() + "/" + setting
			}
			c.Pinned[setting] = value
		}
		for _, s := range n.streams {
			c.Writes = append(c.Writes, s.writes...)
		}
	}
	for _, n := range b.nodes {
		for _, in := range n.inputs {
			n.addEdge(built.Plan, in)
		}
	}
	if len(b.errs) == 0 {
		b.checkGraph(built.Plan)
	}
	return built
}

func (n *node) check(earlier []*node) {
	n.b.Fail(plan.CheckName("component", n.name))
	if slices.ContainsFunc(earlier, func(other *node) bool { return other.name == n.name }) {
		n.failf("two components have this name")
	}
	for i, s := range n.streams {
		if err := plan.CheckName("stream", s.name); err != nil {
			n.failf("%w", err)
		}
		if slices.ContainsFunc(n.streams[:i], func(other *stream) bool { return other.name == s.name }) {
			n.failf("two of its streams are named %s", s.name)
		}
	}
	switch {
	case n.parent != nil && len(n.inputs) > 0:
		n.failf("Chain must be its only stream input")
	case n.parent != nil && n.tasks+n.executors > 0:
		n.failf("a chained bolt has the tasks and executors of %s", n.head().name)
	case n.kind == plan.Source && len(n.inputs) > 0:
		n.failf("a source can have no stream as input")
	case n.kind == plan.Bolt && n.parent == nil && !slices.ContainsFunc(n.inputs, func(in *input) bool { return !in.edge.Feedback }):
		n.failf("it has no stream as input, other than feedback")
	}
	for _, in := range n.inputs {
		if in.edge.Grouping != plan.Fields {
			continue
		}
		if n.keyType = cmp.Or(n.keyType, in.edge.Key); in.edge.Key != n.keyType {
			n.failf("its inputs have keys of different types, %s and %s", n.keyType, in.edge.Key)
		}
	}
}

func (n *node) component(earlier map[*node]*engine.Component) *engine.Component {
	tasks, byDefault := n.b.defaultTasks(), n.tasks == 0
	if n.kind != plan.Source && !slices.ContainsFunc(n.inputs, func(in *input) bool { return in.edge.Grouping != plan.Global }) {
		tasks, byDefault = 1, false
	}
	for _, in := range n.inputs {
		if sender := earlier[in.from.from.head()]; in.edge.Grouping == plan.Forward && sender != nil {
			tasks, byDefault = sender.Tasks, false
		}
	}
	return &engine.Component{
		Component: &plan.Component{Name: n.name, Stored: n.b.renamed[n.name], Kind: n.kind, Tasks: cmp.Or(n.tasks, tasks), ByDefault: byDefault,
			Reads: n.reads, Finite: n.finite, Pinned: map[string]string{}},
		Executors: n.executors, Time: n.time, Limit: n.limit, UntilEmpty: n.untilEmpty, DelayLimit: n.delayLimit,
	}
}

func (n *node) addEdge(p *plan.Plan, in *input) {
	from, e := in.from.from, in.edge
	if from.b != n.b {
		n.failf("its input from %s belongs to another topology", from.name)
		return
	}
	e.From, e.Operator, e.Stream, e.To = from.head().name, from.name, in.from.name, n.name
	n.nameEdge(p, in)
	var err error
	if e.Schema, err = in.from.schema(); err == nil {
		_, err = engine.Fingerprint(e)
	}
	if err != nil {
		from.failf("stream %s cannot be encoded for its edge to %s: %w", e.Stream, n.name, err)
	}
	p.Edges = append(p.Edges, e)
}

// nameEdge names an edge after the components at its ends, so that chaining another bolt before it keeps its topic.
// Its place among the inputs may finish the name only if an upgrade would notice a change of places, or lose nothing by it.
func (n *node) nameEdge(p *plan.Plan, in *input) {
	e, name := in.edge, in.from.from.head().stored()+"."+n.stored()
	if e.Named = in.name != nil; e.Named {
		if err := plan.CheckName("input", *in.name); err != nil {
			n.failf("%w", err)
		}
		name += "." + *in.name
	} else if e.Stream != DefaultStream {
		name += "." + e.Stream
	}
	if other := p.Edge(name); other != nil && (e.Named || other.Named) {
		n.failf("two of its inputs would be the edge %s: give one another name", name)
	} else if !in.alike && slices.ContainsFunc(p.Twins(e), func(twin *plan.Edge) bool { return twin.Grouping == e.Grouping && twin.Feedback == e.Feedback }) {
		n.failf("two of its inputs from %s differ only in their order, so an upgrade could mix up their unread tuples: "+
			"name them with Grouping.Named or, if it treats them the same, mark the later with Grouping.Alike", e.From)
	}
	e.Name = name
	for i := 2; p.Edge(e.Name) != nil; i++ {
		e.Name = fmt.Sprintf("%s.%d", name, i)
	}
}

func (b *Builder) checkGraph(p *plan.Plan) {
	for _, c := range p.Components {
		if p.Downstream(c.Name, false)[c.Name] {
			b.Fail(fmt.Errorf("%s: it is on a cycle; mark the edge that closes it with Feedback", c.Name))
		}
		hearers := p.Hearers(c.Name)
		c.Timed = c.UsesTime || slices.ContainsFunc(p.Components, func(d *plan.Component) bool { return d.UsesTime && hearers[d.Name] })
	}
	for _, e := range p.Edges {
		if from, to := p.Component(e.From), p.Component(e.To); e.Grouping == plan.Forward && from.Tasks != to.Tasks {
			b.Fail(fmt.Errorf("%s: Forward needs as many tasks as %s has, %d, and it has %d", e.To, e.From, from.Tasks, to.Tasks))
		}
		if e.Feedback && !p.Loop(e.To)[e.From] {
			b.Fail(fmt.Errorf("%s: its input from %s is marked as Feedback, and closes no cycle", e.To, e.From))
		}
	}
	// To Kafka, '.' and '_' are the same in a topic's name.
	seen := map[string]string{}
	for _, topic := range p.Topics(plan.Names{Prefix: plan.DefaultPrefix, Topology: p.Name}) {
		folded := strings.ReplaceAll(topic.Name, "_", ".")
		if other, ok := seen[folded]; ok {
			b.Fail(fmt.Errorf("topics %s and %s would collide: rename a component", other, topic.Name))
		}
		seen[folded] = topic.Name
	}
}
