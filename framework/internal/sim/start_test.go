package sim

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/topo"
)

func (c *Cluster) startOne(t *testing.T, wire func(*topo.Builder)) {
	built, err := topo.Define("test", "", wire).Build(topo.Options{Tasks: 1})
	if err != nil || c.Deploy(built) != nil {
		t.Fatal(err)
	}
	r := c.Start(1)
	t.Cleanup(func() { c.Kill(r) })
}

func TestAFirstStartKeepsTheOffsetsOfTheFirstSurvey(t *testing.T) {
	for want, topics := range map[int64]topo.Topics{0: {Names: []string{"in"}, Bounded: true}, 1: {Names: []string{"in"}, FromEnd: true}} {
		var read []int64
		c := New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))
		c.startOne(t, func(b *topo.Builder) {
			topo.AddSource(b, "read", topics, topo.Func(func(_ context.Context, r *topo.Record, _ topo.Out[int]) error {
				read = append(read, r.Offset)
				return nil
			}))
		})
		c.Log.Append(&log.Record{Topic: "in"})
		c.Gossip()
		c.Log.Append(&log.Record{Topic: "in"})
		if c.Drain(); !slices.Equal(read, []int64{want}) {
			t.Errorf("%+v read offsets %v", topics, read)
		}
	}
}

func TestABadTupleIsUndoneHoweverLongTheRestoreTakes(t *testing.T) {
	c, opened := New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler)), 0
	c.startOne(t, func(b *topo.Builder) {
		topo.AddSource(b, "read", topo.Topics{Names: []string{"in"}}, func(t *topo.Task) (topo.BoltFunc[*topo.Record, int], error) {
			if opened++; opened < 10 {
				t.Cleanup(func() { c.Advance(time.Hour) })
			}
			seen := topo.TaskValue[[]int64](t, "seen")
			return func(_ context.Context, r *topo.Record, _ topo.Out[int]) error {
				seen.Set(append(seen.Get(), r.Offset))
				return topo.Bad(map[int64]error{1: errors.New("bad")}[r.Offset])
			}, nil
		})
	})
	c.Log.Append(&log.Record{Topic: "in"})
	c.Log.Append(&log.Record{Topic: "in"})
	if c.Drain(); opened != 2 || len(c.Log.Records(c.Names.Dead())) != 1 {
		t.Errorf("it opened %d times, and has %d dead letters", opened, len(c.Log.Records(c.Names.Dead())))
	}
}

func TestOnlyAFirstStartNeedsSomewhereToBegin(t *testing.T) {
	expired := errors.New("the group's offsets have expired")
	for started, want := range map[bool]error{false: expired, true: nil} {
		c := New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))
		c.startOne(t, func(b *topo.Builder) {
			topo.AddSource(b, "read", topo.Topics{Names: []string{"in"}}, topo.Func(func(context.Context, *topo.Record, topo.Out[int]) error { return nil }))
		})
		if started {
			c.Drain()
		}
		c.Kill(c.Runners[0])
		r := c.Start(1)
		r.Board.SetLayout("read", &log.Layout{NoFirst: expired})
		if c.Drain(); !errors.Is(c.Err(), want) || r.Board.Ready() != started {
			t.Errorf("started %t: ready %t, with error %v", started, r.Board.Ready(), c.Err())
		}
		c.Kill(r)
	}
}
