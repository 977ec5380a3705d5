package sim_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/sim"
	"github.com/freshet-stream/freshet/framework/topo"
)

func TestTheEngineAllocatesNothingPerTuple(t *testing.T) {
	const tuples = 200_000
	pass := topo.Func(func(_ context.Context, v tuple, out topo.Out[tuple]) error { out.Emit(v); return nil })
	taken := 0
	built, err := topo.Define("alloc", "", func(b *topo.Builder) {
		read := kafka.Read(b, "in", kafka.Topic("in"), format.Avro[tuple]())
		shuffled := topo.AddBolt(b, "shuffled", pass, topo.Shuffle(topo.AddBolt(b, "chained", pass, topo.Chain(read))))
		counts := topo.AddBolt(b, "count", func(t *topo.Task) (topo.BoltFunc[tuple, tuple], error) {
			n := topo.KeyedValue[int64](t, "n")
			return func(_ context.Context, v tuple, out topo.Out[tuple]) error {
				*n.Edit()++
				out.Emit(tuple{Path: v.Path, Seq: n.Get()})
				return nil
			}, nil
		}, topo.Fields(shuffled, func(v tuple) string { return v.Path }))
		topo.AddBolt(b, "last", topo.Func(func(context.Context, tuple, topo.Out[int]) error { taken++; return nil }), topo.Global(counts))
	}).Build(topo.Options{Tasks: 2})
	if err != nil {
		t.Fatal(err)
	}
	c := sim.New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))
	if err := c.Deploy(built); err != nil {
		t.Fatal(err)
	}
	c.Log.FetchSize = tuples
	defer c.Kill(c.Start(1))
	c.Drain()
	for i := range tuples {
		data, _ := tupleCodec.Append(nil, &tuple{Path: fmt.Sprint("page-", i%100)})
		c.Log.Append(&log.Record{Topic: "in", Value: data})
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c.Drain()
	runtime.ReadMemStats(&after)
	// What is left is the cost of commits and of the log in memory.
	each := float64(after.Mallocs-before.Mallocs) / tuples
	if t.Logf("%.4f allocations for each of %d tuples through four components", each, taken); taken != tuples || each > 0.03 {
		t.Fail()
	}
}
