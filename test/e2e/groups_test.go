package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/topo"
)

var identityInLog = regexp.MustCompile(`msg=running .*runner=(\S+)`)

// identity waits until the runner has deployed its topology, and returns the name that it has in groups.
func (p *process) identity() string {
	p.t.Helper()
	p.awaitLog("msg=running")
	return identityInLog.FindStringSubmatch(p.stderr())[1]
}

// owners returns the tasks that each runner has in a component's group, or an error while the group is changing.
func (c *cluster) owners(topology *topo.Topology, component string) (map[string][]int32, error) {
	name := c.internal(topology, "g1."+component)
	groups, err := c.admin.DescribeGroups(c.t.Context(), name)
	if err = errors.Join(err, groups.Error()); err != nil || groups[name].State != "Stable" {
		return nil, errors.Join(err, fmt.Errorf("group %s is %q", name, groups[name].State))
	}
	owners := map[string][]int32{}
	for _, member := range groups[name].Members {
		runner, _, _ := strings.Cut(*member.InstanceID, ".")
		owners[runner] = slices.Clone(owners[runner])
		assigned, _ := member.Assigned.AsConsumer()
		for _, topic := range assigned.Topics {
			if topic.Topic == c.internal(topology, "g1.tasks") {
				owners[runner] = append(owners[runner], topic.Partitions...)
			}
		}
	}
	return owners, nil
}

// awaitShared waits until a component's tasks are shared evenly between just these runners.
func (c *cluster) awaitShared(topology *topo.Topology, component string, tasks int, runners ...*process) {
	c.t.Helper()
	eventually(c.t, func() error {
		owners, err := c.owners(topology, component)
		even, owned := len(owners) == len(runners), 0
		for _, p := range runners {
			share := len(owners[p.identity()])
			even, owned = even && share >= tasks/len(runners) && share <= (tasks+len(runners)-1)/len(runners), owned+share
		}
		if err == nil && (!even || owned != tasks) {
			return fmt.Errorf("the %d tasks of %s are not shared by %d runners: %v", tasks, component, len(runners), owners)
		}
		return err
	})
}

// awaitCaughtUp waits until a group's offsets are at the end of a topic.
func (c *cluster) awaitCaughtUp(group, topic string) {
	c.t.Helper()
	eventually(c.t, func() error {
		offsets, err := c.admin.FetchOffsets(c.t.Context(), group)
		for p, x := range c.extents(topic) {
			if at, _ := offsets.Lookup(topic, p); err == nil && at.At != x.stable {
				err = fmt.Errorf("group %s is at offset %d of %s/%d, which ends at %d", group, at.At, topic, p, x.stable)
			}
		}
		return err
	})
}
