// Package plan describes a topology as data: what is stored in Kafka, compared between deployments and shown to operators.
package plan

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// Version is the format of a stored plan.
const Version = 1

// A Plan is a validated topology without its code.
type Plan struct {
	Version    int          `json:"version"`
	Name       string       `json:"name"`
	Components []*Component `json:"components"`
	Edges      []*Edge      `json:"edges"`
	// Lives counts the times that a component or an edge was given up, by its stored name.
	Lives map[string]int `json:"lives,omitempty"`
	// Past has the types that states had under earlier plans, with the latest last, by the name in their component's changelog.
	Past map[string][]State `json:"past,omitempty"`
}

// Kind says where a component's input comes from.
type Kind string

// The kinds of component.
const (
	Spout  Kind = "spout"  // user code
	Source Kind = "source" // users' Kafka topics
	Bolt   Kind = "bolt"   // edges
)

// A Component is a spout or bolt together with the bolts chained onto it.
type Component struct {
	Name    string   `json:"name"`
	Kind    Kind     `json:"kind"`
	Tasks   int      `json:"tasks"`
	Chained []string `json:"chained,omitempty"`
	Reads   *Topics  `json:"reads,omitempty"`
	Writes  []string `json:"writes,omitempty"`
	// ByDefault is set if Tasks is the topology's default count.
	ByDefault bool `json:"byDefault,omitempty"`
	// Finite is set on a spout or source that is known to end.
	Finite bool `json:"finite,omitempty"`
	// UsesTime is set if its own code needs watermarks, and Timed if it or anything downstream does.
	UsesTime bool `json:"usesTime,omitempty"`
	Timed    bool `json:"timed,omitempty"`
	// Pinned holds settings that give stored state its meaning, such as a window's size.
	Pinned map[string]string `json:"pinned,omitempty"`
	// Stored is the name that its topics and group have, if it has been renamed.
	Stored string `json:"stored,omitempty"`
	// States and Dropped are what a rehearsal saw the code open and drop. Unrehearsed lists the operators that it did
	// not see, each as the start of its states' names.
	States      []State  `json:"states,omitempty"`
	Dropped     []string `json:"dropped,omitempty"`
	Unrehearsed []string `json:"unrehearsed,omitempty"`
}

// Topics selects users' topics and the part of them to read.
type Topics struct {
	Names   []string `json:"names,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
	// With none of the From fields, a first start reads from the beginning.
	FromEnd   bool      `json:"fromEnd,omitempty"`
	FromTime  time.Time `json:"fromTime,omitzero"`
	FromGroup string    `json:"fromGroup,omitempty"`
	Bounded   bool      `json:"bounded,omitempty"`
	SkipLost  bool      `json:"skipLost,omitempty"`
}

// Matcher returns the test of whether a topic is selected. A pattern never selects Kafka's topics or those under our prefix.
func (t *Topics) Matcher(prefix string) func(topic string) bool {
	pattern := regexp.MustCompile(t.Pattern)
	pattern.Longest()
	return func(topic string) bool {
		internal := strings.HasPrefix(topic, "__") || strings.HasPrefix(topic, prefix+".")
		return slices.Contains(t.Names, topic) || !internal && pattern.FindString(topic) == topic
	}
}

// Grouping says which tasks get a tuple.
type Grouping string

// The groupings.
const (
	Shuffle        Grouping = "shuffle"
	Fields         Grouping = "fields"
	All            Grouping = "all"
	Global         Grouping = "global"
	Direct         Grouping = "direct"
	LocalOrShuffle Grouping = "local-or-shuffle"
	None           Grouping = "none"
	PartialKey     Grouping = "partial-key"
	Forward        Grouping = "forward"
	Custom         Grouping = "custom"
)

// An Edge is one stream into one bolt, and one Kafka topic.
type Edge struct {
	Name     string   `json:"name"`
	From     string   `json:"from"`
	Operator string   `json:"operator"` // From, or the chained bolt that emits
	Stream   string   `json:"stream"`
	To       string   `json:"to"`
	Grouping Grouping `json:"grouping"`
	Key      string   `json:"key,omitempty"`
	Schema   string   `json:"schema"`
	// Feedback closes a cycle, and carries neither watermarks nor the end of input.
	Feedback bool `json:"feedback,omitempty"`
	// Base is the name that the code gives it, if an earlier edge of that name was given up.
	Base string `json:"base,omitempty"`
	// Named is set if the code names it, and does not leave that to its place among the receiver's inputs.
	Named bool `json:"named,omitempty"`
	// Timeless carries no watermarks, and its tuples' times do not count at the receiver.
	Timeless bool `json:"timeless,omitempty"`
}

// Shared reports whether the edge has one partition that every task reads.
func (e *Edge) Shared() bool { return e.Grouping == All || e.Grouping == Global }

// Partitions is the size of an edge's topic.
func (p *Plan) Partitions(e *Edge) int {
	if e.Shared() {
		return 1
	}
	return p.Component(e.To).Tasks
}

// Component returns nil if there is none of that name.
func (p *Plan) Component(name string) *Component {
	return find(p.Components, func(c *Component) bool { return c.Name == name })
}

// Edge returns nil if there is none of that name.
func (p *Plan) Edge(name string) *Edge {
	return find(p.Edges, func(e *Edge) bool { return e.Name == name })
}

func find[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// Inputs lists the edges into a component.
func (p *Plan) Inputs(component string) []*Edge {
	return slices.DeleteFunc(slices.Clone(p.Edges), func(e *Edge) bool { return e.To != component })
}

// Twins lists the edges that only their order tells from one: they have its ends and the name of its stream.
func (p *Plan) Twins(e *Edge) []*Edge {
	return slices.DeleteFunc(p.Inputs(e.To), func(other *Edge) bool {
		return other.Named || e.Named || other.From != e.From || other.Stream != e.Stream
	})
}

// Downstream is the set of components that one or more edges lead to from the named one.
func (p *Plan) Downstream(component string, throughFeedback bool) map[string]bool {
	return p.reach(component, func(e *Edge) bool { return throughFeedback || !e.Feedback })
}

// Hearers is the set of components that the named one's watermark reaches.
func (p *Plan) Hearers(component string) map[string]bool {
	return p.reach(component, func(e *Edge) bool { return !e.Feedback && !e.Timeless })
}

func (p *Plan) reach(component string, through func(*Edge) bool) map[string]bool {
	seen := map[string]bool{}
	for todo := []string{component}; len(todo) > 0; todo = todo[1:] {
		for _, e := range p.Edges {
			if e.From == todo[0] && !seen[e.To] && through(e) {
				seen[e.To] = true
				todo = append(todo, e.To)
			}
		}
	}
	return seen
}

// Loop is the set of components on a cycle with the named one, itself included; empty if it is on none.
func (p *Plan) Loop(component string) map[string]bool {
	loop := p.Downstream(component, true)
	for other := range loop {
		if !p.Downstream(other, true)[component] {
			delete(loop, other)
		}
	}
	return loop
}

// Finite reports whether every spout and source is known to end.
func (p *Plan) Finite() bool {
	return !slices.ContainsFunc(p.Components, func(c *Component) bool { return c.Kind != Bolt && !c.Finite })
}
