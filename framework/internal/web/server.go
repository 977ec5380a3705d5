// Package web is a runner's HTTP server: the page, the JSON API, metrics, health and profiles.
package web

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

// Options say what a server shows, and to whom.
type Options struct {
	// Address is host:port, or Auto.
	Address string
	// Token is asked of whoever uses the API. Without one, the API answers only on a loopback address.
	Token string
	// Pprof serves profiles, to those who may use the API.
	Pprof bool

	API    ops.API
	Runner string
	// Serving is set if the runner waits for work, and so reports also on the topologies that it does not run.
	Serving bool
	// Here names the topologies that this runner runs now.
	Here func() []string
	// Ready returns why this runner is not ready, or nil.
	Ready func() error
	Log   *slog.Logger
}

// Auto is the address that takes the first free loopback port from DefaultPort up, so that runners can share a machine.
const Auto = "auto"

const (
	// DefaultPort is the first that Auto tries.
	DefaultPort = 7380
	portsTried  = 20
	// shortestToken keeps a token from being guessed.
	shortestToken = 16
)

//go:embed static
var static embed.FS

// A Server answers until it is closed.
type Server struct {
	// URL is where the page is.
	URL string

	http   *http.Server
	cancel context.CancelFunc
	done   sync.WaitGroup
}

// Start listens, and returns at once.
func Start(o Options) (*Server, error) {
	if o.Token != "" && !legalToken.MatchString(o.Token) {
		return nil, fmt.Errorf("the HTTP token must be at least %d ASCII letters, digits or punctuation marks, with no spaces", shortestToken)
	}
	listener, err := listen(o.Address)
	if err != nil {
		return nil, fmt.Errorf("HTTP address %q: %w: give a free host:port, or auto", o.Address, err)
	}
	address := listener.Addr().(*net.TCPAddr)
	ctx, cancel := context.WithCancel(context.Background())
	g, past := newGuard(o.Token, address.IP.IsLoopback()), newHistory(o.API)
	s := &Server{URL: "http://" + address.String() + "/", cancel: cancel, http: &http.Server{
		Handler: routes(o, g, past), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 2 * longestProfile, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(o.Log.Handler(), slog.LevelDebug)}}
	if address.IP.IsUnspecified() {
		s.URL = fmt.Sprintf("http://localhost:%d/", address.Port)
	}
	s.done.Go(func() { past.follow(ctx, o.Here) })
	s.done.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			o.Log.Error("the HTTP server has stopped", "error", err)
		}
	})
	if g.shut() {
		o.Log.Info("serving health and metrics only: beyond loopback, the page needs --http-token", "url", s.URL)
	} else {
		o.Log.Info("serving the web page and metrics", "url", s.URL)
	}
	return s, nil
}

func listen(address string) (net.Listener, error) {
	if address != Auto {
		return net.Listen("tcp", address)
	}
	for port := DefaultPort; port < DefaultPort+portsTried; port++ {
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// Close waits for no client, so that an open page does not hold up a runner's exit.
func (s *Server) Close() {
	s.cancel()
	_ = s.http.Close() // its only error is the listener's
	s.done.Wait()
}

func routes(o Options, g *guard, past *history) http.Handler {
	files, _ := fs.Sub(static, "static") // the name is valid
	mux := http.NewServeMux()
	page := http.FileServerFS(files)
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /assets/", http.StripPrefix("/assets", page))
	mux.Handle("GET /metrics", g.public(metricsHandler(o)))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { plain(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch err := o.Ready(); {
		case err == nil:
			plain(w, http.StatusOK, "ok")
		case g.check(r) == nil:
			plain(w, http.StatusServiceUnavailable, "not ready: "+err.Error())
		default:
			plain(w, http.StatusServiceUnavailable, "not ready") // the reason may quote a tuple
		}
	})
	mux.Handle("/api/", g.private(api{o.API, past}.routes()))
	if o.Pprof {
		mux.Handle("GET /debug/pprof/{profile}", g.private(http.HandlerFunc(serveProfile)))
	}
	return confine(mux)
}

func plain(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintln(w, text)
}
