package nexmark

import (
	"math/rand/v2"
	"strconv"
	"time"
)

// A Person registers to sell or bid.
type Person struct {
	ID                int64
	Name, City, State string
	Time              time.Time
}

// An Auction takes bids from its Time until it Expires.
type Auction struct {
	ID, Seller, Category int64
	Item                 string
	Time, Expires        time.Time
}

// A Bid is for a price in cents.
type Bid struct {
	Auction, Bidder, Price int64
	Time                   time.Time
}

// Of each round of events, the first is a person, the next three are auctions and the rest are bids.
const (
	round, auctionsPerRound = 50, 3
	bidsPerRound            = round - 1 - auctionsPerRound
	spacing                 = 10 * time.Millisecond
	longestAuction          = 20 * time.Second
)

var (
	start  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	states = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	cities = []string{"Phoenix", "Fresno", "Boise", "Bend", "Kent", "Casper"}
)

// A Generator makes the same events for the same seed, each from its number alone.
type Generator struct{ Seed uint64 }

// event returns the time of an event, and its own source of chance.
func (g Generator) event(n int64) (time.Time, dice) {
	var d dice
	d.Seed(g.Seed, uint64(n)*0x9E3779B97F4A7C15)
	return start.Add(time.Duration(n) * spacing), d
}

type dice struct{ rand.PCG }

func (d *dice) below(n int64) int64 { return int64(d.Uint64() % uint64(n)) }

// recent picks one of the last ids up to newest, and half the time one that is hot for a while.
func (d *dice) recent(newest, last int64) int64 {
	if d.below(2) == 0 {
		return newest / 10 * 10
	}
	return max(newest-d.below(last), 0)
}

// Person returns the nth person.
func (g Generator) Person(n int64) Person {
	at, d := g.event(n * round)
	place := d.below(int64(len(states)))
	return Person{n, "person-" + strconv.FormatInt(n, 10), cities[place], states[place], at}
}

// Auction returns the nth auction.
func (g Generator) Auction(n int64) Auction {
	at, d := g.event(n/auctionsPerRound*round + 1 + n%auctionsPerRound)
	length := time.Duration(1+d.below(longestAuction.Milliseconds())) * time.Millisecond
	return Auction{n, d.recent(n/auctionsPerRound, 50), 10 + d.below(5), "item-" + strconv.FormatInt(n, 10), at, at.Add(length)}
}

// Bid returns the nth bid.
func (g Generator) Bid(n int64) Bid {
	rounds := n / bidsPerRound
	at, d := g.event(rounds*round + 1 + auctionsPerRound + n%bidsPerRound)
	return Bid{d.recent((rounds+1)*auctionsPerRound-1, 100), d.recent(rounds, 200), 100 + d.below(100_000), at}
}
