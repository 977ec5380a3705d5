package nexmark

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

const events = 5000

func all[T any](n int64, nth func(int64) T) (list []T) {
	for i := range n {
		list = append(list, nth(i))
	}
	return list
}

// naive answers each query with loops over all the events.
func naive(g Generator) map[string][]string {
	people, auctions := all(events/round, g.Person), all(events/round*auctionsPerRound, g.Auction)
	bids, want := all(events/round*bidsPerRound, g.Bid), map[string][]string{}
	add := func(query string, v any) { want[query] = append(want[query], fmt.Sprint(v)) }
	between := func(from, to time.Time) []Bid {
		return slices.DeleteFunc(slices.Clone(bids), func(b Bid) bool { return b.Time.Before(from) || !b.Time.Before(to) })
	}
	byBidder := map[int64][]Bid{}
	for _, b := range bids {
		add("q0", b)
		add("q1", Bid{b.Auction, b.Bidder, b.Price * 908 / 1000, b.Time})
		if b.Auction%123 == 0 {
			add("q2", price{b.Auction, b.Price})
		}
		byBidder[b.Bidder] = append(byBidder[b.Bidder], b)
	}
	totals := map[int64]total{}
	for _, a := range auctions {
		if p := people[a.Seller]; a.Category == 10 && slices.Contains([]string{"OR", "ID", "CA"}, p.State) {
			add("q3", localItem{p.Name, p.City, p.State, a.ID})
		}
		if open := slices.DeleteFunc(between(a.Time, a.Expires.Add(1)), func(b Bid) bool { return b.Auction != a.ID }); len(open) > 0 {
			best := slices.MaxFunc(open, func(a, b Bid) int { return cmp.Compare(a.Price, b.Price) })
			add("q9", sale{a, best})
			totals[a.Category] = total{totals[a.Category].Sales + 1, totals[a.Category].Cents + best.Price}
		}
	}
	for category, t := range totals {
		add("q4", average{category, t.Sales, t.Cents / t.Sales})
	}
	for from := start.Add(-window); from.Before(start.Add(events * spacing)); from = from.Add(2 * time.Second) {
		in, counts := between(from, from.Add(window)), map[int64]int64{}
		var most, highest int64
		for _, b := range in {
			counts[b.Auction]++
			most, highest = max(most, counts[b.Auction]), max(highest, b.Price)
		}
		for auction, n := range counts {
			if n == most {
				add("q5", tally{Key: auction, Start: from, End: from.Add(window), Value: n})
			}
		}
		for _, b := range in {
			if b.Price == highest && from.Truncate(window).Equal(from) {
				add("q7", b)
			}
		}
	}
	for _, p := range people {
		if from := p.Time.Truncate(window); slices.ContainsFunc(auctions, func(a Auction) bool { return a.Seller == p.ID && a.Time.Truncate(window).Equal(from) }) {
			add("q8", newSeller{p.ID, p.Name, from})
		}
	}
	for bidder, own := range byBidder {
		add("q12", tally{Key: bidder, Start: topotest.Start, End: topotest.Start.Add(window), Value: int64(len(own))})
		for first, i := 0, 1; i <= len(own); i++ {
			if i == len(own) || own[i].Time.Sub(own[i-1].Time) >= window {
				add("q11", tally{Key: bidder, Start: own[first].Time, End: own[i-1].Time.Add(window), Value: int64(i - first)})
				first = i
			}
		}
	}
	return want
}

func TestEachQueryMatchesANaiveVersionUnderFaults(t *testing.T) {
	for seed := range uint64(2) {
		g := Generator{seed}
		want := naive(g)
		for name, query := range Queries {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				sim := topotest.New(t, topo.Define("nexmark", "", func(b *topo.Builder) {
					kafka.Write(query(Events{b, g, events}), "out", format.Text())
				}), topotest.Tasks(3))
				sim.Shake(rand.New(rand.NewPCG(seed, 0)), 3000)
				sim.Drain()
				var got []string
				final := map[string]int{} // q4 gives a running average, and its last for each category is the answer
				for _, r := range sim.Records("out") {
					if i, ok := final[string(r.Value[:3])]; ok && name == "q4" {
						got[i] = string(r.Value)
					} else {
						final[string(r.Value[:3])], got = len(got), append(got, string(r.Value))
					}
				}
				slices.Sort(got)
				if slices.Sort(want[name]); len(got) == 0 || !slices.Equal(got, want[name]) || !sim.Ended() || len(sim.DeadLetters()) > 0 {
					t.Errorf("%d results, want %d; ended: %t; %d dead letters\n got %.400s\nwant %.400s",
						len(got), len(want[name]), sim.Ended(), len(sim.DeadLetters()), fmt.Sprint(got), fmt.Sprint(want[name]))
				}
			})
		}
	}
}
