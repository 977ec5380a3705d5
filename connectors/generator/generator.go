// Package generator makes up tuples, for examples, tests and load.
package generator

import (
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// An Option changes how many tuples are made, or how fast.
type Option func(*options)

type options struct {
	rate  float64
	count int64
}

// Rate limits all tasks together to that many tuples a second. Time lost to a pause is made up for one second at most.
func Rate(perSecond float64) Option { return func(o *options) { o.rate = perSecond } }

// Count ends the spout when all its tasks together have made that many tuples.
func Count(n int64) Option { return func(o *options) { o.count = n } }

// New adds a spout that emits tuple(0), tuple(1) and so on, each exactly once: for ever and as fast as they are taken,
// unless the options say otherwise. Several tasks take the numbers in turn and share tuple.
func New[T any](b *topo.Builder, name string, tuple func(n int64) T, opts ...Option) *topo.Node[topo.Spout[T], T] {
	o := options{rate: math.Inf(1), count: math.MaxInt64}
	for _, set := range opts {
		set(&o)
	}
	if o.rate <= 0 || math.IsNaN(o.rate) {
		b.Fail(fmt.Errorf("%s: its rate is %v a second, and must be above 0", name, o.rate))
	}
	if o.count < 0 {
		b.Fail(fmt.Errorf("%s: its count is %d, and must not be negative", name, o.count))
	}
	node := topo.AddSpout(b, name, func(t *topo.Task) (topo.Spout[T], error) {
		// Tasks start out of step, so that a slow generator gives one tuple at a time.
		return &spout[T]{options: o, task: t, tuple: tuple, made: topo.TaskValue[int64](t, "made"),
			credit: 1 - float64(t.Index())/float64(t.Count()), last: t.Now()}, nil
	})
	if o.count != math.MaxInt64 {
		node.Finite()
	}
	return node
}

// Values adds a spout that emits the values, each exactly once, and ends.
func Values[T any](b *topo.Builder, name string, values ...T) *topo.Node[topo.Spout[T], T] {
	return New(b, name, func(n int64) T { return values[n] }, Count(int64(len(values))))
}

type spout[T any] struct {
	options
	task   *topo.Task
	tuple  func(int64) T
	made   *topo.Value[int64]
	credit float64 // tuples that the rate allowed at the time last
	last   time.Time
}

const batch = 1024

func (s *spout[T]) Next(_ context.Context, out topo.Out[T]) error {
	tasks := int64(s.task.Count())
	n := s.made.Get()*tasks + int64(s.task.Index())
	for allowed := s.allow(); allowed > 0 && n < s.count; allowed, n = allowed-1, n+tasks {
		out.Emit(s.tuple(n))
	}
	if made := n / tasks; made != s.made.Get() {
		s.made.Set(made)
	}
	if n >= s.count {
		return io.EOF
	}
	return nil
}

// allow returns how many tuples this call may emit.
func (s *spout[T]) allow() int {
	if math.IsInf(s.rate, 1) {
		return batch
	}
	now, rate := s.task.Now(), s.rate/float64(s.task.Count())
	s.credit, s.last = min(s.credit+rate*max(now.Sub(s.last).Seconds(), 0), 1+rate), now
	allowed := int(min(s.credit, batch))
	s.credit -= float64(allowed)
	return allowed
}
