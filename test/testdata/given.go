// Package main has the names that fragments of code in the docs leave to the reader.
package main

import (
	"context"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

var (
	b        *topo.Builder
	t        *testing.T
	task     *topo.Task
	ctx      context.Context
	Topology *topo.Topology

	url, token string
	settings   map[string]string
)

type (
	Order struct {
		Amount float64
		Placed time.Time
	}
	Rate struct{ Euros float64 }
	Sale struct {
		Shop   string
		ShopID int
		Day    time.Time
	}
	Deposit struct {
		Account string
		Cents   int64
	}
	Balance Deposit
	Shop    struct{}
	Located struct{}
	Event   struct{}
	User    struct{}
)

func (Order) shop() string     { return "" }
func (Order) cents() int64     { return 0 }
func (Order) currency() string { return "" }
func (Rate) currency() string  { return "" }

var (
	orders       *topo.Node[topo.Spout[Order], Order]
	rateChanges  flow.Stream[Rate]
	words        flow.Stream[string]
	ids, numbers flow.Stream[int]

	fetchUser  func(context.Context, int) (User, error)
	locate     func(Sale, *Shop) Located
	newCounter func(*topo.Task) (topo.Bolt[tuple.Row, topo.None], error)

	startQueue func(*testing.T) struct {
		Address string
		Rows    func() []connectortest.Row
	}
	myqueue struct {
		Write func(src topo.Source[connectortest.Row], name, address string)
	}
)
