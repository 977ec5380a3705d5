package flow

import "github.com/freshet-stream/freshet/framework/avro"

const (
	// growingAdds is how many tuples go into one accumulator that can grow before it is sent, so that it fits in a tuple.
	growingAdds = 1024
	// growingBytes is what all of them together may come to.
	growingBytes = 2 << 20
	weighEvery   = 64
)

// growth says when a combiner must send accumulators that can grow. Most never do, as an exact sum does not, so how many
// tuples they may take in all is learnt from what the last ones weighed.
type growth struct {
	adds    [4096]uint16 // by hash, and so no fewer than any one accumulator has had
	crowded bool
	limit   uint
	scratch []byte
}

func (g *growth) add(hash uint64) {
	n := &g.adds[hash%uint64(len(g.adds))]
	*n++
	g.crowded = g.crowded || *n >= growingAdds-ringLength
}

func (g *growth) full(tuples uint) bool { return g.crowded || tuples >= max(g.limit, growingAdds) }

// weigh starts afresh, with a limit that suits a sample of the accumulators that so many tuples have made.
func weigh[A any](g *growth, codec *avro.Codec[A], entries []entry[A], tuples uint) {
	var sampled, bytes uint64
	for id := 0; id < len(entries); id += weighEvery {
		g.scratch, _ = codec.Append(g.scratch[:0], &entries[id].value) // sending it will say what is wrong
		sampled, bytes = sampled+1, bytes+uint64(len(g.scratch))
	}
	fits := uint64(tuples) * sampled * growingBytes / (bytes*uint64(len(entries)) + 1)
	*g = growth{limit: uint(min(fits, 4*uint64(max(tuples, g.limit/4)), 64*growingAdds)), scratch: g.scratch}
}
