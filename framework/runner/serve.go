package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/secret"
	"github.com/freshet-stream/freshet/framework/topo"
)

// serving names the folder of a serving runner's identity. No topology can have that name.
const serving = "serve.d"

// Serve runs a share of each submitted topology that the program has, until ctx ends. One that fails leaves the others running.
func (p Program) Serve(ctx context.Context, config Config) error {
	s, err := openSession(ctx, config, serving)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer s.close()
	if s.options.Embedded {
		s.options.Log.Info("submit topologies to the embedded broker", "brokers", s.config.Brokers[0])
	}
	server, err := s.newServer(&library{Program: p, secrets: s.options.Secrets})
	if err != nil {
		return err
	}
	return s.options.Secrets.RedactError(unlessStopped(ctx, server.Run(ctx)))
}

// newServer returns a serving runner that has yet to run, and starts its page.
func (s *session) newServer(l *library) (*host.Server, error) {
	server := host.NewServer(s.cluster, l, s.options)
	return server, s.startWeb(func() ([]*host.Host, error) { return server.Hosts(), nil })
}

// A library builds submitted topologies from a program's code.
type library struct {
	secrets *secret.Keeper
	mu      sync.Mutex
	Program
}

func (p Program) names() (names []string) {
	for _, t := range p.Topologies {
		names = append(names, t.Name)
	}
	return names
}

func (l *library) Names() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.names()
}

// put adds a topology, in place of any of that name.
func (l *library) put(t *topo.Topology) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Topologies = append(slices.DeleteFunc(l.Topologies, func(old *topo.Topology) bool { return old.Name == t.Name }), t)
}

func (l *library) Build(name string, s *host.Submission) (built *engine.Topology, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("building it: panic: %v", v)
		}
	}()
	t, err := l.find(name, s)
	if err != nil {
		return nil, err
	}
	built, _, err = build(t, s.Settings, nil, s.Tasks, l.secrets.Setting)
	return built, err
}

func (l *library) find(name string, s *host.Submission) (*topo.Topology, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.names(), name); i >= 0 && s.Loader == "" {
		return l.Topologies[i], nil
	}
	i := slices.IndexFunc(l.Loaders, func(loader Loader) bool { return loader.Name() == s.Loader })
	if i < 0 {
		return nil, host.ErrLacking
	}
	t, err := l.Loaders[i].Load(Document{Text: s.Document, Submitted: true, Expand: l.secrets.Expand})
	if err == nil && t.Name != name {
		err = fmt.Errorf("it was submitted as %s, and its document names it %s", name, t.Name)
	}
	return t, err
}
