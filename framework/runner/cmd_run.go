package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/suggest"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A choice is the topology that an argument names.
type choice struct {
	*topo.Topology
	loader   string
	document []byte
}

func (c *cli) choose(argument string, expand func(string) (string, error)) (choice, error) {
	if i := slices.Index(c.names(), argument); i >= 0 {
		return choice{Topology: c.Topologies[i]}, nil
	}
	for _, loader := range c.Loaders {
		if !loader.Recognizes(argument) {
			continue
		}
		document, err := loader.Read(argument)
		if err != nil {
			return choice{}, err
		}
		t, err := loader.Load(Document{Text: document, Expand: expand})
		return choice{t, loader.Name(), document}, err
	}
	return choice{}, unknownTopology(fmt.Sprintf("there is no topology %q%s", argument, suggest.Nearest(argument, c.names())))
}

type unknownTopology string

func (e unknownTopology) Error() string { return string(e) }

// takesTopology makes cmd one whose argument is a topology of this program, or a loader's file.
func (c *cli) takesTopology(cmd *cobra.Command) {
	cmd.Long += "\n\nTopologies:"
	for _, t := range c.Topologies {
		cmd.Long += fmt.Sprintf("\n  %-16s %s", t.Name, t.Summary)
	}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes the name of one topology: %s", cmd.Name(), strings.Join(c.names(), ", "))
		}
		return nil
	}
	cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.names(), cobra.ShellCompDirectiveDefault
	}
	c.addTopology(cmd.Flags())
	c.addLoaders(cmd)
}

func (c *cli) addLoaders(cmd *cobra.Command) {
	for _, loader := range c.Loaders {
		loader.Flags(cmd.Name(), cmd.Flags())
	}
}

const againUsage = "run a job that has finished once more, from the beginning"

func (c *cli) runCommand() *cobra.Command {
	cmd := c.command("run NAME", "Run a topology in this process, sharing it with any others that run it",
		"It runs until it finishes or is killed, or this process is stopped.", 1, 1,
		"run wordcount --set input=book.txt", "run wordcount --brokers localhost:9092")
	var as string
	c.addRunner(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		chosen, err := c.choose(args[0], c.keeper().Expand)
		if err != nil {
			return err
		}
		named := *chosen.Topology
		named.Name = cmp.Or(as, named.Name)
		return Run(cmd.Context(), c.Config, &named)
	}
	cmd.Flags().BoolVar(&c.Again, "again", false, againUsage)
	cmd.Flags().StringVar(&as, "as", "", "run it under another `name`, with state of its own")
	c.takesTopology(cmd)
	c.learn(cmd.Flags())
	return cmd
}

func (c *cli) serveCommand() *cobra.Command {
	cmd := c.command("serve", "Wait for topologies to be submitted, and run a share of each",
		"Start as many as you like with the same brokers and prefix. There is no master.", 0, 0, "serve --brokers localhost:9092")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return c.Serve(cmd.Context(), c.Config) }
	c.addRunner(cmd.Flags())
	c.addLoaders(cmd)
	c.learn(cmd.Flags())
	return cmd
}
