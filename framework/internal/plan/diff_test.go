package plan

import (
	"slices"
	"testing"
)

func TestAChangeThatFramesCannotShowIsRefused(t *testing.T) {
	with := func(schema string) *Plan { return &Plan{Edges: []*Edge{{Name: "a.b", Schema: schema}}} }
	millis, micros := `{"type":"long","logicalType":"timestamp-millis"}`, `{"type":"long","logicalType":"timestamp-micros"}`
	if len(with(millis).Conflicts(with(micros))) == 0 {
		t.Error("milliseconds would be read as microseconds")
	}
	if found := with(`"int"`).Conflicts(with(`"long"`)); len(found) > 0 {
		t.Error(found)
	}
}

func TestASubmissionRanksAnEarlierPlanNewestAndStillStripsNothing(t *testing.T) {
	with := func(fields string) *Plan {
		schema := `{"type":"record","name":"r","fields":[{"name":"a","type":"long"}` + fields + `]}`
		return &Plan{Components: []*Component{{Name: "c", States: []State{{Name: "s", Schema: schema}}}}}
	}
	narrow, wide := with(""), with(`,{"name":"b","type":"long","default":0}`)
	l := new(Lineage).Advance(narrow, wide)
	if !l.Older(wide, narrow) {
		t.Error("the first plan is not the older")
	}
	if l.Submitted = narrow.Edition(); l.Older(wide, narrow) || len(l.Conflicts(wide, narrow)) != 1 {
		t.Errorf("after a submission it has the conflicts %v", l.Conflicts(wide, narrow))
	}
	if l = l.Advance(wide, narrow); !l.Older(narrow, wide) {
		t.Error("the plan that was replaced would take over again")
	}
}

func TestANewTypeOfKeyHidesNoOtherConflict(t *testing.T) {
	with := func(key, interval string, states ...State) *Plan {
		return &Plan{Edges: []*Edge{{Name: "a.c", From: "a", To: "c", Grouping: Fields, Key: key}},
			Components: []*Component{{Name: "c", Kind: Bolt, Chained: []string{"batch", "seen"}, States: states,
				Pinned: map[string]string{"window": interval, "batch/interval": interval}}}}
	}
	var parts []string
	for _, c := range with("long", "1s", State{Name: "own"}, State{Name: "seen/all"}).Conflicts(with("string", "2s")) {
		parts = append(parts, c.Part)
	}
	if want := []string{"c", "c/batch", "c/seen/all"}; !slices.Equal(parts, want) {
		t.Errorf("got %v, want %v", parts, want)
	}
}
