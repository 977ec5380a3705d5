//go:build linux

package main

import (
	"context"
	_ "embed"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux"
)

//go:embed echo.py
var echo []byte

const (
	yamlSize = usual / 4
	yamlEdge = "yaml/shuffle"
	onKey    = "{type: FIELDS, args: [key]}"
)

var yamlFeatures = []feature{
	{yamlEdge, yamlSize, oneEdge, yamlGrouping("{type: SHUFFLE}")},
	{"yaml/fields", yamlSize, oneEdge, yamlGrouping(onKey)},
	{"yaml/partial-key", yamlSize, "topo/partial-key", yamlGrouping("{type: PARTIAL_KEY, args: [key]}")},
	{"yaml/map", yamlSize, yamlEdge, yamlBolt("Map", "keep: true, fields: {gross: price * 1.2}", "")},
	{"yaml/filter", yamlSize, yamlEdge, yamlBolt("Filter", "where: price >= 0 && item != 'coffee'", "")},
	{"yaml/flat-map", yamlSize, yamlEdge, yamlBolt("FlatMap", "each: '[item]', as: word", "")},
	{"yaml/split", yamlSize, yamlEdge, yamlBolt("Split", "streams: {free: price == 0}", "")},
	{"yaml/distinct", yamlSize, "flow/distinct", yamlBolt("Distinct", "ttl: 1h", onKey)},
	{"yaml/running-sum", yamlSize, "flow/count", yamlBolt("Aggregate", "fields: {total: sum(price)}", onKey)},
	{"yaml/tumbling", yamlSize, "window/tumbling", yamlBolt("Aggregate", "window: 10s, fields: {total: sum(price)}", onKey)},
	{"yaml/session", yamlSize, "window/session", yamlBolt("Aggregate", "window: {gap: 10s}, fields: {n: count()}", onKey)},
	{"yaml/join-window", yamlSize, "join/window", yamlJoin("window: 10s")},
	{"yaml/join-table", yamlSize, "join/table", yamlJoin("table: versioned")},
	// The child's own time and memory do not count.
	{"multilang/bolt", yamlSize / 10, yamlEdge, func(j *job) {
		if _, err := exec.LookPath("python3"); err == nil {
			must(0, os.WriteFile("echo.py", echo, 0o600))
			j.yaml(j.n, "", `{id: it, className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt,
				constructorArgs: [[python3, echo.py], [id, key, item, price]]}`, "{from: in, to: it}, {from: it, to: out}")
		}
	}},
}

func yamlGrouping(grouping string) func(*job) {
	return func(j *job) { j.yaml(j.n, "", "", "{from: in, to: out, grouping: "+grouping+"}") }
}

func yamlBolt(class, properties, grouping string) func(*job) {
	return func(j *job) {
		j.yaml(some, "", "{id: it, className: freshet."+class+", properties: {"+properties+"}}",
			"{from: in, to: it, grouping: "+grouping+"}, {from: it, to: out}")
	}
}

func yamlJoin(properties string) func(*job) {
	return func(j *job) {
		j.yaml(some, "{id: right, className: Events, properties: {right: true}}", "{id: it, className: freshet.Join, properties: {"+properties+"}}",
			"{from: in, to: it, grouping: "+onKey+"}, {from: right, to: it, grouping: "+onKey+"}, {from: it, to: out}")
	}
}

// yaml runs a file with the spout "in", the bolt "out" and the given ones. What reaches "out" has crossed an edge.
func (j *job) yaml(want int64, spouts, bolts, streams string) {
	j.want = want
	must(0, os.WriteFile("job.yaml", []byte("spouts: [{id: in, className: Events}, "+spouts+"]\n"+
		"bolts: [{id: out, className: Results, numTasks: 8, parallelism: 1}, "+bolts+"]\nstreams: ["+streams+"]"), 0o600))
	results := flux.Bolt("Results", func(v *flux.Vertex, _ *struct{}) {
		flux.AddBolt(v, topo.Func(func(context.Context, flux.Row, topo.Out[flux.Row]) error {
			j.count(1)
			return nil
		}))
	})
	j.run(must(flux.NewLoader(flux.Spout("Events", j.rows), results).Open("job.yaml")))
}

// rows is a spout of the events, or of the right side of a join.
func (j *job) rows(v *flux.Vertex, s *struct{ Right bool }) {
	names, nth, count := []string{"id", "key", "item", "price"}, eventAt, j.n
	if s.Right {
		nth, count = rightAt, j.rights()
	}
	flux.AddSpout(v, func(t *topo.Task) (topo.SpoutFunc[flux.Row], error) {
		next := topo.TaskValue[int64](t, "next")
		return func(_ context.Context, out topo.Out[flux.Row]) error {
			from, to := next.Get(), min(next.Get()+1024, count)
			for n := from; n < to; n++ {
				e := nth(n)
				out.Emit(flux.Row{Names: names, Values: []any{e.ID, e.Key, e.Item, e.Price}})
			}
			if next.Set(to); to == count {
				return io.EOF
			}
			return nil
		}, nil
	}, names...).EventTime(func(r flux.Row) time.Time { return event{ID: r.Values[0].(int64)}.time() })
}
