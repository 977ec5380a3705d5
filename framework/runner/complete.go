package runner

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/internal/printable"
)

// completeStored offers the topologies on the cluster and then their components or edges, or else those compiled in.
func (c *cli) completeStored(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		names = c.names()
	}
	if c.load(cmd.Flags()) != nil {
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	if s, err := openSession(cmd.Context(), c.Config, ""); err == nil {
		defer s.close()
		names = stored(cmd, s.client, args)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name != printable.Lines(name) }), cobra.ShellCompDirectiveNoFileComp
}

func stored(cmd *cobra.Command, client *ops.Client, args []string) (names []string) {
	if len(args) == 0 {
		names, _ = client.Names(cmd.Context())
		return names
	}
	v, err := client.View(cmd.Context(), args[0])
	if err != nil || len(args) > 1 {
		return nil
	}
	switch cmd.Name() {
	case "skip", "state", "give-up":
		for _, component := range v.Components {
			names = append(names, component.Name)
		}
	case "tail":
		for _, edge := range v.Edges {
			names = append(names, edge.Name)
		}
	}
	return names
}
