package webhook

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

const (
	// Requests are turned away while the bodies of those that wait, each with an allowance for its connection, weigh this much.
	heldBytes, allowance = 64 << 20, 16 << 10
	// patience is how long a client may take to send a request, and how long a request waits for back pressure to ease.
	patience = 30 * time.Second
)

// A server is the one listener that a spout's tasks in this process share.
type server[T any] struct {
	Listener
	decode   func(context.Context, []byte) ([]T, error)
	requests chan request[T]
	memory   *semaphore.Weighted

	mu    sync.Mutex
	tasks int
	stop  func()
}

type request[T any] struct {
	rows      []T
	committed chan bool
}

// join keeps the server listening for as long as the task is open.
func (s *server[T]) join(t *topo.Task) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tasks == 0 {
		listener, err := net.Listen("tcp", s.Address)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(context.Background())
		web := &http.Server{Handler: s, ReadTimeout: patience, IdleTimeout: 4 * patience, MaxHeaderBytes: 64 << 10,
			BaseContext: func(net.Listener) context.Context { return ctx }}
		go web.Serve(listener) //nolint:errcheck // it ends when it is stopped
		s.stop = func() {
			cancel()
			_ = listener.Close() // Serve may not have begun, and the port must be free on return
			grace, done := context.WithTimeout(context.Background(), 2*time.Second)
			defer done()
			_ = web.Shutdown(grace) // a client that got no answer would send committed rows again
			_ = web.Close()
		}
		t.Log().Info("listening for HTTP requests", "address", listener.Addr())
	}
	s.tasks++
	t.Cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.tasks--; s.tasks == 0 {
			s.stop()
		}
	})
	return nil
}

func (s *server[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, reason := s.admit(r)
	if status == 0 {
		status, reason = s.take(w, r)
	}
	switch status {
	case http.StatusNoContent:
		w.WriteHeader(status)
		return
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, reason, status)
}

// admit looks at a request's headers, and returns 0 if its body is worth reading.
func (s *server[T]) admit(r *http.Request) (status int, reason string) {
	switch {
	case s.Token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.Token)) != 1:
		return http.StatusUnauthorized, "the bearer token is missing or wrong"
	case r.Method != http.MethodPost:
		return http.StatusMethodNotAllowed, "send tuples with POST"
	case r.Header.Get("Origin") != "": // any page in a browser can reach loopback
		return http.StatusForbidden, "requests from web pages are refused"
	case r.Header.Get("Content-Encoding") != "":
		return http.StatusUnsupportedMediaType, "send the body without a Content-Encoding"
	case r.ContentLength > s.MaxBody:
		return s.tooLarge()
	}
	return 0, ""
}

func (s *server[T]) tooLarge() (status int, reason string) {
	return http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", s.MaxBody)
}

// take hands a request's tuples to a task, and waits for their fate.
func (s *server[T]) take(w http.ResponseWriter, r *http.Request) (status int, reason string) {
	weight := allowance + r.ContentLength
	if r.ContentLength < 0 {
		weight = allowance + s.MaxBody
	}
	if !s.memory.TryAcquire(weight) {
		return http.StatusServiceUnavailable, "too many requests are waiting; nothing was taken"
	}
	defer s.memory.Release(weight)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, s.MaxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return s.tooLarge()
	} else if err != nil {
		return http.StatusServiceUnavailable, "the body did not arrive whole; nothing was taken"
	}
	rows, err := s.decode(r.Context(), body)
	if errors.Is(err, format.ErrUnavailable) {
		return http.StatusServiceUnavailable, "the body cannot be decoded at the moment; nothing was taken"
	} else if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	committed := make(chan bool, 1)
	select {
	case s.requests <- request[T]{rows, committed}:
	case <-ctx.Done():
		return http.StatusServiceUnavailable, "the topology is not taking input; nothing was taken"
	}
	if !<-committed {
		return http.StatusServiceUnavailable, "the commit failed, or its outcome is unknown"
	}
	return http.StatusNoContent, ""
}
