package kafka_test

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/registry"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

type row = connectortest.Row

func TestSourceConformance(t *testing.T) {
	for _, bounded := range []bool{true, false} {
		t.Run(fmt.Sprint("bounded ", bounded), connectortest.Spout{
			Endless: !bounded,
			New: func(*testing.T, []row) func(*topo.Builder) topo.Source[row] {
				return func(b *topo.Builder) topo.Source[row] {
					return kafka.Read(b, "in", topo.Topics{Names: []string{"a"}, Pattern: "b.*", Bounded: bounded}, format.Avro[row]())
				}
			},
			Feed: func(sim *topotest.Sim, rows []row) {
				for i, r := range rows {
					topotest.Send(sim, []string{"a", "bb"}[i%2], i%3, sim.Now(), r)
				}
			},
		}.Run)
	}
}

func TestSinkConformance(t *testing.T) {
	connectortest.Sink{New: func(*testing.T) (func(topo.Source[row]), func(*topotest.Sim) []row) {
		return func(src topo.Source[row]) {
				kafka.WriteKeyed(src, "out", func(r row) int64 { return r.ID }, format.JSON[int64](), format.Avro[row]())
			}, func(sim *topotest.Sim) []row {
				return topotest.Read[row](sim, "out")
			}
	}}.Run(t)
}

func acrossAnEdge[T any](src topo.Source[T]) topo.Source[T] {
	return topo.AddBolt(src.Stream().Builder(), "pass", topo.Func(func(_ context.Context, v T, out topo.Out[T]) error {
		out.Emit(v)
		return nil
	}), topo.Global(src))
}

func TestNullAndEmptyStayDistinct(t *testing.T) {
	t.Run("bytes", func(t *testing.T) { testNullAndEmpty(t, format.Bytes()) })
	t.Run("text", func(t *testing.T) { testNullAndEmpty(t, format.Text()) })
}

func testNullAndEmpty[T any](t *testing.T, f format.Message[T]) {
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		kafka.WriteMessages(acrossAnEdge(kafka.ReadMessages(b, "messages", kafka.Topic("in"), f, f)), "out", f, f)
		kafka.Write(kafka.Read(b, "values", kafka.Topic("in"), f), "values", f)
	}))
	var want []topo.Record
	kinds := [][]byte{nil, {}, []byte("x")}
	for _, key := range kinds {
		for _, value := range kinds {
			r := topo.Record{Topic: "in", Key: key, Value: value, Time: sim.Now().Add(-time.Hour),
				Headers: []topo.Header{{Key: "h", Value: key}, {Key: "h", Value: value}}}
			sim.Produce(r)
			want = append(want, r)
		}
	}
	sim.Produce(topo.Record{Topic: "in"})
	want = append(want, topo.Record{Time: sim.Now()})
	sim.Drain()
	if got := sim.Records("out"); !slices.EqualFunc(got, want, func(a, b topo.Record) bool {
		return a.Time.Equal(b.Time) && reflect.DeepEqual([]any{a.Key, a.Value, a.Headers}, []any{b.Key, b.Value, b.Headers})
	}) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
	if got := sim.Records("values"); len(got) != 6 || slices.ContainsFunc(got, func(r topo.Record) bool { return r.Value == nil }) {
		t.Errorf("Read gave %#v, want all but the tombstones", got)
	}
}

func TestBadRecordsAreSetAside(t *testing.T) {
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		kafka.Write(kafka.Read(b, "in", kafka.Topic("in"), format.JSON[int]()), "out", format.JSON[int]())
	}))
	produce(sim, "in", 0, "1", "garbage", "2", "")
	sim.Drain()
	sim.Crash()
	expect(t, sim, "1", "2")
	if l := sim.DeadLetters(); len(l) != 2 || string(l[0].Value) != "garbage" || l[0].Origin != "in[0] offset 1" || !strings.HasPrefix(l[0].Cause, "its value") {
		t.Errorf("dead letters: %q", l)
	}
}

func TestRegistryThatIsDownIsWaitedFor(t *testing.T) {
	type stock struct {
		Name string `avro:"name"`
	}
	fake := srfake.New()
	t.Cleanup(fake.Close)
	fake.SeedSchema("in-value", 1, 7, sr.Schema{Schema: `{"type":"record","name":"S","fields":[{"name":"added","type":"boolean"},{"name":"name","type":"string"}]}`})
	var refused atomic.Value // the method of the requests that fail
	fake.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		down := refused.Load() == r.Method
		if down {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	f := registry.Avro[stock](registry.Config{URLs: []string{fake.URL()}, Subject: "out-value"})
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		kafka.Write(kafka.Read(b, "in", topo.Topics{Names: []string{"in"}, Bounded: true}, f), "out", f)
	}))
	produce(sim, "in", 0, "\x00\x00\x00\x00\x07\x01\x02a")
	for _, method := range []string{http.MethodGet, http.MethodPost} { // the reader's, then the writer's
		refused.Store(method)
		for range 8 {
			sim.Advance(time.Minute)
		}
		expect(t, sim)
	}
	refused.Store("")
	sim.Advance(time.Minute)
	if got := sim.Records("out"); len(got) != 1 || string(got[0].Value[5:]) != "\x02a" || len(sim.DeadLetters()) > 0 || !sim.Ended() {
		t.Errorf("got %v and dead letters %q", got, sim.DeadLetters())
	}
}
