package multilang_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
)

func TestValuesComeBackFromAChildUnchanged(t *testing.T) {
	spec, _ := puppetSpec(t, "bolt")
	values := []any{nil, true, int64(math.MaxInt64), json.Number("123456789012345678901234567890"), 1.0, 1e300, "é\nend\n😀",
		[]any{[]any{}, map[string]any{"k": []any{0.1, int64(-1), nil}}}, strings.Repeat("long", 100_000)}
	var got []any
	finish(t, simulate(t, func(b *topo.Builder, shell *multilang.Topology) {
		bolt := shell.AddBolt("bolt", spec).Input(feed(b, values...), textField, shuffle)
		topo.AddBolt(b, "out", topo.Func(func(_ context.Context, r tuple.Row, _ topo.Out[topo.None]) error {
			got = append(got, r.Values[0])
			return nil
		}), topo.Shuffle(bolt))
	}))
	if !reflect.DeepEqual(got, values) {
		t.Errorf("got %.300v, want %.300v", got, values)
	}
}

func TestValueThatJSONLacksIsSetAside(t *testing.T) {
	spec, _ := puppetSpec(t, "bolt")
	sim := through(t, spec, "a", math.NaN(), "b")
	equal(t, "output", finish(t, sim), "a", "b")
	oneDeadLetter(t, sim, "", "NaN is not a finite number")
}

// addWitness adds a bolt that records its name, its index and each tuple's text.
func addWitness(b *topo.Builder, name string, tasks int, in topo.Grouping[tuple.Row]) {
	record(topo.AddBolt(b, name, func(t *topo.Task) (topo.BoltFunc[tuple.Row, tuple.Row], error) {
		return func(_ context.Context, r tuple.Row, out topo.Out[tuple.Row]) error {
			out.Emit(tuple.Row{Values: []any{name, t.Index(), r.Values[0]}})
			return nil
		}, nil
	}, in).Tasks(tasks))
}

// wide has these task ids: all 1 and 2, bolt 3, in 4, keyed 5 to 7, left 8 and 9, right 10 and 11.
func wide(t *testing.T, values ...any) []string {
	spec, _ := puppetSpec(t, "bolt")
	spec.Streams["side"], spec.Streams["aimed"], spec.Conf = textField, textField, object{"own": 1.0, "both": "own"}
	return sorted(finish(t, simulate(t, func(b *topo.Builder, _ *multilang.Topology) {
		shell := multilang.New(b, object{"both": "shared", "shared": 2})
		bolt := shell.AddBolt("bolt", spec).Input(feed(b, values...), textField, tuple.Grouping{Type: tuple.Global})
		side, _ := bolt.Output("side")
		aimed, _ := bolt.Output("aimed")
		addWitness(b, "keyed", 3, shell.Edge(side, textField, "keyed", tuple.Grouping{Type: tuple.Fields, Fields: textField}))
		addWitness(b, "all", 2, topo.All(side))
		addWitness(b, "left", 2, topo.Direct(aimed))
		addWitness(b, "right", 2, topo.Direct(aimed))
		record(bolt)
	})))
}

