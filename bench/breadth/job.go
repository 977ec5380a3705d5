//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// An event is the tuple of most jobs, about 30 bytes as Avro. Ten thousand make a second of event time.
type event struct {
	ID, Key int64
	Item    string
	Price   float64
}

const keys = 10_000

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func eventAt(n int64) event {
	return event{n, n * 7919 % keys, "green tea, loose", float64(n%9973) / 100}
}

func (e event) id() int64       { return e.ID }
func (e event) key() int64      { return e.Key }
func (e event) time() time.Time { return epoch.Add(time.Duration(e.ID) * time.Second / keys) }

// A job is one run of a feature. Its process has a working directory of its own.
type job struct {
	n    int64
	name string // starts the name of all that it makes on a server
	ctx  context.Context
	stop context.CancelFunc

	// endless is set if only the last result ends the job.
	endless bool
	want    int64
	got     atomic.Int64

	cpu  time.Duration
	peak int64 // KB
}

// some is a number of results that is not known, and is not 0.
const some = -1

func runJob(f feature, n int64) {
	j := &job{n: n, name: "breadth" + strings.ToLower(rand.Text()[:8])}
	j.ctx, j.stop = context.WithTimeout(context.Background(), 10*time.Minute)
	defer j.stop()
	f.run(j)
	if *brokers != "" {
		j.deleteTopics()
	}
	if got := j.got.Load(); got != j.want && (j.want != some || got == 0) {
		must(0, fmt.Errorf("%s: %d results, want %d", f.name, got, j.want))
	}
	fmt.Println(float64(j.cpu)/float64(n), j.peak/1024)
}

func (j *job) config() runner.Config {
	return runner.Config{Brokers: strings.FieldsFunc(*brokers, func(r rune) bool { return r == ',' }), Prefix: j.name, DataDir: ".",
		Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))}
}

func (j *job) admin() *kadm.Client {
	return kadm.NewClient(must(kgo.NewClient(kgo.SeedBrokers(j.config().Brokers...))))
}

func (j *job) deleteTopics() {
	admin := j.admin()
	defer admin.Close()
	for topic := range must(admin.ListTopics(context.Background())) {
		if strings.HasPrefix(topic, j.name) {
			must(admin.DeleteTopic(context.Background(), topic))
		}
	}
}

func cpuOf(u *syscall.Rusage) time.Duration { return time.Duration(u.Utime.Nano() + u.Stime.Nano()) }

// run times a topology from its start to its end.
func (j *job) run(t *topo.Topology) { j.time(func() { must(0, runner.Run(j.ctx, j.config(), t)) }) }

func (j *job) time(work func()) {
	if *profile != "" {
		must(0, pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	var before, after syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	work()
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	j.cpu, j.peak = cpuOf(&after)-cpuOf(&before), int64(after.Maxrss) //nolint:unconvert // it is an int32 on some processors
}

func (j *job) wire(wire func(*topo.Builder)) { j.run(topo.Define("job", "", wire)) }

// wired is a feature that needs nothing outside its topology.
func wired(wire func(*job, *topo.Builder)) func(*job) {
	return func(j *job) { j.wire(func(b *topo.Builder) { wire(j, b) }) }
}

func (j *job) events(b *topo.Builder) topo.Source[event] {
	return generator.New(b, "in", eventAt, generator.Count(j.n)).EventTime(event.time)
}

// count notes results.
func (j *job) count(results int64) {
	if j.got.Add(results) == j.want && j.endless {
		j.stop()
	}
}

// expect adds a bolt that must get that many tuples.
func expect[T any](j *job, b *topo.Builder, in topo.Grouping[T], want int64) *topo.Node[topo.BoltFunc[T, topo.None], topo.None] {
	j.want = want
	return topo.AddBolt(b, "results", topo.Func(func(context.Context, T, topo.Out[topo.None]) error {
		j.count(1)
		return nil
	}), in)
}

// drain is expect with no edge.
func drain[T any](j *job, src topo.Source[T], want int64) {
	expect(j, src.Stream().Builder(), topo.Chain(src), want)
}
