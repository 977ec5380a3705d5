package runner

import (
	"context"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Tasks are new task counts. The zero value changes none.
type Tasks struct {
	// Default, unless it is 0, is for the components that do not set a count of their own.
	Default int
	// Of overrides that, by component.
	Of map[string]int
}

// Rescale changes a topology's task counts and keeps its state. If runners run it, it waits until every task runs again.
// A call that is cut short loses nothing, and the next one finishes its work.
func (c *Cluster) Rescale(ctx context.Context, name string, tasks Tasks) error {
	_, err := c.session.client.Rescale(ctx, name, plan.Counts(tasks), "", ops.MoveOptions{})
	return err
}

// Savepoint writes a consistent copy of a topology's state and positions to a folder, which must not exist.
func (c *Cluster) Savepoint(ctx context.Context, name, dir string) error {
	_, err := c.session.client.Savepoint(ctx, name, dir, ops.MoveOptions{})
	return err
}

// Restore gives a topology that is new, reset or finished the state of a savepoint. It goes on from there when it is submitted.
func (c *Cluster) Restore(ctx context.Context, name, dir string, tasks Tasks) error {
	_, err := c.session.client.Restore(ctx, dir, name, plan.Counts(tasks), ops.MoveOptions{})
	return err
}
