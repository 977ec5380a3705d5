package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// An Endpoint says where a sink posts.
type Endpoint struct {
	URL string
	// Header goes with every request. Content-Type is application/json unless it is set here.
	Header http.Header
	// Timeout bounds one request. The default is 15 seconds.
	Timeout time.Duration
}

// Write adds a sink that posts each tuple, at least once. Each has an Idempotency-Key header that is the same in every
// retry and replay, so a server that drops repeated keys sees it exactly once. A task sends one request at a time.
//
// A server that is down or answers 408, 425, 429 or 5xx is waited for. A redirect, 401, 403, 404, 405, 407, 410 or 415 says
// that the setup is wrong, and fails the task. Any other 4xx dead-letters the tuple.
func Write[T any](src topo.Source[T], name string, to Endpoint, f format.Message[T]) *topo.Node[topo.Sink[T], topo.None] {
	b := src.Stream().Builder()
	_, err := f.Encoder()
	if u, bad := url.Parse(to.URL); bad != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		err = errors.Join(err, errors.New("its URL must be like https://host/path"))
	}
	if err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	notBefore := new(atomic.Int64)
	return topo.AddSink(b, name, func(t *topo.Task) (topo.Sink[T], error) {
		transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
		t.Cleanup(transport.CloseIdleConnections)
		encode, err := f.Encoder()
		return &writer[T]{task: t, to: to, encode: encode, notBefore: notBefore, client: http.Client{
			Transport: transport, Timeout: cmp.Or(to.Timeout, 15*time.Second),
			// A redirected POST becomes a GET, whose success would hide the loss of the body.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}}, err
	}, topo.Shuffle(src)).Executors(topo.DefaultTasks)
}

// A writer is one task of a sink.
type writer[T any] struct {
	task      *topo.Task
	to        Endpoint
	client    http.Client
	encode    func(context.Context, []byte, *T) ([]byte, error)
	notBefore *atomic.Int64 // from Retry-After, in milliseconds since 1970; it outlives the task
}

// A request is tried again after these waits before the task fails, since that sends again all that has not committed.
var waits = []time.Duration{20 * time.Millisecond, 200 * time.Millisecond}

// Write posts a tuple.
func (w *writer[T]) Write(ctx context.Context, v T) error {
	body, err := w.encode(ctx, nil, &v)
	if errors.Is(err, format.ErrUnavailable) {
		return topo.Temporary(err)
	} else if err != nil {
		return topo.Bad(err)
	}
	from := w.task.Origin()
	key := sha256.Sum256(fmt.Appendf(nil, "%s %s %d %d %d", w.task.Deployment(), from.Topic, from.Partition, from.Offset, from.Index))
	for try := 0; ; try++ {
		if until := time.UnixMilli(w.notBefore.Load()); w.task.Now().Before(until) {
			return topo.Temporary(fmt.Errorf("the server asked for a pause until %s", until.UTC().Format(time.RFC3339)))
		}
		again, err := w.post(ctx, body, fmt.Sprintf("%x", key[:16]))
		if !again {
			return err
		}
		if try == len(waits) {
			return topo.Temporary(err)
		}
		select {
		case <-time.After(waits[try]):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *writer[T]) post(ctx context.Context, body []byte, key string) (again bool, _ error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, w.to.URL, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	for name, values := range w.to.Header {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	r.Header.Set("Content-Type", cmp.Or(r.Header.Get("Content-Type"), "application/json"))
	r.Header.Set("Idempotency-Key", key)
	response, err := w.client.Do(r)
	if err != nil {
		return true, fmt.Errorf("posting to %s: %w", r.URL.Host, errors.Unwrap(err)) // the wrapper quotes the URL, which is often a secret
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status is the answer
	if response.StatusCode/100 == 2 {
		return false, nil
	}
	err = fmt.Errorf("%s answered %s: %.500q", r.URL.Host, response.Status, bytes.TrimSpace(text))
	switch code := response.StatusCode; {
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooEarly, code == http.StatusTooManyRequests:
		w.pause(response.Header.Get("Retry-After"))
		return true, err
	case code < 400, code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusNotFound, code == http.StatusMethodNotAllowed,
		code == http.StatusProxyAuthRequired, code == http.StatusGone, code == http.StatusUnsupportedMediaType:
		return false, err
	}
	return false, topo.Bad(err)
}

// pause obeys a Retry-After header, for an hour at most.
func (w *writer[T]) pause(retryAfter string) {
	now := w.task.Now()
	until, err := http.ParseTime(retryAfter)
	if seconds, bad := strconv.ParseUint(retryAfter, 10, 32); bad == nil {
		until, err = now.Add(time.Duration(seconds)*time.Second), nil
	}
	if err == nil {
		w.notBefore.Store(min(until.UnixMilli(), now.Add(time.Hour).UnixMilli()))
	}
}
