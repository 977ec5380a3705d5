package connectortest

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

// A Sink describes a sink to the suite.
type Sink struct {
	Guarantee Guarantee
	// New sets up a fresh outside system. add adds the sink to a topology, and is called again for a restart and for a second
	// deployment. read returns, in any order, all that a reader of the system would see now; sim is for sinks that write to Kafka.
	New func(t *testing.T) (add func(src topo.Source[Row]), read func(sim *topotest.Sim) []Row)
	// Patience is how long, in real time, the next row is waited for. The default is ten seconds.
	Patience time.Duration
}

// Run runs the suite, as subtests of t.
func (s Sink) Run(t *testing.T) {
	t.Helper()
	runAll(t, s.checks())
}

func (s Sink) checks() []check {
	start := func(t *testing.T, rows int, options ...topotest.Option) *trial {
		return s.deployer(t)(makeRows(0, rows), true, options...)
	}
	return append(common(s.Guarantee, start),
		check{"back pressure", func(t *testing.T) error { return start(t, 2000, topotest.Small()).finish(ExactlyOnce) }},
		check{"input that does not end", func(t *testing.T) error { return s.deployer(t)(makeRows(0, 20), false).finish(ExactlyOnce) }},
		// Offsets and epochs start again, which misleads a sink that stores them without the deployment.
		check{"second deployment", func(t *testing.T) error {
			deploy := s.deployer(t)
			first := deploy(makeRows(0, 40), true)
			if err := first.finish(ExactlyOnce); err != nil {
				return err
			}
			second := deploy(makeRows(40, 20), true)
			second.sent = append(second.arrived(), second.sent...)
			return second.finish(ExactlyOnce)
		}})
}

// deployer sets up an outside system, and returns a function that starts a new deployment that writes to it.
func (s Sink) deployer(t *testing.T) func(rows []Row, finite bool, options ...topotest.Option) *trial {
	add, read := s.New(t)
	return func(rows []Row, finite bool, options ...topotest.Option) *trial {
		r := launch(t, func(b *topo.Builder) { add(replay(b, rows, finite)) }, options...)
		r.sent, r.finite, r.patience = rows, finite, s.Patience
		r.arrived = func() []Row { return read(r.Sim) }
		return r
	}
}

// replay adds a spout whose two tasks emit the rows between them, exactly once.
func replay(b *topo.Builder, rows []Row, finite bool) topo.Source[Row] {
	return topo.AddSpout(b, "conformance-input", func(t *topo.Task) (topo.SpoutFunc[Row], error) {
		sent := topo.TaskValue[int](t, "sent")
		return func(_ context.Context, out topo.Out[Row]) error {
			if i := sent.Get()*t.Count() + t.Index(); i < len(rows) {
				out.Emit(rows[i])
				*sent.Edit()++
			} else if finite {
				return io.EOF
			}
			return nil
		}, nil
	}).Tasks(2)
}