func TestHandshakeDescribesTheTopology(t *testing.T) {
	var got, want object
	text := wide(t, "handshake")[0]
	contains(t, text, `"own":1.0`)
	must(0, json.Unmarshal([]byte(text), &got))
	must(0, json.Unmarshal([]byte(`{"conf": {"topology.name": "test", "own": 1, "both": "own", "shared": 2}, "context": {
		"taskid": 3, "componentid": "bolt",
		"task->component": {"1": "all", "2": "all", "3": "bolt", "4": "in", "5": "keyed", "6": "keyed", "7": "keyed",
			"8": "left", "9": "left", "10": "right", "11": "right"},
		"streams": ["aimed", "default", "side"],
		"stream->outputfields": {"aimed": ["text"], "default": ["text"], "side": ["text"]},
		"stream->target->grouping": {"aimed": {"left": {"type": "DIRECT"}, "right": {"type": "DIRECT"}},
			"side": {"all": {"type": "ALL"}, "keyed": {"type": "FIELDS", "fields": ["text"]}}},
		"source->stream->grouping": {"in": {"default": {"type": "FIELDS", "fields": []}}},
		"source->stream->fields": {"in": {"default": ["text"]}}}}`), &want))
	if delete(got, "pidDir"); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestTupleNamesItsSender(t *testing.T) {
	equal(t, "output", wide(t, "origin"), `["in","default",4]`)
}

func TestChildHearsTheTasksThatItsTupleReaches(t *testing.T) {
	got := wide(t, "trace")
	var keyed int
	must(fmt.Sscanf(got[len(got)-1], "keyed %d", &keyed))
	equal(t, "output", got, fmt.Sprintf("[%d,1,2]", 5+keyed), "all 0 trace", "all 1 trace", fmt.Sprintf("keyed %d trace", keyed))
}

func TestDirectEmitReachesOneTask(t *testing.T) {
	equal(t, "output", wide(t, "direct 9", "direct 10"), "direct 10", "direct 9", "left 1 direct 9", "right 0 direct 10")
}

func TestFailIsRetriedAndThenDeadLettered(t *testing.T) {
	spec, j := puppetSpec(t, "bolt")
	sim := through(t, spec, "a", "failonce", "fail always", "b")
	equal(t, "output", sorted(finish(t, sim)), "a", "b", "failonce")
	equal(t, "attempts", j.lines("fail always"), "fail always", "fail always", "fail always")
	oneDeadLetter(t, sim, `"tuple":["fail always"]`, "attempt 3 of 3", "not today")
	if n := sim.StateEntries(); n != 1 {
		t.Errorf("%d entries are left in state, want just the spout's", n)
	}
}

func TestTupleThatIsNeverAckedTimesOut(t *testing.T) {
	spec, j := puppetSpec(t, "bolt")
	spec.AckTimeout, spec.Attempts = 10*time.Millisecond, 2
	sim := through(t, spec, "ignore", "a")
	equal(t, "output", finish(t, sim), "a")
	equal(t, "attempts", j.lines("ignore"), "ignore", "ignore")
	oneDeadLetter(t, sim, "ignore", "did not ack it within 10ms")
}

func TestBoltNeedNotAckWithNoAckers(t *testing.T) {
	spec, j := puppetSpec(t, "bolt")
	spec.Conf = object{"topology.acker.executors": 0}
	sim := through(t, spec, "ignore", "a")
	equal(t, "output", finish(t, sim), "a")
	equal(t, "attempts", j.lines("ignore"), "ignore")
	if letters := sim.DeadLetters(); len(letters) > 0 {
		t.Errorf("dead letters: %s", letters)
	}
}

func TestTuplesKeptUntilATickAreBoundedSurviveACrashAndAreNotLate(t *testing.T) {
	spec, j := puppetSpec(t, "bolt")
	spec.Conf, spec.MaxPending = object{"topology.tick.tuple.freq.secs": 1}, 4
	values, _ := numbered("keep ", 10)
	sim := simulate(t, func(b *topo.Builder, shell *multilang.Topology) {
		bolt := shell.AddBolt("bolt", spec).Input(feed(b, values...), textField, shuffle)
		record(topo.AddBolt(b, "out", func(t *topo.Task) (topo.BoltFunc[tuple.Row, tuple.Row], error) {
			return func(_ context.Context, r tuple.Row, out topo.Out[tuple.Row]) error {
				out.Emit(tuple.Row{Values: []any{r.Values[0], t.EventTime().Unix(), t.Late(0)}})
				return nil
			}, nil
		}, topo.Shuffle(bolt)).UsesTime())
	})
	drainUntil(t, sim, "four tuples", func() bool { return len(j.lines("keep")) >= 4 })
	sim.Crash()
	drainUntil(t, sim, "them again", func() bool { return len(j.lines("keep")) >= 8 })
	equal(t, "deliveries", j.lines("keep"), slices.Repeat([]string{"keep 0", "keep 1", "keep 2", "keep 3"}, 2)...)
	drainUntil(t, sim, "the end", func() bool { sim.Advance(time.Second); return sim.Ended() })
	var want []string
	for i := range values {
		want = append(want, fmt.Sprintf("keep %d %d false", i, i+1))
	}
	equal(t, "output", recorded(sim), want...)
}

// The child takes 340 tuples in silence, for twice as long as it may be silent.
func TestBusyChildIsNotTakenForDead(t *testing.T) {
	spec, j := puppetSpec(t, "bolt")
	spec.Timeout = 5 * time.Second
	values, texts := numbered("slow ", 340)
	drainUntil(t, through(t, spec, values...), "all tuples", func() bool { return len(j.lines("slow")) >= len(values) })
	equal(t, "deliveries", j.lines("slow"), texts...)
	if starts := j.lines("start"); len(starts) != 1 {
		t.Errorf("children: %q, want one", starts)
	}
}

func TestOnlyTheChildThatDiesIsRestarted(t *testing.T) {
	spec, j := puppetSpec(t, "bolt")
	values, texts := numbered("", 500)
	values[300], texts[300] = "dieonce", "dieonce"
	sim := simulate(t, func(b *topo.Builder, shell *multilang.Topology) {
		bolt := shell.AddBolt("bolt", spec).Input(feed(b, values...), textField, shuffle)
		bolt.Tasks(2)
		record(bolt)
	})
	equal(t, "output", sorted(finish(t, sim)), sorted(texts)...)
	if starts := j.lines("start"); len(starts) != 3 {
		t.Errorf("children: %q, want three", starts)
	}
}

func TestTupleThatBreaksTheChildIsTheOnlyOneSetAside(t *testing.T) {
	t.Parallel()
	emit := func(rest string) string { return `print {"command":"emit",` + rest + "}\nend\n" }
	for cause, poison := range map[string]string{
		"exit status 3; its standard error ends: last words": "die",
		"has said nothing for 5s":                            "hang",
		`printed "hello", which is not a message`:            "print hello\n",
		"not a JSON object":                                  "print {oops}\nend\n",
		"and the limit is 990000":                            "huge",
		"nested more than 200 deep":                          emit(`"tuple":` + strings.Repeat("[", 202) + strings.Repeat("]", 202)),
		`emits 2 values on stream default`:                   emit(`"tuple":[1,2]`),
		`emits on stream "other"`:                            emit(`"tuple":[1],"stream":"other"`),
		"emits to task 99, which does not subscribe":         emit(`"tuple":[1],"task":99`),
	} {
		t.Run(cause, func(t *testing.T) {
			spec, _ := puppetSpec(t, "bolt")
			spec.Attempts = 1
			values, texts := numbered("", 200)
			if poison == "hang" {
				spec.Timeout, values, texts = 5*time.Second, values[:1], texts[:1]
			}
			sim := through(t, spec, slices.Insert(values, len(values)/2, any(poison))...)
			equal(t, "output", finish(t, sim), texts...)
			oneDeadLetter(t, sim, poison[:3], cause)
		})
	}
}

func TestChildThatCannotStartFailsAJobAndBlamesNoTuple(t *testing.T) {
	t.Parallel()
	for cause, change := range map[string]func(*multilang.Spec){
		"exit status 4; its standard error ends: no such model": func(*multilang.Spec) {},
		`["./absent"] cannot be started`:                        func(s *multilang.Spec) { s.Command = []string{"./absent"} },
		"nowhere":                                               func(s *multilang.Spec) { s.Dir = "nowhere" },
		"has not answered the handshake": func(s *multilang.Spec) {
			s.Env[0], s.Timeout = roleVariable+"=mute", 10*time.Millisecond
		},
	} {
		t.Run(cause, func(t *testing.T) {
			spec, _ := puppetSpec(t, "broken")
			change(&spec)
			sim := through(t, spec, "a", "b")
			eventually(t, "an error", func() bool { sim.Drain(); return sim.Err() != nil })
			contains(t, sim.Err().Error(), cause)
			if letters := sim.DeadLetters(); len(letters) > 0 {
				t.Errorf("dead letters: %s", letters)
			}
		})
	}
}

func TestWhatAChildReportsIsLogged(t *testing.T) {
	spec, _ := puppetSpec(t, "bolt")
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		config := runner.Config{Tasks: 1, Log: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
		stopped <- runner.Run(ctx, config, topo.Define("test", "", func(b *topo.Builder) {
			multilang.New(b, nil).AddBolt("bolt", spec).Input(feed(b, "chat", "keep"), nil, shuffle)
		}))
	}()
	for _, line := range []string{
		`level=WARN msg="the child logs" %s text="a warning"`,
		`level=DEBUG msg="the child reports a metric" %s name=widgets value=7`,
		`level=ERROR msg="the child reports an error" %s text="a mishap"`,
		`level=INFO msg="the child's standard error" %s text="an aside"`,
	} {
		before, after, _ := strings.Cut(line, "%s")
		eventually(t, line, func() bool {
			return slices.ContainsFunc(journal(log.Name()).lines(""), func(l string) bool {
				return strings.Contains(l, before) && strings.HasSuffix(l, "component=bolt task=0"+after)
			})
		})
	}
	cancel()
	must(0, <-stopped)
}

func TestMistakesInASpecComeBackTogether(t *testing.T) {
	_, err := topo.Define("test", "", func(b *topo.Builder) {
		spec := multilang.Spec{Conf: object{"topology.tick.tuple.freq.secs": "often"}, Streams: map[string][]string{"default": {"a", "a"}}}
		multilang.New(b, nil).AddBolt("bolt", spec).Input(feed(b), textField, tuple.Grouping{Type: tuple.Fields, Fields: []string{"txt"}})
	}).Build(topo.Options{})
	contains(t, fmt.Sprint(err), "bolt: ", "no command", `freq.secs is "often"`, `field "a" is there twice`, `groups by "txt"`)
}
