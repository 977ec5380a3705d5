package runner

import (
	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/scaffold"
)

func (c *cli) newCommand() *cobra.Command {
	cmd := c.command("new DIR", "Write a Go module with a topology, a test and a Dockerfile",
		"The module gets a copy of Freshet's source, so it builds anywhere. The topology is named after the folder.", 1, 1,
		"new orders", "new orders --module example.com/shop/orders --source ~/src/freshet")
	module := cmd.Flags().String("module", "", "the module's `path` (default: the folder's name)")
	source := cmd.Flags().String("source", "", "a `folder` of Freshet's source (default: the one that this program was built from)")
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		made, err := scaffold.Write(args[0], *module, *source)
		if err == nil {
			c.show(made, func() { c.out.line("Wrote %s. In that folder:\n  go test .\n  go run . run %s", made.Dir, made.Name) })
		}
		return err
	}
	return c.addJSON(cmd)
}
