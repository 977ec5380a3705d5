package nexmark

import (
	"context"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

const window = 10 * time.Second

func (p Person) id() int64      { return p.ID }
func (a Auction) id() int64     { return a.ID }
func (a Auction) seller() int64 { return a.Seller }
func (b Bid) auction() int64    { return b.Auction }
func (b Bid) bidder() int64     { return b.Bidder }

// q0 measures the engine alone.
func passThrough(e Events) flow.Stream[Bid] { return e.bids() }

// q1 converts each bid from dollars to euros.
func inEuros(e Events) flow.Stream[Bid] {
	return flow.Map(e.bids(), func(b Bid) Bid {
		b.Price = b.Price * 908 / 1000
		return b
	})
}

type price struct{ Auction, Price int64 }

// q2 selects the bids on some auctions.
func selected(e Events) flow.Stream[price] {
	return flow.Map(e.bids().Filter(func(b Bid) bool { return b.Auction%123 == 0 }), func(b Bid) price { return price{b.Auction, b.Price} })
}

type localItem struct {
	Name, City, State string
	Auction           int64
}

// q3 finds who in Oregon, Idaho or California sells in category 10.
func localItems(e Events) flow.Stream[localItem] {
	auctions := e.auctions().Filter(func(a Auction) bool { return a.Category == 10 })
	people := e.people().Filter(func(p Person) bool { return p.State == "OR" || p.State == "ID" || p.State == "CA" })
	return flow.From(flow.TableJoin(flow.KeyBy(auctions, Auction.seller), flow.KeyBy(people, Person.id).Table(nil), "join", flow.Inner,
		func(a Auction, p *Person) localItem { return localItem{p.Name, p.City, p.State, a.ID} }))
}

type (
	total   struct{ Sales, Cents int64 }
	average struct{ Category, Sales, Cents int64 }
)

// q4 keeps the average winning price of each category.
func categoryAverages(e Events) flow.Stream[average] {
	totals := flow.Aggregate(flow.KeyBy(winningBids(e), func(s sale) int64 { return s.Auction.Category }), "totals",
		flow.Fold(total{}, func(t total, s sale) total { return total{t.Sales + 1, t.Cents + s.Bid.Price} }))
	return flow.Map(totals, func(t flow.KV[int64, total]) average {
		return average{t.Key, t.Value.Sales, t.Value.Cents / t.Value.Sales}
	})
}

// greatest keeps all the tuples that share the highest score.
func greatest[T any](score func(T) int64) flow.Aggregator[T, []T, []T] {
	add := func(best *[]T, v T) {
		if len(*best) == 0 || score(v) > score((*best)[0]) {
			*best = append((*best)[:0], v)
		} else if score(v) == score((*best)[0]) {
			*best = append(*best, v)
		}
	}
	return flow.Aggregator[T, []T, []T]{Add: add, Commutative: true, Merge: func(best *[]T, others []T) {
		for _, v := range others {
			add(best, v)
		}
	}}
}

// winners emits the tuples with the highest score in each window.
func winners[T any](src topo.Source[T], w flow.Window, score func(T) int64) flow.Stream[T] {
	return flow.FlatMap(flow.AggregateWindows(flow.WindowAll(src, w), "winners", greatest(score)), func(r flow.Result[topo.None, []T], out topo.Out[T]) {
		for _, v := range r.Value {
			out.Emit(v)
		}
	})
}

type tally = flow.Result[int64, int64]

// q5 finds the auctions with most bids in the last ten seconds, every two seconds.
func hotItems(e Events) flow.Stream[tally] {
	counts := flow.KeyBy(e.bids(), Bid.auction).Window(flow.Sliding(window, 2*time.Second)).Count("counts")
	return winners(counts, flow.Tumbling(2*time.Second), func(t tally) int64 { return t.Value })
}

// q7 finds the highest bids of each ten seconds.
func highestBids(e Events) flow.Stream[Bid] {
	return winners(e.bids(), flow.Tumbling(window), func(b Bid) int64 { return b.Price })
}

type newSeller struct {
	ID    int64
	Name  string
	Start time.Time
}

// q8 finds the people who opened an auction in the window in which they registered.
func newSellers(e Events) flow.Stream[newSeller] {
	return flow.From(flow.CoGroup(flow.KeyBy(e.people(), Person.id), flow.KeyBy(e.auctions(), Auction.seller), "join", flow.Tumbling(window),
		func(w flow.Span, people []Person, auctions []Auction, emit func(newSeller)) {
			if len(people) > 0 && len(auctions) > 0 {
				emit(newSeller{people[0].ID, people[0].Name, w.Start})
			}
		}))
}

type sale struct {
	Auction Auction
	Bid     Bid
}

// q9 finds each auction's winning bid: the highest while it was open, and of those the first.
func winningBids(e Events) flow.Stream[sale] {
	offers := flow.IntervalJoin(flow.KeyBy(e.auctions(), Auction.id), flow.KeyBy(e.bids(), Bid.auction), "offers", 0, longestAuction, flow.Inner,
		func(a *Auction, b *Bid) sale { return sale{*a, *b} }).
		Filter(func(s sale) bool { return !s.Bid.Time.After(s.Auction.Expires) })
	return flow.Process(flow.KeyBy(offers, func(s sale) int64 { return s.Auction.ID }), "auctioneer", func(t *topo.Task) (*auctioneer, error) {
		return &auctioneer{t, topo.KeyedValue[sale](t, "best")}, nil
	})
}

type auctioneer struct {
	task *topo.Task
	best *topo.Value[sale]
}

func (a *auctioneer) Execute(_ context.Context, s sale, _ topo.Out[sale]) error {
	best, ok := a.best.Lookup()
	if !ok {
		a.task.SetTimer(topo.Timer{Time: s.Auction.Expires.Add(time.Millisecond)})
	}
	if s.Bid.Price > best.Bid.Price || s.Bid.Price == best.Bid.Price && s.Bid.Time.Before(best.Bid.Time) {
		a.best.Set(s)
	}
	return nil
}

func (a *auctioneer) OnTimer(_ context.Context, _ topo.Timer, out topo.Out[sale]) error {
	out.Emit(a.best.Get())
	a.best.Delete()
	return nil
}

// q11 counts the bids in each session of each bidder.
func bidderSessions(e Events) flow.Stream[tally] {
	return flow.From(flow.KeyBy(e.bids(), Bid.bidder).Window(flow.Session(window)).Count("sessions"))
}

// q12 counts each bidder's bids in windows of the wall clock.
func bidsByClock(e Events) flow.Stream[tally] {
	return flow.From(flow.KeyBy(e.bids(), Bid.bidder).Window(flow.Tumbling(window).ByClock()).Count("counts"))
}
