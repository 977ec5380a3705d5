package engine

import "fmt"

// maxCallTuples bounds the memory of a spout that emits for ever without returning.
const maxCallTuples = 1 << 24

type spoutQueue[T any] struct {
	outlet             *Outlet[T]
	call, ready, taken []queued[T]
}

type queued[T any] struct {
	value   T
	at      int64
	direct  int
	targets [][]int
}

func newSpoutQueue[T any](o *Outlet[T]) *spoutQueue[T] {
	q := &spoutQueue[T]{outlet: o}
	o.op.spout.queues = append(o.op.spout.queues, q)
	return q
}

func (q *spoutQueue[T]) add(v T, at int64, direct int, targets [][]int) {
	call := &q.outlet.op.spout.call
	if call.tuples++; call.tuples > maxCallTuples {
		panic(fmt.Sprintf("one call of a spout has emitted %d tuples: it must return, so that they can commit", maxCallTuples))
	}
	q.call = append(q.call, queued[T]{v, at, direct, targets})
	if codec := q.outlet.stream.Codec; codec != nil && !codec.Flat() {
		codec.Detach(&q.call[len(q.call)-1].value) // the spout may reuse its buffers
	}
}

func (q *spoutQueue[T]) stage() { q.ready, q.call = append(q.ready, q.call...), q.call[:0] }

func (q *spoutQueue[T]) swap() { q.ready, q.taken = q.taken, q.ready }

func (q *spoutQueue[T]) flush() {
	o, t := q.outlet, q.outlet.task
	for i := 0; i < len(q.taken) && t.err == nil; i++ {
		item := &q.taken[i]
		t.begin(item.at)
		o.value = item.value
		if o.send(item.at, item.direct, item.targets); t.err != nil {
			t.reject(nil, o.letter("a tuple of spout "+o.op.Name, item.value))
		}
	}
	clear(q.taken)
	q.taken = q.taken[:0]
}
