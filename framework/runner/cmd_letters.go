package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

func (c *cli) dlqCommand() *cobra.Command {
	cmd := c.command("dlq {list | show | replay}", "See and replay the input that a topology has set aside", "", 0, 0, "dlq list totals")
	cmd.Args, cmd.RunE = cobra.NoArgs, func(*cobra.Command, []string) error { return errors.New("write dlq list, dlq show or dlq replay") }
	cmd.AddCommand(c.dlqListCommand(), c.dlqShowCommand(), c.dlqReplayCommand())
	return cmd
}

func letterIDs(args []string) (ids []int64, err error) {
	for _, arg := range args {
		id, err := strconv.ParseInt(arg, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%q is not the id of a dead letter: dlq list shows them", arg)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (c *cli) dlqListCommand() *cobra.Command {
	cmd := c.command("list NAME", "List the latest dead letters", "", 1, 1, "dlq list totals", "dlq list totals --component parse -n 0 --json")
	var q ops.LetterQuery
	cmd.Flags().StringVar(&q.Component, "component", "", "only those of this component")
	cmd.Flags().IntVarP(&q.Last, "last", "n", 20, "how many; 0 is all")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		letters, err := client.Letters(ctx, args[0], q)
		if err != nil {
			return err
		}
		c.show(letters, func() {
			var rows [][]any
			for _, l := range letters {
				rows = append(rows, []any{strconv.FormatInt(l.ID, 10), l.At, l.Component, l.Replayed, shorten(l.Cause, 60), shorten(payload(l.Payload), 40)})
			}
			if c.out.table("ID\tAT\tCOMPONENT\tREPLAYED\tCAUSE\tINPUT", rows); len(rows) == 0 {
				c.out.line("There are no dead letters.")
			}
		})
		return nil
	})
}

func (c *cli) dlqShowCommand() *cobra.Command {
	cmd := c.command("show NAME ID", "Show one dead letter in full", "", 2, 2, "dlq show totals 17")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		ids, err := letterIDs(args[1:])
		if err != nil {
			return err
		}
		letters, err := client.Letters(ctx, args[0], ops.LetterQuery{IDs: ids})
		if err != nil {
			return err
		}
		l := letters[0]
		c.show(l, func() {
			c.out.line("Set aside by %s task %d at %s\nFrom %s", l.Component, l.Task, cell(l.At), oneLine(l.Origin))
			if l.Replayed {
				c.out.line("It has been replayed.")
			}
			if l.Cut {
				c.out.line("It was too large to keep whole.")
			}
			c.out.line("\nCause:\n%s\n\nInput:\n%s", indent(l.Cause, "    "), indent(payload(l.Payload), "    "))
		})
		return nil
	})
}

func (c *cli) dlqReplayCommand() *cobra.Command {
	cmd := c.command("replay NAME {ID... | --all}", "Send dead letters again, once the code is fixed",
		"Each goes once, to the task that set it aside, after the tuples that have come since. One that fails again becomes a new letter.\n"+
			"The exit code is 2 if some cannot be sent.", 1, math.MaxInt, "dlq replay totals 17 18", "dlq replay totals --all --component parse")
	var q ops.LetterQuery
	all := cmd.Flags().Bool("all", false, "every one that has not been replayed")
	cmd.Flags().StringVar(&q.Component, "component", "", "only those of this component")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) (err error) {
		if *all == (len(args) > 1) {
			return errors.New("give the ids of the dead letters, or --all")
		}
		if q.IDs, err = letterIDs(args[1:]); err != nil {
			return err
		}
		replay, err := client.Replay(ctx, args[0], q)
		if err != nil {
			return err
		}
		c.show(replay, func() {
			if c.out.line("Sent %s.", english.Plural(replay.Sent, "dead letter", "")); replay.Before > 0 {
				c.out.line("Passed over %d that had been replayed before.", replay.Before)
			}
			for _, why := range slices.Sorted(maps.Keys(replay.Left)) {
				c.out.line("Left %d, because %s.", replay.Left[why], why)
			}
		})
		if len(replay.Left) > 0 {
			return errUnwell
		}
		return nil
	})
}
