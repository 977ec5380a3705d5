package connectortest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// A check is one subtest. It returns what the connector did wrong.
type check struct {
	name string
	run  func(t *testing.T) error
}

func runAll(t *testing.T, checks []check) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			if err := c.run(t); err != nil {
				t.Error(err)
			}
		})
	}
}

// scoped runs one of a check's many trials in a subtest, so that its files and connections are let go before the next.
func scoped(t *testing.T, name string, run func(t *testing.T) error) (err error) {
	t.Run(name, func(t *testing.T) {
		if err = run(t); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	})
	return err
}

func launch(t *testing.T, wire func(*topo.Builder), options ...topotest.Option) *trial {
	topology := topo.Define("conformance", "", wire)
	sim := topotest.New(t, topology, append(options, topotest.Tasks(2), topotest.MayFail())...)
	return &trial{Sim: sim, restart: func() error { return sim.Deploy(topology) }}
}

// A starter begins a trial with that many rows.
type starter func(t *testing.T, rows int, options ...topotest.Option) *trial

// common returns the checks that spouts and sinks share.
func common(g Guarantee, start starter) []check {
	return []check{
		{"no fault", func(t *testing.T) error { return start(t, 100).finish(ExactlyOnce) }},
		{"no rows", func(t *testing.T) error { return start(t, 0).finish(ExactlyOnce) }},
		{"crash at each step", func(t *testing.T) error { return crashAtEachStep(t, g, start) }},
		{"crash when done", func(t *testing.T) error {
			r := start(t, 20)
			if err := r.finish(ExactlyOnce); err != nil {
				return err
			}
			r.Crash()
			return r.finish(g)
		}},
		{"rebalance and restart", func(t *testing.T) error {
			r := start(t, 100)
			for range 2 {
				r.steps(25)
				r.AddRunner()
			}
			r.steps(25)
			if err := r.restart(); err != nil {
				return err
			}
			return r.finish(g)
		}},
		{"random faults", func(t *testing.T) (err error) {
			for seed := uint64(1); seed <= 12 && err == nil; seed++ {
				err = scoped(t, fmt.Sprint("seed ", seed), func(t *testing.T) error {
					r := start(t, 300, topotest.Small())
					r.Shake(rand.New(rand.NewPCG(seed, 0)), 1500)
					return r.finish(g)
				})
			}
			return err
		}},
	}
}

// crashAtEachStep crashes after 1 step, after 2, and so on, with a commit half way there.
func crashAtEachStep(t *testing.T, g Guarantee, start starter) (err error) {
	const rows, most = 6, 60 // a connector that polls always has another step
	for n, more := 1, true; more && n <= most && err == nil; n++ {
		more = false // stays so if -run leaves the subtest out
		err = scoped(t, fmt.Sprint("step ", n), func(t *testing.T) error {
			r := start(t, rows)
			r.steps(n / 2)
			r.Commit()
			more = r.steps(n - n/2)
			r.Crash()
			return r.finish(g)
		})
	}
	return err
}
