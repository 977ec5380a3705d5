package host

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/internal/clock"
)

// A Report is one record of the status topic.
type Report struct {
	Version int             `json:"version"`
	Runner  string          `json:"runner"`
	Tasks   []engine.Status `json:"tasks"`
	// Submission is the id of the one that the runner runs.
	Submission string `json:"submission,omitempty"`
	Paused     bool   `json:"paused,omitempty"`
	// Standby is set while it waits for the runners of a newer plan to go, and Blocked if it then cannot take over.
	Standby bool   `json:"standby,omitempty"`
	Blocked string `json:"blocked,omitempty"`
	// Left is set in a runner's last reports, and Error if that is why.
	Left  bool   `json:"left,omitempty"`
	Error string `json:"error,omitempty"`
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
	mu     sync.Mutex
	sent   map[taskID][2]int64
	paused bool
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
		if !clock.Sleep(ctx, reportPeriod) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			all = false
		case <-p.ordered:
			all = false
		case <-beat.C:
			all = true
		}
	}
}

// publish reports this runner's tasks: all, or those that have changed. One that is lost is made up for at the next heartbeat.
func (p *publisher) publish(ctx context.Context, all bool) {
	p.mu.Lock()
	defer p.mu.Unlock() // so that the last report is the last to land
	report := Report{Version: reportVersion, Runner: p.options.Runner, Paused: p.Board.Orders().Paused}
	if all = all || report.Paused != p.paused; p.options.Submission != nil {
		report.Submission = p.options.Submission.ID
	}
	if left := p.left.Load(); left != nil {
		report.Left, report.Error = true, *left
	}
	if why := p.waiting.Load(); why != nil {
		if report.Standby = true; *why != nil {
			report.Blocked = clip((*why).Error())
		}
	}
	var news []engine.Status
	for _, s := range p.Board.Statuses() {
		if id, version := (taskID{s.Component, s.Task}), [2]int64{s.Epoch, s.Seq}; s.Runner == p.options.Runner && (all || p.sent[id] != version) {
			if s.Failure != nil {
				f := *s.Failure
				f.Error, f.Stack, s.Failure = clip(p.options.Secrets.Redact(f.Error)), clip(f.Stack), &f
			}
			news, p.sent[id] = append(news, s), version
		}
	}
	report.Error, p.paused = clip(report.Error), report.Paused
	chunks := slices.Collect(slices.Chunk(news, tasksPerReport))
	if all && len(news) == 0 {
		chunks = append(chunks, nil) // a runner with no tasks is alive too
	}
	var records []*log.Record
	for _, report.Tasks = range chunks {
		value, _ := json.Marshal(report) // it cannot fail
		records = append(records, &log.Record{Topic: p.names.Status(), Value: value})
	}
	if err := p.cluster.Append(ctx, records...); err != nil {
		p.log.Debug("a status report was lost", "error", err)
	}
}

// clip keeps a report's errors and stacks within the size of a record.
func clip(text string) string {
	const limit = 6 << 10
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}

// ParseReport returns nil for a record that is not a status report of this version.
func ParseReport(r *log.Record) *Report {
	var report Report
	if err := json.Unmarshal(r.Value, &report); err != nil || report.Version != reportVersion {
		return nil
	}
	return &report
}

// listen posts the other runners' reports on the board.
func (h *Host) listen(ctx context.Context) {
	for {
		err := h.cluster.Tail(ctx, h.names.Status(), keptReports, func(r *log.Record) {
			report := ParseReport(r)
			if report == nil {
				h.log.Warn("ignoring a record that is not a status report of this version", "topic", r.Topic, "offset", r.Offset)
				return
			}
			for _, s := range report.Tasks {
				h.Board.Post(s)
			}
		})
		if !clock.Sleep(ctx, time.Second) {
			return
		}
		h.log.Warn("cannot read the other runners' status", "error", err)
	}
}
