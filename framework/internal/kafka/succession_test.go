package kafka

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

func TestOnlyABarrierSinceItsLastCommitStopsATask(t *testing.T) {
	// A small letter is ours, and a capital another's: B is a barrier, and C a part of a commit. A bar ends a transaction.
	for history, stopped := range map[string]bool{
		"b|c|cc|": false, "BCb|c|": false, "b|c|CCCC|c|": false, "b|cCc|": false, "b|c|B|b|c|": false, "b|c|cB|": false,
		"b|B|c|": true, "b|c|CCCCB|c|": true, "b|c|cBc|": true, "b|cB|c|": true,
	} {
		t.Run(history, func(t *testing.T) {
			k, _ := newReader(t, 1)
			k.logged = map[int32]int64{}
			var err error
			written := stretches{}
			for _, step := range history {
				r := &log.Record{Topic: "in"}
				switch step {
				case 'b', 'B':
					r.Key, r.Value = store.BarrierKey, []byte("rival")
				case 'C':
					r.Value = make([]byte, 300<<10)
				case '|':
					must(t, err)
					err, written = k.unrivalled(k.ctx, written), stretches{}
				}
				if must(t, k.data.ProduceSync(k.ctx, r).FirstErr()); step == 'b' || step == 'c' {
					written.add(r)
				}
			}
			if stopped != (err != nil) || stopped && !strings.Contains(err.Error(), "runner rival has claimed the task") {
				t.Errorf("the last transaction has the error %v", err)
			}
		})
	}
}

func TestAMemberThatMissedAGenerationClaimsNothing(t *testing.T) {
	for generation, want := range map[int32][]int{4: {1}, 5: {1}, 6: nil} {
		k := &conn{cluster: new(Cluster), notify: func(log.EventKind) {}, Member: Member{Component: new(plan.Component), Health: new(Health),
			Log: slog.New(slog.DiscardHandler), Inputs: func(int) []log.Partition { return nil }}}
		k.ctx, k.cancel = context.WithCancel(t.Context())
		k.ready, k.joined = make(chan struct{}), 4
		close(k.ready)
		var meta kmsg.ConsumerMemberMetadata
		var c claim
		must(t, meta.ReadFrom(balancer{k}.JoinGroupMetadata(nil, map[string][]int32{k.Names.Tasks(): {1}}, generation)))
		if must(t, json.Unmarshal(meta.UserData, &c)); !slices.Equal(c.Owns, want) {
			t.Errorf("after generations 4 and %d, it claims tasks %v", generation, c.Owns)
		}
	}
}
