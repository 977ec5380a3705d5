//go:build linux

package faults

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// BenchmarkRecovery reports the outage that the loss of one runner in three causes under default settings: the longest
// that any event waits for its result. Each round has one, and the figures are the median and the worst of the rounds.
func BenchmarkRecovery(b *testing.B) {
	c := newCluster(b, strings.Split(*releases, ",")[0], *brokers)
	tr := newTrial(b, c, []string{"count"}, "--tasks=8")
	for _, s := range tr.seats {
		s.addresses = c.addresses()
	}
	var longest time.Duration
	tr.heard = func(r result) { longest = max(longest, time.Since(tr.sent[r.V[0]])) }
	tr.begin(3)
	// outage feeds events from before a fault until the groups have settled after it.
	outage := func(fault func()) time.Duration {
		stop := tr.feed(4, 20*time.Millisecond)
		time.Sleep(time.Second)
		fault()
		tr.awaitSettled()
		time.Sleep(time.Second)
		stop()
		tr.drain()
		tr.mu.Lock()
		defer tr.mu.Unlock()
		defer func() { longest = 0 }()
		return longest
	}
	outage(func() { time.Sleep(8 * time.Second) }) // the brokers warm up
	round := 0
	for _, kind := range []struct {
		name  string
		fault func(*seat)
	}{
		{"no-fault", func(*seat) {}},
		{"clean-stop", (*seat).stop},
		{"kill-and-restart", func(s *seat) { s.kill(); s.start() }},
		{"never-returns", (*seat).kill},
	} {
		b.Run(kind.name, func(b *testing.B) {
			var outages []time.Duration
			for b.Loop() {
				s := tr.seats[round%3]
				outages, round = append(outages, outage(func() { kind.fault(s) })), round+1
				if s.process() == nil {
					outage(s.start)
				}
			}
			slices.Sort(outages)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(outages[len(outages)/2].Seconds(), "median-s")
			b.ReportMetric(slices.Max(outages).Seconds(), "worst-s")
		})
	}
	must(b, tr.verdict())
}
