package host

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/internal/clock"
)

// Changelogs are trimmed in every round, since they seldom can be and a restore reads all that is left.
const (
	trimPeriod               = time.Second
	edgeRounds, statusRounds = 3, 60
)

// keepTrimmed deletes the records that the internal topics no longer need. One runner does it for all: the one with the first task.
func (h *Host) keepTrimmed(ctx context.Context) {
	trimmed := map[log.Partition]int64{}
	for round, warned := 1, false; clock.Sleep(ctx, trimPeriod); round++ {
		if h.Board.Statuses()[0].Runner != h.options.Runner || h.latest.Load().Move() != nil {
			continue
		}
		if err := h.trim(ctx, trimmed, round); err != nil && !warned && ctx.Err() == nil {
			h.log.Warn("cannot trim the internal topics, so they keep everything and will grow", "error", err)
			warned = true
		}
	}
}

func (h *Host) trim(ctx context.Context, trimmed map[log.Partition]int64, round int) error {
	ctx, cancel := context.WithTimeout(ctx, chorePatience)
	defer cancel()
	before := h.Board.Trimmable(h.names)
	maps.DeleteFunc(before, func(p log.Partition, offset int64) bool {
		return offset <= trimmed[p] || round%edgeRounds != 0 && !h.isChangelog(p.Topic)
	})
	if round%statusRounds == 0 {
		layout, err := h.cluster.Survey(ctx, &plan.Topics{Names: []string{h.names.Status()}}, "")
		if err == nil && len(layout.Extents) == 1 && layout.Extents[0].End > keptReports {
			before[layout.Extents[0].Partition] = layout.Extents[0].End - keptReports
		}
	}
	if len(before) == 0 {
		return nil
	}
	if err := h.cluster.Trim(ctx, before); err != nil {
		return err
	}
	maps.Copy(trimmed, before)
	return nil
}

func (h *Host) isChangelog(topic string) bool {
	return slices.ContainsFunc(h.topology.Plan.Components, func(c *plan.Component) bool { return h.names.Changelog(c.Name) == topic })
}
