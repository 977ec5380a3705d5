package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/memdisk"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A changelog is a changelog that is trimmed as soon as it may be.
type changelog struct {
	start   int64
	records [][2][]byte
}

func (j *changelog) end() int64 { return j.start + int64(len(j.records)) }

func (j *changelog) commit(t testing.TB, s *store.Store) (size int) {
	t.Helper()
	commit, err := s.Seal(nil, fmt.Append(nil, "checkpoint ", j.end()))
	if err != nil {
		t.Fatal(err)
	}
	s.Landed(j.end())
	store.Pieces(commit, func(key, value []byte) { j.records = append(j.records, [2][]byte{key, value}) })
	j.records, j.start = j.records[s.From()-j.start:], s.From()
	if err := s.Tend(); err != nil {
		t.Fatal(err)
	}
	return len(commit)
}

func (j *changelog) size() (n int) {
	for _, r := range j.records {
		n += len(r[1])
	}
	return n
}

// read gives a copy the log from where it needs it, up to an offset, and returns how many records that was.
func (j *changelog) read(c *store.Copy, until int64) (records int, err error) {
	for more := true; more; {
		if more, err = c.Replay(); err != nil {
			return 0, err
		}
	}
	from := c.Offset()
	if from < 0 {
		from = j.start
	} else if from < j.start || from > j.end() {
		return 0, store.ErrStale
	}
	c.Starts(j.start)
	for ; from < until && err == nil; from, records = from+1, records+1 {
		err = c.Apply(from, j.records[from-j.start][0], j.records[from-j.start][1])
	}
	return records, err
}

func (j *changelog) restore(t testing.TB, home *store.Home) (s *store.Store) {
	t.Helper()
	c := store.NewCopy(home)
	_, err := j.read(c, j.end())
	if err == nil {
		s, err = c.Finish(0)
	}
	if errors.Is(err, store.ErrStale) {
		c.CloseAfter(err)
		return j.restore(t, home)
	} else if err != nil {
		t.Fatal(err)
	}
	s.Landed(j.end())
	j.records = append(j.records, [2][]byte{store.BarrierKey})
	return s
}

func homeOn(shelf store.Shelf, limit int) *store.Home {
	return &store.Home{Budget: &store.Budget{Limit: limit, Shelf: shelf, JournalAbove: 500}, Name: "task"}
}

