package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A Check is one thing that Doctor tried. With no Severity, it passed.
type Check struct {
	Name     string   `json:"name"`
	Severity Severity `json:"severity,omitempty"`
	Detail   string   `json:"detail,omitempty"`
}

type checkup struct {
	ctx    context.Context
	checks []Check
}

// try runs a check, and reports whether it passed.
func (c *checkup) try(name string, failing Severity, check func(context.Context) (detail string, err error)) bool {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	detail, err := check(ctx)
	if err == nil {
		failing = ""
	} else {
		detail = err.Error()
	}
	c.checks = append(c.checks, Check{name, failing, detail})
	return err == nil
}

// Doctor does with a topic, a group and a transaction of its own what a runner does, and then removes them. They are
// named as the given topology's are, so that the same ACLs apply.
func (c *Client) Doctor(ctx context.Context, topology string) []Check {
	up := &checkup{ctx: ctx}
	probe := plan.Names{Prefix: c.prefix, Topology: cmp.Or(topology, "doctor")}.Root() + "probe-" + strings.ToLower(rand.Text()[:8])
	c.checkBrokers(up)
	if !up.try("create a topic", Error, func(ctx context.Context) (string, error) {
		_, err := c.cluster.Ensure(ctx, kafka.Trimmed, plan.Topic{Name: probe, Partitions: 1})
		if kafka.Forbidden(err) {
			err = fmt.Errorf("%w: the other checks need one. A runner does not, if an administrator makes the topics that the plan command lists", err)
		}
		return "", err
	}) {
		return up.checks
	}
	up.try("unlimited retention", Error, func(ctx context.Context) (string, error) {
		return "", c.cluster.CheckRetention(ctx, kafka.Trimmed, probe)
	})
	up.try("replication", Warning, func(ctx context.Context) (string, error) {
		n, err := c.cluster.Replicas(ctx, probe)
		if err == nil && n < 2 {
			err = errors.New("new topics have one copy, so state is lost with a broker's disk: raise default.replication.factor")
		}
		return fmt.Sprintf("%d copies", n), err
	})
	at := map[log.Partition]int64{{Topic: probe}: 1}
	if up.try("transactions", Error, func(ctx context.Context) (string, error) { return "", c.roundTrip(ctx, probe) }) {
		up.try("trim a topic", Warning, func(ctx context.Context) (string, error) {
			return "", explain(c.cluster.Trim(ctx, at), "edges and state would grow without limit")
		})
	}
	up.try("consumer groups", Error, func(ctx context.Context) (string, error) { return "", c.cluster.SetOffsets(ctx, probe, at) })
	up.try("list transactions", Warning, func(ctx context.Context) (string, error) {
		return "", explain(c.cluster.ListTransactions(ctx), "a crash would hold readers up until its transactions time out")
	})
	up.ctx = context.WithoutCancel(ctx)
	up.try("delete a topic and a group", Warning, func(ctx context.Context) (string, error) {
		return "", explain(errors.Join(c.cluster.DeleteGroups(ctx, probe), c.cluster.Delete(ctx, probe)), "reset and delete would fail")
	})
	return up.checks
}

func explain(err error, harm string) error {
	if err != nil {
		err = fmt.Errorf("%s: %w", harm, err)
	}
	return err
}

func (c *Client) checkBrokers(up *checkup) {
	var facts kafka.Facts
	if !up.try("brokers", Error, func(ctx context.Context) (_ string, err error) {
		facts, err = c.cluster.Facts(ctx)
		return "reached " + count(facts.Brokers, "broker"), err
	}) {
		return
	}
	up.try("version", Warning, func(context.Context) (string, error) {
		if semver.IsValid(facts.Version) && semver.Compare(facts.Version, "v3.9") < 0 {
			return "", fmt.Errorf("it looks like Kafka %s, and Freshet supports 3.9 and later", facts.Version)
		}
		return "it looks like Kafka " + facts.Version, nil
	})
	up.try("transaction protocol", Info, func(context.Context) (string, error) {
		if !facts.TxnV2 {
			return "", errors.New("version 1 works; version 2 (Kafka 4.0) needs fewer requests a commit, and guards against delayed ones")
		}
		return "version 2", nil
	})
}

func (c *Client) roundTrip(ctx context.Context, topic string) error {
	if err := c.cluster.Transact(ctx, topic, func(send func(*log.Record)) error {
		send(&log.Record{Topic: topic, Value: make([]byte, log.MaxRecord)})
		return nil
	}, nil); err != nil {
		return err
	}
	found := false
	err := c.cluster.Scan(ctx, topic, func(*log.Record) bool { found = true; return false })
	if err == nil && !found {
		err = errors.New("a committed record could not be read back")
	}
	return err
}
