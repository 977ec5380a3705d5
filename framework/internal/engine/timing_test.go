package engine

import (
	"testing"

	"github.com/freshet-stream/freshet/framework/internal/frame"
)

func TestDelayFollowsOnlyNewerTuples(t *testing.T) {
	var got Timing
	before := &Checkpoint{Latest: frame.MinTime}
	for _, step := range []struct {
		latest, sealed, now int64
		want                Timing
	}{
		{frame.MinTime, 100, 104, Timing{1, 4, 0}},
		{1000, 1020, 1030, Timing{2, 14, 30}},
		{1000, 9000, 9002, Timing{3, 16, 30}},
		{20000, 9100, 9101, Timing{4, 17, 1}}, // the sender's clock is ahead
	} {
		after := &Checkpoint{Latest: step.latest}
		if got.note(before, after, step.sealed, step.now); got != step.want {
			t.Fatalf("after a commit at %d: got %+v, want %+v", step.now, got, step.want)
		}
		before = after
	}
}
