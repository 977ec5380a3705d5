package kafka

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// A client waits for a broker, decompresses and parses, and only then asks that broker again. For small records that takes
// longer than a light task does. So an executor that keeps waiting for a backlog has a second client read half of it. Each
// partition comes back when it has caught up, since two clients would split fresh input over more commits.

type backlog struct {
	second   *kgo.Client // nil while it would read nothing
	diverted int
	hunger   int // goes up when the executor has waited for a backlog, and down when that was there already
}

const (
	// A partition has a backlog if this many fetches like the last would not bring it.
	backlogFetches = 16
	starving       = 16
)

// poll returns what either client has fetched.
func (k *conn) poll(ctx context.Context) kgo.Fetches {
	if k.second == nil {
		return k.data.PollFetches(ctx)
	}
	if ctx == nil {
		return append(k.data.PollFetches(ctx), k.second.PollFetches(ctx)...)
	}
	ctx, cancel := context.WithCancel(ctx)
	other := make(chan kgo.Fetches)
	go func() {
		fetches := k.second.PollFetches(ctx)
		cancel()
		other <- fetches
	}()
	fetches := k.data.PollFetches(ctx)
	cancel()
	return append(fetches, <-other...)
}

// share moves partitions between the clients, after a poll whose chunks have been noted.
func (k *conn) share(chunks []log.Chunk, waited bool) {
	var candidate *log.Partition
	for i, c := range chunks {
		at := k.reading[c.Partition]
		if at == nil || c.Err != nil || strings.HasPrefix(c.Topic, k.Names.Root()) {
			continue
		}
		at.behind = c.Stable-c.Next > int64(backlogFetches*max(len(c.Records), 1))
		if at.diverted && c.Next >= c.Stable {
			k.data.AddConsumePartitions(at.resume(c.Partition))
			k.undivert(c.Partition)
		} else if at.behind && !at.diverted {
			candidate = &chunks[i].Partition
		}
	}
	switch {
	case candidate == nil:
	case !waited:
		k.hunger = max(k.hunger-1, 0)
	case k.hunger < starving:
		k.hunger++
	case k.behind() >= 2*(k.diverted+1):
		k.divert(*candidate)
	}
}

func (k *conn) behind() (partitions int) {
	for _, at := range k.reading {
		if at.behind || at.diverted {
			partitions++
		}
	}
	return partitions
}

// resume says where another client goes on. The epoch lets it notice a log that has been cut back.
func (at *readPoint) resume(p log.Partition) map[string]map[int32]kgo.Offset {
	return map[string]map[int32]kgo.Offset{p.Topic: {p.Index: kgo.NewOffset().At(at.next).WithEpoch(at.epoch)}}
}

func (k *conn) divert(p log.Partition) {
	if k.second == nil {
		var err error
		if k.second, err = k.cluster.newClient(k.fetchOptions()...); err != nil {
			k.lose(err)
			return
		}
	}
	k.data.RemoveConsumePartitions(only(p))
	k.second.AddConsumePartitions(k.reading[p].resume(p))
	k.reading[p].diverted = true
	k.diverted++
}

// undivert stops the second client's reading of a partition, if it has that.
func (k *conn) undivert(p log.Partition) {
	if at := k.reading[p]; at == nil || !at.diverted {
		return
	}
	k.reading[p].diverted = false
	if k.diverted--; k.diverted > 0 {
		k.second.RemoveConsumePartitions(only(p))
		k.second.ResumeFetchPartitions(only(p))
		return
	}
	k.tasks.Go(k.second.Close)
	k.backlog = backlog{}
}

func only(p log.Partition) map[string][]int32 { return map[string][]int32{p.Topic: {p.Index}} }
