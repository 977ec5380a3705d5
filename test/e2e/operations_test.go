package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

// operated writes each word with the number of times that it has come. It fails on the word in its setting poison.
var operated = register(topo.Define("operated", "", func(b *topo.Builder) {
	b.Tasks(4)
	poison := topo.Setting(b, "poison", "")
	words := kafka.Read(b, "words", kafka.Topic(topo.Setting(b, "in", "in")), format.Text())
	counts := topo.AddBolt(b, "count", func(t *topo.Task) (*poisonable, error) {
		return &poisonable{topo.KeyedValue[int64](t, "n"), poison}, nil
	}, topo.Fields(words, func(word string) string { return word }))
	kafka.Write(counts, topo.Setting(b, "out", "out"), format.Text())
}))

type poisonable struct {
	n      *topo.Value[int64]
	poison string
}

func (p *poisonable) Execute(_ context.Context, word string, out topo.Out[string]) error {
	if *p.n.Edit()++; word == p.poison {
		panic("cannot stomach " + word)
	}
	out.Emit(fmt.Sprintf("%s=%d", word, p.n.Get()))
	return nil
}

// operate runs a command that must succeed, and returns what it printed.
func (c *cluster) operate(args ...string) string {
	c.t.Helper()
	p := c.command(args...)
	p.succeeds()
	return p.stdout()
}

type operatorsView struct {
	State   string
	Lag     int
	Runners []struct{ Tasks int }
}

func (c *cluster) awaitView(what string, test func(operatorsView) bool) {
	c.t.Helper()
	eventually(c.t, func() error {
		p, v := c.command("status", operated.Name, "--json"), operatorsView{}
		if p.wait(); json.Unmarshal([]byte(p.stdout()), &v) != nil || !test(v) {
			return fmt.Errorf("want %s, and the status is %+v %s", what, v, p.stderr())
		}
		return nil
	})
}

func (c *cluster) awaitExactly(topic string, want ...string) {
	c.t.Helper()
	if got := slices.Sorted(slices.Values(texts(c.await(topic, len(want))))); !slices.Equal(got, want) {
		c.t.Fatalf("the output is %q, want %q", got, want)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestOperatingAClusterOfRunners(t *testing.T) {
	c := newCluster(t)
	in, out, name := c.topic("in", 4), c.topic("out", 1), operated.Name
	serve := func() { c.command("serve", "--data-dir", c.dataDir).awaitLog("waiting for topologies") }
	submit := func(more ...string) {
		c.operate(append([]string{"submit", name, "--set=in=" + in, "--set=out=" + out}, more...)...)
	}
	busy := func(n int) {
		c.awaitView(fmt.Sprint(n, " busy runners"), func(v operatorsView) bool {
			return v.State == "running" && len(v.Runners) == n && !slices.ContainsFunc(v.Runners, func(r struct{ Tasks int }) bool { return r.Tasks == 0 })
		})
	}
	for range 3 {
		serve()
	}
	submit()
	c.produceText(in, "a", "b")
	c.awaitExactly(out, "a=1", "b=1")
	busy(3)

	c.operate("pause", name)
	c.produceText(in, "a")
	c.awaitView("a pause with one record unread", func(v operatorsView) bool { return v.State == "paused" && v.Lag == 1 })
	c.awaitExactly(out, "a=1", "b=1")
	c.operate("resume", name)
	c.awaitExactly(out, "a=1", "a=2", "b=1")

	serve()
	busy(4)
	c.command("submit", name, "--set=in="+c.name("missing"), "--set=out="+out).fails("does not exist", "withdrawn")
	c.command("delete", name, "--yes").fails("kill it first")
	c.operate("kill", name)
	mentions(t, c.operate("list"), "killed")

	submit("--workers=2", "--set=poison=bad")
	busy(2)
	c.produceText(in, "a", "bad")
	c.awaitView("a failure", func(v operatorsView) bool { return v.State == "failing" })
	status := c.command("status", name, "--verbose")
	if code := status.wait(); code != 2 {
		t.Errorf("status exits with %d for a blocked topology, want 2", code)
	}
	mentions(t, status.stdout(), "count is blocked", "cannot stomach bad", "skip operated count", "operations_test.go")
	c.operate("skip", name)
	c.awaitExactly(out, "a=1", "a=2", "a=3", "b=1")
	mentions(t, c.operate("dlq", "list", name), "skipped after: panic: cannot stomach bad")

	submit("--workers=2")
	mentions(t, c.operate("dlq", "replay", name, "--all"), "Sent 1 ")
	mentions(t, c.operate("dlq", "replay", name, "--all"), "Sent 0 ")
	c.awaitExactly(out, "a=1", "a=2", "a=3", "b=1", "bad=1")
	mentions(t, c.operate("tail", name, out, "-n1"), "bad=1")

	c.operate("kill", name)
	c.operate("delete", name, "--yes")
	eventually(t, func() error {
		if left := c.topics(t.Context()); !slices.Equal(left, []string{in, out, c.prefix + ".runners"}) {
			return fmt.Errorf("after delete there are the topics %q", left)
		}
		return nil
	})
}
