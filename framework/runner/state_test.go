package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/topo"
)

type shelf struct {
	Aisle string
	Row   int
}

// stock keeps each kind of state for records of "AISLE ROW N".
var stock = topo.Define("stock", "", func(b *topo.Builder) {
	type item struct {
		shelf
		N int
	}
	items := topo.AddSource(b, "in", topo.Topics{Names: []string{"in"}}, topo.Func(func(_ context.Context, r *topo.Record, out topo.Out[item]) error {
		var v item
		_, err := fmt.Sscan(string(r.Value), &v.Aisle, &v.Row, &v.N)
		for i := range max(-v.N, 0) {
			out.Emit(item{v.shelf, i})
		}
		out.Emit(v)
		return err
	})).Tasks(1)
	name := topo.Setting(b, "name", "keep")
	topo.AddBolt(b, name, func(t *topo.Task) (topo.BoltFunc[item, topo.None], error) {
		sum, list, byN := topo.KeyedValue[int](t, "sum"), topo.KeyedList[int](t, "list"), topo.KeyedMap[int, string](t, "map")
		return func(_ context.Context, v item, _ topo.Out[topo.None]) error {
			*sum.Edit() += v.N
			list.Append(v.N)
			if v.Aisle == "bulk" {
				byN.Set(v.N, strings.Repeat("x", v.N))
			} else {
				byN.Set(v.N, "\x1b"+v.Aisle)
			}
			return nil
		}, nil
	}, topo.Fields(items, func(v item) shelf { return v.shelf })).Tasks(3)
	if topo.Setting(b, "renamed", false) {
		b.Renamed("keep", name)
	}
})

func collect[K, M, V any](t *testing.T, entries iter.Seq2[Entry[K, M, V], error]) (all []Entry[K, M, V]) {
	t.Helper()
	for e, err := range entries {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, e)
	}
	return all
}

func TestStateIsReadAndUpgraded(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	local, err := StartLocal(ctx, Config{Log: slog.New(slog.DiscardHandler)})
	must(err)
	defer func() { must(local.Shutdown()) }()
	broker := local.session.config.Brokers[0]
	t.Setenv("FRESHET_BROKERS", broker)
	expect(t, "plan stock --diff", 0, "start afresh")
	must(local.Submit(ctx, stock, Submission{}))
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic("in"))
	must(err)
	defer producer.Close()
	for _, line := range []string{"a 1 5", "a 1 2", "a 2 1", "b 1 1", "c 1 1", "long 1 -2500", "bulk 1 300000", "bulk 1 300001", "bulk 2 600000"} {
		must(producer.ProduceSync(ctx, kgo.StringRecord(line)).FirstErr())
	}
	_, err = local.session.client.Await(ctx, "stock", func(v *ops.View) (bool, error) { return v.Components[1].In == 2509, nil })
	must(err)

	check := func(component string) {
		t.Helper()
		sums := Value[shelf, int64](local, "stock", component, "sum")
		for key, want := range map[shelf]string{{"a", 1}: "7 true <nil>", {"a", 3}: "0 false <nil>"} {
			if got := fmt.Sprintln(sums.Get(ctx, key)); got != want+"\n" {
				t.Errorf("%v has %s", key, got)
			}
		}
		if all := collect(t, sums.All(ctx)); len(all) != 7 || !slices.Contains(all, Entry[shelf, topo.None, int64]{Key: shelf{"a", 2}, Value: 1}) {
			t.Errorf("all sums: %v", all)
		}
		list := collect(t, List[shelf, int](local, "stock", component, "list").Of(ctx, shelf{"long", 1}))
		if len(list) != 2501 || list[engine.MaxEntries].Value != engine.MaxEntries || list[2500].Value != -2500 {
			t.Errorf("a list of several pages has %d elements", len(list))
		}
		byN := Map[shelf, int, string](local, "stock", component, "map")
		if got := collect(t, byN.Of(ctx, shelf{"a", 1})); len(got) != 2 || got[0].MapKey != 2 || got[1].MapKey != 5 {
			t.Errorf("a map: %v", got)
		}
		if got := collect(t, byN.Of(ctx, shelf{"bulk", 1})); len(got) != 2 || len(got[1].Value) != 300001 {
			t.Errorf("a map too large for one answer has %d entries", len(got))
		}
	}
	check("keep")
	if _, _, err := Value[string, int](local, "stock", "keep", "sum").Get(ctx, "a"); !strings.Contains(fmt.Sprint(err), "keyed by (string,long)") {
		t.Errorf("another type of key gave %v", err)
	}
	if out := expect(t, "tail freshet.stock.g1.queries", 0); !strings.Contains(out, "answer ") {
		t.Error("no runner has answered")
	}
	expect(t, "state stock", 0, "keep/list", "map from ordered long keyed by (string,long)")
	expect(t, `state stock keep/map ["a",1]`, 0, `["a",1]`, `"\u001ba"`)
	expect(t, `state stock keep/map ["bulk",2]`, 0, "too large to show")
	expect(t, `state stock keep/sum ["z",1]`, 2, "Nothing is stored")
	expect(t, "state stock keep/sum a", 1, "JSON array")
	expect(t, "state stock keep", 1, "name one: list, map, sum")
	expect(t, "state stock keep/summ", 1, `did you mean "sum"?`)
	expect(t, "state stock keep/sum --after x", 1, "start again")
	keys := map[string]bool{}
	for page := (ops.StatePage{}); ; {
		after := page.Next
		page = ops.StatePage{}
		must(json.Unmarshal([]byte(expect(t, "state stock keep/sum --json --limit 2 --after="+after, 0)), &page))
		for _, e := range page.Entries {
			keys[string(e.Key)] = !keys[string(e.Key)]
		}
		if page.Next == "" {
			break
		}
	}
	if all := expect(t, "state stock keep/sum --all --json", 0); len(keys) != 7 || strings.Contains(fmt.Sprint(keys), "false") || strings.Count(all, "\n") != 7 {
		t.Errorf("the pages have %v, and all at once:\n%s", keys, all)
	}

	expect(t, "plan stock --diff", 0, "the plan that is stored")
	expect(t, "plan stock --diff --set name=hold", 2, "keep is gone", "state entries: 5032, and unread tuples: 0", "give-up stock keep")
	expect(t, "submit stock --set name=hold", 1, "state entries: 5032")
	expect(t, "plan stock --diff --set name=hold --set renamed=true", 0, "keep is now called hold")
	must(local.Submit(ctx, stock, Submission{Settings: map[string]string{"name": "hold", "renamed": "true"}}))
	must(local.Kill(ctx, "stock", 0))
	check("hold")

	expect(t, "give-up stock hld", 1, `did you mean "hold"?`)
	expect(t, "give-up stock hold", 0, "may lose hold")
	expect(t, "plan stock --diff --set name=new", 0, "has been given up")
	expect(t, "give-up stock --undo", 0)
	expect(t, "plan stock --diff --set name=new", 2)
	expect(t, "give-up stock hold", 0)
	must(local.Submit(ctx, stock, Submission{Settings: map[string]string{"name": "new"}}))
	expect(t, `state stock new/sum ["a",1]`, 2)
	for found := 1; found > 0; time.Sleep(100 * time.Millisecond) {
		topics, err := local.session.cluster.Topics(ctx, "freshet.stock.g1.state.keep", "freshet.stock.g1.edge.in.keep")
		must(err)
		found = len(topics)
	}
}
