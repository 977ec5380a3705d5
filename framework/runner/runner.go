// Package runner runs topologies. A program's main is one call:
//
//	func main() { runner.Main(wordcount.Topology) }
//
// Start more copies with the same brokers, and they share the work.
package runner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/secret"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Config is a runner's settings. The zero value runs on the embedded broker.
type Config struct {
	// Brokers are Kafka's addresses. With none, a broker runs inside the process, and all state ends with it.
	Brokers []string
	// DataDir keeps the runner's identity, so that a restart takes its tasks back at once. Runners may share one.
	// The default is under the user's cache folder.
	DataDir string
	// Prefix starts the names of internal topics and groups. The default is "freshet".
	Prefix string
	// Compression is none, snappy, lz4, zstd or gzip, for all that the runner writes. The default is snappy.
	Compression string
	// Tasks replaces the topology's default task count.
	Tasks int
	// Executors is the number for each component that does not say. The default follows the number of cores.
	Executors int
	// Again runs a job that has finished once more, from the beginning.
	Again bool
	// Settings are the topology's own, which it reads with topo.Setting.
	Settings map[string]string
	// Log is slog's default logger unless it is set.
	Log *slog.Logger

	lookup func(setting string) (string, bool)
}

// Run runs a share of a topology until ctx ends, and then commits and hands its tasks over; or until a finite topology has
// finished; or until an error that no retry would mend. A job that finishes with dead letters returns a *DeadLettersError.
func Run(ctx context.Context, config Config, topology *topo.Topology) (err error) {
	built, err := topology.Build(topo.Options{Settings: config.Settings, Lookup: config.lookup, Tasks: config.Tasks})
	options := host.Options{Prefix: cmp.Or(config.Prefix, plan.DefaultPrefix), Executors: config.Executors, Again: config.Again,
		Embedded: len(config.Brokers) == 0, Log: cmp.Or(config.Log, slog.Default()), Runner: "embedded", Secrets: new(secret.Keeper)}
	if err = errors.Join(err, plan.CheckName("prefix", options.Prefix)); err != nil {
		return err
	}
	if config.Executors < 0 {
		return errors.New("the number of executors must not be negative")
	}
	target := kafka.Config{Brokers: config.Brokers, Compression: cmp.Or(config.Compression, "snappy"), Embedded: options.Embedded}
	var release func()
	if options.Embedded {
		options.Log.Info("no brokers are given, so an embedded one runs: all state ends with this process")
		target.Compression = cmp.Or(config.Compression, "none")
		target.Brokers, release, err = startEmbedded()
	} else {
		options.Runner, release, err = claimIdentity(config.DataDir, topology.Name, options.Log)
	}
	if err != nil {
		return err
	}
	defer release()
	cluster, err := kafka.Connect(ctx, target)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer cluster.Close()
	h, err := host.Deploy(ctx, cluster, built, options)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	finished, err := h.Run(ctx)
	if finished || options.Embedded {
		err = errors.Join(err, reportDeadLetters(context.WithoutCancel(ctx), cluster, h, options.Embedded))
	}
	if finished && err == nil {
		options.Log.Info("finished", "topology", topology.Name)
	}
	return err
}

// unlessStopped drops an error that only says that the runner was stopped before it began.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
