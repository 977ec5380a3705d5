package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// Settings returns what a topic with this retention is created with.
func (r Retention) Settings() map[string]string {
	settings := map[string]string{}
	for key, value := range r.configs() {
		settings[key] = *value
	}
	return settings
}

// CheckRetention reads topics' settings back, and refuses those under which records would be lost or refused.
// Any time or size limit will do for an Hourly topic.
func (c *Cluster) CheckRetention(ctx context.Context, retention Retention, names ...string) error {
	for tries := 0; ; tries++ {
		described, err := c.admin.DescribeTopicConfigs(ctx, names...)
		if err != nil {
			return fmt.Errorf("read the settings of topic %s: %w", names[0], err)
		}
		var errs []error
		for _, topic := range described {
			errs = append(errs, retention.check(topic))
		}
		// The broker that answers may not have heard of a new topic yet.
		if err = errors.Join(errs...); !errors.Is(err, kerr.UnknownTopicOrPartition) || tries == 50 {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (r Retention) check(topic kadm.ResourceConfig) error {
	if topic.Err != nil {
		return fmt.Errorf("read the settings of topic %s: %w", topic.Name, topic.Err)
	}
	has := map[string]string{}
	for _, config := range topic.Configs {
		has[config.Key] = config.MaybeValue()
	}
	var errs []error
	refuse := func(key, harm, want string) {
		errs = append(errs, fmt.Errorf("topic %s has %s=%s, so Kafka would %s: set it to %s", topic.Name, key, has[key], harm, want))
	}
	policy := has["cleanup.policy"]
	if r != Compacted && strings.Contains(policy, "compact") {
		refuse("cleanup.policy", "refuse or drop some of its records", "delete")
	}
	for _, key := range []string{"retention.ms", "retention.bytes"} {
		if limit, err := strconv.ParseInt(has[key], 10, 64); err == nil && limit >= 0 && r != Hourly && policy != "compact" {
			refuse(key, "delete records that are still needed", "-1")
		}
	}
	if size, err := strconv.Atoi(has["max.message.bytes"]); err == nil && size < log.MaxRecord+batchOverhead {
		refuse("max.message.bytes", "refuse large records", "1048588")
	}
	return errors.Join(errs...)
}
