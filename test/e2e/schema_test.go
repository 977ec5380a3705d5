package e2e

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/topo"
)

type gaugeReading struct {
	Station string
	Level   float64
	Note    *string
	Samples []int64
	At      time.Time
}

var readingTime = time.Date(2020, 3, 1, 12, 0, 0, 0, time.UTC)

// unread has an edge whose bolt takes nothing, so that nothing is trimmed from it.
var unread = register(topo.Define("unread", "", func(b *topo.Builder) {
	readings := generator.Values(b, "gauge", gaugeReading{"Basel", 5.25, nil, []int64{1, -2}, readingTime},
		gaugeReading{"Köln", -1, new("ice"), []int64{3}, readingTime.Add(time.Second)})
	topo.AddBolt(b, "wait", func(t *topo.Task) (topo.BoltFunc[gaugeReading, topo.None], error) {
		t.PauseInput(true)
		return func(context.Context, gaugeReading, topo.Out[topo.None]) error { return nil }, nil
	}, topo.Global(readings))
}))

func TestGoavroDecodesAnEdgeFromTheStoredSchema(t *testing.T) {
	c := newCluster(t)
	c.run(unread).identity()
	codecs := map[string]*goavro.Codec{}
	for _, r := range c.read(c.internal(unread, "meta")) {
		var entry struct {
			Schema *struct{ Fingerprint, Frame string }
		}
		if must(t, json.Unmarshal(r.Value, &entry)); entry.Schema != nil {
			codec, err := goavro.NewCodec(entry.Schema.Frame)
			must(t, err)
			codecs[entry.Schema.Fingerprint] = codec
		}
	}
	want := []any{
		map[string]any{"Station": "Basel", "Level": 5.25, "Note": nil, "Samples": []any{int64(1), int64(-2)}, "At": readingTime},
		map[string]any{"Station": "Köln", "Level": -1.0, "Note": map[string]any{"string": "ice"}, "Samples": []any{int64(3)}, "At": readingTime.Add(time.Second)},
	}
	var got []any
	for _, r := range c.await(c.internal(unread, "g1.edge.gauge.wait"), 1) {
		// A frame is a two-byte marker, its schema's fingerprint, and the data.
		codec := codecs[fmt.Sprintf("%016x", binary.LittleEndian.Uint64(r.Value[2:]))]
		if codec == nil {
			t.Fatalf("no stored schema has the fingerprint of frame %x", r.Value)
		}
		frame, rest, err := codec.NativeFromBinary(r.Value[10:])
		if err != nil || len(rest) > 0 {
			t.Fatalf("frame %x: %v, with %d bytes left", r.Value, err, len(rest))
		}
		for _, section := range frame.(map[string]any)["sections"].([]any) {
			for _, tuple := range section.(map[string]any)["tuples"].([]any) {
				got = append(got, tuple.(map[string]any)["value"])
			}
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("decoded %v, want %v", got, want)
	}
}
