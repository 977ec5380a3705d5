package sim_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/memlog"
	"github.com/freshet-stream/freshet/framework/internal/sim"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A tuple has a unique path, and a number that counts up from each sending task.
type tuple struct {
	Key  int64
	Path string
	Seq  int64
}

// A stage is one random component. Whatever it gets, it tallies by key and passes on fan(key) times.
type stage struct {
	name       string
	tasks, fan int
	inputs     []wire
	source     bool // a spout or a Kafka source, with no inputs
	fromKafka  bool
	n          int
}

type wire struct {
	from     int
	grouping string
}

var groupings = []string{"shuffle", "fields", "all", "global", "direct", "local", "none", "partial", "forward", "custom", "chain"}

func randomStages(rng *rand.Rand) (stages []stage) {
	for i := range 1 + rng.IntN(2) {
		stages = append(stages, stage{name: fmt.Sprint("s", i), tasks: 1 + rng.IntN(3), source: true, fromKafka: rng.IntN(2) == 0, n: 10 + rng.IntN(50)})
	}
	for i := range 1 + rng.IntN(4) {
		s := stage{name: fmt.Sprint("b", i), tasks: 1 + rng.IntN(4), fan: 2 + rng.IntN(2)}
		for j := range 1 + rng.IntN(2) {
			w := wire{rng.IntN(len(stages)), groupings[rng.IntN(len(groupings))]}
			if w.grouping == "forward" || w.grouping == "chain" {
				if j > 0 {
					continue
				}
				s.tasks = stages[w.from].tasks
			}
			if s.inputs = append(s.inputs, w); w.grouping == "chain" {
				break
			}
		}
		stages = append(stages, s)
	}
	return stages
}

func sourceTuple(s stage, task, i int) tuple {
	return tuple{Key: int64(i*7+task) % 23, Path: fmt.Sprintf("%s.%d.%d", s.name, task, i), Seq: int64(i + 1)}
}

func isBad(s stage, in tuple) bool { return s.inputs[0].grouping != "chain" && in.Key == 13 }

func (s stage) outputs(in tuple) (out []tuple) {
	for i := range int(in.Key) % s.fan {
		out = append(out, tuple{Key: (in.Key*5 + int64(i) + 1) % 23, Path: fmt.Sprintf("%s/%s.%d", in.Path, s.name, i)})
	}
	return out
}

func customTasks(v tuple, tasks int, dst []int) []int {
	for i := range min(int(v.Key)%3, tasks) {
		dst = append(dst, (int(v.Key)+i)%tasks)
	}
	return dst
}

// sequential is the plain run: it returns how often each result line should appear, and the number of bad tuples.
func sequential(stages []stage) (want map[string]int, bad int) {
	want = map[string]int{}
	emitted := make([][]tuple, len(stages))
	for i, s := range stages {
		for task := 0; s.source && task < s.tasks; task++ {
			for j := range s.n {
				emitted[i] = append(emitted[i], sourceTuple(s, task, j))
			}
		}
		counts := map[int64]int{}
		for _, w := range s.inputs {
			for _, in := range emitted[w.from] {
				copies := 1
				switch w.grouping {
				case "all":
					copies = s.tasks
				case "custom":
					copies = len(customTasks(in, s.tasks, nil))
				}
				for range copies {
					if isBad(s, in) {
						bad++
						continue
					}
					want[s.name+" saw "+in.Path]++
					want[s.name+" kept "+in.Path]++
					if w.grouping == "fields" {
						counts[in.Key]++
						want[fmt.Sprintf("%s key %d count %d", s.name, in.Key, counts[in.Key])]++
					}
					emitted[i] = append(emitted[i], s.outputs(in)...)
				}
			}
		}
		for key, n := range counts {
			want[fmt.Sprintf("%s key %d total %d", s.name, key, n)]++
		}
	}
	return want, bad
}

// An emitter sends each tuple on the main stream, and to every bolt with a direct grouping.
type emitter struct {
	task    *topo.Task
	targets []string
	directs []topo.Out[tuple]
}

func (e *emitter) emit(v tuple, out topo.Out[tuple]) {
	out.Emit(v)
	for i, target := range e.targets {
		e.directs[i].EmitDirect(int(v.Key)%e.task.TasksOf(target), v)
	}
}

type counting struct {
	emitter
	stage stage
	next  *topo.Value[int]
}

func (c *counting) Next(_ context.Context, out topo.Out[tuple]) error {
	i := c.next.Get()
	if i == c.stage.n {
		return io.EOF
	}
	c.emit(sourceTuple(c.stage, c.task.Index(), i), out)
	c.next.Set(i + 1)
	return nil
}

