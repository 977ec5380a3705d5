package engine

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/internal/fuzztest"
)

func FuzzCheckpoint(f *testing.F) {
	whole, _ := (&Checkpoint{Started: true, Inputs: []InputState{{Name: "a.b", Offset: 7, Marks: []frame.Mark{startMark}}},
		Outputs: []OutputState{{Name: "b.c", Tuples: []int64{1, 2}}}, Operators: []OperatorState{{Name: "b"}}}).Encode(nil)
	f.Add(whole)
	f.Add(binary.AppendVarint([]byte{checkpointVersion, 1}, 1<<22)) // that many inputs
	f.Fuzz(func(t *testing.T, data []byte) {
		var c *Checkpoint
		if fuzztest.Frugal(t, len(data), func() { c, _ = DecodeCheckpoint(data) }); c == nil {
			return
		}
		once, _ := c.Encode(nil)
		again, err := DecodeCheckpoint(once)
		if err != nil {
			t.Fatal(err)
		}
		if twice, _ := again.Encode(nil); !bytes.Equal(once, twice) {
			t.Errorf("%+v came back as %+v", c, again)
		}
	})
}
