package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/avro"
)

// A Conflict is something stored that a new plan would orphan or misread.
type Conflict struct {
	// Part is what to give up in order to go ahead: a component, COMPONENT/STATE, or an edge.
	Part string `json:"part"`
	What string `json:"what"`
	// Component is the one whose state is at stake, and Edges those whose unread tuples are, as the stored plan names them.
	Component string   `json:"component,omitempty"`
	Edges     []string `json:"edges,omitempty"`
	// Tasks is the component's new task count, if that is the conflict.
	Tasks int `json:"tasks,omitempty"`
	// Successor is a new component that may be this one under another name.
	Successor string `json:"successor,omitempty"`
	// GivenUp is set if an operator has agreed to the loss.
	GivenUp bool `json:"givenUp,omitempty"`
	// Entries is the size of the component's state, and Unread the tuples on the edges, where they are known.
	Entries *int64 `json:"entries,omitempty"`
	Unread  *int64 `json:"unread,omitempty"`

	// What going ahead does, besides giving the edges new topics: it starts the component afresh, or wipes these tables.
	afresh bool
	// named is set if a rescale must name the component, since its count is not the default one.
	named bool
	wipe  *string
	// revived is set if the conflict is a field that comes back.
	revived bool
}

// Conflicts lists what next would orphan or misread if it ran on the topics that p wrote.
func (p *Plan) Conflicts(next *Plan) (found []Conflict) {
	for _, old := range p.Components {
		found = append(found, p.componentConflicts(old, next)...)
	}
	for _, old := range p.Edges {
		if slices.ContainsFunc(found, func(c Conflict) bool { return slices.Contains(c.Edges, old.Name) }) {
			continue
		}
		if what := p.edgeConflict(old, next); what != "" {
			found = append(found, Conflict{Part: old.Name, What: "edge " + old.Name + " " + what, Edges: []string{old.Name}})
		}
	}
	return found
}

// StoredAs returns the component that first had a name, or nil.
func (p *Plan) StoredAs(name string) *Component {
	return find(p.Components, func(c *Component) bool { return c.StoredName() == name })
}

func (p *Plan) componentLike(other *Component) *Component { return p.StoredAs(other.StoredName()) }

func (p *Plan) edgeLike(other *Edge) *Edge {
	return find(p.Edges, func(e *Edge) bool { return e.baseName() == other.baseName() })
}

func (p *Plan) edgeNames(match func(*Edge) bool) (names []string) {
	for _, e := range p.Edges {
		if match(e) {
			names = append(names, e.Name)
		}
	}
	return names
}

