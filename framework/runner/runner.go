// Package runner runs topologies. A program's main is one call:
//
//	func main() { runner.Main(wordcount.Topology) }
//
// Start more copies with the same brokers, and they share the work.
package runner

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync/atomic"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/secret"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Config is a runner's settings. The zero value runs on the embedded broker.
type Config struct {
	// Brokers are Kafka's addresses. With none, a broker runs inside the process, and all state ends with it.
	Brokers  []string
	Security Security
	// DataDir keeps the runner's identity, so that a restart takes its tasks back at once, and the state that does not fit
	// in memory. Runners may share one. The default is under the user's cache folder.
	DataDir string
	// StateMemory is the bytes that state may take in this runner, past which it goes to disk.
	// The default is half of the container's limit, the machine's memory or GOMEMLIMIT, whichever is least.
	StateMemory int64
	// Standbys is how many other runners keep a copy of each task's state, ready to take it over.
	Standbys int
	// SecretsDir holds a file for each secret that a setting can refer to as {secret:NAME}. FRESHET_SECRET_NAME does too.
	SecretsDir string
	// Prefix starts the names of internal topics and groups. The default is "freshet".
	Prefix string
	// Compression is none, snappy, lz4, zstd or gzip, for all that the runner writes. The default is snappy.
	Compression string
	// Executors is the number for each component that does not say. The default follows the number of cores.
	Executors int
	// Log is slog's default logger unless it is set.
	Log *slog.Logger
	// Web serves the page, the JSON API and metrics.
	Web Web

	// These three are for Run. A submitted topology has its own.

	// Tasks replaces the topology's default task count.
	Tasks int
	// Again runs a job that has finished once more, from the beginning.
	Again bool
	// Settings are the topology's own, which it reads with topo.Setting.
	Settings map[string]string

	// What the command line adds.
	ambient  *ambient
	secrets  *secret.Keeper
	terminal *terminal
}

func (c *Config) keeper() *secret.Keeper {
	if c.secrets == nil {
		c.secrets = &secret.Keeper{Dir: c.SecretsDir}
	}
	return c.secrets
}

// Run runs a share of a topology until ctx ends or it is killed, and then commits and hands its tasks over; or until a finite
// topology has finished; or until an error that no retry would mend. A job that finishes with dead letters returns a *DeadLettersError.
func Run(ctx context.Context, config Config, topology *topo.Topology) (err error) {
	secrets := config.keeper()
	defer func() { err = secrets.RedactError(err) }()
	built, _, err := build(topology, config.Settings, config.ambient, config.Tasks, secrets.Setting)
	if err != nil {
		return err
	}
	s, err := openSession(ctx, config, topology.Name)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer s.close()
	var running atomic.Pointer[host.Host]
	if err := s.startWeb(func() ([]*host.Host, error) {
		if h := running.Load(); h != nil {
			return []*host.Host{h}, nil
		}
		return nil, errors.New("the topology is being deployed")
	}); err != nil {
		return err
	}
	var h *host.Host
	var finished bool
	for {
		if h, err = host.Deploy(ctx, s.cluster, built, s.options); err != nil {
			return unlessStopped(ctx, err)
		}
		running.Store(h)
		hideProgress := config.terminal.follow(ctx, s.client, topology.Name)
		finished, err = h.Run(ctx)
		if hideProgress(); errors.Is(err, host.ErrMoved) {
			s.options.Moved, s.options.Again = true, false
			continue // with the same code, whose spouts may hold input that they cannot get again
		} else if !errors.Is(err, host.ErrRedeploy) {
			break
		}
		// A topology's code may keep things from one run.
		if built, _, err = build(topology, config.Settings, config.ambient, config.Tasks, secrets.Setting); err != nil {
			return err
		}
	}
	if finished || s.options.Embedded {
		err = errors.Join(err, reportDeadLetters(context.WithoutCancel(ctx), s.cluster, h, s.options.Embedded))
	}
	if finished && err == nil {
		s.options.Log.Info("finished", "topology", topology.Name)
	}
	return err
}

// build resolves the secrets in a topology's settings, and builds it. It also returns all its settings as they were given.
func build(t *topo.Topology, settings map[string]string, around *ambient, tasks int, resolve func(name, value string) (string, error)) (*engine.Topology, map[string]string, error) {
	var errs []error
	given, options := map[string]string{}, topo.Options{Settings: maps.Clone(settings), Tasks: tasks}
	take := func(name, value string) string {
		resolved, err := resolve(name, value)
		given[name], errs = value, append(errs, err)
		return resolved
	}
	for name, value := range settings {
		options.Settings[name] = take(name, value)
	}
	if around != nil {
		options.Lookup = func(name string) (string, bool) {
			if value, ok := around.lookUp(name); ok {
				return take(name, value), true
			}
			return "", false
		}
	}
	built, err := t.Build(options)
	if missing := errors.Join(errs...); missing != nil {
		return nil, given, missing
	}
	return built, given, errors.Join(err, around.unused(settings))
}

// unlessStopped drops an error that only says that the runner was stopped before it began.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
