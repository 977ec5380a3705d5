package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/secret"
)

func (c *cli) submitCommand() *cobra.Command {
	cmd := c.command("submit NAME", "Store a topology and its settings for serving runners to run",
		"It waits until every task runs. Submit again to replace the settings; state is kept.\n"+
			"Settings are stored in Kafka, so write a secret as {secret:NAME}, which each runner resolves.", 1, 1,
		"submit ledger --set rate=500 --workers 2", "submit totals --set input=/data/orders --set 'postgres=postgres://app:{secret:db}@db/app'", "submit wordcount --set input=/data/book.txt --wait")
	var s Submission
	var wait, detach bool
	var timeout time.Duration
	c.takesTopology(cmd)
	cmd.Flags().IntVar(&s.Workers, "workers", 0, "the most runners that it may use (default: all that have it)")
	c.learn(cmd.Flags())
	cmd.Flags().BoolVar(&s.Again, "again", false, againUsage)
	cmd.Flags().BoolVar(&s.Paused, "paused", false, "start it with its spouts and sources held, until resume")
	cmd.Flags().BoolVar(&wait, "wait", false, "follow a finite job to its end, and report its totals")
	cmd.Flags().BoolVar(&detach, "detach", false, "return once it is stored")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long the tasks may take to start")
	cmd.MarkFlagsMutuallyExclusive("wait", "detach")
	complete := cmd.ValidArgsFunction
	c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		request, err := c.request(ctx, client, args[0], s)
		if err != nil {
			return err
		}
		name := request.Topology
		id, err := client.Submit(ctx, request)
		if err != nil {
			return err
		}
		if detach {
			return c.showState(ctx, client, name, "%s is submitted.")
		}
		starting, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it is submitted, its tasks have not all started after %s", timeout))
		defer cancel()
		v, err := client.Started(starting, name, id, func(v *ops.View) { c.terminal.starting(v, id) })
		if err == nil && wait {
			v, err = client.Ended(ctx, name, c.terminal.working)
		}
		if err != nil {
			return err
		}
		if c.show(v, func() { c.printSubmitted(v) }); v.State == ops.Finished {
			return lettersOf(ctx, client, v)
		}
		return nil
	}).ValidArgsFunction = complete
	return cmd
}

// request accepts a name that only the runners have, and leaves it to them to check the settings.
func (c *cli) request(ctx context.Context, client *ops.Client, argument string, s Submission) (ops.Request, error) {
	s.Settings, s.Tasks = c.Settings, c.Tasks
	chosen, err := c.choose(argument, secret.Placehold)
	if _, unknown := errors.AsType[unknownTopology](err); unknown && plan.CheckName("topology", argument) == nil {
		has := func(server ops.Server) bool { return slices.Contains(server.Has, argument) }
		if cluster, listErr := client.List(ctx); listErr == nil && slices.ContainsFunc(cluster.Servers, has) {
			s.Settings = c.ambient.all()
			maps.Copy(s.Settings, c.Settings)
			return s.request(argument, nil, nil)
		}
	}
	if err != nil {
		return ops.Request{}, err
	}
	request, err := s.request(chosen.Name, chosen.Topology, c.ambient)
	if request.Loader, request.Document = chosen.loader, chosen.document; secret.Refers(string(chosen.document)) {
		request.Plan, err = nil, nil // only a runner can judge it
	}
	return request, err
}

func (c *cli) printSubmitted(v *ops.View) {
	if v.State != ops.Finished {
		c.out.line("%s is %s: %d tasks on %s.", v.Name, v.State, v.Tasks, english.Plural(v.LiveRunners, "runner", ""))
		c.printFindings(v.Findings)
		return
	}
	c.out.line("%s has finished.", v.Name)
	var rows [][]any
	for _, component := range v.Components {
		rows = append(rows, []any{component.Name, component.In, component.Out, component.Dead})
	}
	c.out.section("COMPONENT\tIN\tOUT\tDEAD", rows)
}
