// Package nexmark runs queries of the Nexmark benchmark, an online auction, on generated events:
//
//	go run ./cmd/runner run nexmark --set query=q5 --set events=100000
package nexmark

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Topology prints the results of one query.
var Topology = topo.Define("nexmark", "Run a Nexmark query (--set query=q5, events=N, seed=N)", func(b *topo.Builder) {
	name := topo.Setting(b, "query", "q5")
	events := Events{b, Generator{uint64(topo.Setting(b, "seed", int64(1)))}, topo.Setting(b, "events", int64(10_000))}
	if query := Queries[name]; query != nil {
		query(events).Print()
	} else {
		b.Fail(fmt.Errorf("there is no query %q; there are: %v", name, slices.Sorted(maps.Keys(Queries))))
	}
})

// Queries holds each query by its usual name, with its results as text.
var Queries = map[string]func(Events) flow.Stream[string]{
	"q0": text(passThrough), "q1": text(inEuros), "q2": text(selected), "q3": text(localItems), "q4": text(categoryAverages),
	"q5": text(hotItems), "q7": text(highestBids), "q8": text(newSellers), "q9": text(winningBids), "q11": text(bidderSessions),
	"q12": text(bidsByClock),
}

func text[T any](query func(Events) flow.Stream[T]) func(Events) flow.Stream[string] {
	return func(e Events) flow.Stream[string] {
		return flow.Map(query(e), func(v T) string { return fmt.Sprint(v) })
	}
}

// Events adds the spouts that a query asks for. Count, of all kinds together, is rounded down to a multiple of 50.
type Events struct {
	Builder *topo.Builder
	Generator
	Count int64
}

func spout[T any](e Events, name string, perRound int64, nth func(int64) T, at func(T) time.Time) flow.Stream[T] {
	return flow.From(generator.New(e.Builder, name, nth, generator.Count(e.Count/round*perRound)).EventTime(at))
}

func (e Events) people() flow.Stream[Person] {
	return spout(e, "people", 1, e.Person, func(p Person) time.Time { return p.Time })
}

func (e Events) auctions() flow.Stream[Auction] {
	return spout(e, "auctions", auctionsPerRound, e.Auction, func(a Auction) time.Time { return a.Time })
}

func (e Events) bids() flow.Stream[Bid] {
	return spout(e, "bids", bidsPerRound, e.Bid, func(b Bid) time.Time { return b.Time })
}
