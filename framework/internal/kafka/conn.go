package kafka

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A Member describes one executor to its group.
type Member struct {
	Names     plan.Names
	Component *plan.Component
	Instance  string
	// Inputs lists the partitions that a task reads. The balancer spreads the tasks that have some, and lag tools show them.
	Inputs func(task int) []log.Partition
	// Stored reports whether the runner's disk has a copy of a task's state.
	Stored    func(task int) (spilled, stored bool)
	Standbys  int
	MaxRecord map[string]int
	Log       *slog.Logger
	Health    *Health
	// Admit, if it is set, is asked once tasks have been assigned and before they are taken. An error loses the connection.
	Admit func(context.Context) error
}

// A conn is a log.Conn made of two clients: one only holds the group membership, and the other reads and writes.
// franz-go's own transactional session commits without a fence when nothing was polled, and commits after a failed record.
type conn struct {
	cluster *Cluster
	Member
	notify func(log.EventKind)
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	lost   atomic.Bool

	data    *kgo.Client
	reading map[log.Partition]*readPoint
	hollow  sync.Map // has the partitions that have had an empty batch
	txns    chan *log.Txn
	ring    ring
	shaky   atomic.Bool     // an EndTxn met a transport error
	logged  map[int32]int64 // by task: the offset after our last record in its changelog

	membership
	backlog

	mu     sync.Mutex
	events []log.Event
}

const (
	sessionTimeout     = 6 * time.Second
	heartbeatInterval  = 200 * time.Millisecond
	transactionTimeout = 30 * time.Second
)

// Dialer returns the way for one executor to join its group.
func (c *Cluster) Dialer(m Member) log.Dialer {
	return func(notify func(log.EventKind)) (log.Conn, error) {
		k := &conn{cluster: c, Member: m, notify: notify, reading: map[log.Partition]*readPoint{}, logged: map[int32]int64{},
			txns: make(chan *log.Txn, 1)}
		// A twin often fences the producer before the group says a word. Joining again would fence it in turn, for ever.
		if k.Health.fenced() && k.superseded() {
			return nil, log.ErrIdentityTaken
		}
		k.ctx, k.cancel = context.WithCancel(context.Background())
		var err error
		if k.data, err = c.newClient(k.dataOptions()...); err != nil {
			return nil, err
		}
		if err := k.join(); err != nil {
			k.data.Close()
			return nil, err
		}
		k.tasks.Go(k.commitLoop)
		k.tasks.Go(k.reapLoop)
		return k, nil
	}
}

func (k *conn) dataOptions() []kgo.Opt {
	// Our own TxnOffsetCommit must have the version that goes with the cluster's transaction protocol.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	if k.cluster.txnV2 {
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	}
	return append(k.fetchOptions(), kgo.MaxVersions(versions),
		kgo.TransactionalID(k.Names.Transactional(k.Component.Name, k.Instance)), kgo.TransactionTimeout(transactionTimeout),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.RecordPartitioner(partitioner{k.Names.Root()}),
		// A batch is already bounded and sealed, and a flush ends it: so fill Kafka's batches, and never block.
		kgo.ProducerLinger(time.Second), kgo.MaxBufferedRecords(1<<30), kgo.BrokerMaxWriteBytes(4<<20),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			if limit, ok := k.MaxRecord[topic]; ok {
				return int32(max(limit+batchOverhead, 512))
			}
			return 1_000_012
		}),
	)
}

func (k *conn) post(event log.Event) {
	k.mu.Lock()
	defer k.mu.Unlock() // so that no event is handled before it is announced
	k.events = append(k.events, event)
	k.notify(event.Kind)
}

func (k *conn) Events() (events []log.Event) {
	k.mu.Lock()
	defer k.mu.Unlock()
	events, k.events = k.events, nil
	return events
}

func (k *conn) Close(leave bool) {
	k.cancel()
	k.tasks.Go(k.data.Close)
	if k.second != nil {
		k.tasks.Go(k.second.Close)
	}
	k.member.Close()
	if leave && !k.cluster.config.Embedded {
		k.leave()
	}
	k.tasks.Wait()
}
