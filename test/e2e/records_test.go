package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/registry"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

// letterHeader returns one of a dead letter's own headers.
func letterHeader(letter *kgo.Record, name string) string {
	for _, h := range letter.Headers {
		if h.Key == "freshet."+name {
			return string(h.Value)
		}
	}
	return ""
}

// grower doubles a line at the step that its first word names. Its last step writes the size of what it has kept.
var grower = register(topo.Define("grower", "", func(b *topo.Builder) {
	b.Tasks(1)
	grow := func(step, line string) string {
		if strings.HasPrefix(line, step) {
			return line + line
		}
		return line
	}
	lines := topo.AddSource(b, "read", kafka.Topic(topo.Setting(b, "in", "")), topo.Func(func(_ context.Context, r *topo.Record, out topo.Out[string]) error {
		out.Emit(grow("edge", string(r.Value)))
		return nil
	}))
	kafka.Write(topo.AddBolt(b, "keep", func(t *topo.Task) (topo.BoltFunc[string, string], error) {
		kept := topo.TaskValue[string](t, "kept")
		return func(_ context.Context, line string, out topo.Out[string]) error {
			if *kept.Edit() += grow("state", line); strings.HasPrefix(line, "output") {
				out.Emit(grow("output", line))
			}
			out.Emit(fmt.Sprint(len(kept.Get())))
			return nil
		}, nil
	}, topo.Shuffle(lines)), topo.Setting(b, "out", ""), format.Text())
}))

func TestWhatGrowsPastKafkasLimitIsSetAsideOrSplit(t *testing.T) {
	c := newCluster(t)
	in, out := c.topic("in", 1), c.topic("out", 1)
	const size = 950_000
	var noise strings.Builder // which compression cannot hide
	for noise.Len() < size {
		noise.WriteString(rand.Text())
	}
	line := func(step string) string { return (step + noise.String())[:size] }
	c.produceText(in, line("edge"), line("output"), line("state"))
	p := c.run(grower, "--set=in="+in, "--set=out="+out, "--compression=none")
	c.await(out, 1)
	p.stop()

	c.produceText(in, "x")
	c.run(grower, "--set=in="+in, "--set=out="+out)
	if got, want := texts(c.await(out, 2)), []string{fmt.Sprint(2 * size), fmt.Sprint(2*size + 1)}; !slices.Equal(got, want) {
		t.Errorf("the state had %.20q bytes, want %q", got, want)
	}
	letters := c.read(c.internal(grower, "dead"))
	if len(letters) != 2 {
		t.Fatalf("%d dead letters, want 2", len(letters))
	}
	for i, step := range []string{"edge", "output"} {
		if cause := letterHeader(letters[i], "cause"); !strings.Contains(string(letters[i].Value), line(step)) || !strings.Contains(cause, "bytes") {
			t.Errorf("dead letter %d is %.20q, for %q", i, letters[i].Value, cause)
		}
	}
}

// positives copies the positive numbers of a topic of registry-framed Avro.
var positives = register(topo.Define("positives", "", func(b *topo.Builder) {
	b.Tasks(1)
	framed := registry.Avro[int64](registry.Config{URLs: []string{topo.Setting(b, "registry", "")}})
	numbers := kafka.Read(b, "read", kafka.Topic(topo.Setting(b, "in", "")), framed)
	kafka.Write(topo.AddBolt(b, "filter", topo.Func(func(_ context.Context, n int64, out topo.Out[string]) error {
		if n > 0 {
			out.Emit(fmt.Sprint(n))
		}
		return nil
	}), topo.Chain(numbers)), topo.Setting(b, "out", ""), format.Text())
}))

type positivesJob struct {
	*cluster
	in, out, registry string
	registryDown      atomic.Bool
}

func newPositives(t *testing.T) *positivesJob {
	c := newCluster(t)
	j := &positivesJob{cluster: c, in: c.topic("in", 1), out: c.topic("out", 1)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if j.registryDown.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			_, _ = w.Write([]byte(`{"schema":"\"long\""}`))
		}
	}))
	t.Cleanup(server.Close)
	j.registry = server.URL
	return j
}

func (j *positivesJob) start() *process {
	return j.run(positives, "--set=in="+j.in, "--set=out="+j.out, "--set=registry="+j.registry)
}

// check waits until all input is committed as read, when its output and dead letters must be there too.
func (j *positivesJob) check(output, letters []string) {
	j.t.Helper()
	j.awaitCaughtUp(j.internal(positives, "g1.read"), j.in)
	for topic, want := range map[string][]string{j.out: output, j.internal(positives, "dead"): letters} {
		if got := texts(j.await(topic, len(want))); !slices.Equal(got, want) {
			j.t.Fatalf("topic %s has %q, want %q", topic, got, want)
		}
	}
}

