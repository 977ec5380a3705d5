package host

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
)

// A Report is one record of the status topic.
type Report struct {
	Version int             `json:"version"`
	Runner  string          `json:"runner"`
	Tasks   []engine.Status `json:"tasks"`
}

const (
	reportVersion = 1
	// A runner reports changes this often at most, and all its tasks at every heartbeat, for runners that start later.
	reportPeriod, heartbeat = 250 * time.Millisecond, 3 * time.Second
	tasksPerReport          = 32
	// keptReports is how many the topic keeps when it is trimmed, and how many a new runner reads back.
	keptReports = 256
)

type publisher struct {
	*Host
	mu   sync.Mutex
	sent map[taskID][2]int64
}

type taskID struct {
	component string
	task      int
}

func newPublisher(h *Host) *publisher { return &publisher{Host: h, sent: map[taskID][2]int64{}} }

func (p *publisher) run(ctx context.Context) {
	changed, beat := p.Board.Watch(), time.NewTicker(heartbeat)
	defer beat.Stop()
	for all := true; ; {
		attempt, cancel := context.WithTimeout(ctx, heartbeat)
		p.publish(attempt, all)
		cancel()
		if !sleep(ctx, reportPeriod) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			all = false
		case <-beat.C:
			all = true
		}
	}
}

// publish reports this runner's tasks: all, or those that have changed. One that is lost is made up for at the next heartbeat.
func (p *publisher) publish(ctx context.Context, all bool) {
	p.mu.Lock()
	var news []engine.Status
	for _, s := range p.Board.Statuses() {
		if id, version := (taskID{s.Component, s.Task}), [2]int64{s.Epoch, s.Seq}; s.Runner == p.options.Runner && (all || p.sent[id] != version) {
			news, p.sent[id] = append(news, s), version
		}
	}
	p.mu.Unlock()
	var records []*log.Record
	for tasks := range slices.Chunk(news, tasksPerReport) {
		value, _ := json.Marshal(Report{reportVersion, p.options.Runner, tasks}) // it cannot fail
		records = append(records, &log.Record{Topic: p.names.Status(), Value: value})
	}
	if err := p.cluster.Append(ctx, records...); err != nil {
		p.log.Debug("a status report was lost", "error", err)
	}
}

// listen posts the other runners' reports on the board.
func (h *Host) listen(ctx context.Context) {
	for {
		err := h.cluster.Tail(ctx, h.names.Status(), keptReports, func(r *log.Record) {
			var report Report
			if err := json.Unmarshal(r.Value, &report); err != nil || report.Version != reportVersion {
				h.log.Warn("ignoring a record that is not a status report of this version", "topic", r.Topic, "offset", r.Offset)
				return
			}
			for _, s := range report.Tasks {
				h.Board.Post(s)
			}
		})
		if !sleep(ctx, time.Second) {
			return
		}
		h.log.Warn("cannot read the other runners' status", "error", err)
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