type reading struct{ emitter }

var tupleCodec, _ = avro.For[tuple]()

func (r *reading) Execute(_ context.Context, record *topo.Record, out topo.Out[tuple]) error {
	var v tuple
	_, err := tupleCodec.Decode(record.Value, &v)
	r.emit(v, out)
	return err
}

type tally struct {
	emitter
	stage   stage
	results topo.Out[string]
	seq     *topo.Value[int64]
	last    *topo.Map[string, int64]
	kept    *topo.List[string]
	count   *topo.Value[int]
	keyed   *topo.Value[[]string] // not flat, so a bad tuple's edit of it takes the slow way back
}

func (b *tally) Execute(ctx context.Context, in tuple, out topo.Out[tuple]) error {
	return b.take(ctx, 0, in, out)
}

func (b *tally) take(_ context.Context, input int, in tuple, out topo.Out[tuple]) error {
	from, grouping := b.task.Origin(), b.stage.inputs[input].grouping
	last := b.last.Edit(fmt.Sprint(input, from.Component, from.Task))
	if in.Seq <= *last {
		b.results.Emit("out of order: " + in.Path)
	}
	*last = in.Seq
	if grouping == "global" && b.task.Index() != 0 || grouping == "forward" && b.task.Index() != from.Task ||
		grouping == "direct" && b.task.Index() != int(in.Key)%b.task.Count() {
		b.results.Emit("wrong task: " + in.Path)
	}
	b.results.Emit(b.stage.name + " saw " + in.Path)
	b.kept.Append(in.Path)
	if grouping == "fields" {
		*b.count.Edit()++
		b.keyed.Set(append(b.keyed.Get(), in.Path))
		b.results.Emit(fmt.Sprintf("%s key %d count %d", b.stage.name, in.Key, b.count.Get()))
	}
	if isBad(b.stage, in) {
		return topo.Bad(fmt.Errorf("unlucky %s", in.Path))
	}
	for _, v := range b.stage.outputs(in) {
		*b.seq.Edit()++
		v.Seq = b.seq.Get()
		b.emit(v, out)
	}
	return nil
}

func (b *tally) end(context.Context, topo.None, topo.Out[tuple]) error {
	for path := range b.kept.All() {
		b.results.Emit(b.stage.name + " kept " + path)
	}
	if b.keyed != nil {
		for key := range topo.Keys[int64](b.keyed) {
			b.results.Emit(fmt.Sprintf("%s key %d total %d", b.stage.name, key, len(b.keyed.Get())))
		}
	}
	return nil
}

func wireUp(b *topo.Builder, stages []stage) {
	streams, directs := make([]topo.Stream[tuple], len(stages)), map[string]topo.Stream[tuple]{}
	for i, s := range stages {
		var targets, names []string
		for _, to := range stages {
			for j, w := range to.inputs {
				if w.from == i && w.grouping == "direct" {
					targets, names = append(targets, to.name), append(names, fmt.Sprint(to.name, "-", j))
				}
			}
		}
		newEmitter := func(t *topo.Task) emitter { return emitter{t, targets, make([]topo.Out[tuple], len(targets))} }
		grouping := func(j int) topo.Grouping[tuple] {
			from, key := streams[s.inputs[j].from], func(v tuple) int64 { return v.Key }
			return map[string]topo.Grouping[tuple]{"shuffle": topo.Shuffle(from), "fields": topo.Fields(from, key), "all": topo.All(from),
				"global": topo.Global(from), "direct": topo.Direct(directs[fmt.Sprint(s.name, "-", j)]), "local": topo.LocalOrShuffle(from),
				"none": topo.NoGrouping(from), "partial": topo.PartialKey(from, key), "forward": topo.Forward(from),
				"custom": topo.Custom(from, customTasks), "chain": topo.Chain(from)}[s.inputs[j].grouping]
		}
		switch {
		case s.fromKafka:
			n := topo.AddSource(b, s.name, topo.Topics{Names: []string{s.name}, Bounded: true},
				func(t *topo.Task) (*reading, error) { return &reading{newEmitter(t)}, nil }).Tasks(s.tasks)
			streams[i] = n.Stream()
			for j, name := range names {
				directs[name] = topo.AddOutput(n, name, func(r *reading) *topo.Out[tuple] { return &r.directs[j] })
			}
		case s.source:
			n := topo.AddSpout(b, s.name, func(t *topo.Task) (*counting, error) {
				return &counting{newEmitter(t), s, topo.TaskValue[int](t, "next")}, nil
			}).Tasks(s.tasks)
			streams[i] = n.Stream()
			for j, name := range names {
				directs[name] = topo.AddOutput(n, name, func(c *counting) *topo.Out[tuple] { return &c.directs[j] })
			}
		default:
			n := topo.AddBolt(b, s.name, func(t *topo.Task) (*tally, error) {
				bolt := &tally{emitter: newEmitter(t), stage: s, seq: topo.TaskValue[int64](t, "seq"),
					last: topo.TaskMap[string, int64](t, "last"), kept: topo.TaskList[string](t, "kept")}
				if slices.ContainsFunc(s.inputs, func(w wire) bool { return w.grouping == "fields" }) {
					bolt.count, bolt.keyed = topo.KeyedValue[int](t, "count"), topo.KeyedValue[[]string](t, "keyed")
				}
				return bolt, nil
			}, grouping(0))
			if s.inputs[0].grouping != "chain" {
				n.Tasks(s.tasks)
			}
			if len(s.inputs) > 1 {
				topo.AddInput(n, grouping(1).Named("second"), func(b *tally, ctx context.Context, in tuple, out topo.Out[tuple]) error {
					return b.take(ctx, 1, in, out)
				})
			}
			topo.AddInput(n, topo.EndOfInput(), (*tally).end)
			streams[i] = n.Stream()
			for j, name := range names {
				directs[name] = topo.AddOutput(n, name, func(b *tally) *topo.Out[tuple] { return &b.directs[j] })
			}
			kafka.Write(topo.AddOutput(n, "results", func(b *tally) *topo.Out[string] { return &b.results }), "results", format.Text())
		}
	}
}

