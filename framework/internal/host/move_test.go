package host

import (
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/plan"
)

func withTasks(n int) *plan.Plan {
	return &plan.Plan{Name: "t", Components: []*plan.Component{{Name: "c", Kind: plan.Bolt, Tasks: n}}}
}

func TestOnlyTheLatestHaltCanArrive(t *testing.T) {
	order := func(o Order) entry { return entry{Generation: 1, Order: &o} }
	entries := map[string]entry{
		"halt-a":    order(Order{Move: &Move{ID: "a", Stage: Halted, Plan: withTasks(7)}}),
		"halt-b":    order(Order{Move: &Move{ID: "b", Stage: Halted, Plan: withTasks(2)}}),
		"drain-a":   order(Order{Move: &Move{ID: "a", Stage: Draining}}),
		"done-a":    order(Order{Move: &Move{ID: "a", Stage: Done}}),
		"done-b":    order(Order{Move: &Move{ID: "b", Stage: Done}}),
		"undo-a":    order(Order{Move: &Move{ID: "a", Stage: Undone}}),
		"savepoint": order(Order{Move: &Move{ID: "s", Stage: Draining, Until: time.Now().Add(time.Hour)}}),
		"lapsed":    order(Order{Move: &Move{ID: "s", Stage: Draining, Until: time.Unix(1, 0)}}),
		"restore-b": order(Order{Move: &Move{ID: "b", Stage: Halted, Plan: withTasks(2), Counts: map[string]int{"c": 3}}}),
		"resume":    order(Order{Pause: new(false)}),
		"kill":      order(Order{Kill: new(Kill)}),
		"reset":     order(Order{Reset: new(time.Time)}),
		"finish":    {Generation: 1, Finished: time.Unix(1, 0)},
		"upgrade":   {Generation: 1, Upgrade: &upgrade{Plan: withTasks(4), Lineage: plan.Lineage{Revision: 1}}},
	}
	type outcome struct {
		generation, tasks int
		held              bool
	}
	for history, want := range map[string]outcome{
		"drain-a halt-a":                {1, 4, true},
		"drain-a halt-a done-a undo-a":  {2, 7, false},
		"drain-a done-a":                {1, 4, true},
		"halt-a undo-a done-a":          {1, 4, false},
		"halt-a halt-b done-a undo-a":   {1, 4, true},
		"halt-a halt-b done-b done-a":   {3, 2, false},
		"halt-a drain-a halt-a done-a":  {3, 7, false},
		"halt-a savepoint done-a":       {2, 7, false},
		"lapsed":                        {1, 4, false},
		"halt-a resume done-a":          {1, 4, false},
		"halt-a kill done-a":            {1, 4, false},
		"halt-a finish done-a":          {1, 4, false},
		"halt-a upgrade done-a":         {1, 4, false},
		"upgrade halt-a done-a":         {1, 4, false},
		"restore-b done-b":              {1, 4, false},
		"kill reset restore-b done-b":   {2, 2, false},
		"kill reset halt-a done-a kill": {1, 4, false},
	} {
		m := new(Meta)
		m.apply(entry{Generation: 1, Plan: withTasks(4)}, plan.Names{})
		for name := range strings.FieldsSeq(history) {
			m.apply(entries[name], plan.Names{})
		}
		if got := (outcome{m.Generation, m.Plan.Components[0].Tasks, m.Move() != nil}); got != want {
			t.Errorf("%s: got %+v, want %+v", history, got, want)
		}
	}
}

func TestOlderCodeIsStillOlderAfterARescale(t *testing.T) {
	with := func(tasks int, fields string) *plan.Plan {
		p := withTasks(tasks)
		p.Components[0].States = []plan.State{{Name: "s", Schema: `{"type":"record","name":"r","fields":[{"name":"a","type":"long"}` + fields + `]}`}}
		return p
	}
	const added = `,{"name":"b","type":"long","default":0}`
	m, narrow, wide := new(Meta), with(4, ""), with(4, added)
	for _, e := range []entry{
		{Plan: narrow},
		{Upgrade: &upgrade{Plan: wide, Lineage: new(plan.Lineage).Advance(narrow, wide)}},
		{Order: &Order{Move: &Move{ID: "a", Revision: 1, Stage: Halted, Plan: with(7, added)}}},
		{Order: &Order{Move: &Move{ID: "a", Revision: 1, Stage: Done}}},
	} {
		e.Generation = 1
		m.apply(e, plan.Names{})
	}
	old := m.Fit(narrow)
	if conflicts := m.Lineage.Conflicts(m.Plan, old); m.Generation != 2 || !m.Lineage.Older(m.Plan, old) || len(conflicts) != 1 {
		t.Errorf("in generation %d, the older code has the conflicts %v", m.Generation, conflicts)
	}
	if back := m.Lineage.Advance(m.Plan, old); back.Older(old, m.Plan) {
		t.Error("going back has changed the ranks")
	}
}

func TestTopicsThatWereGivenUpAreRememberedByLaterGenerations(t *testing.T) {
	names := plan.Names{Prefix: "p", Topology: "t", Generation: 1}
	before, topic := withTasks(4), names.Changelog("gone")
	before.Components = append(before.Components, &plan.Component{Name: "gone", Tasks: 1})
	for name, then := range map[string][]entry{
		"rescale": {{Generation: 1, Order: &Order{Move: &Move{ID: "a", Revision: 1, Stage: Halted, Plan: withTasks(7)}}},
			{Generation: 1, Order: &Order{Move: &Move{ID: "a", Revision: 1, Stage: Done}}}},
		"run again": {{Generation: 1, Finished: time.Unix(1, 0)}, {Generation: 2, Plan: withTasks(4)}},
	} {
		m := new(Meta)
		for _, e := range append([]entry{{Generation: 1, Plan: before}, {Generation: 1, Topics: map[string]string{topic: "id"}},
			{Generation: 1, Upgrade: &upgrade{Plan: withTasks(4), Lineage: plan.Lineage{Revision: 1}}}}, then...) {
			m.apply(e, names)
		}
		if m.Generation != 2 || m.Retired[topic] != "id" {
			t.Errorf("%s: generation %d has %v to delete", name, m.Generation, m.Retired)
		}
	}
}

func TestASubmissionPromotesOnlyItsOwnPlan(t *testing.T) {
	older, newer := withTasks(4), withTasks(4)
	newer.Components[0].Chained = []string{"more"}
	submit := func(p *plan.Plan) Order { return Order{Submit: &Submission{ID: "s", Edition: p.Edition()}} }
	for name, c := range map[string]struct {
		orders   []Order
		standsBy bool
	}{
		"the newer again": {[]Order{submit(newer)}, true},
		"the older":       {[]Order{submit(older)}, false},
		"withdrawn":       {[]Order{submit(older), {Withdraw: "s"}}, true},
	} {
		m := &Meta{Generation: 1, Plan: newer, Upgrades: Upgrades{Lineage: new(plan.Lineage).Advance(older, newer)}}
		for _, o := range c.orders {
			m.obey(&o, 1)
		}
		if m.Lineage.Older(newer, older) != c.standsBy {
			t.Errorf("%s: the older plan stands by: %v", name, !c.standsBy)
		}
	}
}
