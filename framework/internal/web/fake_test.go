package web

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

const (
	token = "a-token-for-the-tests"
	// markup is in every text that a user could have written.
	markup = `<img id="made" src="x"><b id="made">bold</b>`
)

var start = time.Date(2027, 1, 2, 3, 0, 0, 0, time.UTC)

// A fake has the topologies orders, of 3 components of which one fails, and wide, of 30. Each view is 5 seconds after the last.
type fake struct {
	mu     sync.Mutex
	ticks  map[string]int64
	orders []string
	err    error
	mended bool
}

func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) order(text string) (err error) {
	f.with(func() { f.orders, err = append(f.orders, text), f.err })
	return err
}

func (f *fake) ordered() (text string) {
	f.with(func() { text = strings.Join(f.orders, "; ") })
	return text
}

func (f *fake) Pause(_ context.Context, name string) error  { return f.order("pause " + name) }
func (f *fake) Resume(_ context.Context, name string) error { return f.order("resume " + name) }

func (f *fake) Kill(_ context.Context, name string, drain time.Duration) error {
	return f.order(fmt.Sprint("kill ", name, " ", drain))
}

func (f *fake) Skip(_ context.Context, name, component string, task int) (*ops.Failure, error) {
	if component != "price" {
		return nil, fmt.Errorf("%w: no tuple blocks it", ops.ErrRefused)
	}
	defer f.with(func() { f.mended = true })
	return &ops.Failure{Error: markup}, f.order(fmt.Sprint("skip ", name, " ", component, " ", task))
}

func payload() ops.Payload {
	value, _ := json.Marshal(map[string]any{"id": int64(9007199254740993), "note": markup})
	return ops.Payload{Key: markup, Value: value}
}

func (f *fake) Tail(_ context.Context, _ string, _ ops.TailQuery, see func(ops.Tuple) bool) error {
	for offset := int64(0); see(ops.Tuple{Position: ops.Position{Offset: offset}, Time: start, Payload: payload()}); offset++ {
	}
	return nil
}

func (f *fake) States(context.Context, string) ([]ops.StateInfo, error) {
	return []ops.StateInfo{{Component: "price", Name: "rates", Kind: "map from ordered long keyed by string"}}, nil
}

// State has two pages, whose entries show what was asked.
func (f *fake) State(ctx context.Context, name string, q ops.StateQuery) (*ops.StatePage, error) {
	states, err := f.States(ctx, name)
	key, _ := json.Marshal([]any{q.Component, q.State, q.Key, q.KeyBytes, q.After})
	page := &ops.StatePage{StateInfo: states[0], Entries: []ops.StateEntry{{Key: key, Subkey: []byte("7"), Value: payload().Value}}}
	if q.After == "" {
		page.Next = "second"
	}
	return page, err
}

func (f *fake) Letters(context.Context, string, ops.LetterQuery) ([]ops.Letter, error) {
	return []ops.Letter{{ID: 4, At: start, Component: "read", Origin: "orders partition 1, offset 77", Cause: "not JSON: " + markup, Payload: payload()}}, nil
}

func (f *fake) List(ctx context.Context) (*ops.Cluster, error) {
	cluster := &ops.Cluster{Servers: []ops.Server{{ID: "runner-a", Has: []string{"orders", "wide"}, Runs: []string{"orders"}}}}
	for _, name := range []string{"wide", "orders"} {
		v, err := f.View(ctx, name)
		if err != nil {
			return nil, err
		}
		cluster.Topologies = append(cluster.Topologies, v.Summary)
	}
	return cluster, nil
}

func (f *fake) View(_ context.Context, name string) (*ops.View, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return nil, f.err
	}
	f.ticks[name]++
	switch name {
	case "orders":
		return f.small(f.ticks[name]), nil
	case "wide":
		return wide(f.ticks[name]), nil
	}
	return nil, fmt.Errorf("topology %s: %w", name, ops.ErrNotFound)
}

