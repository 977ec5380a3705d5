package main

import (
	"context"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

type bid struct {
	Auction, Bidder, Price int64
	Channel, URL           string
	Time                   int64
	Extra                  string
}

type auction struct {
	ID, Seller, Category int64
	Item                 string
	Time                 int64
}

func read[T any](b *topo.Builder, prefix, name string) topo.Source[T] {
	return kafka.Read(b, name, kafka.Topic(prefix+"-"+name), format.Avro[T]())
}

func write[T any](results topo.Source[T], prefix string) {
	kafka.Write(results, prefix+"-out", format.Avro[T]())
}

func convert(b *topo.Builder, prefix string) {
	toEuros := func(_ context.Context, b bid, out topo.Out[bid]) error {
		b.Price = b.Price * 908 / 1000
		out.Emit(b)
		return nil
	}
	write(topo.AddBolt(b, "convert", topo.Func(toEuros), topo.Chain(read[bid](b, prefix, "bids"))), prefix)
}

type milestone struct{ Bidder, Bids int64 }

type counter struct{ bids *topo.Value[int64] }

func newCounter(t *topo.Task) (*counter, error) {
	return &counter{topo.KeyedValue[int64](t, "bids")}, nil
}

func (c *counter) Execute(_ context.Context, bidder int64, out topo.Out[milestone]) error {
	n := c.bids.Edit()
	if *n++; *n%5 == 0 {
		out.Emit(milestone{bidder, *n})
	}
	return nil
}

func milestones(b *topo.Builder, prefix string) {
	bidderOf := func(_ context.Context, b bid, out topo.Out[int64]) error {
		out.Emit(b.Bidder)
		return nil
	}
	bidders := topo.AddBolt(b, "bidders", topo.Func(bidderOf), topo.Chain(read[bid](b, prefix, "bids")))
	write(topo.AddBolt(b, "count", newCounter, topo.Fields(bidders, func(bidder int64) int64 { return bidder })), prefix)
}

type (
	offer struct{ Auction, Bidder, Price, Time int64 }
	lot   struct{ ID, Seller, Category int64 }
	sale  struct{ Auction, Bidder, Price, Time, Seller, Category int64 }
)

func (l lot) sale(o offer) sale {
	return sale{o.Auction, o.Bidder, o.Price, o.Time, l.Seller, l.Category}
}

// A joiner holds the offers that come before their lot.
type joiner struct {
	lot     *topo.Value[lot]
	waiting *topo.List[offer]
}

func newJoiner(t *topo.Task) (*joiner, error) {
	return &joiner{topo.KeyedValue[lot](t, "lot"), topo.KeyedList[offer](t, "waiting")}, nil
}

func (j *joiner) Execute(_ context.Context, o offer, out topo.Out[sale]) error {
	if l, ok := j.lot.Lookup(); ok {
		out.Emit(l.sale(o))
	} else {
		j.waiting.Append(o)
	}
	return nil
}

func (j *joiner) announce(_ context.Context, l lot, out topo.Out[sale]) error {
	j.lot.Set(l)
	for o := range j.waiting.All() {
		out.Emit(l.sale(o))
	}
	j.waiting.Clear()
	return nil
}

func join(b *topo.Builder, prefix string) {
	offerOf := func(_ context.Context, b bid, out topo.Out[offer]) error {
		out.Emit(offer{b.Auction, b.Bidder, b.Price, b.Time})
		return nil
	}
	lotOf := func(_ context.Context, a auction, out topo.Out[lot]) error {
		out.Emit(lot{a.ID, a.Seller, a.Category})
		return nil
	}
	offers := topo.AddBolt(b, "offers", topo.Func(offerOf), topo.Chain(read[bid](b, prefix, "bids")))
	lots := topo.AddBolt(b, "lots", topo.Func(lotOf), topo.Chain(read[auction](b, prefix, "auctions")))
	sales := topo.AddBolt(b, "join", newJoiner, topo.Fields(offers, func(o offer) int64 { return o.Auction }))
	topo.AddInput(sales, topo.Fields(lots, func(l lot) int64 { return l.ID }), (*joiner).announce)
	write(sales, prefix)
}
