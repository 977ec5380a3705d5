package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestEventsLandOnceInTheirDaysFolder(t *testing.T) {
	dir := t.TempDir()
	sim := topotest.New(t, Topology, topotest.Set("output", dir))
	for _, text := range []string{`{"id":1,"time":"2029-05-01T23:30:00-02:00","user":"ada","amount":2.5}`, `{"id":2}`, `not JSON`} {
		sim.Produce(topo.Record{Topic: "events", Time: topotest.Start, Value: []byte(text)})
	}
	sim.Drain()
	sim.Crash()
	sim.Advance(time.Minute)

	paths, _ := filepath.Glob(dir + "/*/*")
	if len(paths) != 1 || filepath.Base(filepath.Dir(paths[0])) != "date=2029-05-02" || len(sim.DeadLetters()) != 2 {
		t.Fatalf("files %q, dead letters %q", paths, sim.DeadLetters())
	}
	data, err := os.ReadFile(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	r, err := parquet.Format[Event]().NewReader(bytes.NewReader(data), format.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var e Event
	if err := r.Read(&e); err != nil || e.User != "ada" || *e.Amount != 2.5 || r.Read(new(Event)) == nil {
		t.Errorf("the file should hold one event, and starts with %+v, %v", e, err)
	}
}
