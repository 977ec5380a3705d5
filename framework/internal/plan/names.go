package plan

import (
	"fmt"
	"regexp"
	"strings"
)

// Names gives the Kafka names of one generation of a topology.
type Names struct {
	Prefix     string
	Topology   string
	Generation int

	plan *Plan
}

// For returns the names under a plan, whose components may have been renamed or started afresh.
func (n Names) For(p *Plan) Names {
	n.plan = p
	return n
}

func (n Names) stored(component string) string {
	if n.plan == nil {
		return component
	}
	return n.plan.Stored(component)
}

// Stored is the name in a component's changelog and group. Within a generation it never passes to another's.
func (p *Plan) Stored(component string) string {
	if c := p.Component(component); c != nil {
		return p.inLife(c.StoredName())
	}
	return component
}

// DefaultPrefix starts every name unless the runner is given another.
const DefaultPrefix = "freshet"

// Root starts the name of everything that belongs to the topology.
func (n Names) Root() string { return n.Prefix + "." + n.Topology + "." }

// Scope starts the name of everything that belongs to this generation.
func (n Names) Scope() string { return fmt.Sprintf("%sg%d.", n.Root(), n.Generation) }

// Meta is the compacted topic of plans and schemas. It outlives generations.
func (n Names) Meta() string { return n.Root() + "meta" }

// Dead is the dead-letter topic. It outlives generations.
func (n Names) Dead() string { return n.Root() + "dead" }

// Status is the topic on which runners report their tasks.
func (n Names) Status() string { return n.Scope() + "status" }

// Queries is the topic on which runners are asked about their state, and answer.
func (n Names) Queries() string { return n.Scope() + "queries" }

// Tasks is a topic that stays empty: its partition i stands for task i in a group's assignment and offsets.
func (n Names) Tasks() string { return n.Scope() + "tasks" }

// Edge is an edge's topic.
func (n Names) Edge(edge string) string { return n.Scope() + "edge." + edge }

// Changelog is the topic of a component's state and checkpoints.
func (n Names) Changelog(component string) string { return n.Scope() + "state." + n.stored(component) }

// Replay is the topic that brings a source's dead letters back to it.
func (n Names) Replay(source string) string { return n.Scope() + "replay." + n.stored(source) }

// Runners is the topic on which serving runners announce themselves. It belongs to no topology.
func (n Names) Runners() string { return n.Prefix + ".runners" }

// Group is the consumer group of a component's executors.
func (n Names) Group(component string) string { return n.Scope() + n.stored(component) }

// TaskGroup is the consumer group under which one task reads all-grouped edges.
func (n Names) TaskGroup(component string, task int) string {
	return fmt.Sprintf("%s.task-%d", n.Group(component), task)
}

// Transactional is the transactional id of the group member with the given instance id.
func (n Names) Transactional(component, instance string) string {
	return n.Group(component) + "." + instance
}

// Instance names an executor within its group. It survives restarts, so that a runner takes its tasks straight back.
func Instance(runner string, executor int) string { return fmt.Sprintf("%s.%d", runner, executor) }

// RunnerOf is the inverse of Instance.
func RunnerOf(instance string) string {
	runner, _, _ := strings.Cut(instance, ".")
	return runner
}

// Four such names and a prefix still fit Kafka's 249 characters.
var legalName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,48}$`)

// CheckName refuses what cannot be part of a topic's name.
func CheckName(what, name string) error {
	if !legalName.MatchString(name) {
		return fmt.Errorf("%s name %q: use 1 to 48 ASCII letters, digits, '-' or '_'", what, name)
	}
	return nil
}

// A Topic is one that a generation owns.
type Topic struct {
	Name       string
	Partitions int
}

// Topics lists the topics of a generation that hold its tuples, state, status and queries.
func (p *Plan) Topics(n Names) []Topic {
	n = n.For(p)
	topics, most := []Topic{{n.Status(), 1}, {n.Queries(), 1}}, 1
	for _, c := range p.Components {
		topics = append(topics, Topic{n.Changelog(c.Name), c.Tasks})
		most = max(most, c.Tasks)
	}
	for _, e := range p.Edges {
		topics = append(topics, Topic{n.Edge(e.Name), p.Partitions(e)})
	}
	return append(topics, Topic{n.Tasks(), most})
}
