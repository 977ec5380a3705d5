package host

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/internal/clock"
)

const (
	// Sources are surveyed for new partitions, and those that keep time also to see which partitions are idle.
	surveyPeriod  = 2 * time.Second
	tidyPeriod    = 3 * time.Second
	chorePatience = 20 * time.Second
)

func (h *Host) survey(ctx context.Context, c *plan.Component) error {
	reads := *c.Reads
	if from := h.meta.resetTo(h.topology.Plan, c); from != nil {
		reads = plan.Topics{Names: reads.Names, Pattern: reads.Pattern, FromTime: *from}
	}
	// Where a first start begins matters only until every task has had one, and a group's offsets may expire after that.
	if h.Board.Started(c.Name) {
		reads = plan.Topics{Names: reads.Names, Pattern: reads.Pattern}
	}
	layout, err := h.cluster.Survey(ctx, &reads, h.names.Prefix)
	if err != nil {
		return err
	}
	if replay := h.names.Replay(c.Name); h.latest.Load().Topics[replay] != "" {
		letters, err := h.cluster.Survey(ctx, &plan.Topics{Names: []string{replay}}, "")
		if err != nil {
			return err
		}
		layout.Extents = append(layout.Extents, letters.Extents...)
	}
	// One broker that is behind must not make a topic or a partition pass for deleted.
	if old := h.Board.Layout(c.Name); old != nil {
		if shrunk(old, layout) {
			return nil
		}
		gone := map[string]string{}
		for _, x := range old.Extents {
			gone[x.Topic] = ""
		}
		for _, x := range layout.Extents {
			delete(gone, x.Topic)
		}
		for name := range gone {
			if missing, err := h.missing(ctx, map[string]string{name: ""}); missing == "" {
				return err
			}
		}
	}
	h.Board.SetLayout(c.Name, layout)
	return nil
}

// shrunk reports whether a topic seems to have lost partitions, which none can.
func shrunk(old, next *log.Layout) bool {
	counts := map[[2]string]int{}
	for _, x := range next.Extents {
		counts[[2]string{x.Topic, x.TopicID}]++
	}
	return slices.ContainsFunc(old.Extents, func(x log.Extent) bool {
		partitions := counts[[2]string{x.Topic, x.TopicID}]
		return partitions > 0 && int(x.Index) >= partitions
	})
}

func (h *Host) watchSources(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(surveyPeriod):
		case <-h.Board.SurveyWanted:
		}
		for _, c := range h.topology.Plan.Components {
			if c.Reads == nil {
				continue
			}
			attempt, cancel := context.WithTimeout(ctx, chorePatience)
			if err := h.survey(attempt, c); err != nil && ctx.Err() == nil {
				h.log.Warn("cannot survey the source's topics", "component", c.Name, "error", err)
			}
			cancel()
		}
	}
}

// tidy shows all-grouped readers to lag tools, and notices a topic that was deleted under us.
func (h *Host) tidy(ctx context.Context, stop context.CancelCauseFunc) {
	shown := map[taskID]map[log.Partition]int64{}
	for clock.Sleep(ctx, tidyPeriod) {
		attempt, cancel := context.WithTimeout(ctx, chorePatience)
		h.instruct() // a savepoint's hold may have lapsed
		for _, s := range h.Board.Statuses() {
			if s.Runner == h.options.Runner && s.Committed != nil {
				h.showBroadcastOffsets(attempt, s, shown)
			}
		}
		if name, _ := h.missing(attempt, h.meta.Topics); name != "" {
			stop(failure{lostTopic(name)})
		}
		cancel()
	}
}

// showBroadcastOffsets follows a task's commits with the offsets of its own group. Nothing but lag tools reads them.
func (h *Host) showBroadcastOffsets(ctx context.Context, s engine.Status, shown map[taskID]map[log.Partition]int64) {
	id, offsets := taskID{s.Component, s.Task}, map[log.Partition]int64{}
	for _, e := range h.topology.Plan.Inputs(s.Component) {
		if e.Grouping == plan.All {
			offsets[log.Partition{Topic: h.names.Edge(e.Name)}] = s.Committed.Input(e.Name).Offset
		}
	}
	if !maps.Equal(offsets, shown[id]) && h.cluster.SetOffsets(ctx, h.names.TaskGroup(s.Component, s.Task), offsets) == nil {
		shown[id] = offsets
	}
}
