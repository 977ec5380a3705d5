package store

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/avro"
)

// A journal is a changelog that is trimmed as soon as it may be.
type journal struct {
	start   int64
	records [][2][]byte
}

func (j *journal) commit(t testing.TB, s *Store) (size int) {
	commit, err := s.Seal(nil, []byte("checkpoint"))
	if err != nil {
		t.Fatal(err)
	}
	s.Landed(j.start + int64(len(j.records)))
	Pieces(commit, func(key, value []byte) { j.records = append(j.records, [2][]byte{key, value}) })
	j.records, j.start = j.records[s.From()-j.start:], s.From()
	return len(commit)
}

func (j *journal) size() (n int) {
	for _, r := range j.records {
		n += len(r[1])
	}
	return n
}

func (j *journal) restore(t testing.TB) *Store {
	r := Restore{Store: New(0)}
	for _, record := range j.records {
		if err := r.Apply(record[0], record[1]); err != nil {
			t.Fatal(err)
		}
	}
	r.Store.Landed(j.start + int64(len(j.records)))
	return r.Store
}

func open[V any](t testing.TB, s *Store, name string) *Table[V] {
	codec, _ := avro.For[V]()
	table, err := Open(s, name, "value", codec)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestATableMatchesAMapAcrossUndoesTrimsAndRestores(t *testing.T) {
	for seed := range uint64(30) {
		rng, j, s := rand.New(rand.NewPCG(seed, 0)), new(journal), New(0)
		table, want, committed := open[string](t, s, "t"), map[string]string{}, map[string]string{}
		for range 600 {
			s.Begin()
			before := maps.Clone(want)
			for range rng.IntN(8) {
				key := fmt.Sprint(strings.Repeat("k", rng.IntN(3)*15), rng.IntN(60))
				if rng.IntN(3) == 0 {
					table.Delete([]byte(key))
					delete(want, key)
				} else {
					want[key] = strings.Repeat("v", rng.IntN(1<<rng.IntN(9)))
					*table.Edit([]byte(key)) = want[key]
				}
			}
			switch roll := rng.IntN(20); {
			case roll < 3 && s.Undo():
				want = before
			case roll < 10:
				j.commit(t, s)
				committed = maps.Clone(want)
			case roll == 10:
				s = j.restore(t)
				table, want = open[string](t, s, "t"), maps.Clone(committed)
			}
			var keys []string
			for key, value := range table.Scan(nil, nil, false) {
				if keys = append(keys, string(key)); *value != want[string(key)] || *table.Get(key) != *value {
					t.Fatalf("seed %d: %s is %q, want %q", seed, key, *value, want[string(key)])
				}
			}
			if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) || table.Len() != len(want) {
				t.Fatalf("seed %d: keys %v, want %v", seed, keys, want)
			}
		}
	}
}

func TestTheLogStaysUnderThreeTimesTheLiveState(t *testing.T) {
	rng, j, s := rand.New(rand.NewPCG(1, 0)), new(journal), New(0)
	table := open[int64](t, s, "t")
	for key := range 20_000 {
		*table.Edit(fmt.Appendf(nil, "%08d", key)) = 1
	}
	live := j.commit(t, s)
	for range 2000 {
		for range 100 {
			*table.Edit(fmt.Appendf(nil, "%08d", rng.IntN(20_000))) = 2
		}
		if j.commit(t, s); j.size() > 3*live {
			t.Fatalf("the log has %d bytes for %d of state", j.size(), live)
		}
	}
}

func TestAValueLargerThanAKafkaRecordIsCutIntoPieces(t *testing.T) {
	j, s, big := new(journal), New(0), bytes.Repeat([]byte("x"), 3<<20)
	*open[[]byte](t, s, "t").Edit(nil) = big
	j.commit(t, s)
	if slices.ContainsFunc(j.records, func(r [2][]byte) bool { return len(r[1]) > pieceSize }) {
		t.Error("a record is too large")
	}
	if got := open[[]byte](t, j.restore(t), "t").Get(nil); got == nil || !bytes.Equal(*got, big) {
		t.Error("the value did not come back")
	}
}

func TestStoredValuesAreReadWithTheirWritersSchema(t *testing.T) {
	type old struct{ N int32 }
	type wider struct {
		Note string
		N    int64
	}
	j, s := new(journal), New(1<<20)
	*open[old](t, s, "t").Edit([]byte("a")) = old{7}
	j.commit(t, s)
	if got := open[wider](t, j.restore(t), "t").Get([]byte("a")); got == nil || *got != (wider{N: 7}) {
		t.Errorf("got %v", got)
	}
	codec, _ := avro.For[string]()
	if _, err := Open(j.restore(t), "t", "value", codec); err == nil {
		t.Error("a record was read as a string")
	}
	if orphans := j.restore(t).Orphans(); !slices.Equal(orphans, []string{"t"}) {
		t.Errorf("orphans = %v", orphans)
	}
}

func FuzzRestore(f *testing.F) {
	j, s := new(journal), New(0)
	*open[string](f, s, "t").Edit([]byte("a")) = "b"
	j.commit(f, s)
	f.Add(j.records[0][1])
	codec, _ := avro.For[string]()
	f.Fuzz(func(t *testing.T, commit []byte) {
		r := Restore{Store: New(0)}
		if r.Apply(lastKey, commit) != nil {
			return
		}
		if table, err := Open(r.Store, "t", "value", codec); err == nil && table.Len() > len(commit) {
			t.Errorf("%d entries from %d bytes", table.Len(), len(commit))
		}
		r.Store.Orphans()
	})
}
