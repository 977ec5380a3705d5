package web

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

const orders = "/api/v1/topologies/orders"

var privateRequests = []string{"GET /api/v1/cluster", "GET " + orders, "GET " + orders + "/history", "GET " + orders + "/tuples?of=x", "GET " + orders + "/letters",
	"GET " + orders + "/states", "GET " + orders + "/state?component=price",
	"POST " + orders + "/pause", "POST " + orders + "/resume", "POST " + orders + "/kill", "POST " + orders + "/skip?component=price&task=2", "GET /debug/pprof/heap"}

func TestWhoIsAnswered(t *testing.T) {
	const bearer = "Authorization: Bearer " + token
	for _, c := range []struct {
		name, token      string
		headers          []string
		private, metrics int
	}{
		{"a local program", "", nil, 200, 200},
		{"the page", "", []string{"Host: localhost:7380", "Sec-Fetch-Site: same-origin", "Origin: http://localhost:7380"}, 200, 200},
		{"IPv6", "", []string{"Host: [::1]:7380"}, 200, 200},
		{"another site", "", []string{"Sec-Fetch-Site: cross-site"}, 403, 403},
		{"another local port", "", []string{"Sec-Fetch-Site: same-site"}, 403, 403},
		{"another site in an old browser", "", []string{"Origin: http://other.example"}, 403, 403},
		{"a rebound name", "", []string{"Host: other.example:7380", "Origin: http://other.example:7380"}, 403, 403},
		{"a name that starts like ours", "", []string{"Host: localhost.other.example"}, 403, 403},
		{"no token", token, nil, 401, 200},
		{"a wrong token", token, []string{bearer + "x"}, 401, 200},
		{"the token", token, []string{bearer}, 200, 200},
		{"the token through a proxy", token, []string{bearer, "Host: freshet.example"}, 200, 200},
		{"a rebound name and no token", token, []string{"Host: other.example"}, 401, 403},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, f := serve(t, Options{Token: c.token, Pprof: true})
			for _, request := range privateRequests {
				if status, body := ask(t, s, request, c.headers...); status != c.private {
					t.Errorf("%s: %d %.200s, want %d", request, status, body, c.private)
				}
			}
			if acted := f.ordered() != ""; acted != (c.private == 200) {
				t.Errorf("orders given: %q", f.ordered())
			}
			if status, _ := ask(t, s, "GET /metrics", c.headers...); status != c.metrics {
				t.Errorf("metrics: %d, want %d", status, c.metrics)
			}
		})
	}
}

func TestBeyondLoopbackOnlyHealthAndMetricsAreOpen(t *testing.T) {
	for configured, want := range map[string]int{"": 403, token: 401} {
		f := &fake{ticks: map[string]int64{}}
		handler := routes(Options{API: f, Pprof: true, Log: slog.New(slog.DiscardHandler), Here: func() []string { return []string{"orders"} },
			Ready: func() error { return errors.New("price fails on " + markup) }}, newGuard(configured, false), newHistory(f))
		wants := map[string]int{"GET /healthz": 200, "GET /readyz": 503, "GET /metrics": 200, "GET /": 200}
		for _, request := range privateRequests {
			wants[request] = want
		}
		for request, want := range wants {
			method, path, _ := strings.Cut(request, " ")
			w, r := httptest.NewRecorder(), httptest.NewRequest(method, "http://127.0.0.1"+path, nil)
			r.Header.Set("Authorization", "Bearer ")
			if handler.ServeHTTP(w, r); w.Code != want || strings.Contains(w.Body.String(), "bold") {
				t.Errorf("token %q, %s: %d %.200s, want %d and no user's text", configured, request, w.Code, w.Body, want)
			}
		}
	}
}

