package store_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

// BenchmarkRestore reads a million small keys from a changelog that has had two updates for each.
func BenchmarkRestore(b *testing.B) {
	const keys = 1_250_000
	rng, j := rand.New(rand.NewPCG(1, 0)), new(changelog)
	s := j.restore(b, nil)
	table := open[int64](b, s, "t")
	for i := range uint64(3 * keys) {
		key := i
		if i >= keys {
			key = rng.Uint64N(keys)
		}
		if *table.Edit(binary.BigEndian.AppendUint64(nil, key))++; i%50_000 == 0 {
			j.commit(b, s)
		}
	}
	for b.Loop() {
		open[int64](b, j.restore(b, nil), "t")
	}
	b.ReportMetric(keys*float64(b.N)/b.Elapsed().Seconds(), "keys/s")
}
