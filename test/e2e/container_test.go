package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	tcexec "github.com/testcontainers/testcontainers-go/exec"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/freshet-stream/freshet/internal/porttest"
)

var (
	errNoDocker    = errors.New("this test needs Docker, or brokers in FRESHET_TEST_BROKERS")
	kafkaContainer *testcontainers.DockerContainer
)

// brokers returns Kafka's addresses, with commas between them. The first call starts the one container that all tests share.
func brokers(t testing.TB) string {
	t.Helper()
	if running := os.Getenv("FRESHET_TEST_BROKERS"); running != "" {
		return running
	}
	address, err := startContainer()
	if errors.Is(err, errNoDocker) {
		lacking(t, "%v", err)
	}
	must(t, err)
	return address
}

var startContainer = sync.OnceValues(func() (string, error) {
	// Left to itself, testcontainers may look for published ports at the default gateway, and its reaper listens on every interface.
	for name, value := range map[string]string{"TESTCONTAINERS_HOST_OVERRIDE": "127.0.0.1", "TESTCONTAINERS_RYUK_DISABLED": "true"} {
		if err := os.Setenv(name, cmp.Or(os.Getenv(name), value)); err != nil {
			return "", err
		}
	}
	ctx := context.Background()
	if err := dockerHealth(ctx); err != nil {
		return "", fmt.Errorf("%w: %w", errNoDocker, err)
	}
	// Kafka must advertise its outside port, so that is chosen before the container starts.
	outside := porttest.Free()
	address := outside.String()
	var err error
	kafkaContainer, err = testcontainers.Run(ctx, cmp.Or(os.Getenv("KAFKA_IMAGE"), "apache/kafka:4.4.0"),
		testcontainers.WithExposedPorts("9092/tcp"),
		testcontainers.WithHostConfigModifier(func(c *container.HostConfig) {
			c.AutoRemove = true
			c.PortBindings = network.PortMap{network.MustParsePort("9092/tcp"): {{HostIP: outside.Addr(), HostPort: fmt.Sprint(outside.Port())}}}
		}),
		// With no reaper, the container of a test process that was killed ends by itself.
		testcontainers.WithCmd("sh", "-c", "/etc/kafka/docker/run & sleep 3600"),
		testcontainers.WithEnv(map[string]string{
			"KAFKA_NODE_ID":                                  "1",
			"KAFKA_PROCESS_ROLES":                            "broker,controller",
			"KAFKA_LISTENERS":                                "OUTSIDE://:9092,INSIDE://" + insideAddress + ",CONTROLLER://127.0.0.1:9094",
			"KAFKA_ADVERTISED_LISTENERS":                     "OUTSIDE://" + address + ",INSIDE://" + insideAddress,
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP":           "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"KAFKA_INTER_BROKER_LISTENER_NAME":               "INSIDE",
			"KAFKA_CONTROLLER_LISTENER_NAMES":                "CONTROLLER",
			"KAFKA_CONTROLLER_QUORUM_VOTERS":                 "1@127.0.0.1:9094",
			"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR":         "1",
			"KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS":             "4",
			"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
			"KAFKA_TRANSACTION_STATE_LOG_MIN_ISR":            "1",
			"KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS":     "4",
			"KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS":         "0",
			"KAFKA_LOG_CLEANER_BACKOFF_MS":                   "500",
		}),
		testcontainers.WithWaitStrategyAndDeadline(3*time.Minute, wait.ForLog("Kafka Server started").WithStartupTimeout(3*time.Minute)))
	return address, err
})

const insideAddress = "127.0.0.1:9093"

func dockerHealth(ctx context.Context) (err error) {
	defer func() {
		if r := recover(); r != nil { // testcontainers panics when it finds no socket
			err = fmt.Errorf("%v", r)
		}
	}()
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return err
	}
	return provider.Health(ctx)
}

func stopContainer() error {
	if kafkaContainer == nil {
		return nil
	}
	return testcontainers.TerminateContainer(kafkaContainer, testcontainers.StopTimeout(0))
}

// kafkaTool runs one of Kafka's own programs, such as kafka-topics.sh, in the container and returns what it prints.
func kafkaTool(t testing.TB, program string, args ...string) string {
	t.Helper()
	if brokers(t); kafkaContainer == nil {
		lacking(t, "%s runs in Kafka's container, and FRESHET_TEST_BROKERS is set instead", program)
	}
	code, reader, err := kafkaContainer.Exec(t.Context(), append([]string{"/opt/kafka/bin/" + program, "--bootstrap-server", insideAddress}, args...),
		tcexec.Multiplexed())
	must(t, err)
	output, err := io.ReadAll(reader)
	if err != nil || code != 0 {
		t.Fatalf("%s: exit code %d, %v:\n%s", program, code, err, output)
	}
	return string(output)
}
