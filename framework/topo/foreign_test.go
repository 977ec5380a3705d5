package topo_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/internal/fuzztest"
)

type parcel struct {
	Name   string
	Sizes  []int
	Labels map[string][]string
	Next   *parcel
}

const parcelEdge, parcelLog = "freshet.test.g1.edge.in.count", "freshet.test.g1.state.count"

// sendParcel returns a topology that has sent one parcel over its edge, and the frame that held it.
func sendParcel(t testing.TB) (*topotest.Sim, []byte) {
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		parcels := topo.AddBolt(b, "pack", topo.Func(func(_ context.Context, n int, out topo.Out[parcel]) error {
			out.Emit(parcel{"a", []int{n}, map[string][]string{"b": {"c"}}, &parcel{}})
			return nil
		}), topo.Chain(readInts(b)))
		writeOut(topo.AddBolt(b, "count", topo.Func(func(_ context.Context, p parcel, out topo.Out[int]) error {
			out.Emit(len(p.Sizes))
			return nil
		}), topo.Fields(parcels, func(p parcel) string { return p.Name })).Tasks(1))
	}), topotest.MayFail())
	topotest.Send(sim, "in", 0, topotest.Start, 1)
	for len(sim.Records(parcelEdge)) == 0 {
		if sim.Step(); sim.Ended() || sim.Err() != nil {
			t.Fatal(sim.Err())
		}
		sim.Commit()
	}
	sent := slices.Clone(sim.Records(parcelEdge)[0].Value)
	sim.Drain()
	return sim, sent
}

func TestAForeignRecordOnAnInternalTopicIsReported(t *testing.T) {
	for _, topic := range []string{parcelEdge, parcelLog} {
		for _, value := range [][]byte{nil, []byte(`{"some":"thing else"}`)} {
			sim, _ := sendParcel(t)
			sim.Produce(topo.Record{Topic: topic, Value: value})
			sim.Crash()
			sim.Drain()
			if said := fmt.Sprint(sim.Err()); !strings.Contains(said, topic+"[0] offset") || !strings.Contains(said, "something other than Freshet") {
				t.Errorf("%q in %s gives: %s", value, topic, said)
			}
		}
	}
}

// FuzzEdge takes a frame through a whole task, which also decodes its tuples and follows its marks.
func FuzzEdge(f *testing.F) {
	_, sent := sendParcel(f)
	f.Add(sent)
	boast := binary.AppendVarint([]byte{0, 0}, 1<<24) // that many sizes
	f.Add(frame.End(frame.Append(slices.Clone(sent[:11]), frame.Section{Count: 1, Tuples: boast})))
	f.Fuzz(func(t *testing.T, data []byte) {
		sim, _ := sendParcel(t)
		sim.Produce(topo.Record{Topic: parcelEdge, Value: data})
		fuzztest.Frugal(t, len(data), sim.Drain)
		if err := sim.Err(); err != nil && (strings.Contains(err.Error(), "panic") || !strings.Contains(err.Error(), parcelEdge)) {
			t.Error(err)
		}
	})
}
