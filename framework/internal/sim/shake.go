package sim

import (
	"math/rand/v2"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/memdisk"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// Shake takes that many random steps: some work, a commit at a random point, or now and then a fault or a change of
// membership. The clock stands still.
func (c *Cluster) Shake(rng *rand.Rand, steps int) {
	c.Gossip()
	for ; steps > 0 && c.err == nil; steps-- {
		all := c.executors()
		x, runner := all[rng.IntN(len(all))], c.Runners[rng.IntN(len(c.Runners))]
		// Faults come at the same rate for each executor, so that a large topology still gets on between them.
		switch roll := rng.IntN(100); {
		case roll < 55 || x.conn == nil:
			c.work(x, 1+rng.IntN(1<<rng.IntN(6)))
		case roll < 70:
			x.Seal()
		case roll < 90:
			x.conn.Land()
		case roll < 96:
			c.Gossip()
		case roll < 98:
			x.conn.Break(rng.IntN(2) == 0)
		case roll < 99:
			x.conn.Evict()
		case rng.IntN(1+len(all)/4) == 0:
			c.churn(rng, runner)
		}
	}
}

func (c *Cluster) churn(rng *rand.Rand, r *Runner) {
	switch roll := rng.IntN(4); {
	case roll < 2 && len(c.Runners) < 3:
		c.startAny(rng)
	case roll%2 == 0:
		c.Stop(r)
	default:
		// A transaction that was on its way may outlive its runner.
		for _, x := range r.executors {
			if x.conn != nil {
				x.conn.Break(rng.IntN(2) == 0)
			}
		}
		c.Kill(r)
	}
	if len(c.Runners) == 0 {
		c.startAny(rng)
	}
	c.Gossip()
}

// startAny adds a runner with so little memory that its state spills, often onto the disk of one that has ended.
func (c *Cluster) startAny(rng *rand.Rand) {
	budget := &store.Budget{Limit: 1 << rng.IntN(20), Shelf: memdisk.Shelf{}, JournalAbove: 1 << rng.IntN(10)}
	if i := rng.IntN(len(c.shelves) + 1); i < len(c.shelves) {
		budget.Shelf = c.shelves[i]
		c.shelves = slices.Delete(c.shelves, i, i+1)
	}
	c.Log.Standbys = rng.IntN(2)
	c.StartWith(1+rng.IntN(2), budget)
}
