//go:build linux

package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/internal/clock"
)

// runCases runs the sabotages, and the smallest case of each fault that the product has had. None harms a broker.
func runCases(t *testing.T, c *cluster) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, *cluster)
	}{
		{"a transaction that cannot end is reported", endlessTransaction},
		{"sabotage: no fences", withoutTheFences},
		{"the changelog stops a stale member", staleMember},
		{"sabotage: a checkpoint commits early", withEarlyCheckpoints},
		{"sabotage: trimming comes too soon", withHastyTrimming},
		{"endless losses turn a runner unready", endlessLosses},
		{"a broker that is behind deletes no topic", laggingBroker},
		{"a late join stops nobody", lateJoin},
		{"a lost runner's transaction is ended after an error", reapAfterAnError},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(t, c)
		})
	}
}

// A sabotage is done by the proxy, so that a runner has no code for it. It makes Kafka see what a faulty runner would send.

// sabotage runs a workload on two runners under a rule, and provokes them until the trial goes wrong.
func sabotage(t *testing.T, c *cluster, workload string, rule func(*trial) rule, provoke func(*blow)) {
	tr := newTrial(t, c, []string{workload})
	tr.begin(2)
	r := rule(tr)
	for _, s := range tr.seats {
		s.add(r)
	}
	defer tr.feed(20, 400*time.Millisecond)()
	tr.await("the sabotage to be caught", func(ctx context.Context) error {
		provoke(&blow{trial: tr, storm: ctx})
		if err := tr.snapshot().check(tr.workloads); errors.Is(err, errWrong) {
			tr.fail(err)
		}
		return errors.New("nothing is wrong")
	})
	err := context.Cause(tr.ctx)
	if !errors.Is(err, errWrong) && (!errors.Is(err, errStopped) || !strings.Contains(err.Error(), "has lost offsets")) {
		t.Fatal(err)
	}
	t.Log("caught:", err)
}

// anonymous commits offsets as no member of the group, which the broker lets anyone do.
var anonymous = on(kmsg.TxnOffsetCommit, func(c *call) {
	editRequest(c, func(r *kmsg.TxnOffsetCommitRequest) { r.Generation, r.MemberID, r.InstanceID = -1, "", nil })
})

// An eviction has the first runner replaced without its being told.
type eviction struct {
	mend  func()
	since time.Time
}

// pursue begins again now and then, since a stale runner can be stopped by luck, if its successor finds it in a transaction.
func (e *eviction) pursue(b *blow) {
	if time.Since(e.since) > 15*time.Second {
		if e.mend != nil {
			e.mend()
		}
		b.awaitSettled()
		e.mend, e.since = b.seats[0].deafen(), time.Now()
	}
}

// withoutTheFences is anonymous, and has a search for barriers pass over them.
func withoutTheFences(t *testing.T, c *cluster) {
	blind := on(kmsg.Fetch, func(c *call) {
		if request, _ := c.parse(); request.(*kmsg.FetchRequest).IsolationLevel == 0 {
			editAnswer(c, func(r *kmsg.FetchResponse) {
				if p := &r.Topics[0].Partitions[0]; len(p.RecordBatches) > 0 {
					p.RecordBatches = p.RecordBatches[:12+binary.BigEndian.Uint32(p.RecordBatches[8:])]
					binary.BigEndian.PutUint64(p.RecordBatches, 1<<40) // the offset of the one batch that is left
				}
			})
		}
	})
	sabotage(t, c, "transfers", func(tr *trial) rule {
		tr.seats[0].add(blind)
		return anonymous
	}, new(eviction).pursue)
}

// staleMember stands for any fault by which two members of a group have one task.
func staleMember(t *testing.T, c *cluster) {
	tr := newTrial(t, c, []string{"transfers"})
	tr.begin(2)
	tr.seats[0].add(anonymous)
	stop, e := tr.feed(20, 400*time.Millisecond), new(eviction)
	tr.await("a barrier to stop a commit", func(ctx context.Context) error {
		e.pursue(&blow{trial: tr, storm: ctx})
		return tr.logged("has claimed the task")
	})
	e.mend()
	stop()
	must(t, tr.verdict())
}

// logged returns an error unless a runner has said something.
func (tr *trial) logged(text string) error {
	if log, err := os.ReadFile(tr.log.Name()); !bytes.Contains(log, []byte(text)) {
		return errors.Join(err, fmt.Errorf("no runner has said %q", text))
	}
	return nil
}

// endlessTransaction answers as a coordinator does while it cannot write a transaction's last marker.
func endlessTransaction(t *testing.T, c *cluster) {
	tr := newTrial(t, c, []string{"count"})
	mend := tr.seats[0].add(on(kmsg.InitProducerID, func(c *call) {
		if request, _ := c.parse(); request.(*kmsg.InitProducerIDRequest).TransactionalID != nil {
			c.answerWith(&kmsg.InitProducerIDResponse{ErrorCode: kerr.ConcurrentTransactions.Code})
		}
	}))
	tr.seats[0].start()
	tr.await("a warning", func(context.Context) error { return tr.logged("takes no writes") })
	mend()
	tr.send(20, plain)
	must(t, tr.verdict())
}

// withEarlyCheckpoints makes what is written to a changelog count whether or not its transaction commits.
func withEarlyCheckpoints(t *testing.T, c *cluster) {
	sabotage(t, c, "groupings", func(tr *trial) rule {
		changelogs, err := tr.topics(tr.ctx, tr.internal("g1.state."))
		must(t, err)
		return on(kmsg.Fetch, func(c *call) {
			editAnswer(c, func(r *kmsg.FetchResponse) {
				for _, topic := range r.Topics {
					if slices.ContainsFunc(changelogs.Sorted(), func(d kadm.TopicDetail) bool { return d.ID == topic.TopicID }) {
						for i := range topic.Partitions {
							topic.Partitions[i].AbortedTransactions = nil
						}
					}
				}
			})
		})
	}, func(b *blow) {
		b.strike(kmsg.TxnOffsetCommit, func(c *call) { refuse(c, kerr.UnknownServerError) }, b.seats...)
		clock.Sleep(b.storm, time.Second)
	})
}

