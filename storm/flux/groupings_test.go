package flux_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/partition"
	"github.com/freshet-stream/freshet/storm/flux"
)

func TestEachGrouping(t *testing.T) {
	const tasks, rows = 4, 12
	classes := append(slices.Clone(ownClasses),
		flux.Bolt("com.example.ToSecond", func(v *flux.Vertex, _ *struct{}) {
			flux.AddBolt(v, topo.Func(func(_ context.Context, r flux.Row, out topo.Out[flux.Row]) error {
				out.EmitDirect(1, r)
				return nil
			}), "k")
		}))
	counts := func(want ...int) func([]int) bool { return func(got []int) bool { return slices.Equal(got, want) } }
	even, home := counts(3, 3, 3, 3), partition.Of([]byte("a"), tasks)
	halved := func(got []int) bool { return counts(0, 0, rows/2, rows/2)(slices.Sorted(slices.Values(got))) }
	for grouping, right := range map[string]func(byTask []int) bool{
		"SHUFFLE": even, "NONE": even,
		"LOCAL_OR_SHUFFLE":       func(got []int) bool { return got[0]+got[1]+got[2]+got[3] == rows }, // those that are running by then
		"ALL":                    counts(rows, rows, rows, rows),
		"GLOBAL":                 counts(rows, 0, 0, 0),
		"DIRECT":                 counts(0, rows, 0, 0),
		"FIELDS, args: [k]":      func(got []int) bool { return got[home] == rows },
		"PARTIAL_KEY, args: [k]": halved,
		"CUSTOM, customClass: {className: com.example.Last}":                                                            counts(0, 0, 0, rows),
		"CUSTOM, customClass: {className: org.apache.storm.grouping.PartialKeyGrouping, constructorArgs: [{ref: key}]}": halved,
	} {
		t.Run(strings.SplitN(grouping, ",", 2)[0], func(t *testing.T) {
			sender := "className: freshet.Filter, properties: {where: 'true'}"
			if grouping == "DIRECT" {
				sender = "className: com.example.ToSecond"
			}
			write(t, "t.yaml", `
components: [{id: key, className: org.apache.storm.tuple.Fields, constructorArgs: [[k]]}]
spouts: [{id: in, className: freshet.Generator, properties: {fields: [k], rows: [[a]], count: 12}}]
bolts: [`+out+`, {id: send, `+sender+`}, {id: tag, className: com.example.Tag, numTasks: 4}]
streams: [{from: in, to: send}, {from: send, to: tag, grouping: {type: `+grouping+`}}, {from: tag, to: out}]`)
			sim, byTask := start(t, flux.NewLoader(classes...)), make([]int, tasks)
			sim.Drain()
			for _, r := range sim.Records("out") {
				byTask[r.Value[len(r.Value)-2]-'0']++
			}
			if !right(byTask) {
				t.Errorf("the tasks got %v rows; dead letters: %s", byTask, sim.DeadLetters())
			}
		})
	}
}
