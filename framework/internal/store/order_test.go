package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/freshet-stream/freshet/framework/internal/store"
)

func TestScansFollowCollectionsAsTheyGrowLargeAndEmptyAgain(t *testing.T) {
	// Keys are told apart in each word that the index holds of them, or only past those.
	for seed, format := range []string{"%04d", "a start %d", "a long start %d"} {
		rng, j, s := rand.New(rand.NewPCG(uint64(seed), 0)), new(changelog), store.New(0)
		table, want := open[int64](t, s, "t"), make([][]string, 2)
		for round := range 60 {
			owner := round % 2
			anyKey := func() []byte {
				return fmt.Appendf(store.AppendPrefix(nil, make([]byte, owner)), format, rng.IntN(3000))
			}
			for range 300 - round*5 {
				key := anyKey()
				table.Edit(key)
				want[owner] = append(want[owner], string(key))
			}
			slices.Sort(want[owner])
			want[owner] = slices.Compact(want[owner])

			from, reverse, deletions := anyKey(), rng.IntN(2) == 0, rng.IntN(round*15+1)
			expected := slices.DeleteFunc(slices.Clone(want[owner]), func(k string) bool { return k != string(from) && k < string(from) != reverse })
			if reverse {
				slices.Reverse(expected)
			}
			var got []string
			table.Scan(from, reverse, func(key []byte, _ *int64) bool {
				if got = append(got, string(key)); len(got) <= deletions && (round > 30 || rng.IntN(20) > 0) {
					table.Delete(key)
					at, _ := slices.BinarySearch(want[owner], string(key))
					want[owner] = slices.Delete(want[owner], at, at+1)
				}
				return true
			})
			if !slices.Equal(got, expected) {
				t.Fatalf("round %d, from %q: got %q, want %q", round, from, got, expected)
			}
			j.commit(t, s)
		}
		for owner := range want {
			table.Scan(store.AppendPrefix(nil, make([]byte, owner)), false, func(key []byte, _ *int64) bool { table.Delete(key); return true })
		}
		if table.Len() != 0 {
			t.Errorf("%d entries were not shown", table.Len())
		}
	}
}
