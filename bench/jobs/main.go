// Jobs runs one of the benchmark's jobs until it is stopped:
//
//	jobs JOB BROKERS PREFIX DIR
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

var jobs = map[string]func(b *topo.Builder, prefix string){"convert": convert, "milestones": milestones, "join": join, "wordcount": wordcount}

func main() {
	if len(os.Args) != 5 || jobs[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: jobs convert|wordcount|milestones|join BROKERS PREFIX DIR")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(job, brokers, prefix, dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	topology := topo.Define(prefix+"-"+job, "", func(b *topo.Builder) { jobs[job](b, prefix) })
	// The peers do not compress either.
	return runner.Run(ctx, runner.Config{Brokers: strings.Split(brokers, ","), DataDir: dir, Compression: "none"}, topology)
}
