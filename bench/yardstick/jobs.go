//go:build linux

package main

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"
)

// A job writes input and records the results that it must lead to.
type job struct {
	inputs []string
	events int // measured at scale 1; half as many come first as warm-up
	keys   int
	skew   float64
	write  func(g *generator, n int)
}

var jobs = map[string]job{
	"convert":    {[]string{"bids"}, 12_000_000, 1_000_000, 0, (*generator).convert},
	"wordcount":  {[]string{"lines"}, 10_000_000, 100_000, 1.05, (*generator).wordcount},
	"milestones": {[]string{"bids"}, 16_000_000, 1_000_000, 0, (*generator).milestones},
	"join":       {[]string{"bids", "auctions"}, 12_000_000, 1_000_000, 0, (*generator).join},
}

const (
	partitions     = 4
	window         = int64(5 * time.Minute / time.Millisecond)
	phaseSpan      = 6 * window // event time covered by the warm-up, and by the measured part
	wordsPerLine   = 10
	bidsPerAuction = 15
)

// A generator is deterministic for a seed. It carries on from one phase to the next.
type generator struct {
	rng      *rand.Rand
	key      func() int64
	send     func(input string, partition int, at int64, value []byte)
	want     *results
	start    int64 // of the phase, in epoch milliseconds
	words    []string
	bids     []int32 // by bidder
	auctions int64
}

func newGenerator(o options, want *results) *generator {
	keys, skew := jobs[o.job].keys, jobs[o.job].skew
	if o.keys > 0 {
		keys = o.keys
	}
	if o.skew > 0 {
		skew = o.skew
	}
	g := &generator{
		rng:   rand.New(rand.NewPCG(o.seed, 0)),
		want:  want,
		start: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(),
		bids:  make([]int32, keys),
	}
	g.key = func() int64 { return g.rng.Int64N(int64(keys)) }
	if skew > 1 {
		zipf := rand.NewZipf(g.rng, skew, 1, uint64(keys-1))
		g.key = func() int64 { return int64(zipf.Uint64()) }
	}
	return g
}

func (g *generator) phase(j job, n int) {
	j.write(g, n)
	g.start += phaseSpan + 2*window
}

func (g *generator) at(i, n int) int64 { return g.start + int64(i)*phaseSpan/int64(n) }

func (g *generator) convert(n int) {
	for i := range n {
		b := g.bid(g.rng.Int64N(1_000_000), g.at(i, n))
		g.send("bids", i%partitions, b.time, b.encode())
		b.price = b.price * 908 / 1000
		g.want.add(b.encode())
	}
}

func (g *generator) milestones(n int) {
	for i := range n {
		b := g.bid(g.rng.Int64N(1_000_000), g.at(i, n))
		g.send("bids", i%partitions, b.time, b.encode())
		if g.bids[b.bidder]++; g.bids[b.bidder]%5 == 0 {
			g.want.add(longs(nil, b.bidder, int64(g.bids[b.bidder])))
		}
	}
}

func (g *generator) join(n int) {
	last := g.auctions + int64((n+bidsPerAuction)/(bidsPerAuction+1)) - 1
	for i := range n {
		at := g.at(i, n)
		if i%(bidsPerAuction+1) == 0 {
			g.auction(at)
			continue
		}
		// Mostly one of the newest thousand auctions, sometimes one not yet announced.
		id := min(last, max(0, g.auctions+20-g.rng.Int64N(1000)))
		g.sale(g.bid(id, at), g.rng.IntN(partitions))
	}
}

func (g *generator) auction(at int64) {
	id := g.auctions
	g.auctions++
	value := longs(text(longs(nil, id, seller(id), category(id)), g.letters(20)), at)
	g.send("auctions", int(id%partitions), at, value)
}

func (g *generator) sale(b bid, partition int) {
	g.want.add(longs(nil, b.auction, b.bidder, b.price, b.time, seller(b.auction), category(b.auction)))
	g.send("bids", partition, b.time, b.encode())
}

func seller(auction int64) int64   { return int64(uint64(auction) * 0x9e3779b97f4a7c15 >> 46) }
func category(auction int64) int64 { return int64(uint64(auction) * 0xc2b2ae3d27d4eb4f >> 59) }

func (g *generator) wordcount(n int) {
	for i := len(g.words); i < len(g.bids); i++ {
		g.words = append(g.words, g.letters(1+g.rng.IntN(4))+strconv.Itoa(i)) // the number makes it unique
	}
	counts := make([]int64, len(g.words))
	closeWindow := func(start int64) {
		for w, count := range counts {
			if count > 0 {
				g.want.addFinal(longs(text(nil, g.words[w]), start), count)
			}
		}
		clear(counts)
	}
	open := g.start
	for i := range n {
		at := g.at(i, n)
		if at >= open+window {
			closeWindow(open)
			open = at - at%window
		}
		var line []byte
		for range wordsPerLine {
			w := g.key()
			counts[w]++
			line = append(append(line, g.words[w]...), ' ')
		}
		g.send("lines", i%partitions, at, line[:len(line)-1])
	}
	closeWindow(open)
	for p := range partitions {
		g.send("lines", p, g.start+phaseSpan+window/5, []byte{})
	}
}

type bid struct {
	auction, bidder, price, time int64
	channel, url, extra          string
}

func (g *generator) bid(auction, at int64) bid {
	return bid{
		auction: auction, bidder: g.key(), price: 100 + g.rng.Int64N(1_000_000), time: at,
		channel: [...]string{"web", "mobile", "partner", "phone"}[g.rng.IntN(4)],
		url:     "https://example.com/auctions/" + strconv.FormatInt(auction, 10),
		extra:   g.letters(32),
	}
}

func (b bid) encode() []byte {
	v := longs(make([]byte, 0, 112), b.auction, b.bidder, b.price)
	return text(longs(text(text(v, b.channel), b.url), b.time), b.extra)
}

func (g *generator) letters(n int) string {
	s := make([]byte, n)
	var bits uint64
	for i := range s {
		if i%16 == 0 {
			bits = g.rng.Uint64()
		}
		s[i] = 'a' + byte(bits&15)
		bits >>= 4
	}
	return string(s)
}

// longs and text append Avro's binary encodings; its long is Go's signed varint.
func longs(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
	}
	return dst
}

func text(dst []byte, s string) []byte { return append(longs(dst, int64(len(s))), s...) }
