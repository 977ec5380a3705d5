package plan

import (
	"fmt"
	"slices"
	"strings"
)

// An entry of state keeps the type that it was written with until it is written again, which may be many versions later.
// So a plan remembers the earlier types of its states, and they go wherever it does: through a rescale, and into a savepoint.

// types lists those that a component's states are known to have had, with the latest last.
func (p *Plan) types(c *Component) []State { return slices.Concat(p.Past[p.Stored(c.Name)], c.States) }

func (p *Plan) schemas(c *Component, table string) (schemas []string) {
	for _, s := range p.types(c) {
		if s.Name == table {
			schemas = append(schemas, s.Schema)
		}
	}
	return schemas
}

// Knows reports whether this plan or an earlier one has given a table that schema.
func (p *Plan) Knows(c *Component, table, schema string) bool {
	return slices.Contains(p.schemas(c, table), schema)
}

// Revived lists the fields that a table once had, that the schema was lacks, and that the schema is has again.
// unreadable says why, if their old values do not fit it.
func (p *Plan) Revived(c *Component, table, was, is string) (fields []string, unreadable string) {
	for _, earlier := range p.schemas(c, table) {
		stillLost := LostFields(earlier, is)
		back := slices.DeleteFunc(LostFields(earlier, was), func(field string) bool { return slices.Contains(stillLost, field) })
		if fields = append(fields, back...); len(back) > 0 && unreadable == "" {
			unreadable = schemaConflict(earlier, is, "values")
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields), unreadable
}

// lastSchema is the latest known of a table that is still stored, even if this plan's rehearsal did not see it.
func (p *Plan) lastSchema(c *Component, table string) string {
	if schemas := p.schemas(c, table); len(schemas) > 0 {
		return schemas[len(schemas)-1]
	}
	return ""
}

func (p *Plan) revival(old *Component, is State) (Conflict, bool) {
	fields, unreadable := p.Revived(old, is.Name, p.lastSchema(old, is.Name), is.Schema)
	state := stateOf(is.Name)
	c := Conflict{Part: old.Name + "/" + state, Component: old.Name,
		What: fmt.Sprintf("state %s of %s has fields that an earlier version dropped, and ", is.Name, old.Name)}
	if unreadable != "" {
		c.wipe, c.What = &state, c.What+unreadable
	} else {
		c.What += "entries not written since would get their old values back: " + strings.Join(fields, ", ")
	}
	c.revived = true
	return c, len(fields) > 0
}

// pastFor returns what next must remember, once it has its lives and the conflicts have been given up.
func (p *Plan) pastFor(next *Plan, conflicts []Conflict) map[string][]State {
	past := map[string][]State{}
	for _, old := range p.Components {
		c, stored := next.componentLike(old), p.Stored(old.Name)
		if c == nil || next.Stored(c.Name) != stored {
			continue
		}
		types := p.types(old)
		for i, s := range types {
			wiped := slices.ContainsFunc(conflicts, func(k Conflict) bool { return k.Component == old.Name && k.wipe != nil && wipes(*k.wipe, s.Name) })
			if !wiped && !slices.Contains(c.Dropped, s.Name) && !slices.Contains(c.States, s) && !slices.Contains(types[i+1:], s) {
				past[stored] = append(past[stored], s)
			}
		}
	}
	return past
}
