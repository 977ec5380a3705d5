package ops

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Needs is a plan with all that it asks of a Kafka cluster.
type Needs struct {
	*plan.Plan
	Topics []Topic  `json:"topics"`
	Groups []string `json:"groups"`
	ACLs   []ACL    `json:"acls"`
}

// A Topic is one that a runner makes unless it is there.
type Topic struct {
	Name       string            `json:"name"`
	Partitions int               `json:"partitions"`
	Settings   map[string]string `json:"settings"`
}

// An ACL allows operations on a resource: a topic, group or transactional-id.
type ACL struct {
	Resource   string   `json:"resource"`
	Name       string   `json:"name"`
	Prefixed   bool     `json:"prefixed"`
	Operations []string `json:"operations"`
	Why        string   `json:"why"`
}

// NeedsOf works out what one generation of a plan needs. With precreated, the ACLs leave out the making of topics.
func NeedsOf(p *plan.Plan, names plan.Names, precreated bool) *Needs {
	names = names.For(p)
	n := &Needs{Plan: p, Groups: p.Groups(names), Topics: []Topic{
		{names.Runners(), 1, kafka.Hourly.Settings()}, {names.Meta(), 1, kafka.Compacted.Settings()}, {names.Dead(), 1, kafka.Trimmed.Settings()}}}
	for _, t := range p.Topics(names) {
		retention := kafka.Trimmed
		if t.Name == names.Status() {
			retention = kafka.Hourly
		}
		n.Topics = append(n.Topics, Topic{t.Name, t.Partitions, retention.Settings()})
	}
	// Read, Write and Delete each allow Describe, which covers listing offsets, groups and transactions.
	allow := func(resource, name string, prefixed bool, why string, operations ...string) {
		if precreated {
			operations = slices.DeleteFunc(operations, func(o string) bool { return o == "Create" || o == "Alter" })
		}
		if !slices.ContainsFunc(n.ACLs, func(a ACL) bool {
			return a.Resource == resource && a.Name == name && slices.Equal(a.Operations, operations)
		}) {
			n.ACLs = append(n.ACLs, ACL{resource, name, prefixed, operations, why})
		}
	}
	allow("topic", names.Root(), true, "edges, state, status and queries; Delete trims them", "Read", "Write", "Delete", "DescribeConfigs", "Create", "Alter")
	allow("group", names.Root(), true, "sharing tasks; Delete is for reset and delete", "Read", "Delete")
	allow("transactional-id", names.Root(), true, "commits", "Write")
	allow("topic", names.Runners(), false, "serve and submit", "Read", "Write", "DescribeConfigs", "Create")
	for _, c := range p.Components {
		for _, topic := range c.Writes {
			allow("topic", topic, false, "output", "Write", "DescribeConfigs")
		}
		if c.Reads == nil {
			continue
		}
		if !c.Reads.Bounded {
			n.Topics = append(n.Topics, Topic{names.Replay(c.Name), c.Tasks, kafka.Trimmed.Settings()})
		}
		for _, topic := range c.Reads.Names {
			allow("topic", topic, false, "input", "Read")
		}
		if pattern := c.Reads.Pattern; pattern != "" {
			prefix, whole := regexp.MustCompile(pattern).LiteralPrefix()
			allow("topic", cmp.Or(prefix, "*"), prefix != "" && !whole, "input that matches "+pattern, "Read")
		}
		if c.Reads.FromGroup != "" {
			allow("group", c.Reads.FromGroup, false, "where a first start begins", "Describe")
		}
	}
	return n
}
