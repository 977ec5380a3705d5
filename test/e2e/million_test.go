package e2e

import (
	"context"
	"fmt"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

const million, keysPerLine = 1_000_000, 10_000

// An alarm gives each key a timer, all for the same time.
type alarm struct{ task *topo.Task }

func (a *alarm) Execute(context.Context, int, topo.Out[int]) error {
	a.task.SetTimer(topo.Timer{Time: time.UnixMilli(1000)})
	return nil
}

func (a *alarm) OnTimer(_ context.Context, _ topo.Timer, out topo.Out[int]) error {
	out.Emit(topo.CurrentKey[int](a.task))
	return nil
}

// allAtOnce turns line n into the nth lot of keys, which all fall due at the line "end".
var allAtOnce = register(topo.Define("million", "", func(b *topo.Builder) {
	lines := kafka.Read(b, "read", kafka.Topic(topo.Setting(b, "in", "")), format.Text()).EventTime(func(line string) time.Time {
		if line == "end" {
			return time.UnixMilli(60_000)
		}
		return time.UnixMilli(0)
	})
	keys := flow.KeyBy(flow.FlatMap(lines, func(line string, out topo.Out[int]) {
		for i := 0; i < keysPerLine && line != "end"; i++ {
			n, _ := strconv.Atoi(line)
			out.Emit(n*keysPerLine + i)
		}
	}), func(key int) int { return key })
	var due flow.Stream[int]
	if topo.Setting(b, "what", "") == "timers" {
		due = flow.Process(keys, "alarm", func(t *topo.Task) (*alarm, error) { return &alarm{t}, nil })
	} else {
		due = flow.Map(keys.Window(flow.Tumbling(time.Second)).Count("count"), func(r flow.Result[int, int64]) int { return r.Key * int(r.Value) })
	}
	kafka.Write(topo.AddBolt(b, "watch", watchCommits, topo.Chain(due)), topo.Setting(b, "out", ""), format.Text())
}))

// watchCommits prints for each commit its number of results, their sum, the milliseconds that its transaction took, and
// the most megabytes that the process has had.
func watchCommits(t *topo.Task) (topo.BoltFunc[int, string], error) {
	var results, sum int
	t.BeforeCommit(func(context.Context) error {
		n, total, sealed := results, sum, time.Now()
		t.AfterCommit(func() {
			mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
			metrics.Read(mapped)
			fmt.Println(n, total, time.Since(sealed).Milliseconds(), mapped[0].Value.Uint64()>>20)
		})
		results, sum = 0, 0
		return nil
	})
	return func(_ context.Context, key int, out topo.Out[string]) error {
		results, sum = results+1, sum+key
		out.Emit(strconv.Itoa(key))
		return nil
	}, nil
}

func TestAMillionKeysFallDueAtOnce(t *testing.T) {
	t.Parallel()
	for _, what := range []string{"windows", "timers"} {
		t.Run(what, func(t *testing.T) {
			c := newCluster(t)
			in, out := c.topic("in", 1), c.topic("out", 1)
			var lines []string
			for n := range million / keysPerLine {
				lines = append(lines, strconv.Itoa(n))
			}
			c.produceText(in, append(lines, "end")...)
			p := c.run(allAtOnce, "--tasks=1", "--set=in="+in, "--set=out="+out, "--set=what="+what)
			var results, sum, largest, longest, peak int
			eventually(t, func() error {
				results, sum = 0, 0
				for line := range strings.Lines(p.stdout()) {
					var n, total, millis, megabytes int
					if _, err := fmt.Sscanln(line, &n, &total, &millis, &megabytes); err != nil {
						return err
					}
					results, sum, largest, longest, peak = results+n, sum+total, max(largest, n), max(longest, millis), max(peak, megabytes)
				}
				if results < million {
					return fmt.Errorf("%d results have committed", results)
				}
				return nil
			})
			p.stop()
			t.Logf("the largest commit had %d results, the longest transaction took %d ms, and memory peaked at %d MB", largest, longest, peak)
			if results != million || sum != million*(million-1)/2 {
				t.Errorf("%d results add up to %d: want each key once", results, sum)
			}
			if largest > million/3 || peak > 768 {
				t.Error("want commits of under a third of the keys, and under 768 MB")
			}
			var stable int64
			eventually(t, func() error {
				if stable = c.extents(out)[0].stable; stable < million {
					return fmt.Errorf("the output has %d offsets that can be read", stable)
				}
				return nil
			})
			if stable > million+1000 {
				t.Errorf("the output has %d offsets: want the results and a few markers, with no aborted transaction", stable)
			}
		})
	}
}
