package savepoint_test

import (
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/savepoint"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

func TestAChangelogThatLacksAReportedCommitIsNotLent(t *testing.T) {
	checkpoint, err := (&engine.Checkpoint{Started: true}).Encode(nil)
	if err != nil {
		t.Fatal(err)
	}
	lend := func(reported int64) error {
		logs := savepoint.Changelogs{Statuses: []engine.Status{{Component: "count", Landed: reported}},
			Read: func(_ log.Partition, see func(*log.Record) error) (_ int64, err error) {
				store.Pieces(new(store.Writer).Commit(nil, checkpoint), func(key, value []byte) {
					err = see(&log.Record{Offset: 4, Key: key, Value: value})
				})
				return 0, err
			}}
		return logs.Lend(&plan.Component{Name: "count"}, 0, func(savepoint.Task) error { return nil })
	}
	for _, reported := range []int64{0, 4} {
		if err := lend(reported); err != nil {
			t.Errorf("with the commit at %d reported: %v", reported, err)
		}
	}
	if err := lend(6); err == nil || !strings.Contains(err.Error(), "offset 6 was not seen") {
		t.Errorf("with a later commit reported: %v", err)
	}
}
