package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/internal/porttest"
)

func TestUnreachableBrokerGivesOneMessage(t *testing.T) {
	t.Parallel()
	address := porttest.Free().String()
	p := spawn(t, "run", "wordcount", "--brokers", address, "--data-dir", t.TempDir())
	if p.fails("cannot reach Kafka at " + address); strings.Count(p.stderr(), "\n") != 1 || p.stdout() != "" {
		t.Errorf("want one line on stderr and none on stdout, which has %q", p.stdout())
	}
}

func TestRequiringBrokersRulesOutTheEmbeddedOne(t *testing.T) {
	t.Parallel()
	spawn(t, "run", "wordcount", "--require-brokers").fails("no brokers are given", "FRESHET_BROKERS")
}

// stuck is a spout whose tasks emit once each time they start, and then block for ever, deaf to their context.
var stuck = register(topo.Define("stuck", "", func(b *topo.Builder) {
	starts := topo.AddSpout(b, "spout", func(t *topo.Task) (topo.SpoutFunc[string], error) {
		starts, emitted := topo.TaskValue[int64](t, "starts"), false
		return func(_ context.Context, out topo.Out[string]) error {
			if emitted {
				select {}
			}
			*starts.Edit()++
			out.Emit(fmt.Sprintf("task %d, start %d", t.Index(), starts.Get()))
			emitted = true
			return nil
		}, nil
	})
	kafka.Write(starts.Tasks(2).Executors(1), topo.Setting(b, "out", ""), format.Text())
}))

func TestBlockedSpoutHoldsUpNoCommitRebalanceOrShutdown(t *testing.T) {
	c := newCluster(t)
	out := c.topic("out", 1)
	first := c.run(stuck, "--set=out="+out)
	c.await(out, 2)
	second := c.run(stuck, "--set=out="+out)
	c.awaitShared(stuck, "spout", 2, first, second)
	c.await(out, 3)
	first.stop()
	got := texts(c.await(out, 4))
	second.stop()
	if slices.Sort(got); !slices.Equal(got, []string{"task 0, start 1", "task 0, start 2", "task 1, start 1", "task 1, start 2"}) {
		t.Errorf("each task was to start twice: %q", got)
	}
	// The engine warns whenever it gives up waiting for user code.
	if log := first.stderr() + second.stderr(); strings.Contains(log, "not return") {
		t.Error("a runner had to give up on the spout")
	}
}