func open[V any](t testing.TB, s *store.Store, name string) *store.Table[V] {
	codec, _ := avro.For[V]()
	table, err := store.Open(s, name, "value", codec)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestATableMatchesAMapAcrossUndoesTrimsSpillsAndRestores(t *testing.T) {
	for seed := range uint64(30) {
		rng, j := rand.New(rand.NewPCG(seed, 0)), new(changelog)
		homes := []*store.Home{nil, homeOn(memdisk.Shelf{}, 1), homeOn(memdisk.Shelf{}, 1<<30), homeOn(memdisk.Shelf{}, 20_000)}
		if seed < 3 {
			homes = []*store.Home{homeOn(pebbleShelf(t), 1<<(30*(seed%2)))}
		}
		s := j.restore(t, homes[rng.IntN(len(homes))])
		table, want, committed := open[string](t, s, "t"), map[string]string{}, map[string]string{}
		anyKey := func() string {
			return string(store.AppendPrefix(nil, bytes.Repeat([]byte("k"), rng.IntN(3)*15))) + fmt.Sprint(rng.IntN(60))
		}
		for range 400 {
			coming := make([][]byte, rng.IntN(store.WarmBatch+1))
			for i := range coming {
				coming[i] = []byte(anyKey())
			}
			table.Warm(coming)
			s.Begin()
			before := maps.Clone(want)
			for range rng.IntN(8) {
				if key := anyKey(); rng.IntN(3) == 0 {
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
				s.Close()
				s = j.restore(t, homes[rng.IntN(len(homes))])
				table, want = open[string](t, s, "t"), maps.Clone(committed)
			case roll == 11:
				if err := s.Tend(); err != nil {
					t.Fatal(err)
				}
			}
			if err := compare(rng, s, table, want, anyKey()); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		s.Close()
	}
}

// compare reads the table in one of the ways that there are, since each brings entries back into memory.
func compare(rng *rand.Rand, s *store.Store, table *store.Table[string], want map[string]string, key string) error {
	owner, rest := store.SplitKey([]byte(key))
	prefix, all := key[:len(key)-len(rest)], slices.Sorted(maps.Keys(want))
	owned := slices.DeleteFunc(slices.Clone(all), func(k string) bool { return !strings.HasPrefix(k, prefix) })
	at, found := slices.BinarySearch(owned, key)
	var got, expected []string
	switch way := rng.IntN(6); way {
	case 0, 1:
		if expected = owned[at:]; way == 1 {
			if found {
				at++
			}
			expected = owned[:at]
			slices.Reverse(expected)
		}
		var wrong error
		table.Scan([]byte(key), way == 1, func(k []byte, value *string) bool {
			if got = append(got, string(k)); *value != want[string(k)] {
				wrong = fmt.Errorf("%q is %q, want %q", k, *value, want[string(k)])
			}
			return wrong == nil
		})
		if wrong != nil {
			return wrong
		}
	case 2:
		for k := range table.Keys {
			got = append(got, string(k))
		}
		expected = all
	case 3:
		value, has := want[key]
		if found, err := s.Find("t", []byte(key)); err != nil {
			return err
		} else if (len(found) == 1) != has || has && !bytes.HasSuffix(found[0].Value, []byte(value)) {
			return fmt.Errorf("%q is found as %q", key, found)
		}
		limit := 1 + rng.IntN(4)
		entries, err := s.Peek("t", []byte(prefix), []byte(key), limit)
		for _, e := range entries {
			if got = append(got, string(e.Key)); !bytes.HasSuffix(e.Value, []byte(want[string(e.Key)])) {
				return fmt.Errorf("%q is shown as %q", e.Key, e.Value)
			}
		}
		if expected = owned[at:min(at+limit, len(owned))]; err != nil {
			return err
		}
	case 4:
		if size := table.Size(owner); size != len(owned) {
			return fmt.Errorf("the size is %d, want %d", size, len(owned))
		}
	default:
		if value := table.Get([]byte(key)); (value != nil) != found || found && *value != want[key] {
			return fmt.Errorf("%q is %v, want %q", key, value, want[key])
		}
	}
	if !slices.Equal(got, expected) || table.Len() != len(want) {
		return fmt.Errorf("keys %q of %d, want %q of %d", got, table.Len(), expected, len(want))
	}
	return nil
}

func TestTheLogStaysUnderThreeTimesTheLiveState(t *testing.T) {
	// A sweep takes about 40 commits, so that each is cut short when the owner changes after 25.
	for _, tenure := range []int{25, 1000} {
		for _, home := range []*store.Home{nil, homeOn(memdisk.Shelf{}, 100_000)} {
			rng, j, want := rand.New(rand.NewPCG(1, 0)), new(changelog), make([]int64, 20_000)
			s := j.restore(t, home)
			table := open[int64](t, s, "t")
			for i := range want {
				table.Edit(key(i))
			}
			live := j.commit(t, s)
			for commit := range 500 {
				if commit%tenure == tenure-1 {
					s.Close()
					s = j.restore(t, home)
					table = open[int64](t, s, "t")
				}
				for range 100 {
					i := rng.IntN(len(want))
					want[i] = rng.Int64N(60)
					*table.Edit(key(i)) = want[i]
				}
				if j.commit(t, s); j.size() > 3*live {
					t.Fatalf("with a tenure of %d, the log has %d bytes for %d of state", tenure, j.size(), live)
				}
			}
			if home != nil && table.Resident() > 5000 {
				t.Errorf("%d entries are in memory", table.Resident())
			}
			table = open[int64](t, j.restore(t, nil), "t")
			for i := range want {
				if got := table.Get(key(i)); got == nil || *got != want[i] {
					t.Fatalf("with a tenure of %d, key %d is %v, want %d", tenure, i, got, want[i])
				}
			}
		}
	}
}

func TestAValueLargerThanAKafkaRecordIsCutIntoPieces(t *testing.T) {
	j, s, big := new(changelog), store.New(0), bytes.Repeat([]byte("x"), 3<<20)
	*open[[]byte](t, s, "t").Edit(nil) = big
	j.commit(t, s)
	if slices.ContainsFunc(j.records, func(r [2][]byte) bool { return len(r[1]) > log.MaxRecord }) {
		t.Error("a record is too large")
	}
	if got := open[[]byte](t, j.restore(t, nil), "t").Get(nil); got == nil || !bytes.Equal(*got, big) {
		t.Error("the value did not come back")
	}
}

func TestStoredValuesAreReadWithTheirWritersSchema(t *testing.T) {
	type old struct{ N int32 }
	type wider struct {
		Note string
		N    int64
	}
	j, s := new(changelog), store.New(1<<20)
	*open[old](t, s, "t").Edit([]byte("a")) = old{7}
	j.commit(t, s)
	if got := open[wider](t, j.restore(t, nil), "t").Get([]byte("a")); got == nil || *got != (wider{N: 7}) {
		t.Errorf("got %v", got)
	}
	codec, _ := avro.For[string]()
	if _, err := store.Open(j.restore(t, nil), "t", "value", codec); err == nil {
		t.Error("a record was read as a string")
	}
	if orphans := j.restore(t, nil).Orphans(); !slices.Equal(orphans, []string{"t"}) {
		t.Errorf("orphans = %v", orphans)
	}
}

func FuzzRestore(f *testing.F) {
	j, s := new(changelog), store.New(0)
	*open[string](f, s, "t").Edit([]byte("a")) = "b"
	j.commit(f, s)
	f.Add(j.records[0][1])
	codec, _ := avro.For[string]()
	f.Fuzz(func(t *testing.T, commit []byte) {
		c := store.NewCopy(nil)
		if c.Apply(0, j.records[0][0], commit) != nil {
			return
		}
		restored, err := c.Finish(0)
		if err != nil {
			return
		}
		if table, err := store.Open(restored, "t", "value", codec); err == nil && table.Len() > len(commit) {
			t.Errorf("%d entries from %d bytes", table.Len(), len(commit))
		}
		restored.Orphans()
	})
}
