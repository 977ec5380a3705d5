//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A trial is one run's topics, engine and results.
type trial struct {
	options
	prefix    string
	reader    *kgo.Client
	engine    *engine
	want, got results
	sendErr   atomic.Pointer[error]
}

func newTrial(ctx context.Context, o options, prefix string) (*trial, error) {
	reader, err := kgo.NewClient(kgo.SeedBrokers(o.broker), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.FetchMaxWait(500*time.Millisecond), kgo.WithPools(new(recordPool)))
	if err != nil {
		return nil, err
	}
	topics := []string{prefix + "-out"}
	for _, input := range jobs[o.job].inputs {
		topics = append(topics, prefix+"-"+input)
	}
	made, err := kadm.NewClient(reader).CreateTopics(ctx, partitions, 1,
		map[string]*string{"retention.ms": kadm.StringPtr("-1")}, topics...)
	if err = errors.Join(err, made.Error()); err != nil {
		return nil, fmt.Errorf("create topics on %s (has bench/kafka start run?): %w", o.broker, err)
	}
	reader.AddConsumeTopics(prefix + "-out")
	engine, err := newEngine(o, prefix)
	return &trial{options: o, prefix: prefix, reader: reader, engine: engine}, err
}

// close ends the engine and deletes every topic with the prefix in its name.
func (t *trial) close() {
	t.engine.close()
	defer t.reader.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	admin := kadm.NewClient(t.reader)
	topics, _ := admin.ListTopics(ctx)
	for name := range topics {
		if strings.Contains(name, t.prefix) {
			_, _ = admin.DeleteTopic(ctx, name) // best effort: bench/kafka start wipes everything
		}
	}
}

// newInput returns a generator that writes through a new producer.
func (t *trial) newInput(ctx context.Context, opts ...kgo.Opt) (*generator, *kgo.Client, error) {
	producer, err := kgo.NewClient(append(opts, kgo.SeedBrokers(t.broker), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(128<<10),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()))...)
	topics := map[string]string{}
	for _, input := range jobs[t.job].inputs {
		topics[input] = t.prefix + "-" + input
	}
	sent := func(_ *kgo.Record, err error) {
		if err != nil {
			failure := err
			t.sendErr.Store(&failure)
		}
	}
	g := newGenerator(t.options, &t.want)
	g.send = func(input string, partition int, at int64, value []byte) {
		r := &kgo.Record{Topic: topics[input], Partition: int32(partition), Timestamp: time.UnixMilli(at), Value: value}
		producer.Produce(ctx, r, sent)
	}
	return g, producer, err
}

func (t *trial) flush(ctx context.Context, producer *kgo.Client) error {
	err := producer.Flush(ctx)
	if failure := t.sendErr.Load(); failure != nil {
		err = *failure
	}
	return err
}

// poll hands each output value that arrives within wait to see.
func (t *trial) poll(ctx context.Context, wait time.Duration, see func([]byte) error) error {
	if err := errors.Join(ctx.Err(), t.engine.exited()); err != nil {
		return fmt.Errorf("after %d results: %w", t.got.n, err)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for r := range t.reader.PollFetches(ctx).RecordsAll() {
		if err := see(r.Value); err != nil {
			return err
		}
		r.Recycle()
	}
	return nil
}

// recordPool keeps the reader light, since it shares the machine with what it measures.
type recordPool struct{ free sync.Pool }

func (p *recordPool) GetRecords(n int) []kgo.Record {
	if r, ok := p.free.Get().(*[]kgo.Record); ok && cap(*r) >= n {
		return (*r)[:n]
	}
	return make([]kgo.Record, n, n+n/8)
}

func (p *recordPool) PutRecords(r []kgo.Record) { p.free.Put(&r) }

func (t *trial) accept(value []byte) error { return t.got.accept(value, &t.want) }

// await reads until n results are in, and returns the longest wait between two.
func (t *trial) await(ctx context.Context, n int) (longest time.Duration, err error) {
	for last := time.Now(); t.got.n < n; {
		before := t.got.n
		if err := t.poll(ctx, time.Second, t.accept); err != nil {
			return 0, err
		}
		if t.got.n > before {
			longest, last = max(longest, time.Since(last)), time.Now()
		}
	}
	return longest, nil
}

// verify waits a little for surplus output, then compares.
func (t *trial) verify(ctx context.Context) error {
	for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end); {
		if err := t.poll(ctx, time.Until(end), t.accept); err != nil {
			return err
		}
	}
	return t.got.equal(&t.want)
}
