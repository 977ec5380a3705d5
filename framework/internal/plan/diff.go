package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/avro"
)

// Admit returns an error that lists the conflicts, if there are any.
func (p *Plan) Admit(next *Plan) error {
	if found := p.Conflicts(next); len(found) > 0 {
		return fmt.Errorf("topology %s does not fit what is stored for it:\n  %s", p.Name, strings.Join(found, "\n  "))
	}
	return nil
}

// Conflicts lists what next would orphan or misread if it ran on the topics that p wrote.
func (p *Plan) Conflicts(next *Plan) []string {
	var found []string
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	for _, old := range p.Components {
		switch c := next.Component(old.Name); {
		case c == nil:
			add("component %s is gone: its state and positions would be orphaned", old.Name)
		case c.Kind != old.Kind:
			add("component %s was a %s and is now a %s: its positions would be misread", old.Name, old.Kind, c.Kind)
		case c.Tasks != old.Tasks:
			add("component %s had %d tasks and now has %d: state and unread tuples would be with the wrong task", old.Name, old.Tasks, c.Tasks)
		default:
			for _, setting := range slices.Sorted(maps.Keys(old.Pinned)) {
				if was, is := old.Pinned[setting], c.Pinned[setting]; was != is {
					add("component %s had %s %q and now has %q: its state would be misread", old.Name, setting, was, is)
				}
			}
		}
	}
	for _, old := range p.Edges {
		switch e := next.Edge(old.Name); {
		case e == nil:
			add("edge %s is gone: its unread tuples would be orphaned", old.Name)
		case e.Grouping != old.Grouping || e.Feedback != old.Feedback:
			add("edge %s changed its grouping (%s, now %s): unread tuples would be with the wrong task", old.Name, old.Grouping, e.Grouping)
		case e.Key != old.Key:
			add("edge %s had a key of type %s and now has %s: keyed state would be misread", old.Name, old.Key, e.Key)
		case e.Schema != old.Schema:
			if err := avro.Compatible(old.Schema, e.Schema); err != nil {
				add("edge %s cannot read its stored tuples: %v", old.Name, err)
			} else if sameFingerprint(old.Schema, e.Schema) {
				add("edge %s changed only a logical type, such as a time's unit, which frames do not record: unread tuples would be misread", old.Name)
			}
		}
	}
	return found
}

func sameFingerprint(a, b string) bool {
	x, _ := avro.Fingerprint(a) // both have been parsed
	y, _ := avro.Fingerprint(b)
	return x == y
}