// tree makes a view in which each of a component's 4 tasks takes 100 tuples a second, and component i reads parent(i).
func tree(name string, tick int64, components []string, parent func(int) int) *ops.View {
	v := &ops.View{At: start.Add(time.Duration(tick) * 5 * time.Second),
		Summary: ops.Summary{Name: name, State: ops.Running, Generation: 1, LiveRunners: 2, Tasks: 4 * len(components), TasksRunning: 4 * len(components)}}
	for _, id := range []string{"runner-a", "runner-b"} {
		v.Runners = append(v.Runners, ops.Runner{ID: id, Tasks: v.Tasks / 2, Heard: v.At, Live: true})
	}
	for i, component := range components {
		c := ops.Component{Name: component, Kind: "bolt", Skew: 1, Totals: ops.Totals{In: 2000 * tick, Out: 2000 * tick}}
		for task := range 4 {
			c.Tasks = append(c.Tasks, ops.Task{Index: task, Runner: v.Runners[task%2].ID, Phase: ops.TaskRunning, Watermark: v.At,
				Totals: ops.Totals{In: 500 * tick, Out: 500 * tick}, Delay: 0.01 * float64(task+1), Commits: tick, CommitSeconds: float64(tick) / 200})
		}
		if i == 0 {
			c.Kind, c.Reads = "source", []string{name}
		} else {
			from := components[parent(i)]
			v.Edges = append(v.Edges, ops.Edge{Name: from + "." + component, From: from, To: component, Stream: "main", Grouping: "fields", Tuples: 2000 * tick, Backlog: 2400})
		}
		v.Components = append(v.Components, c)
	}
	return v
}

func (f *fake) small(tick int64) *ops.View {
	v := tree("orders", tick, []string{"read", "price", "store"}, func(i int) int { return i - 1 })
	if slices.Contains(f.orders, "pause orders") && !slices.Contains(f.orders, "resume orders") {
		v.State = ops.Paused
	} else if !f.mended {
		v.State = ops.Failing
	}
	if f.mended {
		return v
	}
	v.DeadLetters, v.TasksRunning, v.Bottleneck = 1, 10, "price"
	v.Edges[0].Backlog, v.Edges[0].Full = 135e6, true
	v.Components[1].Tasks[2].Phase = ops.TaskFailed
	v.Components[1].Tasks[2].Failure = &ops.Failure{Error: "panic: no price for " + markup, Stack: "main.price()\n\tprice.go:31 " + markup,
		Attempts: int(tick), Since: start, At: &ops.Position{Topic: "orders.edge", Partition: 2, Offset: 19}}
	v.Components[2].Tasks[0].Phase, v.Components[2].Tasks[0].Restored = ops.TaskRestoring, 0.4
	v.Findings = []ops.Finding{{Severity: ops.Error, Component: "price", What: "task 2 fails: no price for " + markup, Advice: "Fix the code, or skip the tuple."}}
	v.HoldsTime = &ops.Laggard{Component: "read", Task: 3, Topic: "orders", Partition: 7, Watermark: start.Add(-time.Hour), Ahead: start}
	return v
}

func wide(tick int64) *ops.View {
	names := []string{"read"}
	for i := range 29 {
		names = append(names, fmt.Sprint([]string{"parse-", "enrich-with-customer-details-", "window-"}[i%3], i))
	}
	v := tree("wide", tick, names, func(i int) int { return max(i-4, 0) * 3 / 4 })
	loop := ops.Edge{Name: "again", From: names[12], To: names[6], Feedback: true}
	v.Edges, v.Bottleneck = append(v.Edges, loop, ops.Edge{Name: "self", From: names[3], To: names[3], Feedback: true}), names[25]
	v.Findings = []ops.Finding{{Severity: ops.Warning, Component: names[25], What: "It is the bottleneck.", Advice: "Add runners."}}
	return v
}

func serve(t *testing.T, o Options) (*Server, *fake) {
	t.Helper()
	f := &fake{ticks: map[string]int64{}}
	o.API, o.Runner, o.Log, o.Here = f, "runner-a", slog.New(slog.DiscardHandler), func() []string { return []string{"orders"} }
	if o.Address == "" {
		o.Address = "127.0.0.1:0"
	}
	if o.Ready == nil {
		o.Ready = func() error { return nil }
	}
	s, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, f
}

// ask sends "METHOD /path" with headers given as "Name: value".
func ask(t *testing.T, s *Server, what string, headers ...string) (status int, body string) {
	t.Helper()
	method, path, _ := strings.Cut(what, " /")
	request, err := http.NewRequest(method, s.URL+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Set(name, value)
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// need returns the path of the first of some programs that is installed.
func need(t *testing.T, programs ...string) string {
	t.Helper()
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed", programs[0])
	}
	t.Skipf("%s is not installed", programs[0])
	return ""
}
