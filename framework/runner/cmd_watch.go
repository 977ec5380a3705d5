package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

func (c *cli) listCommand() *cobra.Command {
	cmd := c.command("list", "List the topologies and the serving runners", "", 0, 0, "list --brokers localhost:9092")
	c.remote(cmd, func(ctx context.Context, client *ops.Client, _ []string) error {
		cluster, err := client.List(ctx)
		if err == nil {
			c.show(cluster, func() { c.printCluster(cluster) })
		}
		return err
	}).ValidArgsFunction = cobra.NoFileCompletions
	return cmd
}

func (c *cli) printCluster(cluster *ops.Cluster) {
	var topologies, servers [][]any
	for _, t := range cluster.Topologies {
		note := ""
		if len(t.Findings) > 0 {
			note = shorten(t.Findings[0].What, 70)
		}
		topologies = append(topologies, []any{t.Name, t.State, t.LiveRunners, fmt.Sprintf("%d/%d", t.TasksRunning, t.Tasks), t.Lag, size(t.Backlog), t.DeadLetters, note})
	}
	for _, s := range cluster.Servers {
		servers = append(servers, []any{s.ID, s.Runs, shorten(cell(s.Has), 70)})
	}
	if len(topologies) == 0 {
		c.out.line("There is no topology under the prefix %q.", c.Prefix)
	}
	c.out.table("TOPOLOGY\tSTATE\tRUNNERS\tTASKS\tLAG\tBACKLOG\tDEAD\tNOTE", topologies)
	c.out.section("SERVING RUNNER\tRUNS\tHAS", servers)
}

func (c *cli) statusCommand() *cobra.Command {
	cmd := c.command("status NAME", "Say how a topology is, what is wrong with it, and what to do",
		"It asks Kafka, so it works when no runner is alive. The exit code is 2 if an error has stopped any of its work.", 1, 1,
		"status totals", "status totals --verbose", "status totals --json")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "show every task, and the stacks of panics")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		v, err := client.View(ctx, args[0])
		if err != nil {
			return err
		}
		c.show(v, func() { c.printStatus(v, *verbose) })
		if slices.ContainsFunc(v.Findings, func(f ops.Finding) bool { return f.Severity == ops.Error }) {
			return errUnwell
		}
		return nil
	})
}

func (c *cli) printFindings(findings []ops.Finding) {
	for _, f := range findings {
		c.out.line("\n%-8s %s", strings.ToUpper(string(f.Severity)), strings.TrimSpace(indent(f.What+"\n"+f.Advice, "         ")))
	}
}

func (c *cli) printStatus(v *ops.View, verbose bool) {
	c.out.line("%s is %s: %d of %d tasks, %s, generation %d.", v.Name, v.State, v.TasksRunning, v.Tasks, english.Plural(v.LiveRunners, "runner", ""), v.Generation)
	c.printFindings(v.Findings)
	var components, edges, runners, settings [][]any
	for _, component := range v.Components {
		skew := ""
		if component.Skew > 0 && len(component.Tasks) > 1 {
			skew = fmt.Sprintf("%.1f", component.Skew)
		}
		components = append(components, []any{component.Name, phases(component), component.In, component.Out, component.Dead, component.Lag,
			size(component.StateBytes), skew, component.Watermark})
	}
	for _, e := range v.Edges {
		edges = append(edges, []any{e.Name, e.Grouping, e.Tuples, size(e.Backlog)})
	}
	for _, r := range v.Runners {
		state := "live"
		if r.Stale {
			state = "silent"
		} else if !r.Live {
			state = "failed"
		} else if r.Standby {
			state = "standing by"
		}
		runners = append(runners, []any{r.ID, state, r.Tasks, max(v.At.Sub(r.Heard), 0).Round(time.Second).String() + " ago"})
	}
	if s := v.Submission; s != nil {
		for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
			settings = append(settings, []any{name, shorten(s.Settings[name], 100)})
		}
	}
	c.out.section("COMPONENT\tTASKS\tIN\tOUT\tDEAD\tLAG\tSTATE\tSKEW\tWATERMARK", components)
	c.out.section("EDGE\tGROUPING\tTUPLES\tBACKLOG", edges)
	c.out.section("RUNNER\tSTATE\tTASKS\tHEARD", runners)
	c.out.section("SETTING\tVALUE", settings)
	if verbose {
		c.printTasks(v)
	}
}

