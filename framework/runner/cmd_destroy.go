package runner

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

func (c *cli) resetCommand() *cobra.Command {
	cmd := c.command("reset NAME", "Give up a topology's state, so that it starts afresh",
		"It lists what it removes and asks, and refuses while the topology runs. Output that was written stays, and will be written again.\n"+
			"Afterwards the topology may have any shape and task counts.", 1, 1, "reset totals", "reset totals --to 2030-01-31T06:00:00Z", "reset totals --to 2h --yes")
	to := cmd.Flags().String("to", "start", "where its Kafka sources begin: start, an RFC 3339 `time`, or a duration ago")
	confirm := c.confirmation(cmd)
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		from, err := parseMoment(*to, time.Now())
		if err != nil {
			return err
		}
		removed, err := client.Reset(ctx, args[0], from, confirm(ctx, args[0]))
		if err == nil {
			c.show(removed, func() {
				c.out.line("%s is reset. When it next runs, it begins at %s.", args[0], cmp.Or(cell(from), "the start"))
			})
		}
		return err
	})
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "start" {
		return at, fmt.Errorf("--to %s: write start, a time with its zone like 2030-01-31T06:00:00Z, or a duration like 2h", text)
	}
	return at, nil
}

func (c *cli) deleteCommand() *cobra.Command {
	cmd := c.command("delete NAME", "Remove all that is stored for a topology",
		"It lists what it removes and asks, and refuses while the topology runs. The topics that it reads and writes are left alone.", 1, 1, "delete totals")
	confirm := c.confirmation(cmd)
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		removed, err := client.Delete(ctx, args[0], confirm(ctx, args[0]))
		if err == nil {
			c.show(removed, func() { c.out.line("%s is deleted.", args[0]) })
		}
		return err
	})
}

// confirmation adds --yes to a command, and returns the way to ask before a topology's data goes.
func (c *cli) confirmation(cmd *cobra.Command) func(ctx context.Context, name string) func(*ops.Belongings) error {
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	return func(ctx context.Context, name string) func(*ops.Belongings) error {
		return func(b *ops.Belongings) error {
			say := &printer{to: c.terminal}
			say.line("This removes, for good:")
			for _, topic := range b.Topics {
				say.line("  topic %s", topic)
			}
			for _, group := range b.Groups {
				say.line("  group %s", group)
			}
			if *yes {
				return nil
			}
			say.line("Type the topology's name to go on:")
			answer := make(chan string, 1)
			go func() {
				line, _ := bufio.NewReader(c.stdin).ReadString('\n') // no answer is a no
				answer <- strings.TrimSpace(line)
			}()
			select {
			case <-ctx.Done():
			case typed := <-answer:
				if typed == name {
					return nil
				}
			}
			return errors.New("nothing was removed: type the name, or pass --yes")
		}
	}
}
