package topo

import (
	"errors"

	"github.com/freshet-stream/freshet/framework/internal/engine"
)

// Bad marks an error as the fault of the tuple in hand. Its edits to state and its output are undone, it goes to the
// dead-letter topic, and the task goes on. From a spout, the error is dead-lettered and the call's effects stand.
// A timer, tick, watermark, silence or end of input is set aside as a tuple is; in a wake-up or BeforeCommit it is a plain error.
// Like Temporary and Fatal, it returns nil for nil.
func Bad(err error) error { return engine.Mark(err, engine.SetAside) }

// IsBad reports whether an error is marked by Bad.
func IsBad(err error) bool { return err != nil && engine.RemedyFor(err) == engine.SetAside }

// Temporary marks an error, such as a database that is down, as one to retry for ever, even in a finite job.
func Temporary(err error) error { return engine.Mark(err, engine.Wait) }

// Fatal marks an error that no retry would mend. The runner stops the topology and exits non-zero.
func Fatal(err error) error { return engine.Mark(err, engine.StopWhole) }

var (
	errNotAnInput = errors.New("the stream given to Loaded is not one of the bolt's edges")
	errNoTimers   = errors.New("a timer was set, and the bolt has no input for it: add topo.Timers, ClockTimers or SilenceTimers")
	errSpoutFlush = errors.New("a spout has no BeforeCommit: each call of Next commits whole")
	errNoTime     = errors.New("the watermark was asked for, and none is sent to this bolt: call UsesTime on its node")
)
