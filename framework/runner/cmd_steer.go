package runner

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

// obedience is how long runners get to confirm an order.
const obedience = time.Minute

func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the order is stored, the runners have not carried it out after %s", limit))
}

// showState prints a view, or else a sentence about the topology.
func (c *cli) showState(ctx context.Context, client *ops.Client, name, sentence string) error {
	v, err := client.View(ctx, name)
	if err == nil {
		c.show(v, func() { c.out.line(sentence, name) })
	}
	return err
}

func (c *cli) pauseCommand() *cobra.Command {
	return c.pausing(true, "%s is paused.", c.command("pause NAME", "Hold a topology's spouts and sources",
		"Bolts go on with what was sent. It stays paused across restarts, until resume or kill.", 1, 1, "pause totals"))
}

func (c *cli) resumeCommand() *cobra.Command {
	return c.pausing(false, "%s is resumed.", c.command("resume NAME", "Let a paused topology take input again", "", 1, 1, "resume totals"))
}

func (c *cli) pausing(paused bool, sentence string, cmd *cobra.Command) *cobra.Command {
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		order := client.Resume
		if paused {
			order = client.Pause
		}
		if err := order(ctx, args[0]); err != nil {
			return err
		}
		ctx, cancel := within(ctx, obedience)
		defer cancel()
		if _, err := client.Await(ctx, args[0], func(v *ops.View) (bool, error) {
			return !slices.ContainsFunc(v.Runners, func(r ops.Runner) bool { return r.Live && !r.Standby && r.Paused != paused }), nil
		}); err != nil {
			return err
		}
		return c.showState(ctx, client, args[0], sentence)
	})
}

func (c *cli) killCommand() *cobra.Command {
	cmd := c.command("kill NAME", "Stop a topology on every runner, and keep its state",
		"It holds the spouts and sources, lets the edges empty, and stops. Run or submit goes on from there, with any tuples that were left.",
		1, 1, "kill totals", "kill totals --drain 0")
	drain := cmd.Flags().Duration("drain", 30*time.Second, "the longest to wait for the edges to empty")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		if err := client.Kill(ctx, args[0], *drain); err != nil {
			return err
		}
		ctx, cancel := within(ctx, *drain+obedience)
		defer cancel()
		v, err := client.Halted(ctx, args[0], func(v *ops.View) { c.terminal.draw(-1, "draining: %s left", cell(size(v.Backlog))) })
		if err != nil {
			return err
		}
		c.show(v, func() {
			if c.out.line("%s is killed. Its state is kept.", v.Name); v.Backlog > 0 {
				c.out.line("%s of tuples wait on its edges until it runs again.", cell(size(v.Backlog)))
			}
		})
		return nil
	})
}

func (c *cli) skipCommand() *cobra.Command {
	cmd := c.command("skip NAME [COMPONENT [TASK]]", "Dead-letter the tuple that blocks a task",
		"The tuple is set aside without being run, and dlq replay can bring it back. Name the task if more than one is blocked.",
		1, 3, "skip totals", "skip totals sum 3")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		v, err := client.View(ctx, args[0])
		if err != nil {
			return err
		}
		component, task, err := blockedTask(v, args[1:])
		if err != nil {
			return err
		}
		failure, err := client.Skip(ctx, v.Name, component, task)
		if err != nil {
			return err
		}
		ctx, cancel := within(ctx, obedience)
		defer cancel()
		stuck := func(t ops.Task) bool {
			return t.Index == task && t.Failure != nil && t.Failure.At != nil && *t.Failure.At == *failure.At
		}
		if v, err = client.Await(ctx, v.Name, func(v *ops.View) (bool, error) {
			return v.LiveRunners == 0 || !slices.ContainsFunc(v.Components, func(c ops.Component) bool { return slices.ContainsFunc(c.Tasks, stuck) }), nil
		}); err != nil {
			return err
		}
		c.show(failure, func() {
			at, when := failure.At, "has set aside"
			if v.LiveRunners == 0 && v.State != ops.Finished {
				when = "will, when it next runs, set aside"
			}
			c.out.line("%s task %d %s the tuple at %s[%d] offset %d. To see it: dlq list %s", component, task, when, at.Topic, at.Partition, at.Offset, v.Name)
		})
		return nil
	})
}

// blockedTask fills in the arguments that are left out, if only one task fits.
func blockedTask(v *ops.View, args []string) (component string, task int, err error) {
	if len(args) == 2 {
		if task, err = strconv.Atoi(args[1]); err != nil {
			err = fmt.Errorf("%q is not the number of a task", args[1])
		}
		return args[0], task, err
	}
	var found []string
	for _, c := range v.Components {
		for _, t := range c.Tasks {
			if t.Failure != nil && (len(args) == 0 || c.Name == args[0] || slices.Contains(c.Chained, args[0])) {
				component, task, found = c.Name, t.Index, append(found, fmt.Sprintf("%s %d", c.Name, t.Index))
			}
		}
	}
	switch len(found) {
	case 0:
		err = fmt.Errorf("no task of %s is blocked", strings.Join(append([]string{v.Name}, args...), " "))
	case 1:
	default:
		err = fmt.Errorf("several tasks are blocked, so name one: %s", strings.Join(found, ", "))
	}
	return component, task, err
}
