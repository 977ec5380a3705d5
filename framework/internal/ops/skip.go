package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/log"
)

// Skip implements API.
func (c *Client) Skip(ctx context.Context, topology, name string, task int) (*Failure, error) {
	m, _, err := c.deployed(ctx, topology)
	if err != nil {
		return nil, err
	}
	def, err := component(m.Plan, name)
	if err != nil {
		return nil, err
	}
	v, err := c.View(ctx, topology)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(v.Components, func(c Component) bool { return c.Name == def.Name })
	if i < 0 || task < 0 || task >= len(v.Components[i].Tasks) {
		return nil, notFound("%s has no task %d: they are numbered 0 to %d", def.Name, task, def.Tasks-1)
	}
	f := v.Components[i].Tasks[task].Failure
	switch {
	case f == nil:
		return nil, refuse("%s task %d is not failing, so there is nothing to skip", def.Name, task)
	case f.At == nil:
		return nil, refuse("%s task %d does not fail on a tuple that it read from Kafka, so there is nothing to skip: %s", def.Name, task, f.Error)
	}
	at := engine.Position{Partition: log.Partition{Topic: f.At.Topic, Index: f.At.Partition}, Offset: f.At.Offset, Step: f.At.Step}
	cause := strings.TrimPrefix(f.Error, fmt.Sprintf("%s task %d, at %s: ", def.Name, task, at))
	return f, c.order(ctx, topology, host.Order{Skip: &engine.Skip{Component: def.Name, Task: task, At: at, Cause: cause}})
}
