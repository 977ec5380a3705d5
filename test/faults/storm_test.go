//go:build linux

package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/internal/clock"
)

// A lane deals faults one after another, each once before any twice. Lanes run side by side, so their faults overlap.
type lane struct {
	faults []fault
	rest   time.Duration // the longest pause after each
}

// A tally counts the faults that took effect, by name.
type tally map[string]int

func (t tally) total() (n int) {
	for _, count := range t {
		n += count
	}
	return n
}

func (t tally) String() (text string) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		text += fmt.Sprintf("\n%5d %s", t[name], name)
	}
	return text
}

// inFlow makes faults wait until results are coming out. Otherwise they would pile up, and count, where nothing runs.
func inFlow(faults []fault) (waiting []fault) {
	for _, f := range faults {
		waiting = append(waiting, fault{f.name, func(b *blow) bool {
			for read := b.read.Load(); read == b.read.Load(); {
				if !clock.Sleep(b.storm, 50*time.Millisecond) {
					return false
				}
			}
			return f.deal(b)
		}})
	}
	return waiting
}

func (c *cluster) lanes() []lane {
	commit, joining := c.steps()
	return []lane{
		{runnerFaults, 4 * time.Second}, {runnerFaults, 12 * time.Second},
		{requestFaults(commit), time.Second}, {append(requestFaults(commit), refusedFaults(commit)...), 2 * time.Second},
		{append(requestFaults(joining), corruptFetch), 2 * time.Second},
		{inFlow(machineFaults), 2 * time.Second}, {brokerFaults, 8 * time.Second},
	}
}

// storm deals faults until enough have taken effect. The seed fixes each lane's choices, and not how the lanes interleave.
func (tr *trial) storm(seed, enough int, lanes []lane) tally {
	storm, calm := context.WithCancel(tr.ctx)
	defer calm()
	var mu sync.Mutex
	var done sync.WaitGroup
	dealt := tally{}
	for i, l := range lanes {
		b := &blow{tr, rand.New(rand.NewPCG(uint64(seed), uint64(i))), storm}
		done.Go(func() {
			for storm.Err() == nil {
				for _, pick := range b.Perm(len(l.faults)) {
					f := l.faults[pick]
					if storm.Err() != nil {
						return
					}
					if tr.note("fault: %s", f.name); !f.deal(b) {
						tr.note("missed: %s", f.name)
						clock.Sleep(storm, 100*time.Millisecond)
						continue
					}
					tr.note("over: %s", f.name)
					mu.Lock()
					if dealt[f.name]++; dealt.total() >= enough {
						calm()
					}
					mu.Unlock()
					b.wait(0, l.rest)
				}
			}
		})
	}
	done.Wait()
	tr.note("the faults have stopped")
	return dealt
}

// weather runs workloads through a storm, and checks them.
func weather(t *testing.T, c *cluster, seed, enough int, lanes []lane, workloads []string, flags ...string) tally {
	tr := newTrial(t, c, workloads, flags...)
	tr.begin(3)
	stop, began := tr.feed(20, 400*time.Millisecond), time.Now()
	dealt := tr.storm(seed, enough, lanes)
	stop()
	during, ended := len(tr.snapshot().results), time.Now()
	err := tr.verdict()
	h := tr.snapshot()
	t.Logf("%s %s: %d faults in %.0f s, %d events, %d results of which %d during the faults, checked %.0f s later", workloads, flags,
		dealt.total(), ended.Sub(began).Seconds(), len(h.events), len(h.results), during, time.Since(ended).Seconds())
	if err != nil {
		t.Error(err)
	}
	return dealt
}

// pairs are the workloads that the seeds take in turn.
var pairs = [][]string{{"groupings", "transfers"}, {"time", "sinks"}, {"transfers", "time"}, {"groupings", "sinks"}, {"transfers", "sinks"}, {"groupings", "time"}}

// frugal are the flags that put state on local disks.
var frugal = []string{"--state-memory=64KB", "--standbys=1"}

func TestFaults(t *testing.T) {
	for i, release := range strings.Split(*releases, ",") {
		t.Run("kafka-"+release, func(t *testing.T) {
			c := newCluster(t, release, 3)
			if *seeds == 0 {
				if i == 0 {
					t.Run("cases", func(t *testing.T) { runCases(t, c) })
				}
				// On a busy machine, a broker that was killed or frozen can take minutes to be in sync again.
				lanes := c.lanes()
				lanes[len(lanes)-1].faults = brokerFaults[2:]
				t.Run("storm", func(t *testing.T) { weather(t, c, *firstSeed+i, 25, lanes, pairs[i%2], frugal...) })
				return
			}
			all := tally{}
			for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
				t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
					lanes := c.lanes()
					if seed%10 == 3 {
						lanes[len(lanes)-1] = lane{[]fault{clusterAway}, 1000 * time.Hour}
					}
					for name, n := range weather(t, c, seed, *quota, lanes, pairs[seed%len(pairs)], frugal[:seed/3%2*len(frugal)]...) {
						all[name] += n
					}
				})
			}
			t.Logf("%d faults over %d seeds:%s", all.total(), *seeds, all)
		})
	}
}
