//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/internal/clock"
)

// forgetful makes a broker forget in a minute or less what it would in a week.
var forgetful = []string{
	"transactional.id.expiration.ms=20000", "transaction.remove.expired.transaction.cleanup.interval.ms=3000",
	"producer.id.expiration.ms=20000", "producer.id.expiration.check.interval.ms=3000",
	"offsets.retention.minutes=1", "offsets.retention.check.interval.ms=3000",
}

// TestSoak keeps two runners going while a third comes and goes, and compares the last third of the time with the second.
// Meanwhile a producer runs out of epochs. Then the transactional ids expire under running runners, and the offsets under stopped ones.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("runs with -soak=30m")
	}
	c := newCluster(t, strings.Split(*releases, ",")[0], 1, forgetful...)
	tr := newTrial(t, c, []string{"transfers", "time"}, frugal...)
	for i, port := range freePorts(2) {
		tr.seats[i].web = loopback(port)
	}
	tr.begin(3)
	began, stop := time.Now(), tr.feed(25, 500*time.Millisecond)
	var veteran sync.WaitGroup
	veteran.Go(func() { tr.exhaustEpoch(tr.seats[3]) })

	series, rebalances := map[string][]float64{}, 0
	for visitor := tr.seats[2]; time.Since(began) < *soak && clock.Sleep(tr.ctx, 10*time.Second); rebalances++ {
		for name, value := range tr.measure() {
			series[name] = append(series[name], value)
		}
		switch rebalances % 4 {
		case 0:
			visitor.stop()
		case 2:
			visitor.kill()
		default:
			visitor.start()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(series)) {
		third := len(series[name]) / 3
		before, after := mean(series[name][third:2*third]), mean(series[name][2*third:])
		// What grows steadily from nothing is two thirds larger in the last third.
		if t.Logf("%-40s %12.0f, then %12.0f", name, before, after); after > 1.25*before {
			t.Errorf("%s has grown", name)
		}
	}

	veteran.Wait()
	stop()
	tr.awaitIDsExpired()
	stop = tr.feed(25, 500*time.Millisecond)
	clock.Sleep(tr.ctx, 5*time.Second)
	for _, s := range tr.seats {
		s.stop()
	}
	tr.awaitOffsetsExpired()
	tr.begin(3)
	stop()
	must(t, tr.verdict())
	t.Logf("%d rebalances, %d events and %d results in %s", rebalances, len(tr.events), len(tr.results), time.Since(began).Round(time.Second))
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

// measure sums what the two lasting runners use, and counts the records in the internal topics.
func (tr *trial) measure() (sample map[string]float64) {
	tr.await("a sample", func(ctx context.Context) error {
		sample = map[string]float64{}
		for _, s := range tr.seats[:2] {
			_, metrics, err := s.get(ctx, "/metrics")
			if err != nil {
				return err
			}
			for _, name := range []string{"process_resident_memory_bytes", "go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds"} {
				_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
				text, _, _ := strings.Cut(rest, "\n")
				value, err := strconv.ParseFloat(text, 64)
				if sample[name] += value; err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
			if err := filepath.Walk(s.dir, func(_ string, info fs.FileInfo, err error) error {
				if err == nil {
					sample["bytes in the data folders"] += float64(info.Size())
				}
				return err
			}); err != nil {
				return err
			}
		}
		// The other changelogs stay under the size at which trimming begins.
		for _, kind := range []string{"edge", "status", "state.bank"} {
			topics, err := tr.topics(ctx, tr.internal("g1."+kind))
			starts, startErr := tr.admin.ListStartOffsets(ctx, topics.Names()...)
			ends, endErr := tr.admin.ListEndOffsets(ctx, topics.Names()...)
			if err := errors.Join(err, startErr, endErr, starts.Error(), ends.Error()); err != nil {
				return err
			}
			ends.Each(func(end kadm.ListedOffset) {
				sample["records in "+kind+" topics"] += float64(end.Offset - starts[end.Topic][end.Partition].Offset)
			})
		}
		return nil
	})
	return sample
}

// exhaustEpoch uses up nearly all the epochs of a runner's transactional id, and then runs it until it has a new producer id.
func (tr *trial) exhaustEpoch(s *seat) {
	s.setIdentity([]byte("veteran"))
	id, client := tr.internal("g1.bank.veteran.0"), tr.client(tr.t)
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, 30_000
	var last kmsg.InitProducerIDResponse
	for last.ProducerEpoch < math.MaxInt16-50 && tr.ctx.Err() == nil {
		if response, err := request.RequestWith(tr.ctx, client); err == nil && kerr.ErrorForCode(response.ErrorCode) == nil {
			last = *response
		}
	}
	s.start()
	defer s.stop()
	worn := false // and not just expired
	tr.await("the epochs to run out", func(ctx context.Context) error {
		described, err := tr.admin.DescribeTransactions(ctx, id)
		now := described[id]
		worn = worn || now.ProducerID == last.ProducerID && now.ProducerEpoch > last.ProducerEpoch+10
		if err != nil || now.Err != nil || !worn || now.ProducerID == last.ProducerID || now.ProducerEpoch < 20 {
			return errors.Join(err, fmt.Errorf("the producer is %+v", now))
		}
		tr.t.Logf("producer %d went on from epoch %d as producer %d", last.ProducerID, last.ProducerEpoch, now.ProducerID)
		return nil
	})
}

func (tr *trial) awaitIDsExpired() {
	tr.await("the transactional ids to expire", func(ctx context.Context) error {
		known, err := tr.admin.ListTransactions(ctx, nil, nil)
		if len(known) > 0 {
			return fmt.Errorf("the broker knows %v", known.TransactionalIDs())
		}
		return err
	})
}

func (tr *trial) awaitOffsetsExpired() {
	tr.await("the offsets to expire", func(ctx context.Context) error {
		groups, err := tr.admin.ListGroups(ctx)
		if len(groups) > 0 { // a group goes with its last offset
			return fmt.Errorf("the broker knows %v", groups.Groups())
		}
		return err
	})
}
