package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

// MaxTasks is the most that one component may have.
const MaxTasks = 4096

// Counts are the task counts that an operator asks for.
type Counts struct {
	// Default, unless it is 0, is for the components that have the topology's default count.
	Default int
	// Of overrides it, by component.
	Of map[string]int
}

// Resized returns a copy of the plan with other task counts. The two ends of a forward edge change together.
func (p *Plan) Resized(counts Counts) (*Plan, error) {
	var known []string
	for _, c := range p.Components {
		known = append(known, c.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(counts.Of)) {
		if head := find(p.Components, func(c *Component) bool { return slices.Contains(c.Chained, name) }); head != nil {
			return nil, fmt.Errorf("%s is chained, and has the tasks of %s", name, head.Name)
		} else if p.Component(name) == nil {
			return nil, fmt.Errorf("topology %s has no component %q%s", p.Name, name, suggest.Nearest(name, known))
		}
	}
	next := *p
	next.Components = nil
	for _, old := range p.Components {
		c, named := *old, ""
		for _, tied := range p.forwardGroup(c.Name) {
			n, given := counts.Of[tied]
			switch {
			case given && named != "" && n != c.Tasks:
				return nil, fmt.Errorf("a forward edge needs %s and %s to have the same task count", named, tied)
			case given:
				c.Tasks, named = n, tied
			case named == "" && counts.Default != 0 && p.Component(tied).ByDefault:
				c.Tasks = counts.Default
			}
		}
		if c.Tasks < 1 || c.Tasks > MaxTasks {
			return nil, fmt.Errorf("%s would have %d tasks, and needs 1 to %d", c.Name, c.Tasks, MaxTasks)
		}
		next.Components = append(next.Components, &c)
	}
	return &next, nil
}

// forwardGroup lists a component and those that forward edges tie to it.
func (p *Plan) forwardGroup(component string) []string {
	group := []string{component}
	for i := 0; i < len(group); i++ {
		for _, e := range p.Edges {
			for _, ends := range [][2]string{{e.From, e.To}, {e.To, e.From}} {
				if e.Grouping == Forward && ends[0] == group[i] && !slices.Contains(group, ends[1]) {
					group = append(group, ends[1])
				}
			}
		}
	}
	return group
}

// Groups lists the consumer groups of a generation.
func (p *Plan) Groups(n Names) (all []string) {
	n = n.For(p)
	for _, c := range p.Components {
		all = append(all, n.Group(c.Name))
		if slices.ContainsFunc(p.Inputs(c.Name), func(e *Edge) bool { return e.Grouping == All }) {
			for task := range c.Tasks {
				all = append(all, n.TaskGroup(c.Name, task))
			}
		}
	}
	return all
}

// Counts returns each component's task count.
func (p *Plan) Counts() map[string]int {
	counts := map[string]int{}
	for _, c := range p.Components {
		counts[c.Name] = c.Tasks
	}
	return counts
}
