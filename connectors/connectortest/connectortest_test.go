package connectortest

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// sliceSpout is exactly once, unless it is given a flaw.
func sliceSpout(g Guarantee, flaw string) Spout {
	return Spout{Guarantee: g, Patience: 50 * time.Millisecond, New: func(_ *testing.T, rows []Row) func(*topo.Builder) topo.Source[Row] {
		outside := make(chan Row, len(rows))
		for _, r := range rows {
			outside <- r
		}
		close(outside)
		return func(b *topo.Builder) topo.Source[Row] {
			return topo.AddSpout(b, "rows", func(t *topo.Task) (topo.SpoutFunc[Row], error) {
				next := topo.TaskValue[int](t, "next")
				if flaw == "forgets" {
					next.Set(0)
				}
				return func(_ context.Context, out topo.Out[Row]) error {
					if flaw == "cannot replay" {
						r, ok := <-outside
						if !ok {
							return io.EOF
						}
						out.Emit(r)
						return nil
					}
					for next.Get() < len(rows) {
						out.Emit(rows[next.Get()])
						if *next.Edit()++; flaw != "floods" {
							return nil
						}
					}
					if flaw == "never ends" {
						return nil
					}
					return io.EOF
				}, nil
			})
		}
	}}
}

type sinkFunc func(Row)

func (f sinkFunc) Write(_ context.Context, r Row) error { f(r); return nil }

// sliceSink stores its position with its rows, and is exactly once unless it is given a flaw.
func sliceSink(g Guarantee, flaw string) Sink {
	return Sink{Guarantee: g, Patience: 50 * time.Millisecond, New: func(*testing.T) (func(topo.Source[Row]), func(*topotest.Sim) []Row) {
		var stored []Row
		seen := map[string]bool{}
		open := func(t *topo.Task) (sinkFunc, error) {
			return func(r Row) {
				place := fmt.Sprint(t.Origin())
				if flaw != "no deployment" {
					place += t.Deployment()
				}
				switch {
				case flaw == "after commit":
					t.AfterCommit(func() { stored = append(stored, r) })
				case flaw == "garbles":
					stored = append(stored, Row{r.ID, strings.ReplaceAll(r.Text, `"`, "")})
				case flaw == "no position" || !seen[place]:
					stored, seen[place] = append(stored, r), true
				}
			}, nil
		}
		return func(src topo.Source[Row]) { topo.AddSink(src.Stream().Builder(), "store", open, topo.Shuffle(src)) },
			func(*topotest.Sim) []Row { return slices.Clone(stored) }
	}}
}

func TestHonestConnectorsPass(t *testing.T) {
	for name, run := range map[string]func(*testing.T){
		"exact spout":     sliceSpout(ExactlyOnce, "").Run,
		"repeating spout": sliceSpout(AtLeastOnce, "forgets").Run,
		"losing spout":    sliceSpout(AtMostOnce, "cannot replay").Run,
		"exact sink":      sliceSink(ExactlyOnce, "").Run,
		"repeating sink":  sliceSink(AtLeastOnce, "no position").Run,
		"losing sink":     sliceSink(AtMostOnce, "after commit").Run,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t)
		})
	}
}

func TestBrokenConnectorsAreCaught(t *testing.T) {
	for _, c := range []struct {
		checks      []check
		check, want string
	}{
		{sliceSpout(ExactlyOnce, "forgets").checks(), "crash at each step", "repeated"},
		{sliceSpout(AtMostOnce, "forgets").checks(), "rebalance and restart", "repeated"},
		{sliceSpout(AtLeastOnce, "cannot replay").checks(), "crash at each step", "lost"},
		{sliceSpout(ExactlyOnce, "floods").checks(), "back pressure", "stalled"},
		{sliceSpout(ExactlyOnce, "never ends").checks(), "no rows", "did not end"},
		{sliceSink(ExactlyOnce, "no position").checks(), "crash at each step", "repeated"},
		{sliceSink(AtLeastOnce, "after commit").checks(), "random faults", "lost"},
		{sliceSink(ExactlyOnce, "no deployment").checks(), "second deployment", "lost"},
		{sliceSink(BestEffort, "garbles").checks(), "random faults", "never sent"},
	} {
		i := slices.IndexFunc(c.checks, func(k check) bool { return k.name == c.check })
		if err := c.checks[i].run(t); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", c.check, err, c.want)
		}
	}
}
