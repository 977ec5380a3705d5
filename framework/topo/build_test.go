package topo_test

import (
	"context"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/topo"
)

func pass[T any](_ context.Context, v T, out topo.Out[T]) error {
	out.Emit(v)
	return nil
}

func spoutOf[T any](b *topo.Builder, name string, next func(t *topo.Task, out topo.Out[T]) error) *topo.Node[topo.SpoutFunc[T], T] {
	return topo.AddSpout(b, name, func(t *topo.Task) (topo.SpoutFunc[T], error) {
		return func(_ context.Context, out topo.Out[T]) error { return next(t, out) }, nil
	})
}

func TestBuildReportsEveryMistakeTogether(t *testing.T) {
	type job struct{ Inner struct{ Done chan int } }
	_, err := topo.Define("mistakes", "", func(b *topo.Builder) {
		topo.Setting(b, "rate", 1)
		topo.Setting(b, "input", "")
		numbers := spoutOf[int](b, "numbers", nil)
		topo.AddBolt(b, "jobs-done", topo.Func(pass[job]), topo.Shuffle(spoutOf[job](b, "jobs", nil)))
		spoutOf[int](b, "numbers", nil)
		spoutOf[int](b, "no spaces", nil)
		keyed := topo.AddBolt(b, "keyed", topo.Func(pass[int]), topo.Fields(numbers, func(n int) int { return n })).Limit(3)
		topo.AddInput(keyed, topo.Fields(numbers, func(int) string { return "" }), topo.BoltFunc[int, int].Execute)
		topo.AddBolt(b, "chained", topo.Func(pass[int]), topo.Chain(numbers)).Tasks(2)
	}).Build(topo.Options{Settings: map[string]string{"rate": "fast", "inptu": "x"}})
	for _, want := range []string{"Inner.Done", "numbers: two components have this name", `"no spaces"`, "keyed: Limit does not apply to a bolt",
		"keyed: its inputs have keys of different types", "chained: a chained bolt has the tasks", `"fast" is not`, `did you mean "input"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in: %v", want, err)
		}
	}
}

func TestBuildChecksTheGraph(t *testing.T) {
	_, err := topo.Define("graph", "", func(b *topo.Builder) {
		numbers := spoutOf[int](b, "numbers", nil)
		loop := topo.AddBolt(b, "loop", topo.Func(pass[int]), topo.Shuffle(numbers))
		topo.AddInput(loop, topo.Shuffle(loop), topo.BoltFunc[int, int].Execute)
		topo.AddBolt(b, "wide", topo.Func(pass[int]), topo.Forward(numbers)).Tasks(3)
	}).Build(topo.Options{})
	for _, want := range []string{"loop: it is on a cycle", "wide: Forward needs as many tasks"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in: %v", want, err)
		}
	}
}
