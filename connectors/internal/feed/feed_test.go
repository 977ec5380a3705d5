package feed

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestNoRowIsRepeatedWhenATaskComesBackAfterAnUnheardCommit(t *testing.T) {
	here, there := New[string](), New[string]()
	owner := here
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		kafka.Write(topo.AddSpout(b, "in", func(t *topo.Task) (topo.Spout[string], error) { return owner.Spout(t) }), "out", format.Avro[string]())
	}))
	deliver := func(f *Feed[string], row string) {
		owner = f
		sim.Crash()
		if err := f.Copy(context.Background(), "test", strings.NewReader(row+"\n"), format.Text()); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(time.Minute); !slices.Contains(topotest.Read[string](sim, "out"), row) && time.Now().Before(deadline); {
			sim.Drain()
		}
	}
	deliver(here, "a")
	// Had its runner not heard of the commit, the feed would still hold the row.
	here.mu.Lock()
	here.items, here.first = []item[string]{{row: "a"}}, 0
	here.mu.Unlock()
	deliver(there, "b")
	deliver(here, "c")
	if got := topotest.Read[string](sim, "out"); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
}
