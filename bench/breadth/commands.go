//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// The size of a command is the tasks that it describes, or the tuples that it prints.
var commandFeatures = []feature{
	{"command/plan", 20, "", func(j *job) { j.command(j.n, 0, "plan", "job", "--tasks", fmt.Sprint(j.n)) }},
	{"command/list", 20, "", func(j *job) { j.command(j.n, 0, "list") }},
	{"command/status", 20, "", func(j *job) { j.command(j.n, 0, "status", "job", "-v") }},
	{"command/tail", 10_000, "", func(j *job) { j.command(1, j.n, "tail", j.name+".job.dead", "-n", fmt.Sprint(j.n)) }},
	{"command/dlq-list", 10_000, "", func(j *job) { j.command(1, j.n, "dlq", "list", "job", "-n", "0") }},

	{"query/get", 100, "", queried(func(j *job, counts runner.ValueState[int64, int64]) {
		for key := range j.n {
			count, _, err := counts.Get(j.ctx, key)
			j.count(must(count, err))
		}
	})},
	{"query/scan", 5000, "", queried(func(j *job, counts runner.ValueState[int64, int64]) {
		for e, err := range counts.All(j.ctx) {
			j.count(must(e.Value, err))
		}
	})},
}

// queried times the client and the runner together, on a running topology that has counted each key once.
func queried(ask func(*job, runner.ValueState[int64, int64])) func(*job) {
	return func(j *job) {
		var committed sync.WaitGroup
		committed.Add(int(j.n))
		cluster := must(runner.StartLocal(j.ctx, j.config()))
		must(0, cluster.Submit(j.ctx, topo.Define("job", "", func(b *topo.Builder) {
			generator.New(b, "endless", eventAt, generator.Rate(0.01))
			topo.AddBolt(b, "count", func(t *topo.Task) (step, error) {
				count := topo.KeyedValue[int64](t, "count")
				return func(context.Context, event, topo.Out[event]) error {
					*count.Edit()++
					t.AfterCommit(committed.Done)
					return nil
				}, nil
			}, topo.Fields(j.events(b), event.id))
		}), runner.Submission{}))
		committed.Wait()
		j.want = j.n
		j.time(func() { ask(j, runner.Value[int64, int64](cluster, "job", "count", "count")) })
		must(0, cluster.Shutdown())
	}
}

// operated is the topology that the commands look at. It sets aside every tuple.
var operated = topo.Define("job", "", func(b *topo.Builder) {
	in := generator.New(b, "in", eventAt, generator.Count(topo.Setting(b, "events", int64(0))))
	topo.AddBolt(b, "refuse", topo.Func(func(context.Context, event, topo.Out[event]) error { return topo.Bad(errors.New("refused")) }), byKey(in))
})

// command runs a job to its end, and then times a command, as a process of its own. It gives no peak of memory, since a
// child's starts at its parent's.
func (j *job) command(tasks, events int64, args ...string) {
	config := j.config()
	if *brokers == "" {
		config.Brokers = must(kfake.NewCluster(kfake.NumBrokers(1))).ListenAddrs()
	}
	config.Tasks, config.Settings = int(tasks), map[string]string{"events": fmt.Sprint(events)}
	if err := runner.Run(j.ctx, config, operated); !errors.As(err, new(*runner.DeadLettersError)) {
		must(0, err)
	}
	cmd := exec.CommandContext(j.ctx, must(os.Executable()), append([]string{asRunner}, args...)...)
	cmd.Env = []string{"FRESHET_BROKERS=" + config.Brokers[0], "FRESHET_PREFIX=" + j.name}
	cmd.Stdout, cmd.Stderr, j.want = lineCounter{j}, os.Stderr, some
	if must(0, cmd.Run()); j.got.Load() < events {
		j.want = events
	}
	j.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}
