package e2e

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/internal/porttest"
)

// selfSigned returns a certificate for 127.0.0.1 and its key. It serves as broker's, client's and authority.
func selfSigned(t *testing.T) (cert, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	cert, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

// startSecured starts a Kafka that enforces ACLs. One address needs mutual TLS and SCRAM; the other is an administrator's.
func startSecured(t *testing.T, cert, key []byte) (secured, open string) {
	for name, value := range map[string]string{"TESTCONTAINERS_HOST_OVERRIDE": "127.0.0.1", "TESTCONTAINERS_RYUK_DISABLED": "true"} {
		must(t, os.Setenv(name, cmp.Or(os.Getenv(name), value)))
	}
	if err := dockerHealth(t.Context()); err != nil {
		lacking(t, "this test needs Docker: %v", err)
	}
	secured, open = porttest.Free().String(), porttest.Free().String()
	binding := func(address string) []network.PortBinding {
		outside := netip.MustParseAddrPort(address)
		return []network.PortBinding{{HostIP: outside.Addr(), HostPort: fmt.Sprint(outside.Port())}}
	}
	broker, err := testcontainers.Run(t.Context(), cmp.Or(os.Getenv("KAFKA_IMAGE"), "apache/kafka:4.4.0"),
		testcontainers.WithExposedPorts("9092/tcp", "9095/tcp"),
		testcontainers.WithHostConfigModifier(func(c *container.HostConfig) {
			c.AutoRemove = true
			c.PortBindings = network.PortMap{network.MustParsePort("9092/tcp"): binding(open), network.MustParsePort("9095/tcp"): binding(secured)}
		}),
		testcontainers.WithCmd("sh", "-c", "/etc/kafka/docker/run & sleep 900"),
		testcontainers.WithFiles(
			testcontainers.ContainerFile{Reader: bytes.NewReader(slices.Concat(key, cert)), ContainerFilePath: "/tmp/broker.pem", FileMode: 0o644},
			testcontainers.ContainerFile{Reader: bytes.NewReader(cert), ContainerFilePath: "/tmp/trusted.pem", FileMode: 0o644}),
		testcontainers.WithEnv(map[string]string{
			"KAFKA_NODE_ID": "1", "KAFKA_PROCESS_ROLES": "broker,controller", "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@127.0.0.1:9094",
			"KAFKA_LISTENERS":                      "OPEN://:9092,SECURED://:9095,INSIDE://" + insideAddress + ",CONTROLLER://127.0.0.1:9094",
			"KAFKA_ADVERTISED_LISTENERS":           "OPEN://" + open + ",SECURED://" + secured + ",INSIDE://" + insideAddress,
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "OPEN:PLAINTEXT,SECURED:SASL_SSL,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"KAFKA_INTER_BROKER_LISTENER_NAME":     "INSIDE", "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
			"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1", "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS": "1", "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
			"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1", "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1", "KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS": "1",
			"KAFKA_AUTHORIZER_CLASS_NAME": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "KAFKA_SUPER_USERS": "User:ANONYMOUS",
			"KAFKA_SSL_KEYSTORE_TYPE": "PEM", "KAFKA_SSL_KEYSTORE_LOCATION": "/tmp/broker.pem",
			"KAFKA_SSL_TRUSTSTORE_TYPE": "PEM", "KAFKA_SSL_TRUSTSTORE_LOCATION": "/tmp/trusted.pem",
			"KAFKA_LISTENER_NAME_SECURED_SSL_CLIENT_AUTH": "required", "KAFKA_SASL_ENABLED_MECHANISMS": "SCRAM-SHA-512",
			"KAFKA_LISTENER_NAME_SECURED_SCRAM___SHA___512_SASL_JAAS_CONFIG": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		}),
		testcontainers.WithWaitStrategyAndDeadline(3*time.Minute, wait.ForLog("Kafka Server started").WithStartupTimeout(3*time.Minute)))
	testcontainers.CleanupContainer(t, broker, testcontainers.StopTimeout(0))
	must(t, err)
	return secured, open
}

// provide does for a plan what an administrator would: it grants the ACLs and, if asked, makes the topics.
func (c *cluster) provide(printed string, topics bool) {
	var needs struct {
		Topics []struct {
			Name       string
			Partitions int32
			Settings   map[string]*string
		}
		ACLs []struct {
			Resource, Name string
			Prefixed       bool
			Operations     []string
		}
	}
	must(c.t, json.Unmarshal([]byte(printed), &needs))
	for _, acl := range needs.ACLs {
		b := kadm.NewACLs().Allow("User:app").ResourcePatternType(kadm.ACLPatternLiteral)
		map[string]func(...string) *kadm.ACLBuilder{"topic": b.Topics, "group": b.Groups, "transactional-id": b.TransactionalIDs}[acl.Resource](acl.Name)
		if acl.Prefixed {
			b.ResourcePatternType(kadm.ACLPatternPrefixed)
		}
		var operations []kadm.ACLOperation
		for _, name := range acl.Operations {
			operation, err := kmsg.ParseACLOperation(name)
			must(c.t, err)
			operations = append(operations, operation)
		}
		created, err := c.admin.CreateACLs(c.t.Context(), b.Operations(operations...))
		for _, one := range created {
			err = errors.Join(err, one.Err)
		}
		must(c.t, err)
	}
	for i := 0; topics && i < len(needs.Topics); i++ {
		_, err := c.admin.CreateTopic(c.t.Context(), needs.Topics[i].Partitions, -1, needs.Topics[i].Settings, needs.Topics[i].Name)
		must(c.t, err)
		c.extents(needs.Topics[i].Name)
	}
}

func TestSecuredCluster(t *testing.T) {
	t.Parallel()
	const password = "correct-horse-battery"
	cert, key := selfSigned(t)
	secured, open := startSecured(t, cert, key)
	dir := t.TempDir()
	file := func(name string, data []byte) string {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	file("kafka", []byte(password+"\n"))
	config := file("settings.yaml", fmt.Appendf(nil, "tls-ca: %s\ntls-cert: %[1]s\ntls-key: %s\nsecrets-dir: %s\ndata-dir: %[3]s\n"+
		"sasl-mechanism: SCRAM-SHA-512\nsasl-user: app\nsasl-password: '{secret:kafka}'\n", file("cert.pem", cert), file("key.pem", key), dir))

	for _, prefix := range []string{"creates", "precreated"} {
		t.Run(prefix, func(t *testing.T) {
			c, precreated := &cluster{t: t, brokers: open, prefix: prefix}, prefix == "precreated"
			c.client = c.newClient()
			c.admin = kadm.NewClient(c.client)
			altered, err := c.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
			must(t, errors.Join(err, altered.Error()))
			in, out, name := c.topic("in", 2), c.topic("out", 1), operated.Name
			settings := []string{name, "--set=in=" + in, "--set=out=" + out}
			c.provide(c.operate(append([]string{"plan", "--json", fmt.Sprint("--precreated=", precreated)}, settings...)...), precreated)
			c.topic("later", 1) // a broker applies changes in order, so it has the ACLs once it has this

			app := &cluster{t: t, brokers: secured, prefix: prefix}
			as := func(args ...string) *process { return app.command(append(args, "--config", config)...) }
			server := as("serve")
			as(append([]string{"submit"}, settings...)...).succeeds()
			c.produceText(in, "a", "a")
			c.awaitExactly(out, "a=1", "a=2")
			eventually(t, func() error {
				for _, x := range c.extents(c.internal(operated, "g1.edge.words.count")) {
					if x.start > 0 {
						return nil
					}
				}
				return errors.New("the edge has not been trimmed")
			})
			as("status", name).succeeds()
			if !precreated {
				as("doctor", name).succeeds()
				as("list", "--sasl-password=wrong-horse").fails("SASL_AUTHENTICATION_FAILED")
				as("tail", c.topic("private", 1)).fails("TOPIC_AUTHORIZATION_FAILED")
			}
			as("kill", name).succeeds()
			server.stop()
			if log := server.stderr(); strings.Contains(log, password) || strings.Contains(log, "AUTHORIZATION") {
				t.Errorf("the log has the password or a refusal in it:\n%s", log)
			}
			if precreated {
				_, err := c.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("86400000")}}, c.internal(operated, "g1.state.count"))
				must(t, err)
				c.awaitSetting(c.internal(operated, "g1.state.count"), "retention.ms", "86400000")
				as(append([]string{"run"}, settings...)...).fails("retention.ms=86400000")
			}
			as("delete", name, "--yes").succeeds()
		})
	}
}

func (c *cluster) awaitSetting(topic, key, value string) {
	eventually(c.t, func() error {
		described, err := c.admin.DescribeTopicConfigs(c.t.Context(), topic)
		if err == nil && !slices.ContainsFunc(described[0].Configs, func(s kadm.Config) bool { return s.Key == key && s.MaybeValue() == value }) {
			return fmt.Errorf("topic %s does not have %s=%s", topic, key, value)
		}
		return err
	})
}
