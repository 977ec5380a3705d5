package kafka

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// newWriter returns a conn whose client sends nothing until it is flushed.
func newWriter(t *testing.T) (*conn, *kfake.Cluster) {
	k, broker := newReader(t, 2)
	k.data.Close()
	var err error
	k.data, err = k.cluster.newClient(append(k.fetchOptions(), kgo.ManualFlushing(), kgo.MaxBufferedRecords(1<<30),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	must(t, err)
	return k, broker
}

// numbered has records that go to the two partitions in turn.
func numbered(n int) *log.Txn {
	records, to := new(log.Records), []log.Partition{{Topic: "in"}, {Topic: "in", Index: 1}}
	for i := range n {
		records.Add(&to[i%2], nil, []byte(strconv.Itoa(i)), nil, time.Time{})
	}
	return &log.Txn{Changelog: new(log.Records), Outputs: []*log.Records{records}}
}

func TestASlowBrokerGetsEveryRecordOfALargeCommit(t *testing.T) {
	k, broker := newWriter(t)
	broker.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		time.Sleep(50 * time.Millisecond)
		return nil, nil, false
	})
	const total = 4*roundSize + 6
	_, err := k.produce(k.ctx, numbered(total))
	must(t, err)
	k.Seek(map[log.Partition]int64{{Topic: "in"}: 0, {Topic: "in", Index: 1}: 0}, nil)
	for seen := 0; seen < total; must(t, k.ctx.Err()) {
		for _, chunk := range k.Fetch(k.ctx) {
			for _, r := range chunk.Records {
				if seen++; string(r.Value) != strconv.Itoa(2*int(r.Offset)+int(r.Partition)) {
					t.Fatalf("%s has %q at offset %d", chunk.Partition, r.Value, r.Offset)
				}
			}
		}
	}
}

func TestALargeCommitEndsAtItsFirstFailure(t *testing.T) {
	k, _ := newWriter(t)
	txn := numbered(4 * roundSize)
	txn.Changelog.Add(&log.Partition{Topic: "in"}, nil, make([]byte, 2<<20), nil, time.Time{})
	if _, err := k.produce(k.ctx, txn); !errors.Is(err, kerr.MessageTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestALargeCommitDoesNotOutwaitItsContext(t *testing.T) {
	k, broker := newWriter(t)
	ctx, cancel := context.WithCancel(k.ctx)
	broker.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		cancel()
		return nil, nil, true // no answer
	})
	if _, err := k.produce(ctx, numbered(4*roundSize)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
