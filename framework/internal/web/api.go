package web

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

const (
	// patience bounds a request's wait for Kafka.
	patience = 8 * time.Second
	// sampleWait is how long a sample waits for new tuples, when none is kept.
	sampleWait             = 3 * time.Second
	usualItems, mostItems  = 20, 1000
	usualDrain, drainLimit = 30, 24 * 60 * 60 // seconds
)

// An api puts ops.API on HTTP, and answers with its types unchanged.
type api struct {
	ops  ops.API
	past *history
}

func (a api) routes() http.Handler {
	mux := http.NewServeMux()
	const topology = "/api/v1/topologies/{topology}"
	for pattern, answer := range map[string]endpoint{
		"GET /api/v1/cluster":          func(r *request) (any, error) { return a.ops.List(r.ctx) },
		"GET " + topology:              func(r *request) (any, error) { return a.past.view(r.ctx, r.topology) },
		"GET " + topology + "/history": a.history,
		"GET " + topology + "/tuples":  a.tuples,
		"GET " + topology + "/letters": a.letters,
		"GET " + topology + "/states":  func(r *request) (any, error) { return a.ops.States(r.ctx, r.topology) },
		"GET " + topology + "/state":   a.state,
		"POST " + topology + "/pause":  func(r *request) (any, error) { return struct{}{}, a.ops.Pause(r.ctx, r.topology) },
		"POST " + topology + "/resume": func(r *request) (any, error) { return struct{}{}, a.ops.Resume(r.ctx, r.topology) },
		"POST " + topology + "/kill":   a.kill,
		"POST " + topology + "/skip":   a.skip,
	} {
		mux.Handle(pattern, answer)
	}
	return mux
}

func (a api) history(r *request) (any, error) {
	after, err := r.number("after", 0, 0, math.MaxInt64)
	return a.past.since(r.topology, after), err
}

func (a api) tuples(r *request) (any, error) {
	last, err := r.number("last", usualItems, 1, mostItems)
	if err != nil {
		return nil, err
	}
	tuples := []ops.Tuple{}
	keep := func(t ops.Tuple) bool {
		tuples = append(tuples, t)
		return len(tuples) < int(last)
	}
	if err = a.ops.Tail(r.ctx, r.topology, ops.TailQuery{Of: r.query("of"), Last: int(last)}, keep); err != nil || len(tuples) > 0 {
		return tuples, err
	}
	ctx, cancel := context.WithTimeout(r.ctx, sampleWait)
	defer cancel()
	if err = a.ops.Tail(ctx, r.topology, ops.TailQuery{Of: r.query("of"), Follow: true}, keep); ctx.Err() != nil {
		err = nil // fewer came than were asked for
	}
	return tuples, err
}

func (a api) letters(r *request) (any, error) {
	last, err := r.number("last", usualItems, 1, mostItems)
	if err != nil {
		return nil, err
	}
	letters, err := a.ops.Letters(r.ctx, r.topology, ops.LetterQuery{Component: r.query("component"), Last: int(last)})
	return append([]ops.Letter{}, letters...), err
}

func (a api) state(r *request) (any, error) {
	limit, err := r.number("limit", usualItems, 1, mostItems)
	if err != nil {
		return nil, err
	}
	q := ops.StateQuery{Component: r.query("component"), State: r.query("state"), After: r.query("after"), Limit: int(limit)}
	if r.has("key") { // the empty string is a key too
		q.Key = new(r.query("key"))
	}
	if r.has("keyBytes") {
		if q.KeyBytes, err = base64.StdEncoding.DecodeString(r.query("keyBytes")); err != nil || q.Key != nil {
			return nil, &statusError{http.StatusBadRequest, "give keyBytes in base64, and without key"}
		}
	}
	return a.ops.State(r.ctx, r.topology, q)
}

func (a api) kill(r *request) (any, error) {
	drain, err := r.number("drain", usualDrain, 0, drainLimit)
	if err != nil {
		return nil, err
	}
	return struct{}{}, a.ops.Kill(r.ctx, r.topology, time.Duration(drain)*time.Second)
}

func (a api) skip(r *request) (any, error) {
	task, err := r.number("task", -1, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	return a.ops.Skip(r.ctx, r.topology, r.query("component"), int(task))
}

type request struct {
	ctx      context.Context
	topology string
	query    func(name string) string
	has      func(name string) bool
}

// number reads a parameter. One whose fallback is out of range is required.
func (r *request) number(name string, fallback, least, most int64) (n int64, err error) {
	if n = fallback; r.query(name) != "" {
		n, err = strconv.ParseInt(r.query(name), 10, 64)
	}
	if err != nil || n < least || n > most {
		return 0, &statusError{http.StatusBadRequest, fmt.Sprintf("%s=%q: give a whole number from %d to %d", name, r.query(name), least, most)}
	}
	return n, nil
}

type endpoint func(*request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	topology := r.PathValue("topology")
	if err := plan.CheckName("topology", topology); topology != "" && err != nil {
		fail(w, &statusError{http.StatusBadRequest, err.Error()})
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	answer, err := e(&request{ctx, topology, r.URL.Query().Get, r.URL.Query().Has})
	if err != nil {
		fail(w, err)
		return
	}
	reply(w, http.StatusOK, answer)
}

type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

func fail(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	switch known, ok := errors.AsType[*statusError](err); {
	case ok:
		status = known.status
	case errors.Is(err, ops.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, ops.ErrRefused):
		status = http.StatusConflict
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("no answer from Kafka in %s: check the brokers, and the network to them", patience)
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	reply(w, status, map[string]string{"error": err.Error()})
}

func reply(w http.ResponseWriter, status int, answer any) {
	body, err := json.Marshal(answer)
	if err != nil {
		fail(w, &statusError{http.StatusInternalServerError, err.Error()})
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // the client has gone
}
