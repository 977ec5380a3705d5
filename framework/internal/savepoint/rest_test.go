package savepoint

import (
	"errors"
	"testing"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

func TestATaskThatMayHoldGivenUpStateIsNotAtRest(t *testing.T) {
	p := &plan.Plan{Components: []*plan.Component{{Name: "c", Kind: plan.Spout, Tasks: 1}}}
	for k, restless := range map[*engine.Checkpoint]bool{nil: true, {Revision: 1}: true, {Revision: 2}: false} {
		if err := AtRest(p, 2, plan.Names{}, Checkpoints{"c": {k}}, nil); errors.Is(err, ErrRestless) != restless {
			t.Errorf("the checkpoint %+v gave %v", k, err)
		}
	}
}
