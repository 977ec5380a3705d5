package webhook_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/webhook"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestSinkIsExactlyOnceByItsKeys(t *testing.T) {
	connectortest.Sink{New: func(t *testing.T) (func(topo.Source[row]), func(*topotest.Sim) []row) {
		var mu sync.Mutex
		byKey := map[string]row{}
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var got row
			_ = json.NewDecoder(r.Body).Decode(&got) // a failure shows as a row that was never sent
			mu.Lock()
			defer mu.Unlock()
			byKey[r.Header.Get("Idempotency-Key")] = got
		}))
		t.Cleanup(server.Close)
		return func(src topo.Source[row]) {
				webhook.Write(src, "post", webhook.Endpoint{URL: server.URL}, format.JSON[row]())
			}, func(*topotest.Sim) []row {
				mu.Lock()
				defer mu.Unlock()
				return slices.Collect(maps.Values(byKey))
			}
	}}.Run(t)
}

// posting returns a finite job that posts one tuple to a server with these answers, the last of which it repeats.
func posting(t *testing.T, answers ...func(http.ResponseWriter)) (*topotest.Sim, *atomic.Int64) {
	var calls atomic.Int64
	var key atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if old := key.Swap(r.Header.Get("Idempotency-Key")); old != nil && old != key.Load() || r.Header.Get("X-Token") != "t" {
			t.Errorf("the headers are %v, after key %v", r.Header, old)
		}
		answers[min(int(calls.Add(1)), len(answers))-1](w)
	}))
	t.Cleanup(server.Close)
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		webhook.Write(kafka.Read(b, "in", topo.Topics{Names: []string{"in"}, Bounded: true}, format.Text()), "post",
			webhook.Endpoint{URL: server.URL + "/secret", Header: http.Header{"x-token": {"t"}}}, format.Text())
	}), topotest.Tasks(1), topotest.MayFail())
	sim.Produce(topo.Record{Topic: "in", Value: []byte("hello")})
	sim.Drain()
	return sim, &calls
}

func status(code int, header ...string) func(http.ResponseWriter) {
	return func(w http.ResponseWriter) {
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		http.Error(w, "because", code)
	}
}

func TestAnOutageIsWaitedFor(t *testing.T) {
	hangUp := func(http.ResponseWriter) { panic(http.ErrAbortHandler) }
	sim, calls := posting(t, hangUp, status(500), status(408), status(502), status(429, "Retry-After", "600"), status(200))
	for range 9 {
		sim.Advance(time.Minute)
	}
	if calls.Load() != 5 || sim.Ended() {
		t.Errorf("%d requests before the pause was over, want 5", calls.Load())
	}
	if sim.Advance(5 * time.Minute); !sim.Ended() || calls.Load() != 6 || len(sim.DeadLetters()) > 0 {
		t.Errorf("ended %v after %d requests, with error %v", sim.Ended(), calls.Load(), sim.Err())
	}
}

func TestABacklogGetsPastARateLimit(t *testing.T) {
	var quota atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if quota.Add(-1) < 0 {
			status(429, "Retry-After", "5")(w)
		}
	}))
	defer server.Close()
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		webhook.Write(kafka.Read(b, "in", topo.Topics{Names: []string{"in"}, Bounded: true}, format.Text()), "post",
			webhook.Endpoint{URL: server.URL}, format.Text())
	}), topotest.Tasks(1), topotest.MayFail())
	for range 10 {
		sim.Produce(topo.Record{Topic: "in", Value: []byte("hello")})
	}
	for range 20 {
		quota.Store(3)
		for range 50 {
			sim.Advance(100 * time.Millisecond)
		}
	}
	if !sim.Ended() || len(sim.DeadLetters()) > 0 {
		t.Errorf("it has not ended; its error is %v", sim.Err())
	}
}

func TestARefusedTupleIsDeadLettered(t *testing.T) {
	sim, calls := posting(t, status(422))
	if letters := sim.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Cause, `422 Unprocessable Entity: "because"`) || calls.Load() != 1 {
		t.Errorf("got %q after %d requests", letters, calls.Load())
	}
}

func TestAWrongSetupLosesNothing(t *testing.T) {
	for _, answer := range []func(http.ResponseWriter){status(401), status(404), status(302, "Location", "/login")} {
		sim, _ := posting(t, answer)
		if err := sim.Err(); err == nil || !strings.Contains(err.Error(), "answered") || strings.Contains(err.Error(), "secret") || len(sim.DeadLetters()) > 0 {
			t.Errorf("got error %v and dead letters %q", err, sim.DeadLetters())
		}
	}
}