// withHastyTrimming trims to the end of each partition, while its readers are slow.
func withHastyTrimming(t *testing.T, c *cluster) {
	sabotage(t, c, "count", func(tr *trial) rule {
		tr.seats[0].add(on(kmsg.Fetch, func(*call) { time.Sleep(time.Second) }))
		return on(kmsg.DeleteRecords, func(c *call) {
			editRequest(c, func(r *kmsg.DeleteRecordsRequest) {
				for _, topic := range r.Topics {
					for i := range topic.Partitions {
						topic.Partitions[i].Offset = -1
					}
				}
			})
		})
	}, func(*blow) {})
}

func endlessLosses(t *testing.T, c *cluster) {
	tr := newTrial(t, c, []string{"count"})
	s := tr.seats[0]
	s.web = loopback(freePorts(1)[0])
	tr.begin(1)
	awaitReadiness := func(want int, text string) {
		tr.await(fmt.Sprint("status ", want), func(ctx context.Context) error {
			if status, body, err := s.get(ctx, "/readyz"); status != want || !strings.Contains(body, text) {
				return errors.Join(err, fmt.Errorf("it says %d %s", status, body))
			}
			return nil
		})
	}
	for _, trouble := range []struct {
		cause string
		rule  rule
	}{
		{"crc", on(kmsg.Fetch, func(c *call) { editAnswer(c, func(r *kmsg.FetchResponse) { corrupt(r) }) })},
		{"CORRUPT_MESSAGE", on(kmsg.Fetch, func(c *call) {
			editAnswer(c, func(r *kmsg.FetchResponse) {
				for _, topic := range r.Topics {
					for i := range topic.Partitions {
						topic.Partitions[i].ErrorCode = kerr.CorruptMessage.Code
					}
				}
			})
		})},
		{"INVALID_COMMIT_OFFSET_SIZE", on(kmsg.TxnOffsetCommit, func(c *call) { refuse(c, kerr.InvalidCommitOffsetSize) })},
	} {
		mend := s.add(trouble.rule)
		stop := tr.feed(20, 400*time.Millisecond) // a fetch that was already waiting escapes the rule
		awaitReadiness(http.StatusServiceUnavailable, trouble.cause)
		stop()
		mend()
	}
	awaitReadiness(http.StatusOK, "")
	must(t, tr.verdict())
}

// laggingBroker has the second answer about the new meta topic say that there is none.
func laggingBroker(t *testing.T, c *cluster) {
	tr := newTrial(t, c, []string{"count"})
	var answers atomic.Int64
	tr.seats[0].add(on(kmsg.Metadata, func(c *call) {
		editAnswer(c, func(r *kmsg.MetadataResponse) {
			if len(r.Topics) == 1 && len(r.Topics[0].Partitions) > 0 && *r.Topics[0].Topic == tr.internal("meta") && answers.Add(1) == 2 {
				r.Topics[0].ErrorCode, r.Topics[0].Partitions = kerr.UnknownTopicOrPartition.Code, nil
			}
		})
	}))
	tr.seats[0].start()
	first := tr.seats[0].process()
	tr.send(20, plain)
	if tr.drain(); !first.begun.Load() && strings.Contains(first.lastWords(), "deleted") {
		t.Error(first.lastWords())
	}
	must(t, tr.verdict())
}

// lateJoin has a runner's first request to join arrive when its second has long succeeded. It looks like a rival's.
func lateJoin(t *testing.T, c *cluster) {
	tr := newTrial(t, c, []string{"count"})
	var held atomic.Bool
	release, arrived := make(chan struct{}), make(chan struct{})
	tr.seats[0].add(on(kmsg.JoinGroup, func(c *call) {
		if !held.Swap(true) {
			c.hangUp()
			<-release
			// A broker never answers a request to join that a later one has replaced.
			_ = c.broker.SetDeadline(time.Now().Add(10 * time.Second)) // it fails only if it is closed
			c.send()
			close(arrived)
		}
	}))
	tr.begin(1)
	tr.send(20, plain)
	tr.drain()
	close(release)
	<-arrived
	tr.send(20, plain)
	must(t, tr.verdict())
}

func reapAfterAnError(t *testing.T, c *cluster) {
	tr := newTrial(t, c, []string{"count"})
	tr.begin(2)
	victim, survivor := tr.seats[0], tr.seats[1]
	stop := tr.feed(20, 400*time.Millisecond)
	tr.await("a commit", func(ctx context.Context) error {
		if !(&blow{trial: tr, storm: ctx}).strike(kmsg.TxnOffsetCommit, func(c *call) { victim.kill(); c.drop() }, victim) {
			return errors.New("there has been none")
		}
		return nil
	})
	// Each executor's first few tries fail, and there is only one rebalance.
	var tries atomic.Int64
	survivor.add(on(kmsg.ListTransactions, func(c *call) {
		if tries.Add(1) <= 12 {
			c.answerWith(&kmsg.ListTransactionsResponse{ErrorCode: kerr.UnknownServerError.Code})
		}
	}))
	stop()
	if must(t, tr.verdict()); tries.Load() <= 12 {
		t.Errorf("the survivor asked for open transactions %d times, and so left one to time out", tries.Load())
	}
}
