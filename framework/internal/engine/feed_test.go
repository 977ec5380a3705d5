package engine

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

func TestAFeedPassesOverMarkers(t *testing.T) {
	chunk := log.Chunk{Next: 7}
	for offset, marker := range []bool{true, false, true, true, false, false} {
		chunk.Records = append(chunk.Records, &log.Record{Offset: int64(offset), Attrs: kgo.NewRecordAttrs(kgo.RecordAttrsOpts{Control: marker})})
	}
	f := newFeed(log.Partition{}, 0, 0)
	f.take(chunk)
	var got []int64
	for ; f.head() != nil; f.pop() {
		got = append(got, f.offset)
	}
	if !slices.Equal(got, []int64{1, 4, 5}) || f.offset != 7 {
		t.Errorf("it gave offsets %v, and ends at %d", got, f.offset)
	}
}
