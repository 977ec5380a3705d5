package flow

const (
	// Accumulators that can grow are sent after this many tuples if they are heavy, and in any case after that many.
	heavyAdds, lightAdds = 1 << 10, 1 << 16
	// They are heavy once one has this many bytes, or all would have that many if they were like it.
	heavyOne, heavyAll = 64 << 10, 2 << 20
	weighEvery         = 61 // a prime, so as not to fall in step with the keys
)

// growth says when a combiner must send accumulators that can grow, so that each fits in a tuple and all fit in a commit.
// Many never do grow, as an exact sum does not, so some are weighed as tuples are added to them.
type growth struct {
	heavy   bool
	encoded []byte
}

func (g *growth) full(tuples uint) bool { return tuples >= lightAdds || g.heavy && tuples >= heavyAdds }

func (c *combiner[K, T, A, R]) weigh(m *combined[T, A], acc *A) {
	if g := &m.growth; !g.heavy {
		g.encoded, _ = c.Codec.Append(g.encoded[:0], acc) // sending it will say what is wrong
		g.heavy = len(g.encoded) > min(heavyOne, heavyAll/len(m.table.entries))
	}
}
