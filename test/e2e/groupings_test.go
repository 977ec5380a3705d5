package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

const fanTasks = 4

type parcel struct {
	N       int
	Key     string
	Process int
}

// A receipt says that a task of the bolt behind a grouping got a parcel.
type receipt struct {
	Parcel                parcel
	Bolt                  string
	Sender, Task, Process int
}

// fanBolts are named for their groupings.
var fanBolts = []string{"shuffle", "none", "fields", "two-fields", "partial-key", "all", "global", "direct", "local", "forward", "custom"}

var fan = register(topo.Define("fan", "", func(b *topo.Builder) {
	b.Tasks(fanTasks)
	out := topo.Setting(b, "out", "")
	parcels := topo.AddSource(b, "send", kafka.Topic(topo.Setting(b, "in", "")),
		topo.Func(func(_ context.Context, r *topo.Record, out topo.Out[parcel]) error {
			n, err := strconv.Atoi(string(r.Value))
			p := parcel{n, string(r.Key), os.Getpid()}
			out.Emit(p)
			out.EmitDirect(n*n%fanTasks, p)
			return err
		}))
	type pair struct {
		Key string
		Odd bool
	}
	for i, grouping := range []topo.Grouping[parcel]{
		topo.Shuffle(parcels),
		topo.NoGrouping(parcels),
		topo.Fields(parcels, func(p parcel) string { return p.Key }),
		topo.Fields(parcels, func(p parcel) pair { return pair{p.Key, p.N%2 == 1} }),
		topo.PartialKey(parcels, func(p parcel) string { return p.Key }),
		topo.All(parcels),
		topo.Global(parcels),
		topo.Direct(parcels),
		topo.LocalOrShuffle(parcels),
		topo.Forward(parcels),
		topo.Custom(parcels, func(p parcel, _ int, dst []int) []int { return append(dst, customTasks(p.N)...) }),
	} {
		kafka.Write(topo.AddBolt(b, fanBolts[i], newReceiver, grouping).Tasks(fanTasks), out, format.JSON[receipt]())
	}
}))

func customTasks(n int) []int { return [][]int{nil, {2}, {0, 3}}[n%3] }

func newReceiver(t *topo.Task) (topo.BoltFunc[parcel, receipt], error) {
	t.Log().Info("opened " + t.Component())
	return func(_ context.Context, p parcel, out topo.Out[receipt]) error {
		out.Emit(receipt{p, t.Component(), t.Origin().Task, t.Index(), os.Getpid()})
		return nil
	}, nil
}

