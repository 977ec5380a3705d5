package host

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// afterResets returns what is stored once a topology has been reset and run again so many times.
func afterResets(n int) *Meta {
	m := new(Meta)
	m.apply(entry{Generation: 1, Plan: withTasks(4)}, plan.Names{})
	for range n {
		m.apply(entry{Generation: m.Generation, Order: &Order{Reset: new(time.Time)}}, plan.Names{})
		m.apply(entry{Generation: m.Next(), Plan: withTasks(4)}, plan.Names{})
	}
	return m
}

func TestAResetPlacesOnlyTheSourcesThatFirstRanAfterIt(t *testing.T) {
	m, afresh := afterResets(1), withTasks(4)
	afresh.Lives = map[string]int{"c": 1}
	for name, c := range map[string]struct {
		plan   *plan.Plan
		source plan.Component
		placed bool
	}{
		"the same": {m.Plan, plan.Component{Name: "c"}, true},
		"renamed":  {m.Plan, plan.Component{Name: "d", Stored: "c"}, true},
		"added":    {m.Plan, plan.Component{Name: "d"}, false},
		"afresh":   {afresh, plan.Component{Name: "c"}, false},
	} {
		if from := m.resetTo(c.plan, &c.source); (from != nil) != c.placed {
			t.Errorf("%s: it begins at %v", name, from)
		}
	}
}

func TestTheLastRunsTopicsAreLeftToSweep(t *testing.T) {
	for resets, want := range map[int][]int{0: nil, 1: {1}, 5: {5}} {
		if got := slices.Collect(maps.Keys(afterResets(resets).Former)); !slices.Equal(got, want) {
			t.Errorf("after %d resets, the former generations are %v", resets, got)
		}
	}
}

func TestOnlyTheSameTopicWithFewerPartitionsHasShrunk(t *testing.T) {
	layout := func(id string, partitions int32) *log.Layout {
		l := new(log.Layout)
		for i := range partitions {
			l.Extents = append(l.Extents, log.Extent{Partition: log.Partition{Topic: "in", Index: i}, TopicID: id})
		}
		return l
	}
	for next, want := range map[*log.Layout]bool{
		layout("a", 3): true, layout("a", 4): false, layout("a", 5): false, layout("a", 0): false, layout("b", 3): false,
	} {
		if shrunk(layout("a", 4), next) != want {
			t.Errorf("from four partitions to %v is a loss: %v", next.Extents, !want)
		}
	}
}
