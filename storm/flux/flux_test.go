package flux_test

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/storm/flux"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// write puts pairs of name and text into a new working directory.
func write(t testing.TB, files ...string) {
	t.Chdir(t.TempDir())
	for pair := range slices.Chunk(files, 2) {
		must(0, os.MkdirAll(filepath.Dir(pair[0]), 0o700))
		must(0, os.WriteFile(pair[0], []byte(pair[1]), 0o600))
	}
}

// run takes t.yaml through faults to its end, and checks the rows of the topic "out", in any order.
func run(t *testing.T, l *flux.Loader, want ...string) *topotest.Sim {
	t.Helper()
	sim := start(t, l)
	sim.Shake(rand.New(rand.NewPCG(1, 2)), 40)
	sim.Drain()
	check(t, sim, want...)
	return sim
}

func start(t *testing.T, l *flux.Loader) *topotest.Sim {
	t.Helper()
	topology, err := l.Open("t.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return topotest.New(t, topology, topotest.Tasks(2))
}

func check(t *testing.T, sim *topotest.Sim, want ...string) {
	t.Helper()
	var got []string
	for _, r := range sim.Records("out") {
		got = append(got, strings.ReplaceAll(string(r.Value), `"`, ""))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got\n%s\nwant\n%s\ndead letters: %s", strings.Join(got, "\n"), strings.Join(want, "\n"), sim.DeadLetters())
	}
}

const out = "{id: out, className: freshet.KafkaSink, properties: {topic: out}}"

const orders = `{id: in, className: freshet.Generator, properties: {eventTime: at, fields: [at, k, x], rows: [
  ["2026-01-01T00:00:01Z", a, 0.1], ["2026-01-01T00:00:02Z", a, 0.2], ["2026-01-01T00:00:03Z", b, 7], ["2026-01-01T00:01:00Z", a, null]]}}`

const byK = "{type: FIELDS, args: [k]}"

func TestStockBolts(t *testing.T) {
	for name, c := range map[string]struct {
		class, properties, grouping, stream string
		want                                []string
		dead                                int
	}{
		"map":      {"Map", `fields: {k: upper(k), y: x * 3}`, "", "", []string{"{k:A,y:0.3}", "{k:A,y:0.6}", "{k:B,y:21}"}, 1},
		"keep":     {"Map", `keep: yes, fields: {at: 0, date: 'x ?? -1'}`, "SHUFFLE", "", []string{"{at:0,k:a,x:0.1,date:0.1}", "{at:0,k:a,x:0.2,date:0.2}", "{at:0,k:b,x:7,date:7}", "{at:0,k:a,x:null,date:-1}"}, 0},
		"filter":   {"Filter", `where: x != nil && x + 0.1 == 0.3`, "", "", []string{"{at:2026-01-01T00:00:02Z,k:a,x:0.2}"}, 0},
		"flatmap":  {"FlatMap", `each: 'k == "b" ? 1..x - 5 : []', as: i`, "", "", []string{"{i:1}", "{i:2}"}, 0},
		"split":    {"Split", `streams: {empty: x == nil, a: k == "a"}`, "", "default", []string{"{at:2026-01-01T00:00:03Z,k:b,x:7}"}, 0},
		"named":    {"Split", `streams: {empty: x == nil, a: k == "a"}`, "", "empty", []string{"{at:2026-01-01T00:01:00Z,k:a,x:null}"}, 0},
		"distinct": {"Distinct", ``, byK, "", []string{"{at:2026-01-01T00:00:01Z,k:a,x:0.1}", "{at:2026-01-01T00:00:03Z,k:b,x:7}"}, 0},
		"running":  {"Aggregate", `fields: {n: count(), s: sum(x)}`, byK, "", []string{"{k:a,n:1,s:0.1}", "{k:a,n:2,s:0.3}", "{k:a,n:3,s:0.3}", "{k:b,n:1,s:7}"}, 0},
		"counted":  {"Aggregate", `window: {count: 4}, fields: {n: count(x), lo: min(x), hi: max(x), z: max(k)}`, "GLOBAL", "", []string{"{n:3,lo:0.1,hi:7,z:b}"}, 0},
		"no sum":   {"Aggregate", `fields: {s: sum(k)}`, "GLOBAL", "", nil, 4},
		"windows": {"Aggregate", `window: 1m, fields: {mean: avg(x), hi: max(x)}`, byK, "", []string{
			"{window_start:2026-01-01T00:00:00Z,window_end:2026-01-01T00:01:00Z,k:a,mean:0.15,hi:0.2}",
			"{window_start:2026-01-01T00:00:00Z,window_end:2026-01-01T00:01:00Z,k:b,mean:7.0,hi:7}",
			"{window_start:2026-01-01T00:01:00Z,window_end:2026-01-01T00:02:00Z,k:a,mean:null,hi:null}"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			write(t, "t.yaml", "spouts: ["+orders+"]\nbolts: ["+out+", {id: map-1, className: freshet."+c.class+", properties: {"+c.properties+"}}]\n"+
				"streams: [{from: in, to: map-1, grouping: "+c.grouping+"}, {from: map-1, to: out, grouping: {streamId: "+c.stream+"}}]")
			if letters := run(t, flux.NewLoader(), c.want...).DeadLetters(); len(letters) != c.dead {
				t.Errorf("dead letters: %s, want %d", letters, c.dead)
			}
		})
	}
}

func TestJoins(t *testing.T) {
	a1, a2, a3 := "{k:a,x:0.1,names_x:Ann}", "{k:a,x:0.2,names_x:Ann}", "{k:a,x:null,names_x:Ann}"
	for properties, want := range map[string][]string{
		"window: 1m":                      {a1, a2},
		"window: 1h, kind: outer":         {a1, a2, a3, "{k:b,x:7,names_x:null}", "{k:c,x:null,names_x:Cy}"},
		"interval: [-1s, 0s]":             {a1},
		"table: latest, kind: left":       {a1, a2, a3, "{k:b,x:7,names_x:null}"},
		"table: versioned, kind: 'inner'": {a1, a2, a3},
	} {
		t.Run(properties, func(t *testing.T) {
			write(t, "t.yaml", `
spouts:
  - `+strings.ReplaceAll(orders, "\n", "")+`
  - {id: names, className: freshet.Generator, properties: {eventTime: t, fields: [t, id, x], rows: [["2026-01-01T00:00:00Z", a, Ann], ["2026-01-01T00:00:00Z", c, Cy]]}}
bolts:
  - {id: join, className: freshet.Join, properties: {left: in, `+properties+`}}
  - {id: pick, className: freshet.Map, properties: {fields: {k: k, x: x, names_x: names_x}}}
  - `+out+`
streams:
  - {from: names, to: join, grouping: {type: FIELDS, args: [id]}}
  - {from: in, to: join, grouping: `+byK+`}
  - {from: join, to: pick}
  - {from: pick, to: out}`)
			run(t, flux.NewLoader(), want...)
		})
	}
}

func TestCycle(t *testing.T) {
	write(t, "t.yaml", `
spouts: [{id: in, className: freshet.Generator, properties: {count: 3}}]
bolts:
  - `+out+`
  - {id: test, className: freshet.Split, properties: {streams: {again: n < 10}}}
  - {id: grow, className: freshet.Map, properties: {fields: {n: n + 4}}}
streams: [{from: grow, to: test}, {from: test, to: grow, grouping: {streamId: again}}, {from: in, to: test}, {from: test, to: out}]`)
	if !run(t, flux.NewLoader(), "{n:12}", "{n:13}", "{n:10}").Ended() {
		t.Error("the loop has not ended")
	}
}

func TestARowThatOneBoltRefusesStillReachesTheOthers(t *testing.T) {
	write(t, "t.yaml", `
spouts: [{id: in, className: freshet.Generator, properties: {count: 2}}]
bolts: [`+out+`, {id: invert, className: freshet.Map, properties: {fields: {r: 1 / n}}}]
streams: [{from: in, to: invert}, {from: in, to: out}]`)
	if letters := run(t, flux.NewLoader(), "{n:0}", "{n:1}").DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Cause, "invert: r: division by zero") {
		t.Errorf("dead letters: %s", letters)
	}
}

