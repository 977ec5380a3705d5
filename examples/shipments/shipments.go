// Package shipments joins two streams: each order with its shipment, if that follows within two days.
package shipments

import (
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type event struct {
	Order int64
	Time  time.Time
}

func (e event) order() int64    { return e.Order }
func (e event) time() time.Time { return e.Time }

func at(hour int) time.Time { return time.Date(2026, 5, 1, hour, 0, 0, 0, time.UTC) }

// Topology prints how long each order took to ship, or that it is overdue.
var Topology = topo.Define("shipments", "Join orders with their shipments", func(b *topo.Builder) {
	orders := generator.Values(b, "orders", event{1, at(0)}, event{2, at(3)}, event{3, at(8)}).EventTime(event.time)
	shipped := generator.Values(b, "shipped", event{1, at(5)}, event{3, at(30)}, event{2, at(70)}).EventTime(event.time)

	flow.IntervalJoin(flow.KeyBy(orders, event.order), flow.KeyBy(shipped, event.order), "join", 0, 48*time.Hour, flow.Left,
		func(order, shipment *event) string {
			if shipment == nil {
				return fmt.Sprintf("order %d is overdue", order.Order)
			}
			return fmt.Sprintf("order %d shipped after %s", order.Order, shipment.Time.Sub(order.Time))
		}).Print()
})
