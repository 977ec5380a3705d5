package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

const windowSeconds = 3

// slidingCounts turns lines of "key milliseconds" into lines of "key second count", for a window that starts each second.
var slidingCounts = register(topo.Define("sliding", "", func(b *topo.Builder) {
	lines := kafka.Read(b, "read", kafka.Topic(topo.Setting(b, "in", "")), format.Text()).EventTime(func(line string) time.Time {
		millis, _ := strconv.ParseInt(strings.Fields(line)[1], 10, 64)
		return time.UnixMilli(millis)
	}).IdleAfter(time.Hour) // a slow machine must not make a partition idle
	counts := flow.KeyBy(lines, func(line string) string { return strings.Fields(line)[0] }).
		Window(flow.Sliding(windowSeconds*time.Second, time.Second)).Count("count")
	kafka.Write(flow.Map(counts, func(r flow.Result[string, int64]) string {
		return fmt.Sprint(r.Key, " ", r.Start.Unix(), " ", r.Value)
	}), topo.Setting(b, "out", ""), format.Text())
}))

func TestWindowsAfterTwoKillsEqualAPlainCount(t *testing.T) {
	c := newCluster(t)
	in, out := c.topic("in", 2), c.topic("out", 1)
	args := []string{"--tasks=2", "--set=in=" + in, "--set=out=" + out}
	rng, now, counts := rand.New(rand.NewPCG(1, 2)), int64(1_600_000_000_000), map[string]int{}
	// send spreads lines over both partitions.
	send := func(line func() string) {
		var records []*kgo.Record
		for i := range 100 {
			records = append(records, kgo.KeyStringRecord(strconv.Itoa(i), line()))
		}
		c.produce(in, records...)
	}
	event := func() string {
		now += 10
		key, at := fmt.Sprint("k", rng.IntN(7)), now-rng.Int64N(topo.DefaultDisorder.Milliseconds())
		for back := range int64(windowSeconds) {
			counts[fmt.Sprint(key, " ", at/1000-back)]++
		}
		return fmt.Sprint(key, " ", at)
	}
	for range 2 {
		before, p := len(c.read(out)), c.run(slidingCounts, args...)
		eventually(t, func() error {
			if send(event); len(c.read(out)) < before+50 {
				return errors.New("the runner has closed too few windows")
			}
			return nil
		})
		for range 10 + rng.IntN(20) {
			send(event)
		}
		p.kill()
	}
	send(event)
	send(func() string { return fmt.Sprint("end ", now+60_000) })

	var want []string
	for window, n := range counts {
		want = append(want, fmt.Sprint(window, " ", n))
	}
	p := c.run(slidingCounts, args...)
	c.await(out, len(want))
	p.stop()
	got := texts(c.read(out))
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the results are\n%q\nwant\n%q", got, want)
	}
}
