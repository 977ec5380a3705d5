package generator_test

import (
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestConforms(t *testing.T) {
	connectortest.Spout{Guarantee: connectortest.ExactlyOnce, New: func(_ *testing.T, rows []connectortest.Row) func(*topo.Builder) topo.Source[connectortest.Row] {
		return func(b *topo.Builder) topo.Source[connectortest.Row] {
			return generator.Values(b, "in", rows...).Tasks(3)
		}
	}}.Run(t)
}

func numbers(tasks int, options ...generator.Option) *topo.Topology {
	return topo.Define("test", "", func(b *topo.Builder) {
		kafka.Write(generator.New(b, "in", func(n int64) int64 { return n }, options...).Tasks(tasks), "out", format.Avro[int64]())
	})
}

func TestRate(t *testing.T) {
	for _, c := range []struct {
		tasks int
		rate  float64
		want  int // in 8 seconds, with the one at the start
	}{{1, 0.5, 5}, {1, 3000, 24001}, {4, 2, 17}, {4, 64, 513}} {
		sim := topotest.New(t, numbers(c.tasks, generator.Rate(c.rate)))
		for range 16 {
			sim.Advance(time.Second / 2)
		}
		got := slices.Sorted(slices.Values(topotest.Read[int64](sim, "out")))
		if len(got) != c.want || got[len(got)-1] != int64(c.want-1) {
			t.Errorf("%+v: got %d tuples, up to %d", c, len(got), got[len(got)-1])
		}
		if sim.Advance(time.Hour); len(sim.Records("out"))-len(got) > int(c.rate)+c.tasks {
			t.Errorf("%+v: %d tuples came at once after a pause", c, len(sim.Records("out"))-len(got))
		}
	}
}

func TestMistakesAreFoundWhenBuilding(t *testing.T) {
	for _, option := range []generator.Option{generator.Rate(0), generator.Count(-1)} {
		if _, err := numbers(1, option).Build(topo.Options{}); err == nil {
			t.Error("it was accepted")
		}
	}
}
