//go:build linux

package faults

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/postgres/postgrestest"
	"github.com/freshet-stream/freshet/internal/clock"
)

// A trial is one life of the topology: its input, its runners, and all that comes out.
type trial struct {
	*cluster
	t         testing.TB
	name, dir string
	workloads []string
	flags     []string // of every runner
	seats     []*seat
	database  *relay // nil without PostgreSQL
	log       *os.File

	// ctx ends with the first thing that goes wrong.
	ctx  context.Context
	fail context.CancelCauseFunc

	writer *kgo.Client
	tape   *os.File
	read   atomic.Int64 // the offset after the last record of the output that was read

	mu sync.Mutex
	history
	sent  []time.Time  // of each event
	heard func(result) // if set, it is told of each result
}

// newTrial makes the topics, and starts no runner.
func newTrial(t testing.TB, c *cluster, workloads []string, flags ...string) *trial {
	name := strings.ToLower(rand.Text()[:8])
	tr := &trial{cluster: c, t: t, name: name, dir: t.TempDir(), workloads: workloads}
	tr.ctx, tr.fail = context.WithCancelCause(t.Context())
	tr.history.dir = tr.dir
	tr.flags = append(flags, "--prefix="+name, "--set=name="+name, "--set=dir="+tr.dir, "--set=workloads="+strings.Join(workloads, ","))
	var err error
	tr.log, err = os.CreateTemp("", "freshet-faults-*.log")
	must(t, err)
	tr.tape, err = os.Create(filepath.Join(tr.dir, "tape"))
	must(t, err)
	if slices.Contains(workloads, "sinks") {
		tr.openDatabase()
	}
	must(t, c.createTopic(tr.ctx, name+".in", tasks))
	must(t, c.createTopic(tr.ctx, name+".out", 1))
	tr.writer = c.client(t, kgo.DefaultProduceTopic(name+".in"), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1),
		kgo.ProducerLinger(0), kgo.MaxBufferedRecords(1<<30))
	go tr.collect(c.client(t, kgo.ConsumeTopics(name+".out", tr.internal("dead")), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(time.Second), kgo.MetadataMaxAge(2*time.Second)))
	for i := range 4 {
		tr.seats = append(tr.seats, newSeat(tr, fmt.Sprint("seat", i)))
	}
	t.Cleanup(tr.close)
	return tr
}

func (tr *trial) internal(name string) string { return tr.name + ".subject." + name }

func (tr *trial) openDatabase() {
	if os.Getenv("FRESHET_TEST_POSTGRES") == "" && os.Getenv("CI") != "true" {
		tr.t.Log("the PostgreSQL sink is left out: it needs a URL in FRESHET_TEST_POSTGRES")
		return
	}
	schema := postgrestest.New(tr.t, "create table rows (n int)") // with no key, so that a repeat shows
	address, err := url.Parse(schema.URL)
	must(tr.t, err)
	tr.database = newRelay(tr.t, address.Host)
	address.Host = loopback(tr.database.port)
	tr.flags = append(tr.flags, "--set=postgres="+address.String())
	tr.rows = func() []int { return postgrestest.Column[int](schema, "select n from rows") }
}

func (tr *trial) close() {
	if tr.t.Failed() {
		tr.keepBrokers()
	}
	for _, s := range tr.seats {
		s.kill()
	}
	tr.tape.Close()
	if tr.log.Close(); tr.t.Failed() {
		log, _ := os.ReadFile(tr.log.Name())
		tr.t.Logf("the faults and the runners' logs are in %s, which ends:\n%s", tr.log.Name(), tail(string(log), 8<<10))
		tr.keepTopics()
	} else {
		os.Remove(tr.log.Name())
	}
	// Fewer topics make later trials' brokers quicker to start.
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	if topics, err := tr.topics(ctx, tr.name); err == nil {
		_, _ = tr.admin.DeleteTopics(ctx, topics.Names()...)
	}
}

