// Package sessions groups each user's page views into visits that end after half an hour of quiet.
package sessions

import (
	"time"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type view struct {
	User, Page string
	Time       time.Time
}

func at(minute int) time.Time { return time.Date(2026, 5, 1, 9, minute, 0, 0, time.UTC) }

// Topology prints the pages of each visit.
var Topology = topo.Define("sessions", "Group page views into user sessions", func(b *topo.Builder) {
	views := generator.Values(b, "views",
		view{"u1", "home", at(0)}, view{"u2", "home", at(5)}, view{"u1", "cart", at(20)},
		view{"u1", "pay", at(45)}, view{"u2", "help", at(50)},
	).EventTime(func(v view) time.Time { return v.Time })

	visits := flow.KeyBy(views, func(v view) string { return v.User }).Window(flow.Session(30 * time.Minute))
	flow.AggregateWindows(visits, "visits", flow.Fold(nil, func(pages []string, v view) []string { return append(pages, v.Page) })).Print()
})
