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
