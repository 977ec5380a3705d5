//go:build linux

package faults

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/internal/clock"
)

// A blow is one fault being dealt. Its context ends with the storm, and it then mends what it broke at once.
type blow struct {
	*trial
	*rand.Rand
	storm context.Context
}

// A fault reports whether it took effect, and returns when it is over.
type fault struct {
	name string
	deal func(*blow) bool
}

func (b *blow) between(least, most time.Duration) time.Duration {
	return least + time.Duration(b.Int64N(int64(most-least)))
}

func (b *blow) wait(least, most time.Duration) { clock.Sleep(b.storm, b.between(least, most)) }

// pastSession outlasts a runner's session, by enough for others to take its tasks.
func (b *blow) pastSession() { b.wait(7*time.Second, 11*time.Second) }

func (b *blow) seat() *seat { return b.seats[b.IntN(3)] }

// onRunner gives a fault a runner that no other such fault has, and leaves one running in its seat.
func onRunner(deal func(*blow, *seat, *process) bool) func(*blow) bool {
	return func(b *blow) bool {
		s := b.seat()
		if !s.busy.TryLock() {
			return false
		}
		defer s.busy.Unlock()
		p := s.process()
		if p == nil || !p.begun.Load() {
			return false
		}
		b.note("the victim is %s", s.name)
		defer s.start()
		return deal(b, s, p)
	}
}

// strike has act deal with the next request of a kind from any of some runners, and reports whether there was one.
func (b *blow) strike(key kmsg.Key, act func(*call), seats ...*seat) bool {
	var taken atomic.Bool
	done := make(chan struct{})
	for _, s := range seats {
		defer s.add(func(c *call) func() {
			if c.err != nil || !c.is(key) || !taken.CompareAndSwap(false, true) {
				return nil
			}
			b.note("%s of %s is struck", key.Name(), s.name)
			return func() {
				// A broker never answers a request to join or sync that a later one has replaced.
				_ = c.broker.SetDeadline(time.Now().Add(10 * time.Second)) // it fails only if it is closed
				act(c)
				_ = c.broker.SetDeadline(time.Time{})
				close(done)
			}
		})()
	}
	select {
	case <-done:
	case <-b.storm.Done():
	case <-time.After(4 * time.Second):
	}
	if taken.CompareAndSwap(false, true) {
		return false
	}
	<-done
	return true
}

// steps are the requests of a commit, and then those that come before the first.
func (c *cluster) steps() (commit, joining []kmsg.Key) {
	commit = []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}
	if strings.HasPrefix(c.release, "3.") {
		commit = append(commit, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn)
	}
	return commit, []kmsg.Key{kmsg.InitProducerID, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.Fetch}
}

func (b *blow) commitStep() kmsg.Key {
	steps, _ := b.steps()
	return steps[b.IntN(len(steps))]
}

func requestFaults(keys []kmsg.Key) (faults []fault) {
	for _, key := range keys {
		add := func(name string, act func(c *call, wait func())) {
			faults = append(faults, fault{key.Name() + " " + name, func(b *blow) bool {
				delay := 20 * time.Millisecond << b.IntN(9)
				return b.strike(key, func(c *call) { act(c, func() { clock.Sleep(b.storm, delay) }) }, b.seats...)
			}})
		}
		add("delayed", func(_ *call, wait func()) { wait() })
		add("dropped", func(c *call, _ func()) { c.drop() })
		add("applied, answer lost", func(c *call, _ func()) { c.send(); c.drop() })
		add("applied after its sender gave up", func(c *call, wait func()) { c.hangUp(); wait(); c.send() })
	}
	return faults
}

// refuse answers one of the requests that Freshet builds itself with an error, in the broker's place.
func refuse(c *call, code *kerr.Error) {
	request, _ := c.parse()
	switch request := request.(type) {
	case *kmsg.AddOffsetsToTxnRequest:
		c.answerWith(&kmsg.AddOffsetsToTxnResponse{ErrorCode: code.Code})
	case *kmsg.TxnOffsetCommitRequest:
		response := kmsg.NewPtrTxnOffsetCommitResponse()
		for _, topic := range request.Topics {
			answer := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code.Code})
			}
			response.Topics = append(response.Topics, answer)
		}
		c.answerWith(response)
	}
}

