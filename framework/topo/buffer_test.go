package topo_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// A tally emits how many records its buffer has had.
type tally struct {
	buffer *topo.Buffer[int64]
	counts topo.Out[int64]
}

func (b *tally) Execute(context.Context, *topo.Record, topo.Out[topo.None]) error {
	*b.buffer.Use()++
	return nil
}

func TestBufferIsSharedOnlyWhereAnyTaskMaySend(t *testing.T) {
	for name, c := range map[string]struct {
		grouping func(topo.Source[int64]) topo.Grouping[int64]
		want     []int64
	}{
		"shuffle": {topo.Shuffle[int64], []int64{3}},
		"forward": {topo.Forward[int64], []int64{1, 2}},
		"chain":   {topo.Chain[int64], []int64{1, 2}},
	} {
		var got []int64
		sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
			source := topo.AddSource(b, "tally", topo.Topics{Names: []string{"in"}}, func(task *topo.Task) (*tally, error) {
				bolt := new(tally)
				bolt.buffer = topo.NewBuffer(task, func() *int64 { return new(int64) }, func(n *int64) error {
					if bolt.buffer.Use() != nil {
						t.Errorf("%s: the buffer can be used after its flush", name)
					}
					if *n > 0 {
						bolt.counts.Emit(*n)
					}
					*n = 0
					return nil
				})
				return bolt, nil
			})
			counts := topo.AddOutput(source, "counts", func(b *tally) *topo.Out[int64] { return &b.counts })
			topo.AddBolt(b, "keep", topo.Func(func(_ context.Context, n int64, _ topo.Out[topo.None]) error {
				got = append(got, n)
				return nil
			}), c.grouping(counts))
		}), topotest.Tasks(2), topotest.Topic("in", 2))
		sim.Drain()
		topotest.Send(sim, "in", 0, time.Time{}, 1)
		topotest.Send(sim, "in", 1, time.Time{}, 2, 3)
		sim.Drain()
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: counts %v, want %v", name, got, c.want)
		}
	}
}

// A relay passes on the times of its tuples at the next commit.
type relay struct {
	task   *topo.Task
	buffer *topo.Buffer[[]time.Time]
	later  topo.Out[int64]
}

func (r *relay) Execute(context.Context, int64, topo.Out[topo.None]) error {
	times := r.buffer.Use()
	*times = append(*times, r.task.EventTime())
	return nil
}

func TestSendingAnotherTasksTupleLeavesATasksOwnTimeAlone(t *testing.T) {
	latest := map[int]int64{}
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		in := topo.AddSource(b, "in", topo.Topics{Names: []string{"in"}}, topo.Func(func(_ context.Context, _ *topo.Record, out topo.Out[int64]) error {
			out.Emit(0)
			return nil
		}))
		relays := topo.AddBolt(b, "relay", func(task *topo.Task) (*relay, error) {
			r := &relay{task: task}
			r.buffer = topo.NewBuffer(task, func() *[]time.Time { return new([]time.Time) }, func(times *[]time.Time) error {
				for _, at := range *times {
					r.later.EmitAt(0, at)
				}
				*times = nil
				return nil
			})
			return r, nil
		}, topo.Forward(in))
		topo.AddInput(relays, topo.Ticks(time.Minute), func(r *relay, _ context.Context, _ time.Time, _ topo.Out[topo.None]) error {
			latest[r.task.Index()] = r.task.EventTime().Unix()
			return nil
		})
		later := topo.AddOutput(relays, "later", func(r *relay) *topo.Out[int64] { return &r.later })
		topo.AddBolt(b, "drop", topo.Func(func(context.Context, int64, topo.Out[topo.None]) error { return nil }), topo.Shuffle(later))
	}), topotest.Tasks(2), topotest.Topic("in", 2))
	sim.Drain()
	topotest.Send(sim, "in", 0, time.Unix(100, 0), 1)
	topotest.Send(sim, "in", 1, time.Unix(200, 0), 1)
	sim.Drain()
	if sim.Advance(time.Minute); latest[0] != 100 || latest[1] != 200 {
		t.Errorf("the tasks' latest times are %v, want those of their own tuples", latest)
	}
}
