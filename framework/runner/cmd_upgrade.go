package runner

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/ops"
)

// diff is plan --diff.
func (c *cli) diff(ctx context.Context, built *engine.Topology) error {
	s, err := openSession(ctx, c.Config, "")
	if err != nil {
		return err
	}
	defer s.close()
	built.Rehearse()
	d, err := s.client.Diff(ctx, built.Plan)
	if err != nil {
		return err
	}
	if c.show(d, func() { c.printDiff(built.Plan.Name, d) }); !d.Fits {
		return errUnwell
	}
	return nil
}

func (c *cli) printDiff(name string, d *ops.Diff) {
	switch {
	case !d.Stored:
		c.out.line("%s has nothing stored to go on from, so it would start afresh.", name)
		return
	case !d.Fits:
		c.out.line("%s would be refused.", name)
	case d.Same:
		c.out.line("%s has the plan that is stored. Its runners would share the tasks with the present ones.", name)
	case d.Older:
		c.out.line("%s is an older version. Its runners would stand by until the newer ones are gone.", name)
	default:
		c.out.line("%s can be rolled out. Its first runner would take over, and the older ones stand by.", name)
	}
	for _, change := range d.Changes {
		c.out.line("+ %s", change)
	}
	for _, conflict := range d.Conflicts {
		c.out.line("! %s\n%s", conflict.What, indent(strings.Join(conflict.Advice(name), "\n"), "    "))
	}
	if len(d.Unchecked) > 0 {
		c.out.line("Not rehearsed, so any state is checked only when their tasks start: %s.", strings.Join(d.Unchecked, ", "))
	}
}

func (c *cli) giveUpCommand() *cobra.Command {
	cmd := c.command("give-up NAME PART...", "Let the next upgrade lose a component's state, one state, or an edge's unread tuples",
		"A refusal, or plan --diff, names each part and what is at stake. Nothing is lost until a version that needs it starts,\n"+
			"and all other state is kept.", 1, 1000, "give-up totals sum", "give-up ledger accounts/balance post.accounts", "give-up totals --undo")
	undo := cmd.Flags().Bool("undo", false, "take back all that was given up and is not yet lost")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		if *undo == (len(args) > 1) {
			return errors.New("name the parts to give up, or else pass --undo")
		}
		parts, err := client.GiveUp(ctx, args[0], args[1:]...)
		if err != nil {
			return err
		}
		c.show(map[string][]string{"givenUp": parts}, func() {
			if *undo {
				c.out.line("The next upgrade of %s may lose nothing.", args[0])
			} else {
				c.out.line("The next upgrade of %s may lose %s. Until then: give-up %[1]s --undo", args[0], strings.Join(parts, ", "))
			}
		})
		return nil
	})
}
