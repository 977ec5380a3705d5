package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/internal/printable"
)

// Main is the whole command line for a program's topologies. It does not return.
// SIGINT or SIGTERM stops the runner cleanly, and a second one at once.
func Main(topologies ...*topo.Topology) { Program{Topologies: topologies}.Main() }

// Main is the function Main for a program that also has loaders.
func (p Program) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(p.execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// errUnwell ends a command that has worked, and has already shown that what it looked at is broken.
var errUnwell = errors.New("unwell")

// A cli is one run of the command line.
type cli struct {
	Program
	settings
	name  string
	stdin io.Reader
	out   *printer
	json  bool
}

// execute returns the exit code.
func (p Program) execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{Program: p, name: filepath.Base(os.Args[0]), stdin: stdin, out: &printer{to: stdout}}
	c.terminal = newTerminal(stdout, stderr)
	root := c.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	c.terminal.clear()
	switch err = errors.Join(err, c.out.err); {
	case err == nil:
		return 0
	case errors.Is(err, errUnwell):
		return 2
	}
	_, _ = fmt.Fprintln(stderr, "error:", printable.Lines(c.keeper().Redact(err.Error()))) // there is nowhere else to say it
	return 1
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{Use: c.name, Short: "Runs and operates Freshet topologies", SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return c.load(cmd.Flags()) }}
	c.addGlobal(root.PersistentFlags())
	c.learn(root.PersistentFlags())
	root.SetFlagErrorFunc(suggestFlag)
	// The connection's many settings would bury each command's own.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		"      --brokers, --prefix, --config, TLS, SASL and logging: see {{.Root.Name}} --help", 1))
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run", []*cobra.Command{c.runCommand(), c.serveCommand(), c.submitCommand()}},
		{"Watch", []*cobra.Command{c.listCommand(), c.statusCommand(), c.tailCommand(), c.stateCommand(), c.dlqCommand()}},
		{"Steer", []*cobra.Command{c.pauseCommand(), c.resumeCommand(), c.skipCommand(), c.killCommand(), c.giveUpCommand(), c.resetCommand(), c.deleteCommand()}},
		{"Move state", []*cobra.Command{c.rescaleCommand(), c.savepointCommand(), c.restoreCommand()}},
		{"Prepare", []*cobra.Command{c.newCommand(), c.planCommand(), c.doctorCommand(), c.versionCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	cobra.EnableCommandSorting = false
	return root
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if hint := suggest.Nearest(unknown.GetSpecifiedName(), known); strings.HasSuffix(hint, "?") {
		return fmt.Errorf("%w%s", err, hint)
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// command starts one that takes from least to most arguments. Each example is written without the program's name.
func (c *cli) command(use, short, long string, least, most int, examples ...string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Long: strings.TrimSpace(short + ".\n\n" + long), ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < least || len(args) > most {
				return fmt.Errorf("write it as: %s", cmd.UseLine())
			}
			return nil
		}}
	for _, example := range examples {
		cmd.Example = strings.TrimPrefix(cmd.Example+"\n  "+c.name+" "+example, "\n")
	}
	return cmd
}

func (c *cli) addJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	return cmd
}

// show prints a command's result: as JSON, or else through text.
func (c *cli) show(result any, text func()) {
	if c.terminal.clear(); c.json {
		c.out.json(result, "  ")
	} else {
		text()
	}
}

// remote makes cmd one that works on a cluster, and whose first argument is the name of a topology there.
func (c *cli) remote(cmd *cobra.Command, run func(ctx context.Context, client *ops.Client, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := openSession(cmd.Context(), c.Config, "")
		if err != nil {
			return err
		}
		defer s.close()
		return run(cmd.Context(), s.client, args)
	}
	cmd.ValidArgsFunction = c.completeStored
	return c.addJSON(cmd)
}