func TestRowsOfUnknownFieldsAndLateOnes(t *testing.T) {
	write(t, "t.yaml", `
spouts: [{id: in, className: freshet.KafkaSpout, properties: {topics: [in], key: k}}]
bolts: [`+out+`, {id: sum, className: freshet.Aggregate, properties: {window: 1m, fields: {s: sum(x)}}}]
streams: [{from: in, to: sum, grouping: `+byK+`}, {from: sum, to: out, grouping: {streamId: late}}]`)
	sim := topotest.New(t, must(flux.NewLoader().Open("t.yaml")), topotest.Topic("in", 1))
	for i, value := range []string{`{"x":1}`, `{"y":2}`, `{"x":3}`} {
		sim.Produce(topo.Record{Topic: "in", Key: []byte("a"), Value: []byte(value), Time: topotest.Start.Add(time.Duration(-i) * time.Hour)})
		sim.Advance(time.Second)
	}
	late, dead := sim.Records("out"), sim.DeadLetters()
	if len(late) != 1 || string(late[0].Value) != `{"x":3,"k":"a"}` || len(dead) != 1 || !strings.Contains(dead[0].Cause, `no field "x"`) {
		t.Errorf("late: %v\ndead: %s", late, dead)
	}
}

type tagger struct{ Prefix, Suffix string }

