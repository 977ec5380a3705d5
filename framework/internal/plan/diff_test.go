package plan

import "testing"

func TestAChangeThatFramesCannotShowIsRefused(t *testing.T) {
	with := func(schema string) *Plan { return &Plan{Edges: []*Edge{{Name: "a.b", Schema: schema}}} }
	millis, micros := `{"type":"long","logicalType":"timestamp-millis"}`, `{"type":"long","logicalType":"timestamp-micros"}`
	if with(millis).Admit(with(micros)) == nil {
		t.Error("milliseconds would be read as microseconds")
	}
	if err := with(`"int"`).Admit(with(`"long"`)); err != nil {
		t.Error(err)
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
	if l.Resubmitted = true; l.Older(wide, narrow) || len(l.Conflicts(wide, narrow)) != 1 {
		t.Errorf("after a submission it has the conflicts %v", l.Conflicts(wide, narrow))
	}
	if l = l.Advance(wide, narrow); !l.Older(narrow, wide) {
		t.Error("the plan that was replaced would take over again")
	}
}
