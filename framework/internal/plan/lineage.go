package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Lineage is what one generation remembers of its upgrades.
type Lineage struct {
	// Revision counts the times that another plan has taken effect.
	Revision int `json:"revision"`
	// Editions identifies the plans that have run, in the order in which they first did. Those from before a rescale
	// have no task counts, and stand for that code with any.
	Editions []string `json:"editions,omitempty"`
	Wipes    []Wipe   `json:"wipes,omitempty"`
	// GivenUp lists the parts that the next upgrade may lose.
	GivenUp []string `json:"givenUp,omitempty"`
	// Submitted is the edition of the latest submission, until the next upgrade. It ranks as the newest even if it has run before.
	Submitted string `json:"submitted,omitempty"`
	// WentBack is set if the plan in force is older than the one that it replaced.
	WentBack bool `json:"wentBack,omitempty"`
}

// A Wipe has each task of a component drop some tables, if its checkpoint is from before a revision.
type Wipe struct {
	Revision  int    `json:"revision"`
	Component string `json:"component"` // as it is stored
	// Tables is a state's name, or "OPERATOR/" for all of a chained operator's, or empty for all of the component's own.
	Tables string `json:"tables"`
}

// Wiped reports whether a table that was last committed under a revision has been given up since.
func (l *Lineage) Wiped(c *Component, table string, revision int) bool {
	return slices.ContainsFunc(l.Wipes, func(w Wipe) bool {
		return w.Revision > revision && w.Component == c.StoredName() && wipes(w.Tables, table)
	})
}

// Forgoes reports whether an operator has agreed to lose a table, and names the part that it belongs to.
func (l *Lineage) Forgoes(c *Component, table string) (part string, agreed bool) {
	part = c.Name + "/" + stateOf(table)
	return part, slices.Contains(l.GivenUp, part) || slices.Contains(l.GivenUp, c.Name)
}

// Edition is the same for two plans if runners of both can share the tasks.
func (p *Plan) Edition() string {
	var parts []string
	for _, c := range p.Components {
		bare := *c
		bare.Reads, bare.ByDefault, bare.Tasks = c.Reads.lasting(), false, 0
		parts = append(parts, digest(bare))
	}
	for _, e := range p.Edges {
		bare := *e
		bare.Name, bare.Base = e.baseName(), ""
		parts = append(parts, digest(bare))
	}
	slices.Sort(parts)
	return digest(parts) + "-" + digest(p.Counts())
}

func withoutCounts(edition string) string {
	code, _, _ := strings.Cut(edition, "-")
	return code
}

// Rescaled returns what the generation after a rescale goes on from. It must still know older code when it sees it.
func (l *Lineage) Rescaled() Lineage {
	after := Lineage{GivenUp: l.GivenUp, Submitted: l.Submitted}
	for _, edition := range l.Editions {
		after.rankNewest(withoutCounts(edition))
	}
	return after
}

// rank is -1 for a plan that has never run.
func (l *Lineage) rank(p *Plan) int {
	edition := p.Edition()
	return max(slices.Index(l.Editions, edition), slices.Index(l.Editions, withoutCounts(edition)))
}

func (l *Lineage) rankNewest(edition string) {
	l.Editions = append(slices.DeleteFunc(l.Editions, func(other string) bool { return other == edition }), edition)
}

// lasting leaves out where a first start begins, which code may work out from the clock.
func (t *Topics) lasting() *Topics {
	if t == nil {
		return nil
	}
	return &Topics{Names: t.Names, Pattern: t.Pattern, Bounded: t.Bounded, SkipLost: t.SkipLost}
}