func (p *Plan) componentConflicts(old *Component, next *Plan) (found []Conflict) {
	c := next.componentLike(old)
	whole := Conflict{Part: old.Name, Component: old.Name, afresh: true, Edges: p.edgeNames(func(e *Edge) bool { return e.From == old.Name || e.To == old.Name })}
	say := func(conflict Conflict, format string, args ...any) []Conflict {
		conflict.What = "component " + old.Name + " " + fmt.Sprintf(format, args...)
		return []Conflict{conflict}
	}
	switch {
	case c == nil:
		if added := find(next.Components, func(c *Component) bool { return c.Kind == old.Kind && p.componentLike(c) == nil }); added != nil {
			whole.Successor = added.Name
		}
		return say(whole, "is gone: its state and positions would be orphaned")
	case c.Kind != old.Kind:
		return say(whole, "was a %s and is now a %s: its positions would be misread", old.Kind, c.Kind)
	case c.Tasks != old.Tasks:
		whole.Tasks, whole.named = c.Tasks, !old.ByDefault || !c.ByDefault
		return say(whole, "had %d tasks and now has %d: state and unread tuples would be with the wrong task", old.Tasks, c.Tasks)
	case old.Kind == Bolt && len(old.Chained) == 0 && len(p.edgeNames(func(e *Edge) bool { return e.From == old.Name })) == 0:
		// A sink has nothing to keep, and what it has numbered outside Kafka needs a new name once its count is gone.
	case old.Kind != Spout:
		// It keeps its positions and its output. Its unread input may hold partial results, so that goes with the state.
		whole.afresh, whole.wipe, whole.Edges = false, new(""), p.edgeNames(func(e *Edge) bool { return e.To == old.Name })
	}
	if was, is := p.KeyOf(old.Name), next.KeyOf(c.Name); was != "" && is != "" && was != is {
		found = say(whole, "had keys of type %s and now has %s: its keyed state would be misread", was, is)
	}
	covered := func(name string) bool {
		return slices.ContainsFunc(found, func(f Conflict) bool { return f.afresh || f.wipe != nil && wipes(*f.wipe, name) })
	}
	for _, setting := range slices.Sorted(maps.Keys(old.Pinned)) {
		was, is, conflict := old.Pinned[setting], c.Pinned[setting], whole
		operator := operatorOf(setting)
		if operator != "" {
			conflict = Conflict{Part: old.Name + "/" + strings.TrimSuffix(operator, "/"), Component: old.Name, wipe: &operator}
		}
		if was != is && !covered(setting) {
			found = append(found, say(conflict, "had %s %q and now has %q: its state would be misread", setting, was, is)...)
		}
	}
	for _, was := range old.States {
		if what := c.stateConflict(was); what != "" && !covered(was.Name) {
			state := stateOf(was.Name)
			found = append(found, Conflict{Part: old.Name + "/" + state, Component: old.Name, wipe: &state, What: fmt.Sprintf("state %s of %s %s", was.Name, old.Name, what)})
		}
	}
	for _, is := range c.States {
		if conflict, ok := p.revival(old, is); ok && !covered(is.Name) {
			found = append(found, conflict)
		}
	}
	return found
}

func (c *Component) stateConflict(was State) string {
	is := c.state(was.Name)
	switch {
	case slices.Contains(c.Dropped, was.Name) || is == nil && slices.Contains(c.Unrehearsed, operatorOf(was.Name)):
		return ""
	case is == nil:
		return "is no longer opened: it would be orphaned"
	case is.Kind != was.Kind:
		return fmt.Sprintf("was a %s and is now a %s: it would be misread", was.Kind, is.Kind)
	}
	return schemaConflict(was.Schema, is.Schema, "values")
}

func (p *Plan) edgeConflict(old *Edge, next *Plan) string {
	e := next.edgeLike(old)
	switch {
	case e == nil:
		return "is gone: its unread tuples would be orphaned"
	case e.Grouping != old.Grouping:
		return fmt.Sprintf("changed its grouping (%s, now %s): unread tuples would be with the wrong task", old.Grouping, e.Grouping)
	case e.Feedback != old.Feedback:
		return "changed whether it is feedback: its watermarks would be misread"
	case e.Key != old.Key:
		return fmt.Sprintf("had a key of type %s and now has %s: unread tuples would be with the wrong task", old.Key, e.Key)
	case displaced(old, e, p.Twins(old), next.Twins(e)):
		return "is now another input from " + e.From + ", since those are numbered in order: its unread tuples would be taken for that one's"
	}
	return schemaConflict(old.Schema, e.Schema, "tuples")
}

// displaced reports whether an edge's number has passed to one of its twins. Another sender alone does not show that,
// since a chained step may have been put before it, which shifts the names of a flow's steps.
func displaced(old, e *Edge, before, after []*Edge) bool {
	among := func(some, all []*Edge) bool {
		return !slices.ContainsFunc(some, func(x *Edge) bool { return find(all, func(y *Edge) bool { return x.Operator == y.Operator }) == nil })
	}
	return len(after) > 0 && old.Operator != e.Operator && (among(before, after) || among(after, before)) ||
		old.Schema != e.Schema && find(after, func(x *Edge) bool { return x.Schema == old.Schema }) != nil &&
			find(before, func(x *Edge) bool { return x.Schema == e.Schema }) != nil
}

func schemaConflict(was, is, things string) string {
	if was == is {
		return ""
	}
	if err := avro.Compatible(was, is); err != nil {
		return fmt.Sprintf("cannot read its stored %s: %v", things, err)
	}
	x, _ := avro.Fingerprint(was) // both have been parsed
	if y, _ := avro.Fingerprint(is); x == y {
		return fmt.Sprintf("changed only a logical type, such as a time's unit, which is not recorded with its %s: they would be misread", things)
	}
	return ""
}