func TestEveryGroupingDeliversAsDefinedAcrossProcesses(t *testing.T) {
	const parcels = 600
	c := newCluster(t)
	in, out := c.topic("in", fanTasks), c.topic("out", 1)
	args := []string{"--set=in=" + in, "--set=out=" + out, "--executors=1"}
	runners := []*process{c.run(fan, args...), c.run(fan, args...)}
	for _, component := range append(fanBolts, "send") {
		c.awaitShared(fan, component, fanTasks, runners...)
	}
	for _, p := range runners {
		p.awaitLog("opened local")
	}
	writer := c.newClient(kgo.DefaultProduceTopic(in), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for round := range 6 {
		var records []*kgo.Record
		for n := round * parcels / 6; n < (round+1)*parcels/6; n++ {
			records = append(records, &kgo.Record{Partition: int32(n / 5 % fanTasks), Key: fmt.Append(nil, "key-", n%13), Value: fmt.Append(nil, n)})
		}
		must(t, writer.ProduceSync(t.Context(), records...).FirstErr())
	}

	// Custom sends one copy on average, and all sends one to each task.
	got := map[string][]receipt{}
	for _, record := range c.await(out, parcels*(len(fanBolts)-1+fanTasks)) {
		var r receipt
		must(t, json.Unmarshal(record.Value, &r))
		got[r.Bolt] = append(got[r.Bolt], r)
	}
	for _, bolt := range fanBolts {
		t.Run(bolt, func(t *testing.T) { checkGrouping(t, bolt, parcels, got[bolt]) })
	}
	t.Run("kafka-consumer-groups", func(t *testing.T) { checkLagTool(t, c, runners) })
}

func checkGrouping(t *testing.T, bolt string, parcels int, receipts []receipt) {
	tasksOf, last := make([][]int, parcels), map[[2]int]int{}
	load, keyTasks, crossed := make([]int, fanTasks), map[string]map[int]bool{}, false
	for _, r := range receipts {
		n, link, key := r.Parcel.N, [2]int{r.Sender, r.Task}, r.Parcel.Key
		if before, ok := last[link]; ok && before >= n || r.Sender != n/5%fanTasks {
			t.Fatalf("task %d got parcel %d from task %d, after its parcel %d", r.Task, n, r.Sender, before)
		}
		if bolt == "two-fields" {
			key += fmt.Sprint("/", n%2)
		}
		if keyTasks[key] == nil {
			keyTasks[key] = map[int]bool{}
		}
		last[link], tasksOf[n], keyTasks[key][r.Task] = n, append(tasksOf[n], r.Task), true
		load[r.Task]++
		crossed = crossed || r.Process != r.Parcel.Process
	}
	javaPartitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for n, tasks := range tasksOf {
		want, fixed := map[string][]int{
			"fields":  {javaPartitioner.Partition(&kgo.Record{Key: fmt.Append(nil, "key-", n%13)}, fanTasks)},
			"all":     {0, 1, 2, 3},
			"global":  {0},
			"direct":  {n * n % fanTasks},
			"forward": {n / 5 % fanTasks},
			"custom":  customTasks(n),
		}[bolt]
		if slices.Sort(tasks); fixed && !slices.Equal(tasks, want) {
			t.Fatalf("parcel %d reached tasks %v, want %v", n, tasks, want)
		} else if !fixed && len(tasks) != 1 {
			t.Fatalf("parcel %d reached tasks %v, want one", n, tasks)
		}
	}
	if each, keyed := map[string]int{"two-fields": 1, "partial-key": 2}[bolt]; keyed {
		for key, tasks := range keyTasks {
			if len(tasks) > each {
				t.Errorf("%s reached tasks %v, want %d at most", key, tasks, each)
			}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(keyTasks)), func(tasks map[int]bool) bool { return len(tasks) == each }) || slices.Min(load) == 0 {
			t.Errorf("the keys are not spread: %v", keyTasks)
		}
	}
	if (bolt == "shuffle" || bolt == "none") && slices.Max(load)-slices.Min(load) > fanTasks {
		t.Errorf("the tasks got %v parcels, want them even to one for each sender", load)
	}
	// Whether task i of two components share a process is up to the groups.
	if bolt != "forward" && crossed == (bolt == "local") {
		t.Errorf("parcels crossed between processes: %v", crossed)
	}
}

// checkLagTool checks that Kafka's own tool shows an owner and no lag for each partition that is read.
func checkLagTool(t *testing.T, c *cluster, runners []*process) {
	type row struct{ group, topic, partition string }
	args, owned := []string{"--describe"}, map[row]bool{}
	expect := func(group, topic string, partitions int, owner bool) {
		args = append(args, "--group", c.internal(fan, "g1."+group))
		for p := range partitions {
			owned[row{c.internal(fan, "g1."+group), topic, strconv.Itoa(p)}] = owner
		}
		c.awaitCaughtUp(c.internal(fan, "g1."+group), topic)
	}
	expect("send", c.name("in"), fanTasks, true)
	expect("fields", c.internal(fan, "g1.edge.send.fields"), fanTasks, true)
	expect("global", c.internal(fan, "g1.edge.send.global"), 1, true)
	for task := range fanTasks {
		expect(fmt.Sprint("all.task-", task), c.internal(fan, "g1.edge.send.all"), 1, false)
	}
	output, owners := kafkaTool(t, "kafka-consumer-groups.sh", append(args, "--timeout", fmt.Sprint(patience.Milliseconds()))...), ""
	var columns []string
	for line := range strings.Lines(output) {
		cells := strings.Fields(line)
		if len(cells) > 0 && cells[0] == "GROUP" {
			columns = cells
		}
		if len(cells) == 0 || len(cells) != len(columns) {
			continue
		}
		cell := func(column string) string { return cells[slices.Index(columns, column)] }
		at := row{cell("GROUP"), cell("TOPIC"), cell("PARTITION")}
		if owner, wanted := owned[at]; wanted && cell("LAG") == "0" && owner == (cell("CONSUMER-ID") != "-") {
			owners += cell("CONSUMER-ID")
			delete(owned, at)
		}
	}
	if len(owned) > 0 || !strings.Contains(owners, runners[0].identity()) || !strings.Contains(owners, runners[1].identity()) {
		t.Errorf("want both runners as owners, and no lag for %v, in:\n%s", owned, output)
	}
}
