// Package kafka is the engine's log on a real cluster, through franz-go.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Config says how to reach a cluster.
type Config struct {
	Brokers []string
	// Compression is none, snappy, lz4, zstd or gzip.
	Compression string
	// Embedded is set for the broker inside this process, which lives no longer than its members and answers at once.
	Embedded bool
	Security Security
}

// A Cluster is a runner's connection for all that is not a task's own reading and writing. Any goroutine may use it.
type Cluster struct {
	config  Config
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
	// txnV2 is set if the brokers add partitions to a transaction themselves, and change the epoch with each.
	txnV2 bool
	// started is in nanoseconds since 1970.
	started int64
	// seen has the names of the topics that were there when they were last asked for.
	seen sync.Map
}

var codecs = map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression()}

// At the start, a broker gets connectPatience to stop refusing, which covers one that is still coming up beside the runner,
// and answerPatience to answer, which covers a busy one.
const connectPatience, answerPatience = 5 * time.Second, 15 * time.Second

// Connect fails with one plain message if no broker answers.
func Connect(ctx context.Context, config Config) (*Cluster, error) {
	if _, ok := codecs[config.Compression]; !ok {
		return nil, fmt.Errorf("compression %q: use none, snappy, lz4, zstd or gzip", config.Compression)
	}
	c := &Cluster{config: config, started: time.Now().UnixNano(), options: []kgo.Opt{
		kgo.SeedBrokers(config.Brokers...), kgo.ClientID("freshet"), kgo.DisableClientMetrics(),
		// The defaults are seconds, and a retriable produce error waits for both.
		kgo.MetadataMinAge(20 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(10*time.Millisecond<<min(max(tries-1, 0), 10), time.Second) }),
	}}
	secure, err := config.Security.options()
	if err != nil {
		return nil, err
	}
	c.options = append(c.options, secure...)
	if c.client, err = c.newClient(kgo.ProducerLinger(0)); err != nil {
		return nil, fmt.Errorf("brokers %s: %w", strings.Join(config.Brokers, ","), err)
	}
	c.admin = kadm.NewClient(c.client)
	if err := c.greet(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("cannot reach Kafka at %s: %w", strings.Join(config.Brokers, ","), err)
	}
	return c, nil
}

func (c *Cluster) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	lastTry := time.Now().Add(connectPatience)
	for cause := error(nil); ; time.Sleep(200 * time.Millisecond) {
		// The addresses that brokers advertise may be wrong where the first one is right, so ask those.
		_, err := c.admin.BrokerMetadata(ctx)
		brokers := c.client.DiscoveredBrokers()
		if err == nil && len(brokers) == 0 {
			err = errors.New("the cluster lists no live broker")
		}
		if err == nil {
			var versions *kmsg.ApiVersionsResponse
			request := kmsg.NewPtrApiVersionsRequest()
			request.ClientSoftwareName, request.ClientSoftwareVersion = "freshet", "1"
			if versions, err = request.RequestWith(ctx, brokers[rand.IntN(len(brokers))]); err == nil {
				c.txnV2 = slices.ContainsFunc(versions.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
					return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
				})
				return nil
			}
		}
		if ctx.Err() == nil || cause == nil {
			cause = err
		}
		if ctx.Err() != nil || time.Now().After(lastTry) || errors.Is(err, kerr.SaslAuthenticationFailed) {
			return cause
		}
	}
}

func (c *Cluster) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	// A client writes to its compression option, so that one cannot be shared.
	compression := kgo.ProducerBatchCompression(codecs[c.config.Compression])
	return kgo.NewClient(slices.Concat(c.options, []kgo.Opt{compression}, options)...)
}

// Close ends the connection. Executors' connections are their own.
func (c *Cluster) Close() { c.client.Close() }
