package ops

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Belongings are the topics and groups that a reset or a delete removes.
type Belongings struct {
	Topics []string `json:"topics"`
	Groups []string `json:"groups"`
}

// belongings lists what the meta topic records as the topology's own, and refuses if it is running or about to.
func (c *Client) belongings(ctx context.Context, topology string, whole bool) (*Belongings, plan.Names, error) {
	m, names, err := c.meta(ctx, topology)
	if err != nil {
		return nil, names, err
	}
	v, err := c.View(ctx, topology)
	if err != nil {
		return nil, names, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	members := map[string][]string{}
	if m.Plan != nil {
		if members, err = c.cluster.Members(ctx, m.Plan.Groups(names)...); err != nil {
			return nil, names, err
		}
	}
	live := map[string]bool{}
	for _, instance := range slices.Concat(slices.Collect(maps.Values(members))...) {
		live[plan.RunnerOf(instance)] = true
	}
	for _, r := range v.Runners {
		if r.Live {
			live[r.ID] = true
		}
	}
	if len(live) > 0 {
		return nil, names, refuse("topology %s is live on %s: kill it first", topology, strings.Join(slices.Sorted(maps.Keys(live)), ", "))
	}
	if m.Wanted() != nil {
		return nil, names, refuse("topology %s is submitted, so a runner may start it at any moment: kill it first", topology)
	}
	maps.Copy(m.Topics, m.Retired)
	found, err := c.cluster.Topics(ctx, append(slices.Collect(maps.Keys(m.Topics)), names.Dead())...)
	b := &Belongings{Topics: []string{}, Groups: append([]string{}, slices.Sorted(maps.Keys(members))...)}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		// A topic of the same name that someone else has made since is not ours.
		if found[name].ID == m.Topics[name] && strings.HasPrefix(name, names.Root()) || whole && name == names.Dead() {
			b.Topics = append(b.Topics, name)
		}
	}
	if left, groups := m.Leftovers(names, func(int) bool { return true }); len(left) > 0 && err == nil {
		if found, err = c.cluster.Topics(ctx, left...); len(found) > 0 {
			b.Topics, b.Groups = append(b.Topics, slices.Sorted(maps.Keys(found))...), append(b.Groups, slices.Sorted(slices.Values(groups))...)
		}
	}
	if whole {
		b.Topics = append(b.Topics, names.Meta())
	}
	return b, names, err
}

// destroy looks again after confirm, which may have waited long for a person.
func (c *Client) destroy(ctx context.Context, topology string, whole bool, confirm func(*Belongings) error, first func(plan.Names) error) (*Belongings, error) {
	shown, _, err := c.belongings(ctx, topology, whole)
	if err == nil {
		err = confirm(shown)
	}
	if err != nil {
		return nil, err
	}
	b, names, err := c.belongings(ctx, topology, whole)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(b.Topics, shown.Topics) {
		return nil, refuse("topology %s has changed meanwhile, and nothing was removed", topology)
	}
	defer c.forget(topology)
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	if err := first(names); err != nil {
		return nil, err
	}
	if len(b.Groups) > 0 {
		if err := c.cluster.DeleteGroups(ctx, b.Groups...); err != nil {
			return nil, err
		}
	}
	// The meta topic goes last, so that a command that fails half way can be repeated.
	last := max(len(b.Topics)-1, 0)
	for _, topics := range [][]string{b.Topics[:last], b.Topics[last:]} {
		if len(topics) > 0 {
			if err := c.cluster.Delete(ctx, topics...); err != nil {
				return nil, err
			}
		}
	}
	return b, nil
}

// Reset gives up a topology's state and positions, if confirm returns nil. When it next runs, its sources begin
// at a time or, if that is zero, at the start of their topics.
func (c *Client) Reset(ctx context.Context, topology string, to time.Time, confirm func(*Belongings) error) (*Belongings, error) {
	m, _, err := c.deployed(ctx, topology)
	if err != nil {
		return nil, err
	}
	if !to.IsZero() && !slices.ContainsFunc(m.Plan.Components, func(c *plan.Component) bool { return c.Reads != nil }) {
		return nil, refuse("topology %s reads no Kafka topic, so it can only be reset to the start", topology)
	}
	return c.destroy(ctx, topology, false, confirm, func(names plan.Names) error {
		// A finished job's submission would otherwise start it again at once.
		if err := c.give(ctx, names, host.Order{Kill: new(host.Kill)}); err != nil {
			return err
		}
		return c.give(ctx, names, host.Order{Reset: &to})
	})
}

// Delete removes all that is stored for a topology, if confirm returns nil. Users' topics are never among it.
func (c *Client) Delete(ctx context.Context, topology string, confirm func(*Belongings) error) (*Belongings, error) {
	return c.destroy(ctx, topology, true, confirm, func(plan.Names) error { return nil })
}
