package savepoint

import (
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Checkpoints holds those of every task, by component. One that is not known is nil.
type Checkpoints map[string][]*engine.Checkpoint

// Reported returns the checkpoints in the statuses of all tasks.
func Reported(statuses []engine.Status) Checkpoints {
	all := Checkpoints{}
	for _, s := range statuses {
		if s.Committed != nil && !s.Committed.Started {
			s.Committed = nil
		}
		all[s.Component] = append(all[s.Component], s.Committed)
	}
	return all
}

// A Scan shows the records of a topic's partitions from the given offsets on, until see returns false.
type Scan func(topic string, from map[int32]int64, see func(*log.Record) bool) error

// AtRest returns an ErrRestless unless each task has read all its tuples and finished its work, under the plan's revision.
// Watermarks may be unread, since senders repeat them when they start.
func AtRest(p *plan.Plan, revision int, names plan.Names, all Checkpoints, scan Scan) error {
	for _, c := range p.Components {
		positions := map[string]map[int32]int64{}
		note := func(topic string, partition int, offset int64) {
			if positions[topic] == nil {
				positions[topic] = map[int32]int64{}
			}
			if lowest, ok := positions[topic][int32(partition)]; !ok || offset < lowest {
				positions[topic][int32(partition)] = offset
			}
		}
		for task, k := range all[c.Name] {
			switch {
			// After an upgrade every task commits, and until then its changelog may hold state that was given up.
			case k == nil && (c.Kind == plan.Source || revision > 0), k != nil && k.Revision != revision:
				return fmt.Errorf("%w: %s task %d has yet to start", ErrRestless, c.Name, task)
			case k == nil:
				k = new(engine.Checkpoint)
			case k.Unsettled:
				return outstanding(c, task)
			}
			for _, e := range p.Inputs(c.Name) {
				note(names.Edge(e.Name), task%p.Partitions(e), k.Input(e.Name).Offset)
			}
			if replay := names.Replay(c.Name); c.Kind == plan.Source {
				note(replay, task, k.Input(replay).Offset)
			}
		}
		for _, topic := range slices.Sorted(maps.Keys(positions)) {
			var unread error
			if err := scan(topic, positions[topic], func(r *log.Record) bool {
				if c.Kind == plan.Source || mustBeRead(r.Value) {
					unread = fmt.Errorf("%w: %s has tuples to read in %s[%d]", ErrRestless, c.Name, topic, r.Partition)
				}
				return unread == nil
			}); err != nil {
				return err
			} else if unread != nil {
				return unread
			}
		}
	}
	return nil
}

func outstanding(c *plan.Component, task int) error {
	return fmt.Errorf("%w: %s task %d has work outstanding", ErrRestless, c.Name, task)
}

// mustBeRead is also true of the end of input, so that the tasks of a bolt have all ended or none has.
func mustBeRead(data []byte) bool {
	_, sections, err := frame.Parse(nil, data)
	return err != nil || slices.ContainsFunc(sections, func(s frame.Section) bool { return s.Count > 0 || s.Mark.State == frame.Ended })
}