// passingErrors are those that a coordinator can give a commit's offsets, other than for want of rights.
var passingErrors = []*kerr.Error{
	kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator, kerr.ConcurrentTransactions, kerr.RequestTimedOut,
	kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.UnknownMemberID, kerr.FencedInstanceID, kerr.GroupIDNotFound, kerr.StaleMemberEpoch,
	kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState, kerr.TransactionAbortable,
	kerr.UnknownTopicOrPartition, kerr.InvalidCommitOffsetSize, kerr.KafkaStorageError, kerr.UnknownServerError,
}

func refusedFaults(keys []kmsg.Key) (faults []fault) {
	for _, key := range keys {
		if key == kmsg.TxnOffsetCommit || key == kmsg.AddOffsetsToTxn {
			faults = append(faults, fault{key.Name() + " answered with an error", func(b *blow) bool {
				code := passingErrors[b.IntN(len(passingErrors))]
				return b.strike(key, func(c *call) { refuse(c, code) }, b.seats...)
			}})
		}
	}
	return faults
}

var corruptFetch = fault{"Fetch corrupted", func(b *blow) bool {
	var spoilt atomic.Bool
	remove := b.seat().add(func(c *call) func() {
		if c.key != kmsg.Fetch || spoilt.Load() {
			return nil
		}
		return func() { editAnswer(c, func(r *kmsg.FetchResponse) { spoilt.CompareAndSwap(false, corrupt(r)) }) }
	})
	b.wait(500*time.Millisecond, time.Second)
	remove()
	return spoilt.Load()
}}

// corrupt flips a bit in the first batch of each partition, and reports whether there was any.
func corrupt(r *kmsg.FetchResponse) (spoilt bool) {
	for _, topic := range r.Topics {
		for _, p := range topic.Partitions {
			if len(p.RecordBatches) > 62 {
				p.RecordBatches[62] ^= 1
				spoilt = true
			}
		}
	}
	return spoilt
}

// deafen keeps a runner's heartbeats from its groups and tells it that all is well, so that only the fence can stop it.
func (s *seat) deafen() (mend func()) {
	return s.add(on(kmsg.Heartbeat, func(c *call) { c.answerWith(kmsg.NewPtrHeartbeatResponse()) }))
}

const identityTaken = "another process uses this runner's identity"

var runnerFaults = []fault{
	{"runner killed", onRunner(func(b *blow, s *seat, _ *process) bool {
		s.kill()
		b.wait(0, time.Second)
		return true
	})},
	{"runner killed, and away past its session", onRunner(func(b *blow, s *seat, _ *process) bool {
		s.kill()
		b.pastSession()
		return true
	})},
	{"runner killed within a commit", onRunner(func(b *blow, s *seat, _ *process) bool {
		return b.strike(b.commitStep(), func(c *call) { c.send(); s.kill() }, s)
	})},
	{"runner frozen within a commit, past its session", onRunner(func(b *blow, s *seat, p *process) bool {
		defer p.signal(syscall.SIGCONT)
		return b.strike(b.commitStep(), func(*call) { p.signal(syscall.SIGSTOP); b.pastSession() }, s)
	})},
	{"runner frozen past its session", onRunner(func(b *blow, _ *seat, p *process) bool {
		p.signal(syscall.SIGSTOP)
		b.pastSession()
		p.signal(syscall.SIGCONT)
		return true
	})},
	{"runner cut off past its session", onRunner(func(b *blow, s *seat, _ *process) bool {
		mended := make(chan struct{})
		defer close(mended)
		defer s.add(func(*call) func() { return func() { <-mended } })()
		b.pastSession()
		return true
	})},
	{"runner evicted without being told", onRunner(func(b *blow, s *seat, _ *process) bool {
		defer s.deafen()()
		b.pastSession()
		return true
	})},
	{"runner removed", onRunner(func(b *blow, s *seat, _ *process) bool {
		s.stop()
		b.wait(0, 3*time.Second)
		return true
	})},
	{"runner added", func(b *blow) bool {
		s := b.seats[3]
		if !s.busy.TryLock() {
			return false
		}
		defer s.busy.Unlock()
		s.start()
		b.wait(3*time.Second, 6*time.Second)
		s.stop()
		return true
	}},
	{"runner restarted without its disk", onRunner(func(b *blow, s *seat, _ *process) bool {
		s.kill()
		b.must(os.RemoveAll(s.dir))
		return true
	})},
	{"runner restarted with an old copy of its disk", onRunner(func(b *blow, s *seat, _ *process) bool {
		s.stop()
		b.must(os.CopyFS(s.dir+".old", os.DirFS(s.dir)))
		s.start()
		b.wait(3*time.Second, 6*time.Second)
		s.kill()
		b.must(os.RemoveAll(s.dir))
		b.must(os.Rename(s.dir+".old", s.dir))
		return true
	})},
	{"runner started twice with one identity", onRunner(func(b *blow, s *seat, p *process) bool {
		twin := &seat{proxy: s.proxy, tr: s.tr, name: s.name + "-twin", dir: s.dir + "-twin", web: "off"}
		identity, err := os.ReadFile(s.identityFile())
		b.must(err)
		twin.setIdentity(identity)
		p.excuse.Store(new(identityTaken))
		twin.mu.Lock()
		twin.launch(new(identityTaken))
		twin.mu.Unlock()
		b.wait(2*time.Second, 5*time.Second)
		// Each is started again when it gives way, so either may be about to exit, and neither is kept.
		twin.kill()
		s.kill()
		return true
	})},
}

