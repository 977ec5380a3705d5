package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/internal/memdisk"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

func TestDeletionsAndOneHotValueDoNotSwellTheEstimate(t *testing.T) {
	j, s := new(changelog), store.New(0)
	table := open[string](t, s, "t")
	for i := range 40_000 {
		*table.Edit(key(i)) = "v"
	}
	live := j.commit(t, s)
	for round := range 200 {
		*table.Edit(key(0)) = strings.Repeat("v", 20_000)
		for i := 0; round == 30 && i < 10_000; i++ {
			table.Delete(key(1 + i))
		}
		j.commit(t, s)
		if _, bytes := s.Size(); bytes < live/2 || bytes > 2*live || j.size() > 3*live {
			t.Fatalf("round %d: %d bytes of state are taken for %d, and have a log of %d", round, live, bytes, j.size())
		}
	}
}

func TestEveryOneOfManyTablesGivesWay(t *testing.T) {
	j := new(changelog)
	s := j.restore(t, homeOn(memdisk.Shelf{}, 100_000))
	var tables []*store.Table[int]
	for n := range 20 {
		tables = append(tables, open[int](t, s, fmt.Sprint(n)))
		for i := range 1000 {
			tables[n].Edit(key(i))
		}
	}
	j.commit(t, s)
	j.commit(t, s)
	for n, table := range tables {
		if table.Resident() > 0 {
			t.Errorf("table %d has %d entries in memory", n, table.Resident())
		}
	}
}

func TestAFewLargeValuesStayOnTheDiskAtARestart(t *testing.T) {
	j, home := new(changelog), homeOn(memdisk.Shelf{}, 1<<20)
	s := j.restore(t, home)
	table := open[string](t, s, "t")
	for i := range 100 {
		*table.Edit(key(i)) = strings.Repeat("v", 50_000)
	}
	j.commit(t, s)
	j.commit(t, s)
	s.Close()
	if table = open[string](t, j.restore(t, home), "t"); table.Resident() > 0 || table.Len() != 100 {
		t.Errorf("%d of %d values are in memory", table.Resident(), table.Len())
	}
}

func TestAnIdleStandbyGivesWay(t *testing.T) {
	shelf, j := memdisk.Shelf{}, new(changelog)
	home := homeOn(shelf, 1<<20)
	fill(t, j, store.New(1<<30), 1, 15_000)
	standby := store.NewCopy(home)
	if _, err := j.read(standby, j.end()); err != nil || shelf.Has("task") {
		t.Fatalf("it has moved to disk already, or failed: %v", err)
	}
	other := new(changelog)
	fill(t, other, other.restore(t, &store.Home{Budget: home.Budget, Name: "other"}), 1, 10_000)
	if err := standby.Tend(); err != nil || !shelf.Has("task") {
		t.Errorf("it is still in memory: %v", err)
	}
}

func TestADroppedFieldLeavesTheDiskAsItLeavesTheLog(t *testing.T) {
	type first struct{ A, X int64 }
	type second struct{ A int64 }
	type third struct {
		A int64
		X string
	}
	j, home := new(changelog), homeOn(memdisk.Shelf{}, 1)
	s := j.restore(t, home)
	before := open[first](t, s, "t")
	for i := range 50 {
		*before.Edit(key(i)) = first{1, 7}
	}
	j.commit(t, s)
	j.commit(t, s)
	s.Close()
	s = j.restore(t, home)
	between := open[second](t, s, "t")
	for range 200 {
		between.Edit(nil).A++
		j.commit(t, s)
	}
	s.Close()
	if got := open[third](t, j.restore(t, home), "t").Get(key(9)); got == nil || *got != (third{A: 1}) {
		t.Errorf("got %v", got)
	}
}
