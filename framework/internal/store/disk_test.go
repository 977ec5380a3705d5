package store_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/disk"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

func shelfIn(dir string) *disk.Shelf {
	_, shelf := disk.NewBudget(dir, 0, slog.New(slog.DiscardHandler))
	return shelf
}

// pebbleShelf is in memory, which saves waiting for the disk to sync.
func pebbleShelf(t *testing.T) *disk.Shelf {
	shelf := shelfIn(t.Name())
	shelf.FS = vfs.NewMem()
	return shelf
}

func key(i int) []byte { return fmt.Appendf(nil, "key-%06d", i) }

// fill makes that many commits of that many new keys, each with its number as its value.
func fill(t *testing.T, j *changelog, s *store.Store, commits, keys int) {
	table := open[int](t, s, "t")
	for range commits {
		for range keys {
			i := table.Len()
			*table.Edit(key(i)) = i
		}
		j.commit(t, s)
	}
}

func expectKeys(t *testing.T, s *store.Store, n int) {
	t.Helper()
	defer s.Close()
	table := open[int](t, s, "t")
	for i := range n + 1 {
		if got := table.Get(key(i)); (got != nil) != (i < n) || got != nil && *got != i || table.Len() != n {
			t.Fatalf("key %d of %d is %v, in a table of %d", i, n, got, table.Len())
		}
	}
}

func TestARestartReadsOnlyTheTail(t *testing.T) {
	for _, limit := range []int{1, 1 << 30} {
		j, home := new(changelog), homeOn(pebbleShelf(t), limit)
		s := j.restore(t, home)
		fill(t, j, s, 50, 200)
		s.Close()
		c := store.NewCopy(home)
		if records, err := j.read(c, j.end()); records != 1 || err != nil {
			t.Errorf("with a budget of %d, %d records were read: %v", limit, records, err)
		}
		c.Close()
		expectKeys(t, j.restore(t, home), 10_000)
	}
}

func TestAnInterruptedRestoreGoesOnWhereItStopped(t *testing.T) {
	j, home := new(changelog), homeOn(pebbleShelf(t), 1)
	fill(t, j, store.New(1<<20), 100, 1)
	c := store.NewCopy(home)
	if _, err := j.read(c, 10); err != nil {
		t.Fatal(err)
	}
	c.Close()
	if c = store.NewCopy(home); c.Offset() != 9 {
		t.Errorf("the copy's last commit is at %d", c.Offset())
	}
	c.Close()
	expectKeys(t, j.restore(t, home), 100)
}

func TestADeletedKeyDoesNotComeBackFromAStaleDisk(t *testing.T) {
	away := func() (*changelog, *store.Home) {
		j, home := new(changelog), homeOn(pebbleShelf(t), 1)
		s := j.restore(t, home)
		fill(t, j, s, 5, 2)
		s.Close()
		return j, home
	}
	j, home := away()
	s := j.restore(t, nil)
	table := open[int](t, s, "t")
	table.Delete(key(9))
	for deletion := j.end(); j.start <= deletion; {
		table.Edit(key(0))
		j.commit(t, s)
	}
	expectKeys(t, j.restore(t, home), 9)

	// A log that is made anew may end before the disk's position, or have something else there.
	for _, commits := range []int{1, 20} {
		_, home = away()
		j = &changelog{start: 0}
		s = store.New(1 << 20)
		table = open[int](t, s, "t")
		for range commits {
			table.Edit(key(0))
			commit, _ := s.Seal(nil, []byte("another history"))
			store.Pieces(commit, func(key, value []byte) { j.records = append(j.records, [2][]byte{key, value}) })
		}
		expectKeys(t, j.restore(t, home), 1)
	}
}

