package ops

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

// A Diff is how a plan differs from the one that is stored.
type Diff struct {
	// Stored is unset if there is nothing to go on from: the topology has never run, has finished, or was reset.
	Stored bool `json:"stored"`
	// Fits is set if runners of the plan would start.
	Fits bool `json:"fits"`
	// Same is set if they would share the tasks with the present ones, and Older if they would stand by until those are gone.
	Same      bool            `json:"same"`
	Older     bool            `json:"older"`
	Changes   []string        `json:"changes"`
	Conflicts []plan.Conflict `json:"conflicts"`
	// Unchecked lists the operators whose state is checked only when their tasks start.
	Unchecked []string `json:"unchecked"`
}

// Diff compares a plan with what is stored, and changes nothing.
func (c *Client) Diff(ctx context.Context, p *plan.Plan) (*Diff, error) {
	d := &Diff{Fits: true, Changes: []string{}, Conflicts: []plan.Conflict{}, Unchecked: []string{}}
	m, names, err := c.meta(ctx, p.Name)
	if errors.Is(err, ErrNotFound) || err == nil && (m.Plan == nil || m.Over()) {
		return d, nil
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	p = m.Fit(p)
	d.Stored, d.Same, d.Older = true, m.Plan.Edition() == p.Edition(), m.Lineage.Older(m.Plan, p)
	d.Changes, d.Conflicts = append(d.Changes, m.Plan.Changes(p)...), append(d.Conflicts, m.Conflicts(ctx, c.cluster, names, p)...)
	d.Fits = plan.Refusal(p.Name, d.Conflicts) == nil
	for _, component := range p.Components {
		for _, operator := range component.Unrehearsed {
			name := component.Name + "/" + operator
			d.Unchecked = append(d.Unchecked, name[:len(name)-1])
		}
	}
	return d, nil
}

// GiveUp lets the next upgrade lose some parts besides those already given up or, with none, takes all that back.
// It returns all that may now be lost. Nothing is lost until a plan that needs it takes effect.
func (c *Client) GiveUp(ctx context.Context, topology string, parts ...string) ([]string, error) {
	m, names, err := c.deployed(ctx, topology)
	if err != nil {
		return nil, err
	}
	if m.Over() {
		return nil, refuse("topology %s has finished or was reset, so it has nothing to give up", topology)
	}
	all, known := []string{}, m.Plan.Parts()
	for _, part := range parts {
		if !slices.Contains(known, part) {
			return nil, notFound("topology %s has no component, state or edge %q%s", topology, part, suggest.Nearest(part, known))
		}
	}
	if len(parts) > 0 {
		all = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Lineage.GivenUp, parts))))
	}
	return all, c.give(ctx, names, host.Order{GiveUp: &all})
}
