package flow

import (
	"cmp"
	"slices"
	"sort"

	"github.com/freshet-stream/freshet/framework/avro"
)

// An Aggregator folds tuples of type T into an accumulator A, which is kept in state and gives the result R.
type Aggregator[T, A, R any] struct {
	// Start returns the accumulator of a first tuple. Without it, that tuple is added to a zero A.
	Start func(v T) A
	// Add takes in one more tuple.
	Add func(acc *A, v T)
	// Merge takes in the accumulator of later tuples, and must be associative. Without it, a sliding or session window keeps
	// its tuples and adds them up when it closes.
	Merge func(acc *A, later A)
	// Commutative promises that the order of tuples does not matter. With Merge, they are then combined before the edge.
	Commutative bool
	// Result must not change acc. It can be left out if R is A.
	Result func(acc A) R
	// Codec replaces the codec that A implies. If A is T, the stream's codec is the default.
	Codec *avro.Codec[A]

	kind     string // pinned, where the types alone would let one aggregate read the state of another
	buffered bool   // its accumulator would be as large as the tuples
	problem  string
}

// complete fills in what a step's aggregator leaves out. Codec stays nil if A has none.
func complete[T, A, R any](a Aggregator[T, A, R], s Stream[T], name string) Aggregator[T, A, R] {
	if a.Result == nil {
		a.Result, _ = any(func(acc A) A { return acc }).(func(A) R)
	}
	if a.Add == nil || a.Result == nil {
		s.failf(name, "its aggregator needs Add, and Result unless that is the accumulator")
	}
	if a.problem != "" {
		s.failf(name, "%s", a.problem)
	}
	if a.Codec == nil {
		a.Codec, _ = any(s.out.Encoding()).(*avro.Codec[A])
	}
	if a.Codec == nil {
		a.Codec, _ = avro.For[A]() // opening the state reports why there is none
	}
	a.kind = cmp.Or(a.kind, "custom")
	return a
}

// take adds a tuple to an accumulator, which is the zero A unless it has begun.
func (a *Aggregator[T, A, R]) take(acc *A, begun bool, v T) {
	if begun || a.Start == nil {
		a.Add(acc, v)
	} else {
		*acc = a.Start(v)
	}
}

// result returns a result that later steps may change, even if theirs is a stream that cannot copy it.
func (a *Aggregator[T, A, R]) result(acc A) R {
	codec, _ := any(a.Codec).(*avro.Codec[R])
	return copyOf(codec, a.Result(acc))
}

// A Number can be summed.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Count counts tuples.
func Count[T any]() Aggregator[T, int64, int64] {
	return Aggregator[T, int64, int64]{kind: "count", Commutative: true,
		Add: func(n *int64, _ T) { *n++ }, Merge: func(n *int64, more int64) { *n += more }}
}

func of[T, V any](kind string, value func(T) V, merge func(*V, V)) Aggregator[T, V, V] {
	return Aggregator[T, V, V]{kind: kind, Commutative: true, Start: value, Merge: merge, Add: func(acc *V, v T) { merge(acc, value(v)) }}
}

// Sum adds up a value of each tuple. The rounding of floats depends on the order in which tuples arrive.
func Sum[T any, N Number](value func(T) N) Aggregator[T, N, N] {
	return of("sum", value, func(sum *N, n N) { *sum += n })
}

// Min finds the least value.
func Min[T any, V cmp.Ordered](value func(T) V) Aggregator[T, V, V] {
	return of("min", value, func(least *V, v V) { *least = min(*least, v) })
}

// Max finds the greatest value.
func Max[T any, V cmp.Ordered](value func(T) V) Aggregator[T, V, V] {
	return of("max", value, func(most *V, v V) { *most = max(*most, v) })
}

// Reduce makes one tuple of many. In windows f must be associative. Set Commutative on the result if it is that too.
func Reduce[T any](f func(a, b T) T) Aggregator[T, T, T] {
	merge := func(acc *T, v T) { *acc = f(*acc, v) }
	return Aggregator[T, T, T]{kind: "reduce", Start: func(v T) T { return v }, Add: merge, Merge: merge}
}

// Fold applies f to each tuple in turn, starting from a copy of initial.
func Fold[T, A any](initial A, f func(acc A, v T) A) Aggregator[T, A, A] {
	codec, _ := avro.For[A]()
	return Aggregator[T, A, A]{kind: "fold",
		Start: func(v T) A { return f(copyOf(codec, initial), v) }, Add: func(acc *A, v T) { *acc = f(*acc, v) }}
}

// Collect gives all the tuples; in a time window, in the order of their times.
func Collect[T any]() Aggregator[T, []T, []T] {
	return Aggregator[T, []T, []T]{kind: "collect", buffered: true, Add: func(all *[]T, v T) { *all = append(*all, v) }}
}

// Top gives the n greatest tuples, the greatest first. Break ties in compare, or the choice between equals is left to chance.
func Top[T any](n int, compare func(a, b T) int) Aggregator[T, []T, []T] {
	add := func(top *[]T, v T) {
		if i := sort.Search(len(*top), func(i int) bool { return compare((*top)[i], v) < 0 }); i < n {
			*top = slices.Insert((*top)[:min(len(*top), n-1)], i, v)
		}
	}
	a := Aggregator[T, []T, []T]{kind: "top", Commutative: true, Add: add, Result: slices.Clone[[]T], Merge: func(top *[]T, more []T) {
		for _, v := range more {
			add(top, v)
		}
	}}
	if n < 1 {
		a.problem = "Top needs an n of at least 1"
	}
	return a
}
