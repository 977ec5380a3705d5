package sim

import (
	"context"
	"encoding/binary"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/topo"
)

// tallying counts records in a V, and notes each count.
func tallying[V any](counts *[]int, n func(*V) *int) func(*topo.Builder) {
	return func(b *topo.Builder) {
		topo.AddSource(b, "read", topo.Topics{Names: []string{"in"}}, func(t *topo.Task) (topo.BoltFunc[*topo.Record, int], error) {
			state := topo.TaskValue[V](t, "n")
			return func(context.Context, *topo.Record, topo.Out[int]) error {
				count := n(state.Edit())
				*count++
				*counts = append(*counts, *count)
				return nil
			}, nil
		})
	}
}

func TestAnOldRunnerThatHasNotHeardCannotTakeATaskBack(t *testing.T) {
	type narrow struct{ N int }
	type wide struct{ N, Extra int }
	var byOld, byNew []int
	c := New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))
	feed := func() {
		c.Log.Append(&log.Record{Topic: "in"})
		c.Advance(time.Minute)
		c.Drain()
	}
	c.startOne(t, tallying(&byOld, func(v *narrow) *int { return &v.N }))
	feed()
	old, lineage := c.topology, c.Lineage
	c.Stop(c.Runners[0])
	c.startOne(t, tallying(&byNew, func(v *wide) *int { return &v.N }))
	feed()
	c.Stop(c.Runners[0])
	if found := c.Lineage.Conflicts(c.topology.Plan, old.Plan); len(found) != 1 || found[0].Part != "read/n" {
		t.Errorf("going back has the conflicts %+v, and would strip a field", found)
	}
	c.topology, c.Lineage = old, lineage
	defer c.Kill(c.Start(1))
	if feed(); !slices.Equal(byOld, []int{1}) || !slices.Equal(byNew, []int{2}) || c.Err() != nil {
		t.Errorf("the old code counted %v and the new %v, with error %v", byOld, byNew, c.Err())
	}
}

func TestAQuestionSeesOnlyWhatHasCommitted(t *testing.T) {
	var counts []int
	var answers []int64
	c := New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))
	c.startOne(t, tallying(&counts, func(n *int) *int { return n }))
	x := c.executors()[0]
	count := func() {
		t.Helper()
		c.Log.Append(&log.Record{Topic: "in"})
		c.Gossip()
		for before := len(counts); len(counts) == before; {
			c.work(x, 1)
		}
	}
	ask := func() {
		x.Ask(engine.Question{Component: "read", Table: "n"}, func(a *engine.Answer) {
			n, _ := binary.Varint(a.Entries[0].Value)
			answers = append(answers, n)
		})
		c.work(x, 0)
	}
	expect := func(when string, want ...int64) {
		t.Helper()
		if !slices.Equal(answers, want) {
			t.Fatalf("%s, the answers are %v, want %v", when, answers, want)
		}
	}
	c.Drain()
	count()
	c.Drain()
	ask()
	expect("at rest", 1)
	count()
	ask()
	x.Seal()
	count()
	expect("with a commit in flight", 1)
	x.conn.Land()
	c.work(x, 0)
	expect("when it has landed, and a later tuple has not", 1, 2)
	ask()
	x.Seal()
	c.work(x, 0)
	x.Close(false)
	c.Drain()
	if slices.Contains(answers, 3) {
		t.Errorf("a value whose commit was dropped is among the answers %v", answers)
	}
}
