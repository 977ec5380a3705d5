package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/internal/clock"
)

// A commit is: produce, flush, commit offsets as a group member, end. The order matters. The offsets are the fence, and
// passing it after the flush proves that all of the transaction's records come before any later owner's barrier.
// After any error the client is thrown away. Its successor has the same transactional id, and so ends what it left open.

func (k *conn) Commit(txn *log.Txn) { k.txns <- txn }

func (k *conn) commitLoop() {
	if err := k.startProducer(); err != nil {
		k.lose(fmt.Errorf("start a transactional producer: %w", err))
	}
	for sound := time.After(soundAfter); k.ctx.Err() == nil; {
		select {
		case <-k.ctx.Done():
		case <-sound:
			if k.session.Load() == nil {
				sound = time.After(soundAfter)
			} else {
				k.Health.note(nil)
			}
		case txn := <-k.txns:
			if err := k.commit(txn); err != nil {
				k.lose(err)
			}
		}
	}
}

// startProducer has a limit, since the client would wait in silence for as long as the id's last transaction cannot end.
func (k *conn) startProducer() error {
	ctx, cancel := context.WithTimeout(k.ctx, transactionTimeout)
	defer cancel()
	_, _, err := k.data.ProducerID(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the brokers have not allowed it in %s, as when a partition of its last transaction takes no writes", transactionTimeout)
	}
	return err
}

// OnBrokerE2E is a franz-go hook.
func (k *conn) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.EndTxn.Int16() && e2e.Err() != nil {
		k.shaky.Store(true)
	}
}

// A producer is who the brokers take a transaction to be from.
type producer struct {
	id    int64
	epoch int16
}

// is reports whether the client is still that producer.
func (k *conn) is(ctx context.Context, p producer) bool {
	id, epoch, err := k.data.ProducerID(ctx)
	return err == nil && p == producer{id, epoch}
}

func (k *conn) commit(txn *log.Txn) (err error) {
	ctx, cancel := context.WithTimeout(k.ctx, transactionTimeout)
	defer cancel()
	var p producer
	if p.id, p.epoch, err = k.data.ProducerID(ctx); err == nil {
		err = k.data.BeginTransaction()
	}
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	written, err := k.produce(ctx, txn)
	if err != nil {
		return err
	}
	// A client that had started afresh meanwhile would have aborted the records. The fence then fails on the old epoch.
	if err := k.fence(ctx, p, txn.Offsets); err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	if err := k.unrivalled(ctx, written); err != nil {
		return err
	}
	for task, s := range written {
		txn.Landed[task] = s.From
	}
	if err := k.data.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("end a transaction: %w", err)
	}
	if txn.Durable.Store(true); txn.Readable && k.cluster.awaitMarkers(k.ctx, k.Names.Transactional(k.Component.Name, k.Instance)) {
		k.Log.Warn("a transaction has committed, but the brokers do not show all its records yet")
	}
	k.post(log.Event{Kind: log.Committed})
	// Under the older protocol the epoch stays, so an EndTxn that was sent twice could still arrive and end the next transaction.
	if k.shaky.Swap(false) && k.is(k.ctx, p) {
		return errors.New("the end of a transaction had to be sent again")
	}
	return nil
}

// awaitMarkers waits for the coordinator to tell each partition of a commit, which it does after it has answered EndTxn.
// It reports whether that is known to be unfinished still.
func (c *Cluster) awaitMarkers(ctx context.Context, id string) (pending bool) {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	return errors.Is(retry(ctx, func() error {
		described, err := c.admin.DescribeTransactions(ctx, id)
		if described[id].State == "PrepareCommit" {
			return kerr.ConcurrentTransactions
		}
		return cmp.Or(err, described[id].Err)
	}), kerr.ConcurrentTransactions)
}

// fence commits the offsets in the transaction, which the broker lets only a current member of the group do.
func (k *conn) fence(ctx context.Context, p producer, offsets map[log.Partition]int64) error {
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group = k.Names.Transactional(k.Component.Name, k.Instance), k.Names.Group(k.Component.Name)
	request.ProducerID, request.ProducerEpoch = p.id, p.epoch
	if !k.cluster.config.Embedded {
		request.InstanceID = &k.Instance
	}
	topics := map[string]int{}
	for p, offset := range offsets {
		if _, ok := topics[p.Topic]; !ok {
			topics[p.Topic], request.Topics = len(request.Topics), append(request.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: p.Topic})
		}
		topic := &request.Topics[topics[p.Topic]]
		topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: p.Index, Offset: offset, LeaderEpoch: -1})
	}
	if !k.cluster.txnV2 {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = request.TransactionalID, request.Group, p.id, p.epoch
		if err := retry(ctx, func() error {
			response, err := add.RequestWith(ctx, k.data)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(response.ErrorCode)
		}); err != nil {
			return err
		}
	}
	return retry(ctx, func() error {
		// After a rebalance that left our tasks alone, the same offsets go again under the new generation.
		session := k.session.Load()
		if session == nil || ctx.Err() != nil {
			return errors.New("the executor is not a member of its group")
		}
		request.MemberID, request.Generation = session.member, session.generation
		response, err := request.RequestWith(ctx, k.data)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 {
					return kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
		return nil
	})
}

// retry repeats a request while the coordinator is busy or moving, or the group is between generations.
func retry(ctx context.Context, request func() error) error {
	for wait := time.Millisecond; ; wait = min(2*wait, 50*time.Millisecond) {
		err := request()
		code, _ := errors.AsType[*kerr.Error](err)
		switch code {
		case kerr.ConcurrentTransactions, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator,
			kerr.RequestTimedOut, kerr.IllegalGeneration, kerr.RebalanceInProgress:
		default:
			return err
		}
		if !clock.Sleep(ctx, wait) {
			return err
		}
	}
}