// framedNumber is a number from 0 to 63 under schema 1.
func framedNumber(n byte) string { return string([]byte{0, 0, 0, 0, 1, 2 * n}) }

func TestGarbageIsDeadLetteredOnceAndARegistryOutageIsNot(t *testing.T) {
	j := newPositives(t)
	j.registryDown.Store(true)
	j.produceText(j.in, framedNumber(1), "garbage", framedNumber(2))
	p := j.start()
	p.awaitLog("will be tried again")
	j.registryDown.Store(false)
	j.check([]string{"1", "2"}, []string{"garbage"})

	j.produceText(j.in, "garbage alone")
	j.check([]string{"1", "2"}, []string{"garbage", "garbage alone"})
	p.kill()
	j.produceText(j.in, framedNumber(3))
	j.start()
	j.check([]string{"1", "2", "3"}, []string{"garbage", "garbage alone"})
	letter := j.read(j.internal(positives, "dead"))[0]
	if origin := letterHeader(letter, "origin"); !strings.Contains(origin, j.in) || !strings.HasSuffix(origin, "offset 1") || letterHeader(letter, "cause") == "" {
		t.Errorf("the dead letter's headers are %q", letter.Headers)
	}
}

func TestInputThatGivesNoOutputIsCommitted(t *testing.T) {
	j := newPositives(t)
	for _, input := range [][]string{nil, {framedNumber(0)}, nil, {framedNumber(0)}} {
		j.produceText(j.in, input...)
		p := j.start()
		j.awaitShared(positives, "read", 1, p)
		j.check(nil, nil)
		if p.stop(); strings.Contains(p.stderr(), "level=WARN") || strings.Contains(p.stderr(), "level=ERROR") {
			t.Fatal("the runner complained")
		}
	}
	j.produceText(j.in, framedNumber(7))
	j.start()
	j.check([]string{"7"}, nil)
}

type textMessage = kafka.Message[string, string]

// previous keeps a table, and writes each record's key with the value that the key had before. Null keys share one entry.
var previous = register(topo.Define("previous", "", func(b *topo.Builder) {
	b.Tasks(2)
	changes := kafka.ReadMessages(b, "read", kafka.Topic(topo.Setting(b, "in", "")), format.Text(), format.Text())
	kafka.WriteMessages(topo.AddBolt(b, "table", func(t *topo.Task) (topo.BoltFunc[textMessage, textMessage], error) {
		value := topo.KeyedValue[string](t, "value")
		return func(_ context.Context, m textMessage, out topo.Out[textMessage]) error {
			before := textMessage{Key: m.Key}
			if old, ok := value.Lookup(); ok {
				before.Value = &old
			}
			if out.Emit(before); m.Value == nil {
				value.Delete()
			} else {
				value.Set(*m.Value)
			}
			return nil
		}, nil
	}, topo.Fields(changes, func(m textMessage) *string { return m.Key })), topo.Setting(b, "out", ""), format.Text(), format.Text())
}))

func TestNullAndEmptyStayApartThroughEdgesStateAndRestores(t *testing.T) {
	c := newCluster(t)
	in, out := c.topic("in", 1), c.topic("out", 1)
	k, v, empty := []byte("k"), []byte("v"), []byte{}
	show := func(key, value []byte) string { return fmt.Sprintf("%#v: %#v", key, value) }
	var want []string
	table := map[string][]byte{}
	for _, changes := range [][][2][]byte{
		{{k, v}, {k, nil}, {nil, v}, {empty, empty}},
		{{k, empty}, {nil, nil}, {empty, v}, {k, v}, {nil, v}},
	} {
		for _, change := range changes {
			c.produce(in, &kgo.Record{Key: change[0], Value: change[1]})
			want = append(want, show(change[0], table[show(change[0], nil)]))
			table[show(change[0], nil)] = change[1]
		}
		p := c.run(previous, "--set=in="+in, "--set=out="+out)
		var got []string
		for _, r := range c.await(out, len(want)) {
			got = append(got, show(r.Key, r.Value))
		}
		byKey := func(a, b string) int { return strings.Compare(strings.Split(a, ":")[0], strings.Split(b, ":")[0]) }
		slices.SortStableFunc(got, byKey)
		if slices.SortStableFunc(want, byKey); !slices.Equal(got, want) {
			t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		p.stop()
	}
}