func (tr *trial) note(format string, args ...any) {
	fmt.Fprintln(tr.log, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// must ends the trial on an error. Any goroutine may call it.
func (tr *trial) must(err error) {
	if err != nil {
		tr.fail(err)
	}
}

var forged = regexp.MustCompile(`transfer \d+ is forged`)

func (tr *trial) collect(reader *kgo.Client) {
	for tr.ctx.Err() == nil {
		fetches := reader.PollFetches(tr.ctx)
		fetches.EachError(func(topic string, _ int32, err error) { tr.note("the checker reads %s: %v", topic, err) })
		for record := range fetches.RecordsAll() {
			tr.mu.Lock()
			switch output := record.Topic == tr.name+".out"; {
			case output && record.Offset < tr.read.Load():
				tr.fail(fmt.Errorf("the checker's own reader went back from offset %d to %d", tr.read.Load(), record.Offset))
			case record.Attrs.IsControl():
			case output:
				var r result
				tr.must(json.Unmarshal(record.Value, &r))
				if tr.results = append(tr.results, r); tr.heard != nil {
					tr.heard(r)
				}
			default:
				letter := fmt.Sprintf("%s", record.Headers)
				if cause := forged.FindString(letter); cause != "" {
					letter = cause
				}
				tr.letters = append(tr.letters, letter)
			}
			if tr.mu.Unlock(); record.Topic == tr.name+".out" {
				tr.read.Store(record.Offset + 1)
			}
		}
	}
}

// send gives every workload some more events.
func (tr *trial) send(n int, trick trick) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for range n {
		e := event{len(tr.events), trick}
		value, _ := json.Marshal(e) // it cannot fail
		tr.events, tr.sent = append(tr.events, e), append(tr.sent, time.Now())
		tr.writer.Produce(context.Background(), &kgo.Record{Partition: int32(e.N % tasks), Value: value}, func(_ *kgo.Record, err error) { tr.must(err) })
	}
	_, err := tr.tape.Write(slices.Repeat([]byte{byte(trick)}, n))
	tr.must(err)
}

// feed sends n events each period, until stop is called.
func (tr *trial) feed(n int, period time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(tr.ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for clock.Sleep(ctx, period) {
			tr.send(n, plain)
		}
	})
	return func() { cancel(); done.Wait() }
}

func (tr *trial) snapshot() *history {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	h := tr.history
	return &h
}

// await waits for a condition, and ends the trial if it never holds.
func (tr *trial) await(what string, try func(context.Context) error) {
	if err := eventually(tr.ctx, try); err != nil && tr.ctx.Err() == nil {
		tr.note("stuck")
		for _, s := range tr.seats {
			s.dumpStacks()
		}
		tr.fail(fmt.Errorf("after %s, still waiting for %s: %w", *patience, what, err))
	}
}

// begin starts runners, and waits until they share the work.
func (tr *trial) begin(runners int) {
	for _, s := range tr.seats[:runners] {
		s.start()
	}
	tr.awaitSettled()
}

// awaitSettled waits until each of the topology's groups is stable, with all the runners in it.
func (tr *trial) awaitSettled() {
	tr.await("the groups to settle", func(ctx context.Context) error {
		topics, err := tr.topics(ctx, tr.internal("g1.state."))
		if err != nil || len(topics) == 0 {
			return errors.Join(err, errors.New("the topology is not deployed"))
		}
		var names []string
		for topic := range topics {
			names = append(names, strings.Replace(topic, ".state.", ".", 1))
		}
		groups, err := tr.admin.DescribeGroups(ctx, names...)
		for _, name := range names {
			runners := map[string]bool{}
			for _, m := range groups[name].Members {
				runner, _, _ := strings.Cut(*m.InstanceID, ".")
				runners[runner] = true
			}
			if groups[name].State != "Stable" || len(runners) != len(tr.running()) {
				err = fmt.Errorf("group %s is %s, with %v", name, groups[name].State, runners)
			}
		}
		return err
	})
}

func (tr *trial) running() []*seat {
	return slices.DeleteFunc(slices.Clone(tr.seats), func(s *seat) bool { return s.process() == nil })
}

// drain waits until nothing is missing. Under the time workload that takes the closing events.
func (tr *trial) drain() {
	tr.await("the backlog to drain", func(context.Context) error {
		err := tr.snapshot().check(tr.workloads)
		if errors.Is(err, errWrong) {
			tr.fail(err)
		}
		return err
	})
}

// verdict ends the input and returns what went wrong, if anything. The runners get no help with their backlog.
func (tr *trial) verdict() error {
	tr.send(tasks, closes)
	tr.drain()
	// A repeat could still be on its way, so stop the runners and read to the very end.
	var stopped sync.WaitGroup
	for _, s := range tr.seats {
		stopped.Go(s.stop)
	}
	stopped.Wait()
	tr.await("the output to be read", func(ctx context.Context) error {
		ends, err := tr.admin.ListEndOffsets(ctx, tr.name+".out")
		if end, ok := ends.Lookup(tr.name+".out", 0); !ok || end.Err != nil || end.Offset > tr.read.Load() {
			return errors.Join(err, fmt.Errorf("it is read up to %d of %+v", tr.read.Load(), end))
		}
		return nil
	})
	if err := context.Cause(tr.ctx); err != nil {
		return err
	}
	return tr.snapshot().check(tr.workloads)
}
