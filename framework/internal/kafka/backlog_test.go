package kafka

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

func TestTwoClientsDeliverABacklogOnceAndInOrder(t *testing.T) {
	const partitions = 4
	k, _ := newReader(t, partitions)
	ctx, cluster := k.ctx, k.cluster
	var next [partitions]int64
	in := func(index int) log.Partition { return log.Partition{Topic: "in", Index: int32(index)} }
	for index := range partitions {
		k.Seek(map[log.Partition]int64{in(index): 0}, nil)
	}
	rng, value, end := rand.New(rand.NewPCG(1, 2)), make([]byte, 400<<10), int64(0)
	// A backlog, then what must come to the first client again, and then another backlog.
	for _, added := range []int64{50, 1, 50} {
		must(t, cluster.Fill(ctx, func(send func(*log.Record)) error {
			for i := range added * partitions {
				send(&log.Record{Topic: "in", Partition: int32(i % partitions), Value: value})
			}
			return nil
		}))
		end += added
		mostDiverted, held, sought := 0, -1, false
		for next != [partitions]int64{end, end, end, end} {
			wait, done := context.WithTimeout(ctx, 100*time.Millisecond)
			chunks := k.Fetch(wait)
			done()
			must(t, ctx.Err())
			for _, c := range chunks {
				must(t, c.Err)
				for _, r := range c.Records {
					if r.Offset != next[c.Index] || int(c.Index) == held {
						t.Fatalf("%s gives offset %d, want %d; %d is held", c.Partition, r.Offset, next[c.Index], held)
					}
					next[c.Index]++
				}
			}
			mostDiverted = max(mostDiverted, k.diverted)
			switch index := rng.IntN(partitions); {
			case held >= 0:
				k.Hold(in(held), false)
				held = -1
			case !k.reading[in(index)].diverted:
			case !sought:
				next[index], sought = next[index]-1, true
				k.Seek(map[log.Partition]int64{in(index): next[index]}, nil)
			default:
				held = index
				k.Hold(in(held), true)
			}
		}
		if (mostDiverted > 0) != (added > 1) || mostDiverted > partitions/2 || k.second != nil {
			t.Errorf("of %d records each, the second client had up to %d partitions, and has %d", added, mostDiverted, k.diverted)
		}
	}
}
