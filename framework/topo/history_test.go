package topo_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

type (
	narrow struct{ A int }
	wide   struct{ A, B int }
	texted struct {
		A int
		B string
	}
)

// holding writes out the V that it has for each number, and stores the given ones in its place.
func holding[V any](rehearsed bool, store ...V) *topo.Topology {
	return topo.Define("test", "", func(b *topo.Builder) {
		writeOut(topo.AddBolt(b, "hold", func(t *topo.Task) (topo.BoltFunc[int, string], error) {
			if !rehearsed && t.Context().Err() != nil {
				return nil, t.Context().Err()
			}
			state := topo.KeyedValue[V](t, "v")
			return func(_ context.Context, _ int, out topo.Out[string]) error {
				out.Emit(fmt.Sprint(state.Get()))
				for _, v := range store {
					*state.Edit() = v
				}
				return nil
			}, nil
		}, topo.Fields(readInts(b), byNumber)).Tasks(1))
	})
}

// through runs each version in turn, with one tuple for each.
func through(t *testing.T, versions ...*topo.Topology) *topotest.Sim {
	t.Helper()
	sim := topotest.New(t, versions[0], topotest.MayFail())
	for i, version := range versions {
		if i > 0 {
			if err := sim.Deploy(version); err != nil {
				t.Fatal(err)
			}
		}
		topotest.Send(sim, "in", 0, topotest.Start, 7)
		if sim.Drain(); sim.Err() != nil {
			t.Fatal(sim.Err())
		}
	}
	return sim
}

func says(t *testing.T, err error, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(fmt.Sprint(err), text) {
			t.Fatalf("the error is %v, want %q", err, text)
		}
	}
}

func thenHolds(t *testing.T, sim *topotest.Sim, want string) {
	t.Helper()
	topotest.Send(sim, "in", 0, topotest.Start, 7)
	sim.Drain()
	if out := topotest.Read[string](sim, "out"); out[len(out)-1] != want || sim.Err() != nil {
		t.Errorf("got %q and the error %v, want %s at the end", out, sim.Err(), want)
	}
}

func TestAFieldThatWasDroppedDoesNotComeBackUnasked(t *testing.T) {
	for _, c := range []struct {
		next        *topo.Topology
		says, holds string
	}{
		{holding[wide](true), "would get their old values back: B", "{1 2}"},
		{holding[texted](true), "cannot read", "{0 }"},
	} {
		sim := through(t, holding(true, wide{1, 2}), holding[narrow](true), holding[struct{ A, C int }](true))
		if err := sim.Rescale(2, "hold"); err != nil {
			t.Fatal(err)
		}
		if err := sim.Rescale(1, "hold"); err != nil {
			t.Fatal(err)
		}
		says(t, sim.Deploy(c.next), c.says, "give-up test hold/v")
		sim.GiveUp("hold/v")
		says(t, sim.Deploy(c.next), "<nil>")
		thenHolds(t, sim, c.holds)
		says(t, sim.Deploy(c.next), "<nil>")
	}

	sim := through(t, holding(true, wide{1, 2}), holding[narrow](true))
	says(t, sim.Deploy(holding[wide](false)), "<nil>")
	sim.Drain()
	says(t, sim.Err(), "old values back (B)")
}

func TestAStateThatWasWipedHasNoPast(t *testing.T) {
	sim := through(t, holding(true, wide{1, 2}), holding[narrow](true))
	sim.GiveUp("hold/v")
	says(t, sim.Deploy(holding[struct{ A string }](true)), "<nil>")
	says(t, sim.Deploy(holding[struct{ A, B string }](true)), "<nil>")
	thenHolds(t, sim, "{ }")
}

func TestGoingBackPastAFailedRehearsalStripsNothing(t *testing.T) {
	old := holding[narrow](true)
	sim := through(t, old, holding(true, wide{1, 2}), holding[wide](false))
	says(t, sim.Deploy(old), "would strip: B", "give-up test hold/v")
	sim.GiveUp("hold/v")
	says(t, sim.Deploy(old), "<nil>")
	thenHolds(t, sim, "{1}")

	// No plan has ever had this field, so only a task can tell.
	sim = through(t, old, holding(false, wide{1, 2}))
	says(t, sim.Deploy(old), "<nil>")
	sim.Drain()
	says(t, sim.Err(), "would strip (B)", "give-up test hold/v")

	sim = through(t, old, holding(false, wide{1, 2}))
	says(t, sim.Deploy(old), "<nil>")
	sim.GiveUp("hold/v")
	sim.Crash()
	thenHolds(t, sim, "{1}")

	thenHolds(t, through(t, old, holding(false, narrow{1}), old), "{1}")
}
