package sim

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/topo"
)

func TestANewOwnerWaitsForAFreshSurvey(t *testing.T) {
	built, err := topo.Define("test", "", func(b *topo.Builder) {
		topo.AddSource(b, "read", topo.Topics{Names: []string{"in"}}, topo.Func(func(context.Context, *topo.Record, topo.Out[int]) error { return nil }))
	}).Build(topo.Options{Tasks: 1})
	c := New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))
	if err != nil || c.Deploy(built) != nil {
		t.Fatal(err)
	}
	stale := c.Log.Survey(built.Components[0].Reads)
	c.Advance(time.Second)
	c.Log.Append(&log.Record{Topic: "in", Partition: 1})
	first := c.Start(1)
	c.Drain()
	c.Kill(first)

	// The successor's last survey is from before the second partition, which its checkpoint names.
	second := c.Start(1)
	defer c.Kill(second)
	second.Board.SetLayout("read", stale)
	for range 20 {
		c.work(second.executors[0], 1)
		c.Commit()
	}
	if len(second.Board.SurveyWanted) == 0 {
		t.Error("no survey was asked for")
	}
	if c.Drain(); c.Err() != nil || !second.Board.Ready() {
		t.Errorf("ready %v, with error %v", second.Board.Ready(), c.Err())
	}
}
