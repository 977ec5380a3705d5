package runner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/web"
)

// Web is a runner's HTTP server: the page, the JSON API, metrics and health checks. The zero value serves nothing.
type Web struct {
	// Address is host:port, or "auto" for the first free loopback port from 7380 up.
	Address string
	// Token is asked of users of the page and the API, which without one answer only on loopback. It may be a {secret:NAME}.
	Token string
	// Pprof serves Go's profiles under /debug/pprof/, to those who may use the API.
	Pprof bool
}

const webOff = "off"

func (w *Web) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&w.Address, "http", web.Auto, fmt.Sprintf("the `address` of the web page, metrics and health checks: host:port, %s, or %s for a free loopback port from %d up",
		webOff, web.Auto, web.DefaultPort))
	flags.StringVar(&w.Token, "http-token", "", "the `token` that the page and its API ask for, best as {secret:NAME}; beyond loopback they need one")
	flags.BoolVar(&w.Pprof, "pprof", false, "serve Go's profiles under /debug/pprof/")
}

// startWeb serves until the session closes. hosts returns the topologies that run here, or why the runner is not ready.
func (s *session) startWeb(hosts func() ([]*host.Host, error)) error {
	w := s.config.Web
	if w.Address == "" || w.Address == webOff {
		return nil
	}
	token, err := s.options.Secrets.Whole(w.Token)
	if err == nil && token == "" && w.Token != "" {
		err = errors.New("its secret is empty")
	}
	if err != nil {
		return fmt.Errorf("the HTTP token: %w", err)
	}
	here := func() (names []string) {
		running, _ := hosts()
		for _, h := range running {
			names = append(names, h.Names().Topology)
		}
		slices.Sort(names)
		return names
	}
	ready := func() error {
		running, err := hosts()
		for _, h := range running {
			err = errors.Join(err, h.Ready())
		}
		return err
	}
	server, err := web.Start(web.Options{Address: w.Address, Token: token, Pprof: w.Pprof,
		API: s.client, Runner: s.options.Runner, Serving: s.serving, Here: here, Ready: ready, Log: s.options.Log})
	if err == nil {
		s.closers = append(s.closers, server.Close)
	}
	return err
}
