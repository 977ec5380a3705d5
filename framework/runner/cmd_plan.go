package runner

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/secret"
	"github.com/freshet-stream/freshet/framework/topo"
)

func (c *cli) planCommand() *cobra.Command {
	cmd := c.command("plan NAME", "Show a topology's components and edges, and the topics, groups and ACLs that it needs", "It needs no broker, except that --diff compares with what is stored, and exits 2 if a runner would be refused.", 1, 1,
		"plan wordcount", "plan wordcount --format mermaid", "plan totals --precreated --json", "plan totals --diff")
	c.takesTopology(cmd)
	c.learn(cmd.Flags())
	formats := map[string]func(*ops.Needs){"text": c.printPlan, "mermaid": c.printMermaid, "dot": c.printDOT}
	format := cmd.Flags().String("format", "text", "text, mermaid or dot")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(slices.Sorted(maps.Keys(formats)), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	generation := cmd.Flags().Int("generation", 1, "the generation to name topics for; each reset, and each new run of a finished job, starts the next")
	precreated := cmd.Flags().Bool("precreated", false, "leave out the ACLs for making topics, since an administrator will")
	diff := cmd.Flags().Bool("diff", false, "show instead what an upgrade to this program would change, and what it would lose")
	cmd.MarkFlagsMutuallyExclusive("diff", "format")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if formats[*format] == nil {
			return fmt.Errorf("format %q: use text, mermaid or dot", *format)
		}
		if *generation < 1 {
			return errors.New("generations are numbered from 1")
		}
		chosen, err := c.choose(args[0], secret.Placehold)
		if err = errors.Join(err, plan.CheckName("prefix", c.Prefix)); err != nil {
			return err
		}
		built, _, err := build(chosen.Topology, c.Settings, c.ambient, c.Tasks, placehold(c.keeper()))
		if err != nil {
			return err
		}
		if *diff {
			return c.diff(cmd.Context(), built)
		}
		needs := ops.NeedsOf(built.Plan, plan.Names{Prefix: c.Prefix, Topology: chosen.Name, Generation: *generation}, *precreated)
		c.show(needs, func() { formats[*format](needs) })
		return nil
	}
	return c.addJSON(cmd)
}

func edgeLabel(e *plan.Edge) string {
	label := string(e.Grouping)
	if e.Stream != topo.DefaultStream {
		label = e.Stream + ", " + label
	}
	if e.Feedback {
		label += ", feedback"
	}
	return label
}

func (c *cli) printPlan(n *ops.Needs) {
	var components, edges, topics, groups, acls [][]any
	for _, component := range n.Components {
		components = append(components, []any{component.Name, component.Kind, component.Tasks, component.Chained, ops.Reads(component), component.Writes})
	}
	for _, e := range n.Edges {
		edges = append(edges, []any{e.Name, e.From, e.To, edgeLabel(e), e.Key})
	}
	for _, t := range n.Topics {
		var settings []string
		for _, key := range slices.Sorted(maps.Keys(t.Settings)) {
			settings = append(settings, key+"="+t.Settings[key])
		}
		topics = append(topics, []any{t.Name, t.Partitions, strings.Join(settings, " ")})
	}
	for _, group := range n.Groups {
		groups = append(groups, []any{group})
	}
	for _, a := range n.ACLs {
		pattern := "literal"
		if a.Prefixed {
			pattern = "prefixed"
		}
		acls = append(acls, []any{a.Resource, pattern, a.Name, a.Operations, a.Why})
	}
	c.out.table("COMPONENT\tKIND\tTASKS\tCHAINED\tREADS\tWRITES", components)
	c.out.section("EDGE\tFROM\tTO\tGROUPING\tKEY", edges)
	c.out.section("TOPIC\tPARTITIONS\tSETTINGS", topics)
	c.out.section("GROUP", groups)
	c.out.section("ACL ON\tPATTERN\tNAME\tOPERATIONS\tFOR", acls)
}

// draw walks a plan as a graph of components and users' topics, whose ids are safe in any notation.
func draw(p *plan.Plan, node func(id, label string, topic bool), arrow func(from, to, label string)) {
	ids := map[string]string{}
	id := func(key, label string, topic bool) string {
		if ids[key] == "" {
			ids[key] = "n" + strconv.Itoa(len(ids))
			node(ids[key], label, topic)
		}
		return ids[key]
	}
	for _, c := range p.Components {
		self := id(c.Name, fmt.Sprintf("%s ×%d", strings.Join(append([]string{c.Name}, c.Chained...), " + "), c.Tasks), false)
		for _, topic := range ops.Reads(c) {
			arrow(id("topic "+topic, topic, true), self, "")
		}
		for _, topic := range c.Writes {
			arrow(self, id("topic "+topic, topic, true), "")
		}
	}
	for _, e := range p.Edges {
		arrow(ids[e.From], ids[e.To], edgeLabel(e))
	}
}

var mermaidText = strings.NewReplacer("#", "#35;", `"`, "#34;", "<", "#60;", ">", "#62;", "&", "#38;", "`", "#96;", "\n", " ").Replace

func (c *cli) printMermaid(n *ops.Needs) {
	c.out.line("flowchart LR")
	draw(n.Plan, func(id, label string, topic bool) {
		if topic {
			c.out.line(`  %s[("%s")]`, id, mermaidText(label))
		} else {
			c.out.line(`  %s["%s"]`, id, mermaidText(label))
		}
	}, func(from, to, label string) {
		if label != "" {
			label = `|"` + mermaidText(label) + `"|`
		}
		c.out.line("  %s -->%s %s", from, label, to)
	})
}

func (c *cli) printDOT(n *ops.Needs) {
	c.out.line("digraph %q {\n  rankdir=LR", n.Name)
	draw(n.Plan, func(id, label string, topic bool) {
		shape := "box"
		if topic {
			shape = "cylinder"
		}
		c.out.line("  %s [label=%q, shape=%s]", id, label, shape)
	}, func(from, to, label string) { c.out.line("  %s -> %s [label=%q]", from, to, label) })
	c.out.line("}")
}
