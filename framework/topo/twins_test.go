package topo_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// booking gives a bolt an input for each role, all from one component. Each gets the numbers that are its length.
func booking(held bool, how string, roles ...string) *topo.Topology {
	return topo.Define("test", "", func(b *topo.Builder) {
		numbers := readInts(b)
		book := topo.AddBolt(b, "book", func(t *topo.Task) (topo.BoltFunc[int, string], error) {
			t.PauseInput(held)
			return func(context.Context, int, topo.Out[string]) error { return nil }, nil
		}, topo.Global(numbers))
		for _, role := range roles {
			in := topo.Shuffle(topo.AddBolt(b, role, topo.Func(func(_ context.Context, n int, out topo.Out[int]) error {
				if n == len(role) {
					out.Emit(n)
				}
				return nil
			}), topo.Chain(numbers)))
			switch how {
			case "named":
				in = in.Named(role)
			case "alike":
				in = in.Alike()
			case "one name":
				in = in.Named("entry")
			}
			topo.AddInput(book, in, func(_ topo.BoltFunc[int, string], _ context.Context, n int, out topo.Out[string]) error {
				out.Emit(fmt.Sprint(role, " ", n))
				return nil
			})
		}
		writeOut(book)
	})
}

func TestInputsFromOneComponentKeepTheirTuples(t *testing.T) {
	sim := topotest.New(t, booking(true, "named", "debit", "credit"))
	topotest.Send(sim, "in", 0, topotest.Start, 5, 6)
	sim.Drain()
	says(t, sim.Deploy(booking(false, "named", "fee", "credit", "debit")), "<nil>")
	sim.Drain()
	expect(t, slices.Sorted(slices.Values(topotest.Read[string](sim, "out"))), "credit 6", "debit 5")
	says(t, sim.Deploy(booking(false, "named", "credit", "debit")), "edge in.book.fee is gone")

	_, err := booking(false, "", "debit", "credit").Build(topo.Options{})
	says(t, err, "book: two of its inputs from in", "Grouping.Named")
	_, err = booking(false, "one name", "debit", "credit").Build(topo.Options{})
	says(t, err, "would be the edge in.book.entry")
}

func TestNumberedInputsCannotChangePlaces(t *testing.T) {
	sim := topotest.New(t, booking(false, "alike", "debit", "credit"))
	for _, roles := range [][]string{{"credit", "debit"}, {"credit"}, {"fee", "debit", "credit"}} {
		says(t, sim.Deploy(booking(false, "alike", roles...)), "edge in.book.2 is now another input from in")
	}
	says(t, sim.Deploy(booking(false, "alike", "debit", "credit", "fee")), "<nil>")
}
