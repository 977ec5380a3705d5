package flow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// joining joins two topics of text, and makes the left one's tuples of type L.
func joining[L any](name string, left func(string) L) func(*topo.Builder) {
	return func(b *topo.Builder) {
		lines := func(topic string) topo.Source[string] { return kafka.Read(b, topic, kafka.Topic(topic), format.Text()) }
		l := flow.KeyBy(flow.Map(lines("left"), left), func(L) int { return 1 })
		r := flow.KeyBy(lines("right"), func(string) int { return 1 })
		writeLines(flow.IntervalJoin(l, r, name, -time.Hour, time.Hour, flow.Inner, func(l *L, r *string) string { return fmt.Sprint(*l, " ", *r) }), "out")
		if name != "join" {
			b.Renamed("join", name)
		}
	}
}

func TestAJoinsInputGainsAField(t *testing.T) {
	type before struct{ Name string }
	type after struct {
		Extra int
		Name  string
	}
	type misfit struct{ Name int }
	sim := start(t, joining("join", func(s string) before { return before{s} }))
	produce := func(topic, text string) {
		sim.Produce(topo.Record{Topic: topic, Value: []byte(text), Time: topotest.Start})
	}
	produce("left", "stored")
	sim.Drain()
	produce("left", "unread")
	sim.Step()
	sim.Commit()
	err := fmt.Sprint(sim.Deploy(define(joining("join", func(string) misfit { return misfit{} }))))
	if !strings.Contains(err, "edge left.join cannot read") || !strings.Contains(err, "of join cannot read its stored values") {
		t.Errorf("an incompatible type gave: %s", err)
	}
	if err := sim.Deploy(define(joining("pair", func(s string) after { return after{1, s} }))); err != nil {
		t.Fatal(err)
	}
	produce("left", "new")
	sim.Drain()
	produce("right", "r")
	sim.Drain()
	expect(t, sim, "out", "{0 stored} r", "{0 unread} r", "{1 new} r")
}
