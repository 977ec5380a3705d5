package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/internal/clock"
)

// membership is a conn's place in its group.
//
// The broker checks a commit's member and generation, and not who owns a partition. So a generation is used for commits
// only once its assignment is known, and only if we were in each generation before it, where our claims kept our tasks from
// being given away. Anything else loses the connection.
type membership struct {
	member     *kgo.Client
	ready      chan struct{} // closed once member is set
	session    atomic.Pointer[session]
	joined     int32 // the last generation, for the group's goroutine
	rejoin     bool
	follows    []int
	warm       atomic.Pointer[[]int]
	rebalanced chan struct{} // has a value when an executor may have left
}

type session struct {
	member     string
	generation int32
}

func (k *conn) join() (err error) {
	anchor := k.Names.Tasks()
	options := []kgo.Opt{
		kgo.ConsumerGroup(k.Names.Group(k.Component.Name)), kgo.ConsumeTopics(anchor), kgo.Balancers(balancer{k}), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval), kgo.WithHooks(groupErrors{k}),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil // this client fetches nothing
		}),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, added map[string][]int32) { k.assigned(added[anchor]) }),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { k.revoked(lost[anchor]) }),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { k.session.Store(nil) }),
	}
	if k.cluster.config.Embedded {
		options = append(options, kgo.HeartbeatInterval(50*time.Millisecond))
	} else {
		options = append(options, kgo.InstanceID(k.Instance))
	}
	k.ready, k.rebalanced = make(chan struct{}), make(chan struct{}, 1)
	defer close(k.ready)
	k.member, err = k.cluster.newClient(options...)
	return err
}

type groupErrors struct{ *conn }

// OnGroupManageError is a franz-go hook. It runs before the client joins again by itself.
func (g groupErrors) OnGroupManageError(err error) {
	g.lose(fmt.Errorf("the group session ended: %w", err))
}

// sawGeneration loses the connection if the group has had a generation without us.
func (k *conn) sawGeneration(generation int32) {
	if k.joined > 0 && generation != k.joined && generation != k.joined+1 {
		k.session.Store(nil)
		k.lose(errors.New("the group rebalanced without this executor"))
	}
	k.joined = generation
}

func (k *conn) synced(incomplete bool) {
	member, generation := k.member.GroupMetadata()
	// A task in between owners waits for the second round, which is quick if all join it before a heartbeat tells them to.
	k.rejoin = incomplete
	if k.sawGeneration(generation); k.ctx.Err() == nil {
		k.session.Store(&session{member, generation})
	}
}

func tasksOf(partitions []int32) (tasks []int) {
	for _, p := range partitions {
		tasks = append(tasks, int(p))
	}
	return tasks
}

func (k *conn) assigned(partitions []int32) {
	if k.rejoin {
		k.member.ForceRebalance()
	}
	if len(partitions) > 0 && k.Admit != nil {
		if err := k.Admit(k.ctx); err != nil {
			k.lose(err)
			return
		}
	}
	if len(partitions) > 0 {
		k.post(log.Event{Kind: log.Assigned, Tasks: tasksOf(partitions)})
	}
	select {
	case k.rebalanced <- struct{}{}:
	default:
	}
}

func (k *conn) revoked(partitions []int32) {
	if len(partitions) == 0 || k.ctx.Err() != nil {
		return
	}
	done := make(chan struct{})
	k.post(log.Event{Kind: log.Revoked, Tasks: tasksOf(partitions), Done: func() { close(done) }})
	select {
	case <-done:
	case <-k.ctx.Done():
	}
}

// reapLoop reaps after each rebalance. A rebalance often comes with a broker's failure, so it tries until the
// transactions would have timed out anyway.
func (k *conn) reapLoop() {
	for !k.cluster.config.Embedded {
		select {
		case <-k.ctx.Done():
			return
		case <-k.rebalanced:
		}
		ctx, cancel := context.WithTimeout(k.ctx, transactionTimeout)
		err := k.reap(ctx)
		for err != nil && !refused(err) && clock.Sleep(ctx, heartbeatInterval) {
			err = k.reap(ctx)
		}
		if cancel(); err != nil && k.ctx.Err() == nil {
			k.Log.Warn("a lost executor's transaction may hold up its readers until it times out", "error", err)
		}
	}
}

// reap ends the open transactions of executors that have left the group, which would otherwise block every reader
// downstream, and our own restore, until they time out.
func (k *conn) reap(ctx context.Context) error {
	group := k.Names.Group(k.Component.Name)
	open, failed := k.cluster.admin.ListTransactions(ctx, nil, []string{"Ongoing"}) // some brokers may have answered
	members := sync.OnceValues(func() (map[string][]string, error) { return k.cluster.Members(ctx, group) })
	for id := range open {
		instance, ours := strings.CutPrefix(id, group+".")
		if !ours || instance == k.Instance {
			continue
		}
		present, err := members()
		if err != nil {
			return err
		}
		if slices.Contains(present[group], instance) {
			continue
		}
		failed = errors.Join(failed, k.cluster.endTransaction(ctx, id))
	}
	return failed
}

// leave tells the group, which closing does not do for a member with an instance id.
func (k *conn) leave() {
	s := k.session.Load()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group = k.Names.Group(k.Component.Name)
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: s.member, InstanceID: &k.Instance}}
	response, err := request.RequestWith(ctx, k.cluster.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode) // a member's own code only says that it is out already
	}
	if err != nil {
		k.Log.Warn("could not leave the group: its tasks will move when the session times out", "error", err)
	}
}
