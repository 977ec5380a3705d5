package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/suggest"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Main is the whole command line for a program's topologies. It does not return.
// SIGINT or SIGTERM stops the runner cleanly, and a second one at once.
func Main(topologies ...*topo.Topology) { Program{Topologies: topologies}.Main() }

// Main is the function Main for a program that also has loaders.
func (p Program) Main() {
	topologies := p.Topologies
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := command(topologies).ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "error:", printable(err.Error()))
		os.Exit(1)
	}
	os.Exit(0)
}

// printable keeps users' text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func command(topologies []*topo.Topology) *cobra.Command {
	root := &cobra.Command{Use: filepath.Base(os.Args[0]), Short: "Runs Freshet topologies", SilenceErrors: true, SilenceUsage: true}
	addSettingFlags(root.PersistentFlags())
	root.AddCommand(runCommand(topologies))
	return root
}

func runCommand(topologies []*topo.Topology) *cobra.Command {
	var names, lines []string
	for _, t := range topologies {
		names, lines = append(names, t.Name), append(lines, fmt.Sprintf("  %-16s %s", t.Name, t.Summary))
	}
	run := &cobra.Command{
		Use:       "run NAME",
		Short:     "Run a topology in this process, sharing it with any others that run it",
		Long:      "Run a topology until it finishes or this process is stopped.\n\nTopologies:\n" + strings.Join(lines, "\n"),
		Example:   "  runner run wordcount --set input=book.txt\n  runner run wordcount --brokers localhost:9092",
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("run takes the name of one topology: " + strings.Join(names, ", "))
			}
			i := slices.Index(names, args[0])
			if i < 0 {
				return fmt.Errorf("there is no topology %q%s", args[0], suggest.Nearest(args[0], names))
			}
			config, err := loadConfig(cmd.Flags())
			if err != nil {
				return err
			}
			return Run(cmd.Context(), config, topologies[i])
		},
	}
	run.Flags().Bool("again", false, "run a job that has finished once more, from the beginning")
	return run
}
