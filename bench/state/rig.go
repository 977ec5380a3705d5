package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/avro"
)

// A rig runs runners of one topology, sends them visits, and checks their reports against its own counts.
type rig struct {
	ctx                            context.Context
	brokers, topology, prefix, dir string
	flags                          []string
	client                         *kgo.Client
	admin                          *kadm.Client
	runners                        []*exec.Cmd

	counts []int32
	want   report
	seed   int64

	mu    sync.Mutex
	got   [tasks]report
	heard [tasks][]time.Time // when each report that had news arrived
}

var batchCodec, reportCodec = must(avro.For[batch]()), must(avro.For[report]())

func newRig(ctx context.Context, brokers, topology string, keys int64, flags ...string) *rig {
	r := &rig{ctx: ctx, brokers: brokers, topology: topology, prefix: fmt.Sprint("state", time.Now().UnixMilli()),
		dir: must(os.MkdirTemp("", "freshet-bench-")), flags: flags, counts: make([]int32, keys)}
	r.client = must(kgo.NewClient(kgo.SeedBrokers(brokers), kgo.FetchIsolationLevel(kgo.ReadCommitted())))
	r.admin = kadm.NewClient(r.client)
	check(must(r.admin.CreateTopics(ctx, 1, -1, nil, r.prefix+"-in", r.prefix+"-out")).Error())
	r.client.AddConsumeTopics(r.prefix + "-out")
	go r.listen()
	return r
}

func (r *rig) listen() {
	for {
		fetches := r.client.PollFetches(r.ctx)
		if fetches.IsClientClosed() || r.ctx.Err() != nil {
			return
		}
		r.mu.Lock()
		for record := range fetches.RecordsAll() {
			var got report
			if must(reportCodec.Decode(record.Value, &got)); got.Visits > r.got[got.Task].Visits {
				r.got[got.Task], r.heard[got.Task] = got, append(r.heard[got.Task], time.Now())
			}
		}
		r.mu.Unlock()
	}
}

func (r *rig) close() {
	for _, runner := range r.runners {
		kill(runner)
	}
	ctx := context.WithoutCancel(r.ctx)
	topics := slices.DeleteFunc(must(r.admin.ListTopics(ctx)).Names(), func(name string) bool { return !strings.HasPrefix(name, r.prefix) })
	must(r.admin.DeleteTopics(ctx, topics...))
	r.client.Close()
	check(os.RemoveAll(r.dir))
}

// start runs this program as a runner. The same name gives it the same identity and disk.
func (r *rig) start(name string) *exec.Cmd {
	runner := exec.Command(must(os.Executable()), append([]string{"run", r.topology, "--brokers", r.brokers, "--prefix", r.prefix,
		"--set=topics=" + r.prefix, "--data-dir", filepath.Join(r.dir, name), "--log-level=warn"}, r.flags...)...)
	runner.Stderr = os.Stderr
	check(runner.Start())
	r.runners = append(r.runners, runner)
	return runner
}

// kill sends SIGKILL, and returns the most memory that the runner had resident, in MB.
func kill(runner *exec.Cmd) (peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", runner.Process.Pid)) // it may have ended
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &peak)
	_ = runner.Process.Signal(syscall.SIGKILL)
	_ = runner.Wait()
	return peak * 1024 / 1e6
}

// prepare works out what that many visits must add up to, and returns their records.
func (r *rig) prepare(order string, visits int64, size int) (records []*kgo.Record) {
	for done := int64(0); done < visits; done += int64(size) {
		b := batch{order, done, int64(len(r.counts)), int(min(int64(size), visits-done))}
		if r.seed++; order != "each" {
			b.Seed = r.seed
		}
		for key := range b.keys() {
			r.counts[key]++
			r.want.Visits, r.want.Sum = r.want.Visits+1, r.want.Sum+term(key, int64(r.counts[key]))
		}
		records = append(records, &kgo.Record{Topic: r.prefix + "-in", Value: must(batchCodec.Append(nil, &b))})
	}
	return records
}

func (r *rig) send(records ...*kgo.Record) { check(r.client.ProduceSync(r.ctx, records...).FirstErr()) }

func (r *rig) total() (sum report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, got := range r.got {
		sum.Visits, sum.Sum = sum.Visits+got.Visits, sum.Sum+got.Sum
	}
	return sum
}

func (r *rig) until(done func() bool) {
	for !done() {
		check(r.ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
}

// settle waits for all that was sent, and fails unless the results are exact.
func (r *rig) settle() {
	if r.until(func() bool { return r.total().Visits >= r.want.Visits }); r.total() != r.want {
		check(errors.New("the results are wrong"))
	}
}

// rate sends visits, and returns how many a second were done.
func (r *rig) rate(order string, visits int64) float64 {
	records := r.prepare(order, visits, 1000)
	began := time.Now()
	r.send(records...)
	r.settle()
	return float64(visits) / time.Since(began).Seconds()
}

// steadyRate is the rate of the first of ever longer runs to last six seconds.
func (r *rig) steadyRate(order string) float64 {
	for visits := int64(100_000); ; visits *= 2 {
		if rate := r.rate(order, visits); float64(visits) > 6*rate {
			return rate
		}
	}
}

// silence is the longest that any task went without news between two times. It waits until each has had some after both.
func (r *rig) silence(from, to time.Time) (longest time.Duration) {
	r.until(func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		longest = 0
		for _, times := range r.heard {
			last := from
			for _, at := range times {
				if at.After(last) && !last.After(to) {
					longest, last = max(longest, at.Sub(last)), at
				}
			}
			if !last.After(to) {
				return false
			}
		}
		return true
	})
	return longest.Round(10 * time.Millisecond)
}

// changelogSize reads all that is kept of the counts' changelog.
func (r *rig) changelogSize() (bytes int) {
	topic := fmt.Sprintf("%s.%s.g1.state.count", r.prefix, r.topology)
	ends := must(r.admin.ListEndOffsets(r.ctx, topic))[topic]
	reader := must(kgo.NewClient(kgo.SeedBrokers(r.brokers), kgo.ConsumeTopics(topic), kgo.KeepControlRecords()))
	defer reader.Close()
	for len(ends) > 0 {
		check(r.ctx.Err())
		for record := range reader.PollFetches(r.ctx).RecordsAll() {
			if bytes += len(record.Value); record.Offset+1 >= ends[record.Partition].Offset {
				delete(ends, record.Partition)
			}
		}
	}
	return bytes
}

// members is the number of runners that hold some of the counts' tasks, if they hold the same number and all between them.
func (r *rig) members() int {
	group := fmt.Sprintf("%s.%s.g1.count", r.prefix, r.topology)
	held := map[string]int{}
	for _, m := range must(r.admin.DescribeGroups(r.ctx, group))[group].Members {
		if assigned, ok := m.Assigned.AsConsumer(); ok {
			runner, _, _ := strings.Cut(*m.InstanceID, ".")
			for _, topic := range assigned.Topics {
				if strings.HasSuffix(topic.Topic, ".tasks") {
					held[runner] += len(topic.Partitions)
				}
			}
		}
	}
	for _, n := range held {
		if n*len(held) != tasks {
			return 0
		}
	}
	return len(held)
}
