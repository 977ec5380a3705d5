package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

type (
	oldWord  struct{ Text string }
	oldCount struct{ N int64 }
	newWord  struct {
		Size int
		Text string
	}
	// Lately counts only what the new code has seen, so it goes wrong if the old code ever writes the value again.
	newCount struct{ Lately, N int64 }
)

// evolving is tally. Given a topic for audits, its tuples and its state each have another field, and it has another component.
var evolving = register(topo.Define("evolving", "", func(b *topo.Builder) {
	out, audits := topo.Setting(b, "out", ""), topo.Setting(b, "audits", "")
	lines := kafka.Read(b, "read", kafka.Topic(topo.Setting(b, "in", "")), format.Text())
	if audits == "" {
		counts := keepCounts(lines, func(s string) oldWord { return oldWord{s} }, func(w oldWord) string { return w.Text },
			func(c *oldCount) string { c.N++; return fmt.Sprint(c.N) })
		kafka.Write(counts, out, format.Text())
		return
	}
	counts := keepCounts(lines, func(s string) newWord { return newWord{len(s), s} }, func(w newWord) string { return w.Text },
		func(c *newCount) string { c.N++; c.Lately++; return fmt.Sprint(c.N, " ", c.Lately) })
	kafka.Write(topo.AddBolt(b, "cut", mapping(func(s string) string { return s[:strings.LastIndex(s, " ")] }), topo.Chain(counts)), out, format.Text())
	kafka.Write(topo.AddBolt(b, "audit", mapping(func(s string) string { return s }), topo.Global(counts)), audits, format.Text())
}))

func mapping[U any](f func(string) U) func(*topo.Task) (topo.BoltFunc[string, U], error) {
	return topo.Func(func(_ context.Context, s string, out topo.Out[U]) error { out.Emit(f(s)); return nil })
}

func keepCounts[W, C any](lines topo.Source[string], word func(string) W, key func(W) string, add func(*C) string) topo.Source[string] {
	b := lines.Stream().Builder()
	return topo.AddBolt(b, "count", func(t *topo.Task) (topo.BoltFunc[W, string], error) {
		count := topo.KeyedValue[C](t, "count")
		return func(_ context.Context, w W, out topo.Out[string]) error {
			out.Emit(key(w) + " " + add(count.Edit()))
			return nil
		}, nil
	}, topo.Fields(topo.AddBolt(b, "word", mapping(word), topo.Chain(lines)), key))
}

func TestARollingUpgradeUnderLoad(t *testing.T) {
	j := newTally(newCluster(t), 4)
	audits := j.topic("audits", 1)
	newer := append([]string{"--set=audits=" + audits}, j.args...)
	stored := func() (value newCount) {
		var page struct{ Entries []struct{ Value newCount } }
		must(t, json.Unmarshal([]byte(j.operate("state", evolving.Name, "count", "00", "--json")), &page))
		return page.Entries[0].Value
	}
	a, b := j.run(evolving, j.args...), j.run(evolving, j.args...)
	stop := j.flow(2)
	j.awaitShared(evolving, "count", 4, a, b)
	j.awaitProgress()
	mentions(t, j.operate(append([]string{"plan", evolving.Name, "--diff"}, newer...)...), "can be rolled out", "component audit is new",
		"state count of count has a compatible new type", "edge read.count has a compatible new type")
	j.run(evolving, append(j.args, "--tasks=5")...).fails("had 4 tasks and now has 5", "state entries: ", "rescale evolving --tasks 5")

	a.stop()
	a = j.run(evolving, newer...)
	b.awaitLog("standing by")
	eventually(t, func() error {
		p := j.command("status", evolving.Name, "--json")
		if p.wait(); !strings.Contains(p.stdout(), `"standby"`) {
			return fmt.Errorf("no runner has reported that it stands by: %s", p.stdout())
		}
		return nil
	})
	j.command("rescale", evolving.Name, "--tasks=5").fails("an older version")
	j.command(append([]string{"submit", evolving.Name}, newer...)...).fails("finish the rollout")
	j.awaitProgress()
	b.kill()
	b = j.run(evolving, j.args...)
	b.awaitLog("standing by")
	eventually(t, func() error {
		if underLoad := stored(); underLoad.Lately == 0 {
			return fmt.Errorf("after the hand-over the state is %+v", underLoad)
		}
		return nil
	})
	// With no newer runner the old one must wait, since it would strip a field and orphan the audits.
	a.stop()
	b.awaitLog("would strip: Lately")
	a = j.run(evolving, newer...)
	b.stop()
	b = j.run(evolving, newer...)
	j.awaitShared(evolving, "count", 4, a, b)
	j.awaitProgress()
	stop()
	j.checkExact()

	// Every tuple that the new code counted has reached the new component, once.
	var lately map[string]int64
	eventually(t, func() error {
		lately = map[string]int64{}
		last := map[string]string{}
		for _, line := range texts(j.read(audits)) {
			fields := strings.Fields(line)
			if lately[fields[0]]++; fields[2] != fmt.Sprint(lately[fields[0]]) {
				t.Fatalf("audit %d of its key is %q", lately[fields[0]], line)
			}
			last[fields[0]] = fields[1]
		}
		for key, n := range j.sent {
			if last[key] != strconv.Itoa(n) {
				return fmt.Errorf("the audits of %s end at %s, want %d", key, last[key], n)
			}
		}
		return nil
	})
	a.stop()
	b.stop()
	if got, want := stored(), (newCount{lately["00"], int64(j.sent["00"])}); got != want {
		t.Errorf("the stopped topology's state is %+v, want %+v", got, want)
	}
}

func TestOlderRunnersTakeOverWhenTheNewerAreGone(t *testing.T) {
	j := newTally(newCluster(t), 2)
	older := j.start()
	j.send("a", "b")
	j.checkExact()
	newer := j.start("--set=numbers=" + j.topic("numbers", 1))
	older.awaitLog("standing by")
	j.send("a", "b")
	j.checkExact()
	newer.stop()
	j.operate("give-up", tally.Name, "numbers")
	j.send("a", "b")
	j.checkExact()
	older.stop()
}
