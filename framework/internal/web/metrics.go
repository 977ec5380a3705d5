package web

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

// scrapePatience is within Prometheus's default timeout, so that a scrape can say that Kafka is down.
const scrapePatience = 5 * time.Second

func metricsHandler(o Options) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{o})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// A collector works its metrics out of the views at each scrape, so they cost nothing in between. They need no token,
// and so hold names and numbers only.
type collector struct{ Options }

// Describe names no metric, which a registry takes to mean that they vary.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	s := series{out: out}
	err := c.topologies(ctx, s)
	if err != nil {
		c.Log.Warn("the metrics lack what Kafka did not answer", "error", err)
	}
	s.gauge("runner_kafka_up", "Whether Kafka answered this scrape.", truth(err == nil))
	s.gauge("runner_ready", "Whether this runner is ready, as /readyz says.", truth(c.Ready() == nil))
	s.with("runner", c.Runner).gauge("runner_info", "The runner's identity, as the page and the commands show it.", 1)
}

func (c collector) topologies(ctx context.Context, s series) error {
	here := c.Here()
	for _, name := range here {
		if v, err := c.API.View(ctx, name); err == nil {
			s.summary(v.Summary)
			s.with("topology", name).view(v, c.Runner)
		} else if !errors.Is(err, ops.ErrNotFound) {
			return err
		}
	}
	if !c.Serving {
		return nil
	}
	cluster, err := c.API.List(ctx)
	if err != nil {
		return err
	}
	for _, t := range cluster.Topologies {
		if !slices.Contains(here, t.Name) {
			s.summary(t)
		}
	}
	return nil
}

var states = []ops.State{ops.Waiting, ops.Starting, ops.Running, ops.Failing, ops.Paused, ops.Draining, ops.Rescaling, ops.Killed, ops.Stopped, ops.Failed, ops.Finished, ops.Unknown}

func (s series) summary(t ops.Summary) {
	s = s.with("topology", t.Name)
	for _, state := range states {
		s.with("state", string(state)).gauge("topology_state", "1 for the state that the topology is in.", truth(state == t.State))
	}
	s.gauge("topology_runners", "Live runners of the topology.", float64(t.LiveRunners))
	s.gauge("topology_tasks", "Tasks that the topology has.", float64(t.Tasks))
	s.gauge("topology_running_tasks", "Tasks of the topology that are running.", float64(t.TasksRunning))
	s.gauge("topology_lag_records", "Records that the topology's sources have yet to read.", float64(t.Lag))
	s.counter("topology_dead_letters_total", "Inputs that the topology has set aside.", float64(t.DeadLetters))
}

func (s series) view(v *ops.View, runner string) {
	for _, e := range v.Edges {
		s := s.with("edge", e.Name).with("from", e.From).with("to", e.To)
		s.counter("edge_tuples_total", "Tuples sent on the edge.", float64(e.Tuples))
		s.counter("edge_bytes_total", "Bytes sent on the edge.", float64(e.Bytes))
		s.gauge("edge_backlog_bytes", "Bytes on the edge that are unread.", float64(e.Backlog))
		s.gauge("edge_full", "Whether the edge's backlog holds the spouts upstream.", truth(e.Full))
	}
	for _, c := range v.Components {
		s := s.with("component", c.Name)
		s.gauge("component_bottleneck", "Whether the other components wait for this one.", truth(c.Name == v.Bottleneck))
		s.gauge("component_skew_ratio", "The busiest task's intake over the mean.", c.Skew)
		for _, t := range c.Tasks {
			// Each task is reported by its own runner alone, so that sums over runners are right.
			if t.Runner == runner && t.Phase != ops.TaskUnassigned {
				s.with("task", strconv.Itoa(t.Index)).task(t)
			}
		}
	}
}

func (s series) task(t ops.Task) {
	s.counter("task_tuples_in_total", "Tuples that the task has taken and committed.", float64(t.In))
	s.counter("task_tuples_out_total", "Tuples that the task has emitted and committed.", float64(t.Out))
	s.counter("task_dead_letters_total", "Inputs that the task has set aside.", float64(t.Dead))
	s.counter("task_commits_total", "Commits of the task since this runner took it.", float64(t.Commits))
	s.counter("task_commit_seconds_total", "Time that those commits took.", t.CommitSeconds)
	s.gauge("task_lag_records", "Records of users' topics that the task has yet to read.", float64(t.Lag))
	s.gauge("task_state_entries", "Entries in the task's state.", float64(t.StateEntries))
	s.gauge("task_state_bytes", "Encoded size of the task's state.", float64(t.StateBytes))
	s.gauge("task_failing", "Whether an error keeps the task from getting on.", truth(t.Failure != nil))
	if t.Phase == ops.TaskRestoring {
		s.gauge("task_restored_ratio", "The share of its state that a restoring task has read.", t.Restored)
	}
	if t.Delay > 0 {
		s.gauge("task_delay_seconds", "From the event time of the task's newest tuple to its commit.", t.Delay)
	}
	if !t.Watermark.IsZero() && !t.Idle {
		s.gauge("task_watermark_timestamp_seconds", "The event time that an active task has reached.", float64(t.Watermark.UnixMilli())/1000)
	}
}

// A series writes metrics under some labels.
type series struct {
	out           chan<- prometheus.Metric
	names, values []string
}

func (s series) with(name, value string) series {
	return series{s.out, append(slices.Clip(s.names), name), append(slices.Clip(s.values), value)}
}

func (s series) gauge(name, help string, v float64)   { s.put(prometheus.GaugeValue, name, help, v) }
func (s series) counter(name, help string, v float64) { s.put(prometheus.CounterValue, name, help, v) }

func (s series) put(kind prometheus.ValueType, name, help string, v float64) {
	desc := prometheus.NewDesc("freshet_"+name, help, s.names, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, v, s.values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
