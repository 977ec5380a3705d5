package web

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

const (
	// The topologies that run here are sampled even when nobody looks, so that a page opens on what led up to a fault.
	samplePeriod = 10 * time.Second
	// A page that polls adds samples, this close together at most.
	closestSamples = 1500 * time.Millisecond
	// Totals move in steps, one a commit, so rates are taken over this long.
	rateSpan   = 8 * time.Second
	remembered = 15 * time.Minute
	keptErrors = 20
)

// A History is a topology's recent past, as one runner saw it.
type History struct {
	Samples []Sample `json:"samples"`
	// Errors are the latest failures of tasks, the newest first, including those that have passed.
	Errors []PastError `json:"errors"`
}

// A Sample holds the rates at one moment. At is in milliseconds since 1970.
type Sample struct {
	At         int64              `json:"at"`
	Components map[string]Reading `json:"components"`
	// Edges has each edge's tuples a second.
	Edges map[string]float64 `json:"edges"`
}

// A Reading is one component's part of a sample.
type Reading struct {
	// In and Out are tuples a second.
	In  float64 `json:"in"`
	Out float64 `json:"out"`
	Lag int64   `json:"lag"`
	// Backlog is the unread bytes on its incoming edges.
	Backlog int64 `json:"backlog"`
	// Delay is the longest of its tasks' that have lately had tuples, in seconds.
	Delay *float64 `json:"delay,omitempty"`
}

// A PastError is a task's failure, and when it was last seen.
type PastError struct {
	Component string    `json:"component"`
	Task      int       `json:"task"`
	Seen      time.Time `json:"seen"`
	ops.Failure
}

type history struct {
	api        ops.API
	mu         sync.Mutex
	topologies map[string]*record
}

type record struct {
	History
	views []*ops.View // the last, and those before it as far back as rateSpan
}

func newHistory(api ops.API) *history { return &history{api: api, topologies: map[string]*record{}} }

func (h *history) follow(ctx context.Context, here func() []string) {
	ticker := time.NewTicker(samplePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, topology := range here() {
			attempt, cancel := context.WithTimeout(ctx, patience)
			_, _ = h.view(attempt, topology) // a miss is a gap in the charts
			cancel()
		}
	}
}

// view is ops.API's View, which it remembers.
func (h *history) view(ctx context.Context, topology string) (*ops.View, error) {
	v, err := h.api.View(ctx, topology)
	if err == nil {
		h.add(v)
	}
	return v, err
}

func (h *history) add(v *ops.View) {
	h.mu.Lock()
	defer h.mu.Unlock()
	oldest := v.At.Add(-remembered)
	maps.DeleteFunc(h.topologies, func(_ string, r *record) bool { return r.last().At.Before(oldest) })
	r := h.topologies[v.Name]
	if r == nil || r.last().Generation != v.Generation {
		r = &record{views: []*ops.View{v}}
		h.topologies[v.Name] = r
	}
	r.noteErrors(v)
	if v.At.Sub(r.last().At) < closestSamples {
		return
	}
	for len(r.views) > 1 && v.At.Sub(r.views[1].At) >= rateSpan {
		r.views = slices.Delete(r.views, 0, 1)
	}
	r.Samples = slices.DeleteFunc(append(r.Samples, sample(r.views[0], v)), func(s Sample) bool { return s.At < oldest.UnixMilli() })
	r.views = append(r.views, v)
}

func (r *record) last() *ops.View { return r.views[len(r.views)-1] }

func (r *record) noteErrors(v *ops.View) {
	for _, c := range v.Components {
		for _, t := range c.Tasks {
			if t.Failure == nil {
				continue
			}
			r.Errors = slices.DeleteFunc(r.Errors, func(e PastError) bool {
				return e.Component == c.Name && e.Task == t.Index && e.Since.Equal(t.Failure.Since)
			})
			r.Errors = slices.Insert(r.Errors[:min(len(r.Errors), keptErrors-1)], 0, PastError{c.Name, t.Index, v.At, *t.Failure})
		}
	}
}

func sample(before, now *ops.View) Sample {
	rate := func(from, to int64) float64 { return float64(max(to-from, 0)) / now.At.Sub(before.At).Seconds() }
	s := Sample{At: now.At.UnixMilli(), Components: map[string]Reading{}, Edges: map[string]float64{}}
	backlogs := map[string]int64{}
	for _, e := range now.Edges {
		backlogs[e.To] += e.Backlog
		if i := slices.IndexFunc(before.Edges, func(old ops.Edge) bool { return old.Name == e.Name }); i >= 0 {
			s.Edges[e.Name] = rate(before.Edges[i].Tuples, e.Tuples)
		}
	}
	for _, c := range now.Components {
		i := slices.IndexFunc(before.Components, func(old ops.Component) bool { return old.Name == c.Name && len(old.Tasks) == len(c.Tasks) })
		if i < 0 {
			continue
		}
		old := before.Components[i]
		reading := Reading{In: rate(old.In, c.In), Out: rate(old.Out, c.Out), Lag: c.Lag, Backlog: backlogs[c.Name]}
		for j, t := range c.Tasks {
			if busy := t.In+t.Out > old.Tasks[j].In+old.Tasks[j].Out; busy && t.Delay > 0 && (reading.Delay == nil || t.Delay > *reading.Delay) {
				reading.Delay = new(t.Delay)
			}
		}
		s.Components[c.Name] = reading
	}
	return s
}

// since returns the samples after a time in milliseconds, and all the errors.
func (h *history) since(topology string, after int64) History {
	h.mu.Lock()
	defer h.mu.Unlock()
	past := History{[]Sample{}, []PastError{}}
	if r := h.topologies[topology]; r != nil {
		past.Samples = slices.DeleteFunc(append(past.Samples, r.Samples...), func(s Sample) bool { return s.At <= after })
		past.Errors = append(past.Errors, r.Errors...)
	}
	return past
}
