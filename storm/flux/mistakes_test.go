package flux_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux"
)

func says(t *testing.T, err error, want ...string) {
	t.Helper()
	lines := strings.Split(fmt.Sprint(err), "\n")
	for i := range max(len(lines), len(want)) {
		if i >= len(lines) || i >= len(want) || !strings.Contains(lines[i], want[i]) {
			t.Fatalf("got\n%v\nwant\n%s", err, strings.Join(want, "\n"))
		}
	}
}

const mistaken = `name: wrong
spouts:
  - id: in
    className: freshet.FileSpout
    paralelism: 2
    properties: {path: x.csv, format: {type: csv, columns: {store: string, price: float}}}
bolts:
  - {id: a, className: freshet.Filter, properties: {where: prise > 1}}
  - {id: b, className: freshet.Map, properties: {fields: {y: store * 2}}}
  - {id: c, className: freshet.Agregate}
  - {id: d, className: org.apache.storm.kafka.bolt.KafkaBolt}
  - {id: e, className: freshet.ConsoleSink, properties: {format: {ref: jsn}}, numTasks: ${n}}
components: [{id: json, className: freshet.Format, constructorArgs: [json]}]
streams:
  - {from: in, to: a, grouping: {type: FIELDS, args: [stor]}}
  - {from: in, to: b, grouping: {type: SHUFLE}}
  - {from: inn, to: c}
  - {from: a, to: e, grouping: {streamId: defalt}}
`

func TestAllMistakesComeTogether(t *testing.T) {
	write(t, "t.yaml", mistaken)
	_, err := flux.NewLoader().Open("t.yaml")
	says(t, err,
		`t.yaml:5:5: there is no key "paralelism" here; did you mean "parallelism"?`,
		`t.yaml:8:60: a: there is no field "prise"; did you mean "price"?`,
		`t.yaml:9:62: b: invalid operation: * (mismatched types string and int)`,
		`t.yaml:10:24: there is no class freshet.Agregate; did you mean freshet.Aggregate?`,
		`t.yaml:11:24: org.apache.storm.kafka.bolt.KafkaBolt is a Java class, which cannot run here: use freshet.KafkaSink`,
		`t.yaml:12:72: there is no component "jsn"; did you mean "json"?`,
		`t.yaml:12:89: ${n}: it has no value`,
		`t.yaml:15:55: a: there is no field "stor"; did you mean "store"?`,
		`t.yaml:16:40: "SHUFLE" is not one of the choices; did you mean "SHUFFLE"?`,
		`t.yaml:17:12: there is no spout or bolt "inn"; did you mean "in"?`,
		`t.yaml:18:43: a has no stream "defalt"; did you mean "default"?`)
}

const counter = "spouts: [{id: in, className: freshet.Generator}]\n"

