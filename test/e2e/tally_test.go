package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

const tallySpouts = 3

// tally writes each key's running count, so that a record that is lost, repeated or out of order shows in its output.
// Given a topic for them, it also has a spout that writes the numbers from 0 there.
var tally = register(topo.Define("tally", "", func(b *topo.Builder) {
	in := kafka.Topic(topo.Setting(b, "in", ""))
	in.FromEnd, in.SkipLost = topo.Setting(b, "from-end", false), topo.Setting(b, "skip-lost", false)
	keys := kafka.Read(b, "read", in, format.Text())
	counts := topo.AddBolt(b, "count", func(t *topo.Task) (topo.BoltFunc[string, string], error) {
		count := topo.KeyedValue[int64](t, "count")
		return func(_ context.Context, key string, out topo.Out[string]) error {
			*count.Edit()++
			out.Emit(fmt.Sprintf("%s %d", key, count.Get()))
			return nil
		}, nil
	}, topo.Fields(keys, func(key string) string { return key }))
	kafka.Write(counts, topo.Setting(b, "out", ""), format.Text())
	if topic := topo.Setting(b, "numbers", ""); topic != "" {
		numbers := generator.New(b, "numbers", func(n int64) string { return strconv.FormatInt(n, 10) }, generator.Rate(30))
		kafka.Write(numbers.Tasks(tallySpouts), topic, format.Text())
	}
}))

// A tallyJob is the tally topology with its topics, and a plain count of what it was sent.
type tallyJob struct {
	*cluster
	in, out string
	args    []string
	sent    map[string]int
}

func newTally(c *cluster, tasks int32, inputSettings ...string) *tallyJob {
	j := &tallyJob{cluster: c, in: c.topic("in", tasks, inputSettings...), out: c.topic("out", 1), sent: map[string]int{}}
	j.args = []string{"--set=in=" + j.in, "--set=out=" + j.out, fmt.Sprint("--tasks=", tasks)}
	return j
}

func (j *tallyJob) start(args ...string) *process {
	return j.run(tally, slices.Concat(j.args, args)...)
}

func (j *tallyJob) send(keys ...string) {
	j.t.Helper()
	j.produceText(j.in, keys...)
	for _, key := range keys {
		j.sent[key]++
	}
}

// flow sends up to 2,000 keys of the given size a second, until the function that it returns is called. Large keys
// repeat less, so that a changelog soon grows.
func (j *tallyJob) flow(size int) (stop func()) {
	ctx, cancel := context.WithCancel(j.t.Context())
	var done sync.WaitGroup
	done.Go(func() {
		for n := 0; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			var records []*kgo.Record
			for range 100 {
				key := fmt.Sprintf("%0*d", size, n%max(97, size))
				records = append(records, &kgo.Record{Topic: j.in, Key: []byte(strconv.Itoa(n)), Value: []byte(key)})
				j.sent[key]++
				n++
			}
			if err := j.client.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
				j.t.Error(err)
				return
			}
		}
	})
	j.t.Cleanup(done.Wait)
	return func() { cancel(); done.Wait() }
}

// awaitProgress waits until the output has grown by more than a transaction in flight could add.
func (j *tallyJob) awaitProgress() {
	j.t.Helper()
	for range 3 {
		before := j.extents(j.out)[0].stable
		eventually(j.t, func() error {
			if j.extents(j.out)[0].stable < before+200 {
				return fmt.Errorf("the output stays near offset %d", before)
			}
			return nil
		})
	}
}

// checkExact waits for all that was sent, and checks that each key's counts are 1, 2, 3 and so on up to its total.
func (j *tallyJob) checkExact() {
	j.t.Helper()
	total, got := 0, map[string]int{}
	for _, n := range j.sent {
		total += n
	}
	for _, r := range j.await(j.out, total) {
		key, count, _ := strings.Cut(string(r.Value), " ")
		if got[key]++; count != strconv.Itoa(got[key]) {
			j.t.Fatalf("offset %d of the output is %q, want count %d", r.Offset, r.Value, got[key])
		}
	}
	if !maps.Equal(got, j.sent) {
		j.t.Fatalf("counted %v, want %v", got, j.sent)
	}
}