func digest(v any) string {
	text, _ := json.Marshal(v) // it cannot fail
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

// Older reports whether runners of next must make way for those of the current plan.
func (l *Lineage) Older(current, next *Plan) bool {
	return !l.submitted(next) && l.ranBefore(current, next)
}

func (l *Lineage) submitted(p *Plan) bool {
	return withoutCounts(l.Submitted) == withoutCounts(p.Edition())
}

func (l *Lineage) ranBefore(current, next *Plan) bool {
	i := l.rank(next)
	return i >= 0 && i < l.rank(current)
}

// Conflicts is Plan.Conflicts with what has been given up marked. Going back to an older plan must also strip no field from state.
func (l *Lineage) Conflicts(current, next *Plan) []Conflict {
	found := current.Conflicts(next)
	if l.ranBefore(current, next) {
		found = append(found, current.stripped(next, found)...)
	}
	for i, c := range found {
		found[i].GivenUp = slices.Contains(l.GivenUp, c.Part) || slices.Contains(l.GivenUp, c.Component)
	}
	return found
}

func (p *Plan) stripped(next *Plan, known []Conflict) (found []Conflict) {
	for _, old := range p.Components {
		c := next.componentLike(old)
		if c == nil {
			continue
		}
		for _, is := range c.States {
			part := old.Name + "/" + stateOf(is.Name)
			if slices.ContainsFunc(known, func(k Conflict) bool { return k.Part == part && k.wipe != nil || k.Part == old.Name }) {
				continue
			}
			if lost := LostFields(p.lastSchema(old, is.Name), is.Schema); len(lost) > 0 {
				found = append(found, Conflict{Part: part, Component: old.Name,
					What: fmt.Sprintf("state %s of %s has fields that this older code would strip: %s", is.Name, old.Name, strings.Join(lost, ", "))})
			}
		}
	}
	return found
}

// Advance returns the lineage after next has replaced the current plan, and gives next the names that it will be stored under.
// What is given up gets new topics, so that nothing stale can be read under its name. Every conflict must have been given up.
func (l *Lineage) Advance(current, next *Plan) Lineage {
	after := Lineage{Revision: l.Revision + 1, Editions: slices.Clone(l.Editions), Wipes: slices.Clone(l.Wipes), WentBack: l.ranBefore(current, next)}
	if l.rank(current) < 0 {
		after.rankNewest(current.Edition())
	}
	if i := after.rank(next); l.submitted(next) || i < 0 || i == after.rank(current) {
		after.rankNewest(next.Edition())
	}
	lives := map[string]int{}
	maps.Copy(lives, current.Lives)
	conflicts := current.Conflicts(next)
	for _, c := range conflicts {
		for _, edge := range c.Edges {
			lives[current.Edge(edge).baseName()]++
		}
		if old := current.Component(c.Component); c.afresh {
			lives[old.StoredName()]++
		} else if c.wipe != nil {
			after.Wipes = append(after.Wipes, Wipe{after.Revision, old.StoredName(), *c.wipe})
		}
	}
	next.Inherit(&Plan{Lives: lives})
	next.Past = current.pastFor(next, conflicts)
	return after
}

// Inherit names a plan's edges and changelogs as those of the one that is stored, and gives it that one's past.
func (p *Plan) Inherit(stored *Plan) {
	p.Lives, p.Past = stored.Lives, stored.Past
	for _, e := range p.Edges {
		base := e.baseName()
		if e.Name, e.Base = p.inLife(base), base; e.Name == base {
			e.Base = ""
		}
	}
}

func (p *Plan) inLife(name string) string { return name + p.Life(name) }

// Life is what follows a stored name once a component or edge of that name has been given up.
func (p *Plan) Life(stored string) string {
	if p.Lives[stored] == 0 {
		return ""
	}
	return fmt.Sprint(".life-", p.Lives[stored]+1)
}

// StoredName is the name that the component first had.
func (c *Component) StoredName() string { return cmp.Or(c.Stored, c.Name) }

func (e *Edge) baseName() string { return cmp.Or(e.Base, e.Name) }

// Parts lists what can be given up.
func (p *Plan) Parts() (parts []string) {
	for _, c := range p.Components {
		parts = append(parts, c.Name)
		for _, s := range p.types(c) {
			parts = append(parts, c.Name+"/"+stateOf(s.Name))
		}
		for setting := range c.Pinned {
			parts = append(parts, strings.TrimSuffix(c.Name+"/"+operatorOf(setting), "/"))
		}
	}
	for _, e := range p.Edges {
		parts = append(parts, e.Name)
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}