var machineFaults = []fault{
	{"clock set wrong", func(b *blow) bool {
		p := b.seat().process()
		if p == nil {
			return false
		}
		p.order("skew", int64(b.between(-30*time.Minute, 30*time.Minute)))
		b.wait(time.Second, 4*time.Second)
		return true
	}},
	{"disk full", func(b *blow) bool {
		p := b.seat().process()
		if writes := slices.Contains(b.workloads, "sinks") || slices.Contains(b.flags, frugal[0]); p == nil || !p.begun.Load() || !writes {
			return false
		}
		room := int64(40)
		if slices.Contains(b.flags, frugal[0]) {
			room <<= b.IntN(9) // so that a save can fail at any of its files
		}
		p.order("largest-file", b.Int64N(room))
		b.wait(time.Second, 4*time.Second)
		p.order("largest-file", -1)
		return true
	}},
	{"PostgreSQL down", func(b *blow) bool {
		if b.database == nil {
			return false
		}
		b.database.set(false)
		b.wait(0, 4*time.Second)
		b.database.set(true)
		return true
	}},
	{"code panics", playing(panics)},
	{"code is slow", playing(dawdles)},
	{"code emits a million tuples", func(b *blow) bool {
		return slices.Contains(b.workloads, "groupings") && playing(floods)(b)
	}},
}

func playing(t trick) func(*blow) bool {
	return func(b *blow) bool {
		b.send(1, t)
		b.wait(time.Second, 2*time.Second)
		return true
	}
}

// restart kills brokers, and returns when they are back in sync.
func (b *blow) restart(nodes []*node, away func()) bool {
	for _, n := range nodes {
		n.kill()
	}
	away()
	for _, n := range nodes {
		b.must(b.start(n))
	}
	b.must(b.awaitWhole(b.t.Context()))
	return true
}

var (
	brokerKilled = fault{"broker killed", func(b *blow) bool {
		return b.restart(b.nodes[b.IntN(len(b.nodes)):][:1], func() { b.wait(0, 5*time.Second) })
	}}
	clusterAway = fault{"all brokers killed, and away for a minute", func(b *blow) bool {
		b.wait(3*time.Second, 6*time.Second)
		return b.restart(b.nodes, func() { clock.Sleep(b.ctx, time.Minute) })
	}}
	brokerFaults = []fault{
		brokerKilled,
		{"broker frozen", func(b *blow) bool {
			n := b.nodes[b.IntN(len(b.nodes))]
			n.signal(syscall.SIGSTOP)
			b.wait(time.Second, 8*time.Second)
			n.signal(syscall.SIGCONT)
			return true
		}},
		{"leaders moved", func(b *blow) bool { return b.moveLeaders(b.ctx, b.name) }},
		{"group coordinators moved", func(b *blow) bool { return b.moveLeaders(b.ctx, "__consumer_offsets") }},
		{"transaction coordinators moved", func(b *blow) bool { return b.moveLeaders(b.ctx, "__transaction_state") }},
	}
)