func TestAnswers(t *testing.T) {
	s, f := serve(t, Options{Ready: func() error { return errors.New("price restores") }})
	for _, c := range []struct {
		request string
		status  int
		has     string
	}{
		{"GET " + orders, 200, `"state":"failing"`},
		{"GET " + orders + "/tuples?of=x&last=2", 200, `"offset":1,`},
		{"GET " + orders + "/states", 200, `"name":"rates"`},
		{"GET " + orders + "/state?component=c&state=s&after=x", 200, `"key":["c","s",null,null,"x"]`},
		{"GET " + orders + "/state?component=c&key=", 200, `"key":["c","","",null,""]`},
		{"GET " + orders + "/state?component=c&keyBytes=AQ%3D%3D", 200, `"key":["c","",null,"AQ==",""]`},
		{"GET " + orders + "/state?component=c&keyBytes=!", 400, "base64"},
		{"GET " + orders + "/state?component=c&limit=1001", 400, "from 1 to 1000"},
		{"GET " + orders + "/tuples?of=x&last=1001", 400, "from 1 to 1000"},
		{"GET " + orders + "/letters?last=many", 400, "whole number"},
		{"GET /api/v1/topologies/none", 404, "not found"},
		{"GET /api/v1/topologies/a.b", 400, "ASCII letters"},
		{"GET " + orders + "/kill", 405, ""},
		{"POST " + orders + "/kill?drain=5", 200, "{}"},
		{"POST " + orders + "/skip?component=price", 400, "task="},
		{"POST " + orders + "/skip?component=read&task=0", 409, "no tuple blocks it"},
		{"GET /readyz", 503, "price restores"},
		{"GET /debug/pprof/heap", 404, ""},
	} {
		if status, body := ask(t, s, c.request); status != c.status || !strings.Contains(body, c.has) {
			t.Errorf("%s: %d %.200s, want %d with %q", c.request, status, body, c.status, c.has)
		}
	}
	if got := f.ordered(); got != "kill orders 5s" {
		t.Errorf("orders given: %q", got)
	}
	f.with(func() { f.err = context.DeadlineExceeded })
	if status, body := ask(t, s, "GET "+orders); status != 502 || !strings.Contains(body, "no answer from Kafka") {
		t.Errorf("without Kafka: %d %s", status, body)
	}
}

func TestProfiles(t *testing.T) {
	s, _ := serve(t, Options{Pprof: true})
	const gzip = "\x1f\x8b"
	for path, want := range map[string]string{"profile?seconds=1": gzip, "heap": gzip, "goroutine?debug=1": "goroutine profile", "cmdline": `{"error"`} {
		if _, body := ask(t, s, "GET /debug/pprof/"+path); !strings.HasPrefix(body, want) {
			t.Errorf("%s: %.40q, want %q", path, body, want)
		}
	}
}

func TestAddresses(t *testing.T) {
	first, _ := serve(t, Options{Address: Auto})
	second, _ := serve(t, Options{Address: Auto})
	if first.URL == second.URL || !strings.HasPrefix(second.URL, "http://127.0.0.1:") {
		t.Errorf("two runners are at %s and %s", first.URL, second.URL)
	}
	taken := strings.TrimSuffix(strings.TrimPrefix(first.URL, "http://"), "/")
	for want, o := range map[string]Options{taken: {Address: taken}, "missing port": {Address: "7380"}, "at least 16": {Address: Auto, Token: "short"}} {
		if _, err := Start(o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "short") {
			t.Errorf("%+v: %v, want an error with %q", o, err, want)
		}
	}
}

func TestHistory(t *testing.T) {
	s, f := serve(t, Options{})
	read := func(views int, query string) (h History) {
		for range views {
			ask(t, s, "GET "+orders)
		}
		_, body := ask(t, s, "GET "+orders+"/history"+query)
		if err := json.Unmarshal([]byte(body), &h); err != nil {
			t.Fatal(err)
		}
		return h
	}
	last := read(4, "").Samples[2]
	if got := last.Components["price"]; got.In != 400 || got.Backlog != 135e6 || *got.Delay != 0.04 || last.Edges["price.store"] != 400 {
		t.Errorf("the last sample is %+v", last)
	}
	f.with(func() { f.mended = true })
	if h := read(300, ""); len(h.Samples) != 181 || len(h.Errors) != 1 || h.Errors[0].Task != 2 {
		t.Errorf("after 25 minutes there are %d samples and the errors %+v", len(h.Samples), h.Errors)
	}
	if h := read(0, "?after=9999999999999"); len(h.Samples) != 0 {
		t.Errorf("there are %d samples from the future", len(h.Samples))
	}
}

func TestAQuietOrResetTopologyShowsNoOldFigures(t *testing.T) {
	h := newHistory(nil)
	add := func(tick int64, at time.Duration, generation int) []Sample {
		v := wide(tick)
		v.At, v.Generation = start.Add(at), generation
		h.add(v)
		return h.since("wide", 0).Samples
	}
	add(9, 0, 1)
	if got := add(9, time.Minute, 1)[0].Components["read"]; got != (Reading{}) {
		t.Errorf("a quiet component reads %+v", got)
	}
	if got := add(1, 2*time.Minute, 2); len(got) != 0 {
		t.Errorf("a new generation has %d samples of the old", len(got))
	}
}