func phases(c ops.Component) (counts []string) {
	n := map[ops.Phase]int{}
	for _, t := range c.Tasks {
		n[t.Phase]++
	}
	for _, phase := range slices.Sorted(maps.Keys(n)) {
		counts = append(counts, fmt.Sprintf("%d %s", n[phase], phase))
	}
	return counts
}

func (c *cli) printTasks(v *ops.View) {
	var rows [][]any
	var failures []string
	for _, component := range v.Components {
		for _, t := range component.Tasks {
			phase := string(t.Phase)
			if t.Phase == ops.TaskRestoring {
				phase += fmt.Sprintf(" %.0f%%", 100*t.Restored)
			}
			rows = append(rows, []any{component.Name, t.Index, t.Runner, phase, t.In, t.Out, t.Lag, size(t.StateBytes), t.Watermark})
			if t.Failure != nil {
				failures = append(failures, fmt.Sprintf("%s task %d:\n%s", component.Name, t.Index, indent(t.Failure.Error+"\n"+t.Failure.Stack, "    ")))
			}
		}
	}
	c.out.section("COMPONENT\tTASK\tRUNNER\tPHASE\tIN\tOUT\tLAG\tSTATE\tWATERMARK", rows)
	for _, failure := range failures {
		c.out.line("\n%s", failure)
	}
}

func (c *cli) tailCommand() *cobra.Command {
	cmd := c.command("tail {NAME EDGE | TOPIC}", "Print the tuples of an edge, or the records of a topic",
		"Only committed ones are shown. An edge keeps a tuple for just a few seconds after it is read, so use --follow there.\n"+
			"The status command lists a topology's edges. With --json, each line is one object.", 1, 2,
		"tail wordcount split.count --follow", "tail orders -n 3 --json")
	var q ops.TailQuery
	cmd.Flags().IntVarP(&q.Last, "last", "n", 10, "how many of the latest to print first")
	cmd.Flags().BoolVarP(&q.Follow, "follow", "f", false, "go on with new ones until interrupted")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		seen := false
		see := func(t ops.Tuple) bool {
			if seen = true; c.json {
				c.out.json(t, "")
			} else {
				c.out.line("%s  %d@%d  %s", cmp.Or(cell(t.Time), "-"), t.Partition, t.Offset, oneLine(payload(t.Payload)))
			}
			return c.out.err == nil
		}
		if q.Of = args[len(args)-1]; len(args) == 1 {
			return client.TailTopic(ctx, q, see)
		}
		err := client.Tail(ctx, args[0], q, see)
		if err == nil && !seen && !q.Follow {
			_, _ = fmt.Fprintln(c.terminal, "There is nothing in it now. To wait for tuples, pass --follow.")
		}
		return err
	})
}

func (c *cli) doctorCommand() *cobra.Command {
	cmd := c.command("doctor [NAME]", "Check whether this cluster can run topologies",
		"It tries what a runner does on a topic, a group and a transaction of its own, and removes them. With a topology's name,\n"+
			"they are named so that that topology's ACLs apply. The exit code is 2 if the cluster will not do.", 0, 1,
		"doctor --brokers localhost:9092", "doctor totals --config production.yaml")
	return c.remote(cmd, func(ctx context.Context, client *ops.Client, args []string) error {
		checks := client.Doctor(ctx, strings.Join(args, ""))
		c.show(checks, func() {
			var rows [][]any
			for _, check := range checks {
				rows = append(rows, []any{cmp.Or(check.Severity, "ok"), check.Name, check.Detail})
			}
			c.out.table("RESULT\tCHECK\tDETAIL", rows)
		})
		if slices.ContainsFunc(checks, func(check ops.Check) bool { return check.Severity == ops.Error }) {
			return errUnwell
		}
		return ctx.Err()
	})
}
