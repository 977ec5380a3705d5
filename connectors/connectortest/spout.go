package connectortest

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// A Spout describes a source to the suite.
type Spout struct {
	Guarantee Guarantee
	// New sets up a fresh outside system that holds the rows, or will send them, and returns the function that adds the
	// source to a topology. That function is called again for a restart. A source of another type chains a bolt that makes Rows.
	New func(t *testing.T, rows []Row) (add func(*topo.Builder) topo.Source[Row])
	// Feed, if set, is called before the first step, to fill Kafka topics.
	Feed func(sim *topotest.Sim, rows []Row)
	// Endless says that the source does not end after the last row.
	Endless bool
	// Patience is how long, in real time, the next row is waited for. The default is ten seconds.
	Patience time.Duration
}

// Run runs the suite, as subtests of t.
func (s Spout) Run(t *testing.T) {
	t.Helper()
	runAll(t, s.checks())
}

func (s Spout) checks() []check {
	return append(common(s.Guarantee, func(t *testing.T, rows int, options ...topotest.Option) *trial {
		return s.start(t, rows, func(*topo.Builder, topo.Source[Row]) {}, options...)
	}), check{"back pressure", s.backPressure})
}

func (s Spout) start(t *testing.T, n int, more func(*topo.Builder, topo.Source[Row]), options ...topotest.Option) *trial {
	const topic = "conformance-output"
	rows := makeRows(0, n)
	add := s.New(t, rows)
	r := launch(t, func(b *topo.Builder) {
		src := add(b)
		kafka.Write(src, topic, format.Avro[Row]())
		more(b, src)
	}, options...)
	r.sent, r.finite, r.patience = rows, !s.Endless, s.Patience
	r.arrived = func() []Row { return topotest.Read[Row](r.Sim, topic) }
	if s.Feed != nil {
		s.Feed(r.Sim, rows)
	}
	return r
}

// backPressure stalls a bolt downstream. The source must stop short of its end, and lose nothing by the wait.
func (s Spout) backPressure(t *testing.T) error {
	const rows = 10_000
	var released atomic.Bool
	r := s.start(t, rows, func(b *topo.Builder, src topo.Source[Row]) {
		n := topo.AddSink(b, "conformance-stall", func(t *topo.Task) (stall, error) {
			t.PauseInput(!released.Load())
			return stall{t}, nil
		}, topo.Global(src))
		topo.AddInput(n, topo.Ticks(time.Second), func(s stall, _ context.Context, _ time.Time, _ topo.Out[topo.None]) error {
			s.task.PauseInput(!released.Load())
			return nil
		})
	}, topotest.Small())
	r.await(cmp.Or(s.Patience, defaultPatience), func(arrived []Row) bool { return len(arrived) > 0 })
	if r.await(lull, func(arrived []Row) bool { return len(arrived) >= rows }) {
		return fmt.Errorf("all %d rows were emitted while the bolt downstream was stalled: emit fewer in each call", rows)
	}
	released.Store(true)
	return r.finish(ExactlyOnce)
}

type stall struct{ task *topo.Task }

func (stall) Write(context.Context, Row) error { return nil }
