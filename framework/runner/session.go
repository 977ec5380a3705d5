package runner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A session is a process's connection to a cluster.
type session struct {
	config  Config
	cluster *kafka.Cluster
	client  *ops.Client
	options host.Options
	closers []func()
	serving bool
}

var errNoBrokers = errors.New("no brokers are given: pass --brokers or set FRESHET_BROKERS")

// openSession connects. One that is to run tasks names the folder of its identity, and may use the embedded broker.
func openSession(ctx context.Context, config Config, identity string) (*session, error) {
	secrets := config.keeper()
	s := &session{config: config, serving: identity == serving, options: host.Options{Prefix: cmp.Or(config.Prefix, plan.DefaultPrefix), Executors: config.Executors,
		Again: config.Again, Embedded: len(config.Brokers) == 0, Log: secrets.Logger(cmp.Or(config.Log, slog.Default())), Runner: "embedded", Secrets: secrets}}
	if err := s.open(ctx, identity); err != nil {
		s.close()
		return nil, secrets.RedactError(err)
	}
	return s, nil
}

func (s *session) open(ctx context.Context, identity string) error {
	config, o := &s.config, &s.options
	security, err := config.Security.resolve(o.Secrets)
	if err = errors.Join(err, plan.CheckName("prefix", o.Prefix)); err != nil {
		return err
	}
	target := kafka.Config{Compression: cmp.Or(config.Compression, "snappy"), Embedded: o.Embedded, Security: security}
	release, folder := func() {}, ""
	switch {
	case config.Executors < 0:
		return errors.New("the number of executors must not be negative")
	case o.Embedded && (identity == "" || security.TLS != nil || security.Mechanism != ""):
		return errNoBrokers
	case o.Embedded:
		o.Log.Info("no brokers are given, so an embedded one runs: all state ends with this process")
		target.Compression = cmp.Or(config.Compression, "none")
		config.Brokers, release, err = startEmbedded()
	case identity != "":
		o.Runner, folder, release, err = claimIdentity(config.DataDir, identity, o.Log)
	}
	if err != nil {
		return err
	}
	s.closers, target.Brokers = append(s.closers, release), config.Brokers
	if identity != "" {
		if err := s.openDisk(folder); err != nil {
			return err
		}
	}
	if s.cluster, err = kafka.Connect(ctx, target); err != nil {
		return err
	}
	s.client = ops.New(s.cluster, o.Prefix)
	s.closers = append(s.closers, s.cluster.Close, s.client.Close)
	return nil
}

func (s *session) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}