var ownClasses = []flux.Class{
	flux.Component("com.example.Word", func(s *struct{ Text string }) (string, error) { return s.Text, nil }),
	flux.Component("com.example.Last", func(*struct{}) (flux.Chooser, error) {
		return func(_ flux.Row, tasks int, dst []int) []int { return append(dst, tasks-1) }, nil
	}),
	flux.Bolt("com.example.Tag", func(v *flux.Vertex, s *tagger) {
		flux.AddBolt(v, func(t *topo.Task) (topo.BoltFunc[flux.Row, flux.Row], error) {
			return func(_ context.Context, _ flux.Row, out topo.Out[flux.Row]) error {
				out.Emit(flux.Row{Names: []string{"tag", "task"}, Values: []any{s.Prefix + s.Suffix, t.Index()}})
				return nil
			}, nil
		}, "tag", "task")
	}),
}

func TestFluxWithIncludesVariablesAndOwnClasses(t *testing.T) {
	for grouping, want := range map[string][]string{
		"type: CUSTOM, customClass: {className: com.example.Last}": {"{tag:a #b: c!,task:2}"},
		"type: GLOBAL": {"{tag:a #b: c!,task:0}"},
		"type: ALL":    {"{tag:a #b: c!,task:0}", "{tag:a #b: c!,task:1}", "{tag:a #b: c!,task:2}"},
	} {
		write(t, "t.yaml", "\ufeff"+strings.ReplaceAll(`
name: "own" # ${unset}
config: {topology.workers: 2, topology.max.task.parallelism: 3}
includes: [{file: parts/a.yaml}, {resource: true, file: /b.yaml, override: true}]
spouts: [{id: in, className: freshet.Generator, properties: [{name: count, value: ${counts[1]}}]}]
bolts:
  - id: tag
    className: com.example.Tag
    constructorArgs: [{ref: word}]
    configMethods: [{name: withSuffix, args: [${ENV-FLUX_SUFFIX}]}]
    <<: {parallelism: 2, numTasks: 5, cpuLoad: 50}
  - {id: unused, className: com.example.Tag}
streams: [{name: first, from: in, to: tag, grouping: {`+grouping+`}}]`, "\n", "\r\n"),
			"parts/a.yaml", "config: {topology.workers: 3}\nspouts: [{id: in, className: Lost}]\ncomponents: [{id: word, className: Lost}]\nbolts: ["+out+"]\nstreams: [{from: tag, to: out}]",
			"resources/b.yaml", "components: [{id: word, className: com.example.Word, constructorArgs: [${word}]}]",
			"p.properties", "\ufeff# values\r\nword = a #b: c \r\ncounts: [9, 1]")
		t.Setenv("FLUX_SUFFIX", `"!"`)
		var log bytes.Buffer
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		l := flux.NewLoader(ownClasses...)
		l.Filter, l.EnvFilter = "p.properties", true
		run(t, l, want...)
		if ignored := `"bolt unused (no stream leads to it), cpuLoad, topology.workers"`; strings.Count(log.String(), ignored) != 1 {
			t.Errorf("the log does not list %s once:\n%s", ignored, &log)
		}
	}
}
