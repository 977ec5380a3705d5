package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/ops"
)

func (c *cli) stateCommand() *cobra.Command {
	cmd := c.command("state NAME [COMPONENT[/STATE] [KEY]]", "Read a topology's committed state",
		"With only a name it lists the states. With a key it shows that key's entries, and exits 2 if there are none; without, it scans all keys.\n"+
			"Write a key of several fields as a JSON array. It also works while the topology is stopped.", 1, 3,
		"state wordcount", "state wordcount count river", "state ledger accounts/balance --limit 10", `state visits pages/panes '["ch", 7]'`, "state wordcount count --all --json")
	q := ops.StateQuery{}
	cmd.Flags().IntVar(&q.Limit, "limit", 100, fmt.Sprintf("the entries in a page, up to %d", engine.MaxEntries))
	cmd.Flags().StringVar(&q.After, "after", "", "start after the page that ended with this `cursor`")
	cmd.Flags().BytesHexVar(&q.KeyBytes, "key-bytes", nil, "the key in `hex`, for one that is not text")
	all := cmd.Flags().Bool("all", false, "print every page; with --json, as one entry a line")
	cmd.MarkFlagsMutuallyExclusive("all", "limit")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		if len(args) == 1 {
			return c.listStates(ctx, client, args[0])
		}
		if q.Component, q.State, _ = strings.Cut(args[1], "/"); len(args) == 3 && q.KeyBytes != nil {
			return errors.New("give a key or --key-bytes, and not both")
		} else if len(args) == 3 {
			q.Key = &args[2]
		}
		if *all {
			q.Limit = engine.MaxEntries
		}
		found := q.After != "" || q.Key == nil && q.KeyBytes == nil
		for more := true; more && c.out.err == nil; more = *all && q.After != "" {
			page, err := client.State(ctx, args[0], q)
			if err != nil {
				return err
			}
			c.printState(page, *all)
			found, q.After = found || len(page.Entries) > 0, page.Next
		}
		if !found {
			(&printer{to: c.terminal}).line("Nothing is stored under that key.")
			return errUnwell
		}
		return nil
	})
}

func (c *cli) listStates(ctx context.Context, client *ops.Client, topology string) error {
	states, err := client.States(ctx, topology)
	if err != nil {
		return err
	}
	var rows [][]any
	for _, s := range states {
		rows = append(rows, []any{s.Component + "/" + s.Name, s.Kind})
	}
	c.show(states, func() {
		if c.out.table("STATE\tKIND", rows); len(rows) == 0 {
			c.out.line("%s keeps no state.", topology)
		}
	})
	return nil
}

func (c *cli) printState(page *ops.StatePage, all bool) {
	if all && c.json {
		for _, e := range page.Entries {
			c.out.json(e, "")
		}
		return
	}
	text := func(shown json.RawMessage, raw []byte) string {
		if raw != nil {
			return fmt.Sprintf("0x%x", raw)
		}
		return string(shown)
	}
	shape, _, _ := page.Shape()
	var rows [][]any
	for _, e := range page.Entries {
		row, value := []any{e.Task, text(e.Key, e.KeyBytes)}, string(e.Value)
		if shape != "value" {
			row = append(row, text(e.Subkey, e.SubkeyBytes))
		}
		if e.TooLarge > 0 {
			value = cell(size(e.TooLarge)) + ", too large to show"
		}
		rows = append(rows, append(row, value))
	}
	c.show(page, func() {
		c.out.table("TASK\tKEY\t"+map[string]string{"map": "MAP KEY\t", "list": "POSITION\t"}[shape]+"VALUE", rows)
		if page.Next != "" && !all {
			(&printer{to: c.terminal}).line("For more: --after %s", page.Next)
		}
	})
}
