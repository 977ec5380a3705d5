package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// moveOptions returns options that show a move's progress.
func (c *cli) moveOptions() *ops.MoveOptions {
	return &ops.MoveOptions{Progress: func(doing string) {
		if c.terminal.interactive {
			c.terminal.draw(-1, "%s", doing)
		} else {
			c.Log.Info(doing)
		}
	}}
}

// addCounts adds --tasks to a command, and returns the way to read it.
func addCounts(cmd *cobra.Command) func() (plan.Counts, error) {
	given := cmd.Flags().StringSlice("tasks", nil, "the task `count` of components that do not set one, or COMPONENT=COUNT; it may be repeated")
	return func() (plan.Counts, error) {
		counts := map[string]int{}
		for _, text := range *given {
			name, number, named := strings.Cut(text, "=")
			if !named {
				name, number = "", text
			}
			n, err := strconv.Atoi(number)
			if err != nil || n < 1 || n > plan.MaxTasks || named && name == "" {
				return plan.Counts{}, fmt.Errorf("--tasks %s: write a count from 1 to %d, or COMPONENT=COUNT", text, plan.MaxTasks)
			} else if was, twice := counts[name]; twice {
				return plan.Counts{}, fmt.Errorf("--tasks %s: it is also given as %d", text, was)
			}
			counts[name] = n
		}
		byDefault := counts[""]
		delete(counts, "")
		return plan.Counts{Default: byDefault, Of: counts}, nil
	}
}

func (c *cli) rescaleCommand() *cobra.Command {
	cmd := c.command("rescale NAME --tasks N", "Change a topology's task counts, and keep its state",
		"It drains the topology, deals its state to a new generation, and waits until the runners have moved there.\n"+
			"If it is cut short, nothing is lost: run it again to finish, or undo it with resume.", 1, 1,
		"rescale totals --tasks 16", "rescale totals --tasks sum=32 --tasks read=4", "rescale totals --tasks 16 --savepoint /backups/before")
	read, o := addCounts(cmd), c.moveOptions()
	dir := cmd.Flags().String("savepoint", "", "also keep the state in this new `folder`")
	cmd.Flags().DurationVar(&o.Timeout, "timeout", ops.DefaultMoveTimeout, "how long the runners may take to drain, to stop, and to start again")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		counts, err := read()
		if err != nil {
			return err
		} else if counts.Default == 0 && len(counts.Of) == 0 {
			return errors.New("say how many tasks: --tasks N, or --tasks COMPONENT=N")
		}
		moved, err := client.Rescale(ctx, args[0], counts, *dir, *o)
		if err == nil {
			c.show(moved, func() {
				if maps.Equal(moved.Before, moved.Tasks) {
					c.out.line("%s has these task counts already.", moved.Topology)
				} else {
					c.out.line("%s is rescaled, and is in generation %d.", moved.Topology, moved.Generation)
				}
				if c.printMoved(moved); moved.Savepoint != nil {
					c.printSaved(moved.Savepoint)
				}
			})
		}
		return err
	})
}

func (c *cli) printMoved(moved *ops.Moved) {
	var rows [][]any
	for _, name := range slices.Sorted(maps.Keys(moved.Tasks)) {
		rows = append(rows, []any{name, moved.Before[name], moved.Tasks[name]})
	}
	if c.out.section("COMPONENT\tBEFORE\tTASKS", rows); !moved.Running {
		c.out.line("\nIt goes on from its state when it is run or submitted.")
	}
}

func (c *cli) printSaved(s *ops.Saved) {
	c.out.line("%s is saved in %s: %s entries of state, %s.", s.Topology, s.Folder, humanize.Comma(s.Entries), humanize.Bytes(uint64(s.Bytes)))
}

func (c *cli) savepointCommand() *cobra.Command {
	cmd := c.command("savepoint NAME DIR", "Copy a topology's state and positions to a new folder, as Avro files",
		"It holds the spouts and sources until the edges are empty. The topology runs again while its state is copied.", 2, 2,
		"savepoint totals /backups/totals-2030-01-31")
	o := c.moveOptions()
	cmd.Flags().DurationVar(&o.Timeout, "timeout", ops.DefaultMoveTimeout, "how long the topology may take to drain")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		saved, err := client.Savepoint(ctx, args[0], args[1], *o)
		if err == nil {
			c.show(saved, func() { c.printSaved(saved) })
		}
		return err
	})
}

func (c *cli) restoreCommand() *cobra.Command {
	cmd := c.command("restore NAME DIR", "Give a topology the state and positions of a savepoint",
		"The name must be new, or that of a topology that was reset or has finished. Run or submit it afterwards.\n"+
			"What was written after the savepoint was taken is written again.", 2, 2,
		"restore totals /backups/totals-2030-01-31", "restore trial /backups/totals-2030-01-31 --tasks 2")
	read, o := addCounts(cmd), c.moveOptions()
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		counts, err := read()
		if err != nil {
			return err
		}
		moved, err := client.Restore(ctx, args[1], args[0], counts, *o)
		if err == nil {
			c.show(moved, func() {
				c.out.line("%s has the state that %s had at %s.", moved.Topology, moved.Savepoint.Topology, cell(moved.Savepoint.Taken))
				c.printMoved(moved)
			})
		}
		return err
	})
}