// ErrConflict is the cause when a plan does not fit what is stored.
var ErrConflict = errors.New("does not fit what is stored for it")

// Refusal returns nil if every conflict has been given up, and otherwise an error that explains the others.
func Refusal(topology string, conflicts []Conflict) error {
	var lines []string
	for _, c := range conflicts {
		if !c.GivenUp {
			lines = append(lines, c.What+"\n    "+strings.Join(c.Advice(topology), "\n    "))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("topology %s %w:\n  %s", topology, ErrConflict, strings.Join(lines, "\n  "))
}

// Advice says what is at stake, as far as that is known, and how to go ahead.
func (c *Conflict) Advice(topology string) (lines []string) {
	var stakes []string
	if c.Entries != nil && c.Part == c.Component {
		stakes = append(stakes, fmt.Sprintf("state entries: %d", *c.Entries))
	} else if c.Entries != nil {
		stakes = append(stakes, fmt.Sprintf("state entries: up to %d", *c.Entries))
	}
	if c.Unread != nil {
		stakes = append(stakes, fmt.Sprintf("unread tuples: %d", *c.Unread))
	}
	if len(stakes) > 0 {
		lines = append(lines, "at stake are "+strings.Join(stakes, ", and "))
	}
	switch {
	case c.GivenUp:
		return append(lines, "this has been given up")
	case c.revived && c.wipe == nil:
		return append(lines, "to start them empty, give them other names", fmt.Sprintf("to take the old values on purpose: give-up %s %s", topology, c.Part))
	case c.revived:
		lines = append(lines, "to keep it all, give those fields other names")
	case c.named:
		lines = append(lines, fmt.Sprintf("to keep it all: rescale %s --tasks %s=%d", topology, c.Component, c.Tasks))
	case c.Tasks > 0:
		lines = append(lines, fmt.Sprintf("to keep it all: rescale %s --tasks %d", topology, c.Tasks))
	case c.Successor != "":
		lines = append(lines, fmt.Sprintf("if it is now %s, keep it all with Builder.Renamed(%q, %q), or in YAML with formerly: %[2]s", c.Successor, c.Part, c.Successor))
	}
	return append(lines, fmt.Sprintf("to lose it on purpose: give-up %s %s", topology, c.Part))
}

// Changes lists the differences that lose nothing.
func (p *Plan) Changes(next *Plan) (changes []string) {
	add := func(format string, args ...any) { changes = append(changes, fmt.Sprintf(format, args...)) }
	for _, c := range next.Components {
		old := p.componentLike(c)
		if old == nil {
			add("component %s is new", c.Name)
			continue
		}
		if old.Name != c.Name {
			add("component %s is now called %s", old.Name, c.Name)
		}
		if !slices.Equal(old.Chained, c.Chained) {
			add("component %s chains %v, and chained %v", c.Name, c.Chained, old.Chained)
		}
		if !slices.Equal(old.Writes, c.Writes) || digest(old.Reads.lasting()) != digest(c.Reads.lasting()) {
			add("component %s reads or writes other topics, or in another way", c.Name)
		}
		for _, is := range c.States {
			if was := old.state(is.Name); was == nil {
				add("state %s of %s is new", is.Name, c.Name)
			} else if was.Schema != is.Schema && c.stateConflict(*was) == "" {
				add("state %s of %s has a compatible new type", is.Name, c.Name)
			}
		}
		for _, was := range old.States {
			if slices.Contains(c.Dropped, was.Name) && !slices.Contains(old.Dropped, was.Name) {
				add("state %s of %s is dropped by the code", was.Name, c.Name)
			}
		}
	}
	for _, e := range next.Edges {
		if old := p.edgeLike(e); old == nil {
			add("edge %s is new", e.Name)
		} else if old.Schema != e.Schema && p.edgeConflict(old, next) == "" {
			add("edge %s has a compatible new type", old.Name)
		}
	}
	return changes
}
