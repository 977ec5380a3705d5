package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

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

func init() {
	sidecars = append(sidecars, func(flags *pflag.FlagSet) func(context.Context, *process) (func(), error) {
		w := new(Web)
		flags.StringVar(&w.Address, "http", web.Auto, fmt.Sprintf("the `address` of the web page, metrics and health checks: host:port, %s, or %s for a free loopback port from %d up",
			webOff, web.Auto, web.DefaultPort))
		flags.StringVar(&w.Token, "http-token", "", "the `token` that the page and its API ask for, best as {secret:NAME}; beyond loopback they need one")
		flags.BoolVar(&w.Pprof, "pprof", false, "serve Go's profiles under /debug/pprof/")
		return w.start
	})
}

func (w *Web) start(_ context.Context, p *process) (stop func(), err error) {
	if w.Address == "" || w.Address == webOff {
		return func() {}, nil
	}
	token, err := p.Secret(w.Token)
	if err == nil && token == "" && w.Token != "" {
		err = errors.New("its secret is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("the HTTP token: %w", err)
	}
	server, err := web.Start(web.Options{Address: w.Address, Token: token, Pprof: w.Pprof,
		API: p.API, Runner: p.ID, Serving: p.Serving, Here: p.Topologies, Ready: p.Ready, Log: p.Log})
	if err != nil {
		return nil, err
	}
	return server.Close, nil
}
