package sim

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A takeover is of a source that has read one record. Its new owner has committed a barrier, and has fetched nothing.
type takeover struct {
	*Cluster
	next     *Runner
	reported engine.Status // by the old owner
	read     []int64
}

func newTakeover(t *testing.T) *takeover {
	c := &takeover{Cluster: New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))}
	c.startOne(t, func(b *topo.Builder) {
		topo.AddSource(b, "read", topo.Topics{Names: []string{"in"}}, topo.Func(func(_ context.Context, r *topo.Record, _ topo.Out[int]) error {
			c.read = append(c.read, r.Offset)
			return nil
		}))
	})
	c.Log.Append(&log.Record{Topic: "in"})
	c.Drain()
	c.reported = c.Runners[0].Board.Statuses()[0]
	c.Kill(c.Runners[0])
	c.next = c.Start(1)
	t.Cleanup(func() { c.Kill(c.next) })
	x := c.next.executors[0]
	if x.Work(1); !c.commit(x) {
		t.Fatal("no barrier was committed")
	}
	x.Work(1)
	return c
}

// hide moves all but the last few records of the changelog before its start, where they are passed over as a client passes
// over those that it takes for aborted.
func (c *takeover) hide(but int) (show func()) {
	records := c.Log.Records(c.Names.Changelog("read"))
	shift := func(by int64) {
		for _, r := range records[:len(records)-but] {
			r.Offset += by
		}
	}
	shift(-1000)
	return func() { shift(1000) }
}

func TestARestoreThatMissesRecordsStartsAgain(t *testing.T) {
	for name, seen := range map[string]int{"all": 0, "all but its barrier": 1} {
		t.Run(name, func(t *testing.T) {
			c := newTakeover(t)
			if seen > 0 { // otherwise the barrier alone must tell
				c.next.Board.Post(c.reported)
			}
			show := c.hide(seen)
			for range 5 {
				c.work(c.next.executors[0], 1)
			}
			show()
			c.Advance(time.Minute)
			c.Log.Append(&log.Record{Topic: "in"})
			if c.Drain(); c.Err() != nil || !slices.Equal(c.read, []int64{0, 1}) {
				t.Errorf("it read offsets %v, with error %v", c.read, c.Err())
			}
		})
	}
}

func TestACommitThatIsNeverSeenStopsTheTopology(t *testing.T) {
	c := newTakeover(t)
	c.next.Board.Post(c.reported)
	c.hide(1)
	for i := 0; i < 20 && c.Err() == nil; i++ {
		c.Advance(time.Minute)
		c.Drain()
	}
	if c.Err() == nil || !strings.Contains(c.Err().Error(), "the commit there was not seen, in 8 readings") || len(c.read) != 1 {
		t.Errorf("it read offsets %v, with error %v", c.read, c.Err())
	}
}

func TestASurveyFindsInputLostThoughNoFetchSaysSo(t *testing.T) {
	c := newTakeover(t)
	x := c.next.executors[0]
	for c.Gossip(); !c.next.Board.Ready(); {
		c.work(x, 1)
	}
	c.Log.Append(&log.Record{Topic: "in"})
	c.Log.Trim(log.Partition{Topic: "in"}, 2)
	c.Gossip()
	x.Work(1)
	if f := c.next.Board.Statuses()[0].Failure; f == nil || !strings.Contains(f.Error, "in[0] has lost offsets 1 to 1") {
		t.Errorf("its failure is %+v", f)
	}
}
