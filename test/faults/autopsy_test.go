//go:build linux

package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// keepTopics writes the output and the topology's own topics beside the log of a failed trial, since a storm seldom goes
// the same way twice. Each is read twice: with aborted records, and as a committed reader sees it.
func (tr *trial) keepTopics() {
	file, err := os.Create(tr.log.Name() + ".topics")
	must(tr.t, err)
	defer file.Close()
	for name, level := range map[string]kgo.IsolationLevel{"all": kgo.ReadUncommitted(), "committed": kgo.ReadCommitted()} {
		reader := tr.client(tr.t, kgo.ConsumeRegex(), kgo.ConsumeTopics(`^`+tr.name+`\.(out|.*\.(state|edge)\..*)$`),
			kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
		for quiet := false; !quiet; {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			for r := range reader.PollFetches(ctx).RecordsAll() {
				fmt.Fprintf(file, "%s %s[%d] offset=%d leader=%d producer=%d/%d %s marker=%t %q %.200q\n", name, r.Topic, r.Partition, r.Offset,
					r.LeaderEpoch, r.ProducerID, r.ProducerEpoch, r.Timestamp.Format("15:04:05.000"), r.Attrs.IsControl(), r.Key, r.Value)
			}
			quiet = ctx.Err() != nil
			cancel()
		}
	}
	fmt.Fprintln(file, "heard", tr.snapshot().results)
	tr.t.Logf("the topics' records are in %s", file.Name())
}

// keepBrokers writes the trial's groups and the brokers' logs beside its own, while its runners are still members.
func (tr *trial) keepBrokers() {
	file, err := os.Create(tr.log.Name() + ".brokers")
	must(tr.t, err)
	defer file.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	groups, err := tr.admin.DescribeGroups(ctx)
	fmt.Fprintln(file, "the groups, with the error", err)
	for _, g := range groups.Sorted() {
		for _, m := range g.Members {
			assigned, _ := m.Assigned.AsConsumer()
			fmt.Fprintf(file, "%s at broker %d is %s, with %s: %+v\n", g.Group, g.Coordinator.NodeID, g.State, m.MemberID, assigned)
		}
	}
	for i, n := range tr.nodes {
		log, _ := os.ReadFile(filepath.Join(n.dir, "log"))
		fmt.Fprintf(file, "broker %d:\n%s", i, log)
	}
	tr.t.Logf("the groups and the brokers' logs are in %s", file.Name())
}
