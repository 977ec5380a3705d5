package sim

import (
	"crypto/rand"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
)

// Plan is that of the deployed topology.
func (c *Cluster) Plan() *plan.Plan { return c.topology.Plan }

// Halt drains the topology and stops every runner, as a rescale does, and returns what a savepoint would hold.
func (c *Cluster) Halt() (savepoint.Source, error) {
	for _, r := range c.Runners {
		r.Board.SetOrders(&engine.Orders{Paused: true, Draining: true})
	}
	c.Drain()
	for _, r := range slices.Clone(c.Runners) {
		c.Stop(r)
	}
	scan := func(topic string, from map[int32]int64, see func(*log.Record) bool) error {
		for _, r := range c.Log.Records(topic) {
			if offset, wanted := from[r.Partition]; wanted && r.Offset >= offset && !see(r) {
				break
			}
		}
		return nil
	}
	logs := savepoint.Changelogs{Names: c.Names, Read: func(p log.Partition, see func(*log.Record) error) (_ int64, err error) {
		_ = scan(p.Topic, map[int32]int64{p.Index: 0}, func(r *log.Record) bool { // it cannot fail
			err = see(r)
			return err == nil
		})
		return 0, err
	}}
	checkpoints, err := logs.Checkpoints(c.Plan())
	if err == nil {
		err = savepoint.AtRest(c.Plan(), c.Lineage.Revision, c.Names, checkpoints, scan)
	}
	return logs.Lend, err
}

// Move has the runners started from now on run a new generation, with state that was taken under the plan old.
func (c *Cluster) Move(from savepoint.Source, old *plan.Plan, counts plan.Counts) error {
	next, err := old.Resized(counts)
	if err != nil {
		return err
	}
	names := c.Names.For(next)
	names.Generation++
	var records []*log.Record
	if err := savepoint.Deal(from, old, next, names, func(r *log.Record) { records = append(records, r) }); err != nil {
		return err
	}
	for _, topic := range next.Topics(names) {
		c.Log.Create(topic.Name, topic.Partitions)
	}
	for _, r := range records {
		c.Log.Append(r)
	}
	c.topology, c.Names, c.deployment, c.Lineage = c.topology.With(next), names, rand.Text(), c.Lineage.Rescaled()
	return nil
}
