package runner

import (
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
)

// startEmbedded starts a broker on loopback. It keeps its log on disk only to bound memory: it is not safe across a crash,
// so its folder is never used again.
func startEmbedded() (brokers []string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "freshet-broker-")
	if err != nil {
		return nil, nil, fmt.Errorf("the embedded broker: %w", err)
	}
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(dir))
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, nil, fmt.Errorf("the embedded broker: %w", err)
	}
	return broker.ListenAddrs(), func() {
		broker.Close()
		_ = os.RemoveAll(dir) // it is under the temporary folder
	}, nil
}
