package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/internal/host"
	internalkafka "github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/topo"
)

// changing counts words in a bolt that was first called "count", and in windows if it is told to.
var changing = topo.Define("changing", "", func(b *topo.Builder) {
	name, bad := topo.Setting(b, "name", "count"), topo.Setting(b, "bad", "")
	words, itself := kafka.Read(b, "words", kafka.Topic("words"), format.Text()).Tasks(1), func(word string) string { return word }
	topo.AddBolt(b, name, func(t *topo.Task) (topo.BoltFunc[string, topo.None], error) {
		n := topo.KeyedValue[int64](t, "n")
		return func(_ context.Context, word string, _ topo.Out[topo.None]) error {
			if *n.Edit()++; word == bad {
				return topo.Bad(errors.New("it is bad"))
			}
			return nil
		}, nil
	}, topo.Fields(words, itself))
	if name != "count" {
		b.Renamed("count", name)
	}
	if topo.Setting(b, "windows", false) {
		flow.KeyBy(words, itself).Window(flow.Tumbling(1e6 * time.Hour)).Count("windows")
	}
})

func (b bench) change(tasks int, settings ...string) error {
	s := Submission{Tasks: tasks, Settings: map[string]string{}}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		s.Settings[name] = value
	}
	return b.Submit(b.ctx, changing, s)
}

func (b bench) awaitTaken(component int, n int64) {
	b.t.Helper()
	b.await("changing", func(v *ops.View) bool { return component < len(v.Components) && v.Components[component].In == n })
}

func TestRenamesKeepLettersAndCountsAndGivingUpKeepsNothing(t *testing.T) {
	b := newBench(t)
	noError(t, b.change(2, "bad=a"))
	b.send("words", "a", "b")
	b.awaitTaken(1, 2)
	noError(t, b.change(2, "name=tally", "bad=b"))
	b.send("words", "a", "b")
	b.awaitTaken(1, 4)
	noError(t, b.Rescale(b.ctx, "changing", Tasks{Of: map[string]int{"tally": 3}}))
	noError(t, b.change(2, "name=sum"))
	expect(t, "dlq replay changing --all --component sum", 0, "Sent 2 ")
	b.awaitTaken(1, 6)
	for _, word := range []string{"a", "b"} {
		if n, _, err := Value[string, int64](b.Cluster, "changing", "sum", "n").Get(b.ctx, word); n != 2 || err != nil {
			t.Errorf("%s has %d, %v", word, n, err)
		}
	}

	// Reports from before hold offsets of another changelog, and the new one would be trimmed by them.
	expect(t, "give-up changing sum", 0)
	noError(t, b.change(4, "name=sum"))
	v, err := b.session.client.View(b.ctx, "changing")
	if noError(t, err); v.Components[1].In != 0 {
		t.Errorf("a component that has started afresh is said to have taken %d tuples", v.Components[1].In)
	}
}

func TestOlderCodeIsStillOlderAfterARestore(t *testing.T) {
	b, dir := newBench(t), filepath.Join(t.TempDir(), "savepoint")
	noError(t, b.change(1))
	noError(t, b.change(1, "name=tally"))
	noError(t, b.Savepoint(b.ctx, "changing", dir))
	expect(t, "restore copy "+dir, 0)
	first, err := changing.Build(topo.Options{Tasks: 1})
	noError(t, err)
	first.Rehearse()
	first.Plan.Name = "copy"
	if d, err := b.session.client.Diff(b.ctx, first.Plan); err != nil || !d.Older {
		t.Errorf("the first version differs by %+v, with the error %v", d, err)
	}
}

func TestAnUpgradeThatCannotMakeItsTopicsReplacesNothing(t *testing.T) {
	b, names := newBench(t), plan.Names{Prefix: plan.DefaultPrefix, Topology: "changing", Generation: 1}
	noError(t, b.change(1))
	unfit := names.Changelog("windows")
	_, err := b.session.cluster.Ensure(b.ctx, internalkafka.Compacted, plan.Topic{Name: unfit, Partitions: 1})
	noError(t, err)
	if err := b.change(1, "windows=true"); !strings.Contains(fmt.Sprint(err), unfit) {
		t.Fatalf("the error is %v", err)
	}
	m, err := host.ReadMeta(b.ctx, b.session.cluster, names)
	if noError(t, err); m.Lineage.Revision != 0 {
		t.Fatal("the plan that cannot run is in force")
	}

	noError(t, b.session.cluster.Delete(b.ctx, unfit))
	noError(t, b.change(1, "windows=true"))
	b.send("words", "a")
	b.awaitTaken(2, 1)
	if got := collect(t, Map[string, int64, int64](b.Cluster, "changing", "windows", "panes").All(b.ctx)); fmt.Sprint(got) != "[{a 0 1}]" {
		t.Errorf("the open windows are %v", got)
	}
}

func TestASubmissionThatIsNoLongerStoredDeploysNothing(t *testing.T) {
	b := newBench(t)
	deploy := func(when string) {
		built, err := changing.Build(topo.Options{Tasks: 1})
		noError(t, err)
		options := host.Options{Prefix: plan.DefaultPrefix, Embedded: true, Log: slog.New(slog.DiscardHandler), Submission: &host.Submission{ID: "old"}}
		if _, err := host.Deploy(b.ctx, b.session.cluster, built, options); !errors.Is(err, host.ErrRedeploy) {
			t.Fatalf("%s, the error is %v", when, err)
		}
	}
	deploy("with no meta topic")
	if made, err := b.session.cluster.Topics(b.ctx, "freshet.changing.meta"); len(made) > 0 || err != nil {
		t.Errorf("it has made %v, with the error %v", made, err)
	}
	noError(t, b.change(1))
	deploy("after another submission")
}