// runRandom runs the seed's topology under faults, and returns how it differs from the sequential run.
func runRandom(seed uint64, sabotage memlog.Sabotage) error {
	rng := rand.New(rand.NewPCG(seed, 1))
	stages := randomStages(rng)
	built, err := topo.Define("random", "", func(b *topo.Builder) { wireUp(b, stages) }).Build(topo.Options{})
	if err != nil {
		return err
	}
	c := sim.New(time.Unix(1e9, 0), slog.New(slog.DiscardHandler))
	c.Limits.Batch, c.Limits.Backlog, c.Limits.SweepFloor = 200+rng.IntN(2000), 100+rng.Int64N(2000), 64
	c.Log.FetchSize, c.Log.Sabotage = 1+rng.IntN(20), sabotage
	for _, s := range stages {
		for i := 0; s.fromKafka && i < s.tasks*s.n; i++ {
			v := sourceTuple(s, i%s.tasks, i/s.tasks)
			data, _ := tupleCodec.Append(nil, &v)
			c.Log.Append(&log.Record{Topic: s.name, Partition: int32(i % s.tasks), Value: data})
		}
	}
	if err := c.Deploy(built); err != nil {
		return err
	}
	defer func() {
		for len(c.Runners) > 0 {
			c.Kill(c.Runners[0])
		}
	}()
	c.Start(1 + rng.IntN(2))
	c.Shake(rng, 500+rng.IntN(6000))
	if c.Drain(); c.Err() != nil {
		return c.Err()
	}
	if !c.Ended() {
		return fmt.Errorf("it is stuck: %+v", stages)
	}
	want, bad := sequential(stages)
	for _, r := range c.Log.Records("results") {
		want[string(r.Value)]--
	}
	if maps.DeleteFunc(want, func(_ string, n int) bool { return n == 0 }); len(want) > 0 {
		return fmt.Errorf("%+v\nresults missing (or, if negative, surplus): %v", stages, want)
	}
	if dead := len(c.Log.Records(c.Names.Dead())); dead != bad {
		return fmt.Errorf("%d dead letters, want %d", dead, bad)
	}
	return nil
}

func TestRandomTopologiesMatchASequentialRun(t *testing.T) {
	seeds := uint64(200)
	if testing.Short() {
		seeds = 30
	}
	for seed := range seeds {
		if err := runRandom(seed, memlog.Intact); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestABrokenProtocolIsCaught(t *testing.T) {
	for name, sabotage := range map[string]memlog.Sabotage{"no fence": memlog.NoFence, "a checkpoint outlives its abort": memlog.EarlyCheckpoint} {
		caught := 0
		for seed := range uint64(20) {
			if runRandom(seed, sabotage) != nil {
				caught++
			}
		}
		if t.Logf("%s: caught by %d of 20 seeds", name, caught); caught == 0 {
			t.Errorf("%s: no seed caught it", name)
		}
	}
}
