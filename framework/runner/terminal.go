package runner

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/internal/printable"
)

// A terminal is standard error, shared between the log and one progress bar.
type terminal struct {
	to          io.Writer
	interactive bool
	// shared is set if standard output goes to a terminal too.
	shared bool

	mu       sync.Mutex
	bar      *progressbar.ProgressBar
	measured bool
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func newTerminal(stdout, stderr io.Writer) *terminal {
	return &terminal{to: stderr, interactive: isTerminal(stderr) && os.Getenv("TERM") != "dumb", shared: isTerminal(stdout)}
}

func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.erase()
	return t.to.Write(p)
}

func (t *terminal) erase() {
	if t.bar != nil {
		_ = t.bar.Clear() // a bar is only for show
		t.bar = nil
	}
}

func (t *terminal) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.erase()
}

// draw shows a share from 0 to 1, or a spinner for a negative one.
func (t *terminal) draw(share float64, format string, args ...any) {
	if !t.interactive {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.measured != (share >= 0) {
		t.erase()
	}
	const steps = 1000
	if t.measured = share >= 0; t.bar == nil {
		total := -1
		if t.measured {
			total = steps
		}
		t.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(t.to), progressbar.OptionSetWidth(20), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionShowDescriptionAtLineEnd())
	}
	t.bar.Describe(printable.Lines(fmt.Sprintf(format, args...)))
	_ = t.bar.Set(min(int(max(share, 0)*steps), steps-1)) // a full bar would never be drawn again
}

// starting draws how far a submission's tasks have got.
func (t *terminal) starting(v *ops.View, id string) {
	restoring, restored := restores(v)
	if running := v.RunningUnder(id); restoring > 0 {
		t.draw((float64(running)+restored)/float64(v.Tasks), "%d of %d tasks run, %d restore", running, v.Tasks, restoring)
	} else if v.Tasks > 0 {
		t.draw(float64(running)/float64(v.Tasks), "%d of %d tasks run", running, v.Tasks)
	} else {
		t.draw(0, "waiting for a runner")
	}
}

func restores(v *ops.View) (tasks int, restored float64) {
	for _, c := range v.Components {
		for _, task := range c.Tasks {
			if task.Phase == ops.TaskRestoring {
				tasks, restored = tasks+1, restored+task.Restored
			}
		}
	}
	return tasks, restored
}

// working draws a restore, or else how much of a finite input has been read.
func (t *terminal) working(v *ops.View) {
	var read int64
	for _, c := range v.Components {
		if c.Kind != "bolt" {
			read += c.In
		}
	}
	switch restoring, restored := restores(v); {
	case restoring > 0:
		t.draw(restored/float64(restoring), "restoring the state of %d tasks", restoring)
	case !v.Finite:
		t.clear()
	case v.Progress != nil:
		t.draw(*v.Progress, "%s read", cell(read))
	default:
		t.draw(-1, "%s read", cell(read))
	}
}

// follow draws the progress of a topology that runs in this process, until the function that it returns is called.
func (t *terminal) follow(ctx context.Context, client *ops.Client, topology string) (stop func()) {
	if t == nil || !t.interactive {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		defer t.clear()
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		_, _ = client.Await(ctx, topology, func(v *ops.View) (bool, error) { // the runner reports what goes wrong
			if t.shared && mayPrint(v) {
				return true, nil
			}
			t.working(v)
			return !v.Finite && v.TasksRunning == v.Tasks, nil
		})
	})
	return func() { cancel(); following.Wait() }
}

// mayPrint reports whether a topology's own output could be on its way to the terminal, where a bar would garble it:
// its input is all read, or a last component that writes to no topic has had a tuple.
func mayPrint(v *ops.View) bool {
	return v.Progress != nil && *v.Progress == 1 || slices.ContainsFunc(v.Components, func(c ops.Component) bool {
		restoring := slices.ContainsFunc(c.Tasks, func(t ops.Task) bool { return t.Phase == ops.TaskRestoring })
		return c.In > 0 && !restoring && len(c.Writes) == 0 && !slices.ContainsFunc(v.Edges, func(e ops.Edge) bool { return e.From == c.Name })
	})
}
