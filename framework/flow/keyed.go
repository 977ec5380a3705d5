package flow

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// A Keyed is a stream whose next step keeps state for each key.
type Keyed[K, T any] struct {
	s   Stream[T]
	key func(T) K
}

// KeyBy sends tuples with equal keys to the same task of the next step. For several fields, return a struct.
func KeyBy[T, K any](src topo.Source[T], key func(T) K) Keyed[K, T] {
	return Keyed[K, T]{From(src), key}
}

// Grouping returns the input for a topo bolt.
func (k Keyed[K, T]) Grouping() topo.Grouping[T] { return topo.Fields(k.s, k.key) }

// A KV is a key and its aggregate so far.
type KV[K, V any] struct {
	Key   K
	Value V
}

// String is how Print shows it.
func (kv KV[K, V]) String() string { return fmt.Sprintf("%+v %+v", kv.Key, kv.Value) }

// Aggregate emits the key's running aggregate after each tuple.
func Aggregate[K, T, A, R any](k Keyed[K, T], name string, a Aggregator[T, A, R]) Stream[KV[K, R]] {
	a = complete(a, k.s, name)
	n, out := component(k.s, name, func(t *topo.Task) (topo.BoltFunc[T, KV[K, R]], error) {
		state := topo.KeyedValue[A](t, "aggregate", keeping(a.Codec)...)
		return func(_ context.Context, v T, out topo.Out[KV[K, R]]) error {
			key, begun := k.key(v), true
			if a.Start != nil {
				_, begun = state.Lookup()
			}
			acc := state.Edit()
			a.take(acc, begun, v)
			out.Emit(KV[K, R]{key, a.result(*acc)})
			return nil
		}, nil
	}, k.Grouping())
	n.Pin("aggregate", a.kind)
	return out
}

// Count emits the key's count after each tuple.
func (k Keyed[K, T]) Count(name string) Stream[KV[K, int64]] { return Aggregate(k, name, Count[T]()) }

// Reduce emits the key's tuples so far, reduced to one, after each tuple.
func (k Keyed[K, T]) Reduce(name string, f func(a, b T) T) Stream[KV[K, T]] {
	return Aggregate(k, name, Reduce(f))
}

// Distinct passes on the first tuple of each key, and forgets the key ttl later by the wall clock. With 0 it never does.
func (k Keyed[K, T]) Distinct(name string, ttl time.Duration) Stream[T] {
	if ttl < 0 {
		k.s.failf(name, "its TTL is %s, and must not be negative", ttl)
	}
	_, out := component(k.s, name, func(t *topo.Task) (passer[T], error) {
		seen := topo.KeyedValue[bool](t, "seen", topo.TTL(ttl))
		return func(_ context.Context, v T, out topo.Out[T]) error {
			if !seen.Get() {
				seen.Set(true)
				out.Emit(v)
			}
			return nil
		}, nil
	}, k.Grouping())
	return out.like(k.s)
}

// A TimerHandler is a bolt for Process that calls Task.SetTimer.
type TimerHandler[U any] interface {
	OnTimer(ctx context.Context, timer topo.Timer, out topo.Out[U]) error
}

// A ClockTimerHandler is a bolt for Process that calls Task.SetClockTimer.
type ClockTimerHandler[U any] interface {
	OnClockTimer(ctx context.Context, timer topo.Timer, out topo.Out[U]) error
}

// An EndHandler is a bolt for Process that is called once in each task at the end of finite input.
type EndHandler[U any] interface {
	OnEnd(ctx context.Context, out topo.Out[U]) error
}

// Process runs a bolt with keyed state. B may also be a TimerHandler, a ClockTimerHandler or an EndHandler.
// For more inputs or outputs, give k.Grouping to topo.AddBolt.
func Process[B topo.Bolt[T, U], K, T, U any](k Keyed[K, T], name string, open func(*topo.Task) (B, error)) Stream[U] {
	n, out := component(k.s, name, open, k.Grouping())
	var bolt B
	if _, ok := any(bolt).(TimerHandler[U]); ok {
		topo.AddInput(n, topo.Timers(), func(b B, ctx context.Context, timer topo.Timer, out topo.Out[U]) error {
			return any(b).(TimerHandler[U]).OnTimer(ctx, timer, out)
		})
	}
	if _, ok := any(bolt).(ClockTimerHandler[U]); ok {
		topo.AddInput(n, topo.ClockTimers(), func(b B, ctx context.Context, timer topo.Timer, out topo.Out[U]) error {
			return any(b).(ClockTimerHandler[U]).OnClockTimer(ctx, timer, out)
		})
	}
	if _, ok := any(bolt).(EndHandler[U]); ok {
		topo.AddInput(n, topo.EndOfInput(), func(b B, ctx context.Context, _ topo.None, out topo.Out[U]) error {
			return any(b).(EndHandler[U]).OnEnd(ctx, out)
		})
	}
	return out
}