func TestFilesThatAreRefused(t *testing.T) {
	aliases := "config:\n  a0: &a0 [x, x]\n"
	for i := range 25 {
		aliases += fmt.Sprintf("  a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for want, text := range map[string]string{
		"t.yaml:1:1: the file is empty":                               "# nothing\n",
		"t.yaml:2:1: this is not valid YAML":                          "spouts:\n\t- id: a\n",
		`t.yaml:3:1: "name" is already a key, on line 2`:              counter + "name: a\nname: b",
		"line 1 has a no-break space":                                 "name:\u00a0a\n" + counter,
		"a second YAML document":                                      counter + "---\nname: b",
		"line 2 is not UTF-8":                                         counter + "# caf\xe9",
		"a file may have 512 KiB":                                     strings.Repeat("#", 600<<10),
		"nested 64 deep":                                              "config: " + strings.Repeat("[", 100) + strings.Repeat("]", 100),
		"may have 200000 values":                                      aliases,
		"u.yaml:1:19: the includes form a cycle":                      counter + "includes: [{file: u.yaml}]",
		"only with --env-filter":                                      counter + "name: ${ENV-HOME}",
		`t.yaml:2:7: topology name "a b"`:                             counter + "name: a b",
		"a topologySource is Java code":                               "topologySource: {className: com.example.Top}",
		`component "f" refers to itself`:                              counter + "components: [{id: f, className: freshet.Format, constructorArgs: [{ref: f}]}]",
		"t.yaml:1:15: in: it has 9999 tasks, and needs 1 to 4096":     "spouts: [{id: in, className: freshet.Generator, numTasks: 9999}]",
		"t.yaml:3:11: d: it keeps state by key, so this stream needs": counter + "bolts: [{id: d, className: freshet.Distinct}]\nstreams: [{from: in, to: d}]",
	} {
		t.Run(want, func(t *testing.T) {
			write(t, "t.yaml", text, "u.yaml", "includes: [{file: t.yaml}]")
			_, err := flux.NewLoader().Open("t.yaml")
			says(t, err, want)
		})
	}
}

// submitted loads a document as it would come from someone who writes to the topic without the runner's submit.
func submitted(l *flux.Loader, text string) (*topo.Topology, error) {
	document := must(json.Marshal(map[string]any{"file": "t.yaml", "files": map[string]string{"t.yaml": text}}))
	return l.Load(runner.Document{Text: document, Submitted: true, Expand: func(string) (string, error) { return "hush", nil }})
}

func TestASubmittedTopologyDoesOnlyWhatIsAllowed(t *testing.T) {
	write(t, "data/a.csv", "x\n", "other/a.csv", "x\n", "u.yaml", counter)
	t.Setenv("FLUX_NAME", "t")
	spout := func(class, properties string) string {
		return "spouts: [{id: in, className: " + class + ", properties: {" + properties + "}}]"
	}
	sink := func(class, properties string) string {
		return counter + "bolts: [{id: out, className: freshet." + class + ", properties: {" + properties + "}}]\nstreams: [{from: in, to: out}]"
	}
	const shell, database = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout", "table: t, url: 'postgres://u:p@127.0.0.1:1/db"
	open := flux.NewLoader()
	open.Allow = flux.Permissions{Commands: []string{"python3 a.py", `["a b"]`}, Read: []string{"data"}, Write: []string{"results"},
		Connect: []string{"127.0.0.1:1"}, Listen: []string{"127.0.0.1:2"}}
	for text, flag := range map[string]string{
		spout(shell, "command: [python3, a.py]"):                                                                   "command",
		spout(shell, "command: [a b]"):                                                                             "command",
		spout("freshet.FileSpout", "path: data/*.csv, format: csv"):                                                "read",
		spout("freshet.SocketSpout", "address: '127.0.0.1:1', format: text"):                                       "connect",
		spout("freshet.SocketSpout", "address: '127.0.0.1:2', format: text, mode: listen"):                         "listen",
		spout("freshet.HttpSpout", "address: '127.0.0.1:2', token: '{secret:t}'"):                                  "listen",
		sink("FileSink", "path: results/new, format: csv"):                                                         "write",
		sink("SocketSink", "address: '127.0.0.1:1', format: json"):                                                 "connect",
		sink("HttpSink", "url: 'http://127.0.0.1:1/x'"):                                                            "connect",
		sink("PostgresSink", database+"'"):                                                                         "connect",
		sink("PostgresLookup", "url: 'postgres://u:p@127.0.0.1:1/db', sql: q, key: n, columns: [c]"):               "connect",
		spout("freshet.KafkaSpout", "topics: [t], format: {type: avro, registry: {urls: ['http://127.0.0.1:1']}}"): "connect",
	} {
		_, err := submitted(flux.NewLoader(), text)
		says(t, err, "--allow-"+flag)
		if _, err := submitted(open, text); err != nil {
			t.Errorf("%s\nis refused: %v", text, err)
		}
	}
	for text, want := range map[string]string{
		spout(shell, "command: [python3, a.py, more]"):                              "--allow-command",
		spout(shell, "command: [a b]") + "\nconfig: {topology.environment: {A: b}}": "--allow-config",
		spout(shell, "command: [a b], componentConfig: {pystorm.log.path: other}"):  "--allow-config",
		spout("freshet.FileSpout", "path: data/../other/a.csv, format: csv"):        "--allow-read",
		spout("freshet.FileSpout", "path: data2, format: csv"):                      "--allow-read",
		spout("freshet.StdinSpout", "format: text"):                                 "standard input",
		sink("FileSink", "path: data, format: csv"):                                 "--allow-write",
		sink("FileSink", "path: results, format: csv, folders: ../x"):               "no dot",
		sink("HttpSink", "url: 'http://127.0.0.1:2/'"):                              "--allow-connect",
		sink("HttpSink", "url: 'http://127.0.0.1:1/{secret:t}'"):                    "a whole URL",
		sink("PostgresSink", database+"?passfile=other/a.csv'"):                     "no parameter but",
		sink("PostgresSink", "table: t, url: 'postgres://u@127.0.0.1:1/db'"):        "password",
		counter + "includes: [{file: u.yaml}]":                                      "not part of the stored document",
		counter + "name: ${ENV-FLUX_NAME}":                                          "not part of the stored document",
	} {
		_, err := submitted(open, text)
		says(t, err, want)
	}
}

// Whatever the text, loading gives mistakes or a topology that builds.
func FuzzLoad(f *testing.F) {
	f.Add(mistaken)
	f.Add("spouts: [" + orders + "]\nbolts: [" + out + ", {id: a, className: freshet.Aggregate, properties: {window: {size: 1m}, fields: {s: sum(x * 2)}}}]\n" +
		"streams: [{from: in, to: a, grouping: " + byK + "}, {from: a, to: out, grouping: {streamId: late}}]")
	f.Add(counter + "bolts: [&b {id: a, className: freshet.Split, configMethods: [{name: setStreams, args: [s, n > 1]}]}, {<<: *b, id: b}," +
		"{id: j, className: freshet.Join, properties: {table: latest}}]\nstreams: [{from: in, to: a}, {from: a, to: b}, {from: b, to: a}," +
		"{from: a, to: j, grouping: &g {type: FIELDS, args: [n]}}, {from: b, to: j, grouping: *g}]")
	f.Fuzz(func(t *testing.T, text string) {
		if topology, err := submitted(flux.NewLoader(), text); err == nil {
			if _, err := topology.Build(topo.Options{}); err != nil {
				t.Fatal(err)
			}
		}
	})
}
