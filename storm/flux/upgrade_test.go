package flux_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/storm/flux"
)

func TestAnAggregateIsRenamedAndThenChanged(t *testing.T) {
	version := func(id, more, function string) *topo.Topology {
		write(t, "t.yaml", fmt.Sprintf(`
spouts: [{id: in, className: freshet.KafkaSpout, properties: {topics: [in]}}]
bolts: [{id: %s, %s className: freshet.Aggregate, properties: {fields: {n: %s(x)}}}, %s]
streams: [{from: in, to: %[1]s, grouping: %[5]s}, {from: %[1]s, to: out}]`, id, more, function, out, byK))
		return must(flux.NewLoader().Open("t.yaml"))
	}
	sim := topotest.New(t, version("sum", "", "sum"), topotest.Tasks(2))
	gives := func(want string) {
		t.Helper()
		sim.Produce(topo.Record{Topic: "in", Value: []byte(`{"k":"a","x":5}`)})
		sim.Drain()
		if all := sim.Records("out"); string(all[len(all)-1].Value) != want {
			t.Errorf("the latest row is %s, want %s", all[len(all)-1].Value, want)
		}
	}
	gives(`{"k":"a","n":5}`)
	if err := fmt.Sprint(sim.Deploy(version("total", "", "sum"))); !strings.Contains(err, "formerly: sum") {
		t.Errorf("a new id gave: %s", err)
	}
	must(0, sim.Deploy(version("total", "formerly: sum,", "sum")))
	gives(`{"k":"a","n":10}`)
	if err := fmt.Sprint(sim.Deploy(version("total", "formerly: sum,", "count"))); !strings.HasSuffix(err, "give-up t total") {
		t.Errorf("another function gave: %s", err)
	}
	sim.GiveUp("total")
	must(0, sim.Deploy(version("total", "formerly: sum,", "count")))
	gives(`{"k":"a","n":1}`)
}
