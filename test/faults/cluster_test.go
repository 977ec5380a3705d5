//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/internal/porttest"
)

// A cluster is Apache Kafka on loopback. Each node is a broker and a controller, and holds a replica of everything.
type cluster struct {
	release string
	jars    string
	nodes   []*node
	admin   *kadm.Client
}

type node struct {
	*child
	port int
	dir  string
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// jars returns the folder of a release's jars, which Maven fetches the first time.
func jars(t testing.TB, release string) string {
	if _, err := exec.LookPath("java"); err != nil {
		lacking(t, "needs Java 17 or later to run Kafka: %v", err)
	}
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "freshet-test", "kafka-"+release)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	part := fmt.Sprint(dir, ".", os.Getpid())
	defer os.RemoveAll(part)
	if output, err := exec.Command("mvn", "-q", "-B", "-f", "testdata/pom.xml", "-Dkafka="+release, "-DoutputDirectory="+part,
		"dependency:copy-dependencies").CombinedOutput(); err != nil {
		lacking(t, "needs Maven to fetch Kafka %s: %v\n%s", release, err, output)
	}
	if err := os.Rename(part, dir); !errors.Is(err, os.ErrExist) {
		must(t, err)
	}
	return dir
}

func freePorts(n int) (ports []int) {
	for range n {
		ports = append(ports, int(porttest.Free().Port()))
	}
	return ports
}

// The brokers are lean, and quick to notice each other's death.
const brokerSettings = `process.roles=broker,controller
controller.listener.names=CONTROLLER
auto.create.topics.enable=false
auto.leader.rebalance.enable=false
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=1000
broker.session.timeout.ms=6000
initial.broker.registration.timeout.ms=600000
replica.lag.time.max.ms=10000
replica.fetch.backoff.ms=200
num.network.threads=1
num.io.threads=3
background.threads=2
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=262144
`

func newCluster(t testing.TB, release string, size int, settings ...string) *cluster {
	if testing.Short() {
		t.Skip("starts brokers")
	}
	c, ports := &cluster{release: release, jars: jars(t, release)}, freePorts(2*size)
	var voters []string
	for i := range size {
		voters = append(voters, fmt.Sprint(i, "@", loopback(ports[size+i])))
	}
	for _, key := range []string{"default", "offsets.topic", "transaction.state.log"} {
		settings = append(settings, fmt.Sprint(key, ".replication.factor=", size))
	}
	settings = append(settings, "controller.quorum.voters="+strings.Join(voters, ","),
		fmt.Sprint("min.insync.replicas=", size/2+1), fmt.Sprint("transaction.state.log.min.isr=", size/2+1))
	for i := range size {
		n := &node{port: ports[i], dir: t.TempDir()}
		own := fmt.Sprintf("node.id=%d\nlog.dirs=%s/data\nlisteners=PLAINTEXT://%s,CONTROLLER://%s\n", i, n.dir, loopback(n.port), loopback(ports[size+i]))
		must(t, os.WriteFile(n.settings(), []byte(brokerSettings+own+strings.Join(settings, "\n")), 0o600))
		must(t, c.java(n, "kafka.tools.StorageTool", "format", "-t", "ZnJlc2hldC1mYXVsdHMtLQ", "-c", n.settings()))
		c.nodes = append(c.nodes, n)
		t.Cleanup(func() {
			if log, _ := os.ReadFile(filepath.Join(n.dir, "log")); t.Failed() && !n.alive() {
				t.Logf("broker %d has exited:\n%s", i, tail(string(log), 4<<10))
			}
			n.kill()
		})
	}
	for _, n := range c.nodes {
		if <-n.exited; !n.ProcessState.Success() {
			t.Fatal("a broker's folder could not be formatted")
		}
		must(t, c.start(n))
	}
	c.admin = kadm.NewClient(c.client(t))
	must(t, c.awaitWhole(t.Context()))
	// Asking for the coordinators makes their topics.
	must(t, eventually(t.Context(), func(ctx context.Context) error {
		return errors.Join(c.admin.FindGroupCoordinators(ctx, "any").Error(), c.admin.FindTxnCoordinators(ctx, "any").Error())
	}))
	return c
}

func tail(text string, n int) string { return text[max(0, len(text)-n):] }

func (n *node) settings() string { return filepath.Join(n.dir, "server.properties") }

func (c *cluster) java(n *node, args ...string) error {
	log, err := os.OpenFile(filepath.Join(n.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("java", append([]string{"-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true", "-cp", c.jars + "/*"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, log, log
	started, err := spawn(cmd)
	if err == nil {
		n.child = started
	}
	return err
}

func (c *cluster) start(n *node) error { return c.java(n, "kafka.Kafka", n.settings()) }

func (c *cluster) addresses() (all []string) {
	for _, n := range c.nodes {
		all = append(all, loopback(n.port))
	}
	return all
}

// client reaches the brokers with no proxy in between.
func (c *cluster) client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.addresses()...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }), kgo.DisableClientMetrics())...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// awaitWhole waits until every broker answers, and has every replica in sync.
func (c *cluster) awaitWhole(ctx context.Context) error {
	return eventually(ctx, func(ctx context.Context) error {
		metadata, err := c.admin.Metadata(kadm.WithAuthorizedOps(ctx)) // which passes by the client's cache
		if err != nil || len(metadata.Brokers) < len(c.nodes) {
			return errors.Join(err, errors.New("some broker is away"))
		}
		versions, err := c.admin.ApiVersions(ctx)
		for _, v := range versions {
			err = errors.Join(err, v.Err)
		}
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(c.nodes) {
				err = fmt.Errorf("%s[%d] has only %v in sync", p.Topic, p.Partition, p.ISR)
			}
		})
		return err
	})
}

func (c *cluster) createTopic(ctx context.Context, name string, partitions int) error {
	return eventually(ctx, func(ctx context.Context) error {
		_, err := c.admin.CreateTopic(ctx, int32(partitions), -1, nil, name)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		return err
	})
}

func (c *cluster) topics(ctx context.Context, prefix string) (kadm.TopicDetails, error) {
	topics, err := c.admin.ListTopicsWithInternal(ctx)
	for name := range topics {
		if !strings.HasPrefix(name, prefix) {
			delete(topics, name)
		}
	}
	return topics, err
}

// moveLeaders gives each partition of the topics with a prefix another leader, and reports whether any moved.
func (c *cluster) moveLeaders(ctx context.Context, prefix string) (moved bool) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	topics, err := c.topics(ctx, prefix)
	if err != nil || len(topics) == 0 {
		return false
	}
	var order kadm.AlterPartitionAssignmentsReq
	topics.EachPartition(func(p kadm.PartitionDetail) {
		next := slices.Index(p.Replicas, p.Leader) + 1
		order.Assign(p.Topic, p.Partition, slices.Concat(p.Replicas[next:], p.Replicas[:next]))
	})
	if _, err := c.admin.AlterPartitionAssignments(ctx, order); err != nil {
		return false
	}
	elected, _ := c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, topics.TopicsSet()) // empty after an error
	for _, partitions := range elected {
		for _, p := range partitions {
			moved = moved || p.Err == nil
		}
	}
	return moved
}
