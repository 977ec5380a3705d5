package engine

import "github.com/freshet-stream/freshet/framework/internal/frame"

// Timing is how a task's commits have gone since its runner took it. Times are in milliseconds.
type Timing struct {
	Commits    int64 `json:"commits"`
	CommitTime int64 `json:"commitTime"`
	// Delay is from the event time of the newest tuple to its commit: at least 1, and 0 until there has been a tuple.
	Delay int64 `json:"delay,omitempty"`
}

func (t *Timing) note(before, after *Checkpoint, sealed, now int64) {
	t.Commits++
	t.CommitTime += max(now-sealed, 0)
	// Work that brings no newer tuple, such as a timer's, says nothing of delay.
	if after.Latest > frame.MinTime && (before == nil || after.Latest > before.Latest) {
		t.Delay = max(now-after.Latest, 1)
	}
}