func TestACorruptDiskIsGivenUp(t *testing.T) {
	for _, pattern := range []string{"*.sst", "MANIFEST*", "*"} {
		j, dir := new(changelog), t.TempDir()
		s := j.restore(t, homeOn(shelfIn(dir), 1))
		fill(t, j, s, 4, 5000)
		s.Close()
		files, _ := filepath.Glob(filepath.Join(dir, "task", pattern))
		if len(files) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, name := range files {
			data, _ := os.ReadFile(name)
			for i := len(data) / 3; i < len(data)/2; i++ {
				data[i] ^= 0x55
			}
			if err := os.WriteFile(name, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		home := homeOn(shelfIn(dir), 1)
		s = j.restore(t, home)
		func() {
			defer func() { _ = recover() }()
			table := open[int](t, s, "t")
			for i := range 20_000 {
				if got := table.Get(key(i)); got == nil || *got != i {
					t.Fatalf("%s: key %d is %v", pattern, i, got)
				}
			}
		}()
		if _, err := s.Seal(nil, nil); pattern == "*.sst" && !errors.Is(err, store.ErrDisk) {
			t.Errorf("a commit after a failed read gives %v", err)
		}
		s.Close()
		expectKeys(t, j.restore(t, home), 20_000)
	}
}

func TestADiskStaysSmallHoweverOftenItIsWritten(t *testing.T) {
	j, shelf := new(changelog), pebbleShelf(t)
	s := j.restore(t, homeOn(shelf, 1))
	table := open[int](t, s, "t")
	for i := range 1500 {
		*table.Edit(key(i % 10)) = i % 10
		j.commit(t, s)
	}
	s.Close()
	dir, size := filepath.Join(t.Name(), "task"), int64(0)
	names, _ := shelf.FS.List(dir)
	for _, name := range names {
		if info, err := shelf.FS.Stat(filepath.Join(dir, name)); err == nil && filepath.Ext(name) != ".sst" {
			size += info.Size()
		}
	}
	if size == 0 || size > 50_000 {
		t.Errorf("%v take %d bytes besides the entries", names, size)
	}
}

type fullFS struct{ vfs.FS }

func (fullFS) GetDiskUsage(string) (vfs.DiskUsage, error) { return vfs.DiskUsage{}, nil }

func TestAFullDiskKeepsWhatItHas(t *testing.T) {
	j, shelf := new(changelog), pebbleShelf(t)
	home := homeOn(shelf, 1)
	s := j.restore(t, home)
	fill(t, j, s, 5, 200)
	s.Close()
	s = j.restore(t, nil)
	fill(t, j, s, 1, 1)

	roomy := shelf.FS
	shelf.FS = fullFS{roomy}
	c := store.NewCopy(home)
	_, err := j.read(c, j.end())
	if c.CloseAfter(err); !errors.Is(err, store.ErrFull) || !shelf.Has("task") {
		t.Fatalf("err = %v", err)
	}
	shelf.FS = roomy
	expectKeys(t, j.restore(t, home), 1001)
}

// The disk refuses every write from the nth on, for each n. Pebble would end the process for some of them.
func TestAWriteMayFailAtAnyPoint(t *testing.T) {
	j := new(changelog)
	fill(t, j, store.New(1<<20), 4, 10)
	for n, failed := int64(0), true; failed; n++ {
		shelf := pebbleShelf(t)
		sound, home := shelf.FS, homeOn(shelf, 1)
		var writes atomic.Int64
		shelf.FS = errorfs.Wrap(sound, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose && writes.Add(1) > n {
				return syscall.ENOSPC
			}
			return nil
		}))
		for _, until := range []int64{2, j.end()} { // the second copy opens what the first has left
			c := store.NewCopy(home)
			_, err := j.read(c, until)
			if c.CloseAfter(err); err != nil && !errors.Is(err, store.ErrDisk) {
				t.Fatalf("after %d writes: %v", n, err)
			}
		}
		failed, shelf.FS = writes.Load() > n, sound
		whole := *j
		expectKeys(t, whole.restore(t, home), 40)
	}
}

func TestValuesOnDiskFollowAChangeOfType(t *testing.T) {
	type old struct{ N int32 }
	type wider struct {
		Note string
		N    int64
	}
	j, home := new(changelog), homeOn(pebbleShelf(t), 1)
	s := j.restore(t, home)
	before := open[old](t, s, "t")
	for i := range 5000 {
		before.Edit(key(i)).N = int32(i)
	}
	j.commit(t, s)
	j.commit(t, s)
	s.Close()
	s = j.restore(t, home)
	after := open[wider](t, s, "t")
	for upgrade := j.end(); j.start <= upgrade; {
		after.Edit(nil).Note = fmt.Sprintf("%10000d", j.end())
		j.commit(t, s)
	}
	s.Close()
	for _, home := range []*store.Home{home, nil} {
		s = j.restore(t, home)
		if got := open[wider](t, s, "t").Get(key(4321)); got == nil || *got != (wider{N: 4321}) {
			t.Errorf("got %v", got)
		}
		s.Close()
	}
}

func TestAValueOfTheOldTypeIsReadUntilItsRewritingIsSaved(t *testing.T) {
	j, home := new(changelog), homeOn(pebbleShelf(t), 1)
	s := j.restore(t, home)
	before := open[int32](t, s, "t")
	for i := range 5000 {
		*before.Edit(key(i)) = int32(i)
	}
	j.commit(t, s)
	j.commit(t, s)
	s.Close()
	home.Limit = 1 << 30 // so that it seldom saves
	s = j.restore(t, home)
	defer s.Close()
	after := open[int64](t, s, "t")
	for upgrade := j.end() + 1; j.start <= upgrade; j.commit(t, s) {
		for i := range 1000 {
			after.Edit(key(i))
		}
	}
	if got := after.Get(key(4999)); got == nil || *got != 4999 || s.Fault() != nil {
		t.Errorf("got %v, and the fault %v", got, s.Fault())
	}
}

func TestAWritersLogRestores(t *testing.T) {
	var w store.Writer
	codec, _ := avro.For[int]()
	j := new(changelog)
	for i := range 100 {
		value, _ := codec.Append(nil, &i)
		if w.Put("t", "value", codec.Schema(), key(i), value); i%30 == 9 {
			store.Pieces(w.Commit(nil, nil), func(key, value []byte) { j.records = append(j.records, [2][]byte{key, value}) })
		}
	}
	expectKeys(t, j.restore(t, nil), 100)
	for _, home := range []*store.Home{nil, homeOn(pebbleShelf(t), 1)} {
		c, seen := store.NewCopy(home), 0
		_, err := j.read(c, j.end())
		err = errors.Join(err, c.Each("t", func([]byte, string, []byte) error { seen++; return nil }))
		entries, peekErr := c.Peek("t", nil, key(98), 5)
		if c.Close(); err != nil || peekErr != nil || seen != 100 || len(entries) != 2 || c.Tables()[0].Entries != 100 {
			t.Errorf("%d seen, %v, %v, %v", seen, entries, err, peekErr)
		}
	}
}
