package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

const reminderDelay = 20 * time.Second

// moving reads lines of "key milliseconds". It writes each key's running count, a reminder of each tenth count from a timer,
// and counts over sliding windows.
var moving = register(topo.Define("moving", "", func(b *topo.Builder) {
	out, key := topo.Setting(b, "out", ""), func(line string) string { return strings.Fields(line)[0] }
	lines := kafka.Read(b, "read", kafka.Topic(topo.Setting(b, "in", "")), format.Text()).EventTime(func(line string) time.Time {
		millis, _ := strconv.ParseInt(strings.Fields(line)[1], 10, 64)
		return time.UnixMilli(millis)
	}).IdleAfter(time.Hour) // a slow machine must not make a partition idle
	counts := topo.AddBolt(b, "count", func(t *topo.Task) (*reminder, error) {
		return &reminder{t, topo.KeyedValue[int64](t, "count")}, nil
	}, topo.Fields(lines, key))
	topo.AddInput(counts, topo.Timers(), (*reminder).remind)
	kafka.Write(counts, out, format.Text())
	windows := flow.KeyBy(lines, key).Window(flow.Sliding(30*time.Second, 10*time.Second)).Count("window")
	kafka.Write(flow.Map(windows, func(r flow.Result[string, int64]) string {
		return fmt.Sprint("window ", r.Key, " ", r.Start.Unix(), " ", r.Value)
	}), out, format.Text())
}))

type reminder struct {
	task  *topo.Task
	count *topo.Value[int64]
}

func (r *reminder) Execute(_ context.Context, line string, out topo.Out[string]) error {
	if strings.HasPrefix(line, "end") {
		return nil
	}
	if *r.count.Edit()++; r.count.Get()%10 == 0 {
		r.task.SetTimer(topo.Timer{Time: r.task.EventTime().Add(reminderDelay), Tag: r.count.Get()})
	}
	out.Emit(fmt.Sprint("count ", line, " ", r.count.Get()))
	return nil
}

func (r *reminder) remind(_ context.Context, timer topo.Timer, out topo.Out[string]) error {
	out.Emit(fmt.Sprint("timer ", topo.CurrentKey[string](r.task), " ", timer.Time.UnixMilli(), " ", timer.Tag))
	return nil
}

// load sends about 2,000 lines a second until stop is called, which then lets every window close and returns all results.
func (c *cluster) load(topic string) (stop func() []string) {
	ctx, cancel := context.WithCancel(c.t.Context())
	rng, now := rand.New(rand.NewPCG(3, 4)), int64(1_600_000_000_000)
	counts, windows := map[string]int{}, map[string]int{}
	var want []string
	var done sync.WaitGroup
	done.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			var records []*kgo.Record
			for range 100 {
				now += 5
				key, at := fmt.Sprint("k", rng.IntN(200)), now-rng.Int64N(topo.DefaultDisorder.Milliseconds())
				records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: fmt.Append(nil, key, " ", at)})
				counts[key]++
				if want = append(want, fmt.Sprint("count ", key, " ", at, " ", counts[key])); counts[key]%10 == 0 {
					want = append(want, fmt.Sprint("timer ", key, " ", at+reminderDelay.Milliseconds(), " ", counts[key]))
				}
				for back := range int64(3) {
					windows[fmt.Sprint("window ", key, " ", (at/10_000-back)*10)]++
				}
			}
			if err := c.client.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
				c.t.Error(err)
				return
			}
		}
	})
	c.t.Cleanup(done.Wait)
	return func() []string {
		cancel()
		done.Wait()
		var ends []*kgo.Record
		for i := range 200 {
			ends = append(ends, kgo.KeyStringRecord(strconv.Itoa(i), fmt.Sprint("end ", now+600_000)))
		}
		c.produce(topic, ends...)
		for window, n := range windows {
			want = append(want, fmt.Sprint(window, " ", n))
		}
		return slices.Sorted(slices.Values(want))
	}
}

func (c *cluster) awaitMore(topic string) {
	c.t.Helper()
	before := c.extents(topic)[0].stable
	eventually(c.t, func() error {
		if c.extents(topic)[0].stable < before+3000 {
			return errors.New("the output does not grow")
		}
		return nil
	})
}

func sameLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	slices.Sort(got)
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			t.Fatalf("%s has %d results, want %d; they part at\n%q\nwant\n%q", what, len(got), len(want), got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
		}
	}
}

