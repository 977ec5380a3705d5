//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// traffic is what the brokers of a cluster see. Clients alone decide these counts, so brokers in this process give the same
// as real ones.
type traffic struct {
	connections atomic.Int64

	mu     sync.Mutex
	counts map[string]float64
}

type countedListener struct {
	net.Listener
	open *atomic.Int64
}

type countedConn struct {
	net.Conn
	closed func()
}

func (l countedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.open.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (t *traffic) see(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:staticcheck // kfake's signature
	t.mu.Lock()
	defer t.mu.Unlock()
	produce, ok := request.(*kmsg.ProduceRequest)
	if !ok {
		t.counts[kmsg.NameForKey(request.Key())]++
		return nil, nil, false
	}
	if produce.TransactionID != nil {
		t.counts["Produce"]++
	}
	for _, topic := range produce.Topics {
		for _, p := range topic.Partitions {
			if produce.TransactionID != nil {
				t.counts["batches"]++
			} else {
				t.counts["status bytes"] += float64(len(p.Records))
			}
		}
	}
	return nil, nil, false
}

// take returns the counts since it was last called.
func (t *traffic) take() map[string]float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer clear(t.counts)
	return maps.Clone(t.counts)
}

// countTraffic runs a line of components on three brokers, with enough tuples that each commit has some for every task.
func countTraffic(shape string) {
	const period = 10 * time.Second
	var runners, components, tasks int
	if _, err := fmt.Sscanf(shape, "%d,%d,%d", &runners, &components, &tasks); err != nil || runners < 1 || components < 2 || tasks < runners {
		must(0, fmt.Errorf("-cluster %s: write three numbers like 2,3,8: runners, at least two components, and at least a task for each runner", shape))
	}
	t := &traffic{counts: map[string]float64{}}
	cluster := must(kfake.NewCluster(kfake.NumBrokers(3), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return countedListener{listener, &t.connections}, err
	})))
	cluster.Control(t.see)
	dir, held := must(os.MkdirTemp("", "breadth-")), make([]atomic.Int64, runners)
	defer os.RemoveAll(dir)
	for r := range runners {
		config := runner.Config{Brokers: cluster.ListenAddrs(), DataDir: dir, Tasks: tasks, Executors: 1, Log: slog.New(slog.DiscardHandler)}
		go func() { must(0, runner.Run(context.Background(), config, line(components, tasks, &held[r]))) }()
	}
	for r := range held {
		for held[r].Load() < int64((components-1)*(tasks/runners)) {
			time.Sleep(100 * time.Millisecond)
		}
	}
	time.Sleep(period / 2)
	t.take()
	time.Sleep(period)
	n := t.take()
	commits, seconds := n["EndTxn"], period.Seconds()
	fmt.Printf("connections of a runner    %6.1f\n", float64(t.connections.Load())/float64(runners))
	fmt.Printf("commits a second           %6.1f\n", commits/seconds)
	fmt.Printf("requests of a commit       %6.1f\n", (n["Produce"]+n["AddPartitionsToTxn"]+n["AddOffsetsToTxn"]+n["TxnOffsetCommit"]+commits)/commits)
	fmt.Printf("batches of a commit        %6.1f\n", n["batches"]/commits)
	fmt.Printf("status bytes a task-second %6.0f\n", n["status bytes"]/seconds/float64(components*tasks))
}

// line counts in held the tasks of its bolts that are open.
func line(components, tasks int, held *atomic.Int64) *topo.Topology {
	return topo.Define("line", "", func(b *topo.Builder) {
		var src topo.Source[event] = generator.New(b, "in", eventAt, generator.Rate(float64(2000*tasks))).Tasks(tasks)
		for i := range components - 1 {
			src = topo.AddBolt(b, fmt.Sprint("step-", i), func(t *topo.Task) (step, error) {
				held.Add(1)
				t.Cleanup(func() { held.Add(-1) })
				return pass, nil
			}, topo.Shuffle(src))
		}
	})
}