func TestRescalingUnderLoadAndKillsChangesNoResult(t *testing.T) {
	c := newCluster(t)
	in, out, steady, name := c.topic("in", 5), c.topic("out", 1), c.topic("steady", 1), moving.Name
	start := func() *process { return c.run(moving, "--tasks=4", "--set=in="+in, "--set=out="+out) }
	stop := c.load(in)
	first, second := start(), start()
	first.awaitLog("running")
	second.awaitLog("running")
	c.awaitMore(out)

	// The command dies as it writes the new generation, and a runner with it. The runner comes back with its old flags.
	command := c.command("rescale", name, "--tasks=7")
	for deadline := time.Now().Add(patience); !strings.Contains(command.stderr(), "writing generation"); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the rescale has not begun to write")
		}
	}
	command.kill()
	first.kill()
	first = start()
	c.operate("rescale", name, "--tasks=7")
	c.awaitMore(out)

	// A runner that is frozen with its tasks misses the whole move, and must commit nothing when it wakes.
	second.signal(syscall.SIGSTOP)
	mentions(t, c.operate("rescale", name, "--tasks=2"), "is rescaled", "count      7       2")
	second.signal(syscall.SIGCONT)
	second.awaitLog("count:2")
	c.awaitMore(out)

	want := stop()
	control := c.run(moving, "--as=steady", "--tasks=4", "--set=in="+in, "--set=out="+steady)
	c.await(out, len(want))
	first.stop()
	second.stop()
	sameLines(t, "the rescaled run", texts(c.read(out)), want)
	sameLines(t, "the run that never changed", texts(c.await(steady, len(want))), want)
	control.stop()
	var state []string
	for _, topic := range c.topics(t.Context()) {
		if strings.HasPrefix(topic, c.internal(moving, "g")) && strings.HasSuffix(topic, ".state.count") {
			state = append(state, topic)
		}
	}
	if len(state) != 1 || len(c.extents(state[0])) != 2 {
		t.Errorf("the changelogs are %q, want one with two partitions", state)
	}
	t.Logf("%d results", len(want))
}

func TestASavepointUnderLoadStartsAnotherTopology(t *testing.T) {
	c := newCluster(t)
	in, out, copied, dir := c.topic("in", 3), c.topic("out", 1), c.topic("copied", 1), filepath.Join(t.TempDir(), "savepoint")
	c.command("serve", "--data-dir", c.dataDir)
	c.operate("submit", moving.Name, "--tasks=2", "--set=in="+in, "--set=out="+out)
	stop := c.load(in)
	c.awaitMore(out)
	c.operate("savepoint", moving.Name, dir)
	c.operate("restore", "copy", dir, "--tasks=3")
	c.run(moving, "--as=copy", "--tasks=2", "--set=in="+in, "--set=out="+copied)
	c.operate("rescale", moving.Name, "--tasks=count=3")
	want := stop()

	// The copy writes what the original wrote after the savepoint, which is some end of its output.
	whole := texts(c.await(out, len(want)))
	sameLines(t, "the original", slices.Clone(whole), want)
	eventually(t, func() error {
		got := slices.Sorted(slices.Values(texts(c.read(copied))))
		if len(got) == 0 || len(got) > len(whole)-1000 || !slices.Equal(got, slices.Sorted(slices.Values(whole[len(whole)-len(got):]))) {
			return fmt.Errorf("the copy has %d results, which are not the last of the original's %d", len(got), len(whole))
		}
		return nil
	})
}

const hoardedKeys = 10_000_000

// hoarding gives each of many keys a number. Its idle source keeps it from ending.
var hoarding = register(topo.Define("hoarding", "", func(b *topo.Builder) {
	kafka.Read(b, "idle", kafka.Topic(topo.Setting(b, "idle", "")), format.Text()).Tasks(1)
	same := func(n int64) int64 { return n }
	topo.AddBolt(b, "hoard", func(t *topo.Task) (topo.BoltFunc[int64, topo.None], error) {
		value := topo.KeyedValue[int64](t, "value")
		return func(_ context.Context, n int64, _ topo.Out[topo.None]) error { value.Set(n); return nil }, nil
	}, topo.Fields(generator.New(b, "keys", same, generator.Count(hoardedKeys)), same))
}))

// BenchmarkMoves times each command on ten million keys, and gives its peak of resident memory.
func BenchmarkMoves(b *testing.B) {
	c := openCluster(b)
	c.run(hoarding, "--tasks=1", "--set=idle="+c.topic("idle", 1)).awaitLog("running")
	holdsAll := func() error {
		var view struct{ Components []struct{ In int } }
		if must(b, json.Unmarshal([]byte(c.operate("status", hoarding.Name, "--json")), &view)); view.Components[2].In != hoardedKeys {
			return fmt.Errorf("the status is %+v", view)
		}
		return nil
	}
	eventually(b, holdsAll)
	for i := 0; b.Loop(); i++ {
		dir := filepath.Join(b.TempDir(), "savepoint")
		for _, args := range [][]string{{"savepoint", hoarding.Name, dir}, {"restore", fmt.Sprint("copy-", i), dir, "--tasks=4"}, {"rescale", hoarding.Name, fmt.Sprint("--tasks=", 4+i)}} {
			start, p := time.Now(), c.command(args...)
			p.succeeds()
			b.ReportMetric(time.Since(start).Seconds(), args[0]+"-s")
			b.ReportMetric(float64(p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10), args[0]+"-MB")
		}
	}
}
