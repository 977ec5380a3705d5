package flow

import (
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// A queue keeps a task's waiting tuples in state, and holds its watermark where it was when the first of them came.
type queue[T any] struct {
	task   *topo.Task
	tuples *topo.List[T]
	times  *topo.List[arrival]
}

type arrival struct{ At, Watermark int64 }

func newQueue[T any](t *topo.Task, s Stream[T]) *queue[T] {
	q := &queue[T]{t, topo.TaskList[T](t, "waiting", append(keeping(s.out.Encoding()), topo.CarryDrained())...),
		topo.TaskList[arrival](t, "arrivals", topo.CarryDrained())}
	q.hold()
	return q
}

func (q *queue[T]) len() int { return q.times.Len() }

func (q *queue[T]) hold() {
	if q.len() == 0 {
		q.task.ReleaseWatermark()
	} else {
		q.task.HoldWatermark(instant(q.times.At(0).Watermark))
	}
}

func (q *queue[T]) push(v T) {
	at, watermark := q.task.Millis()
	q.tuples.Append(v)
	q.times.Append(arrival{at, min(at, watermark)})
	q.hold()
}

func (q *queue[T]) pop() (T, time.Time) {
	v, at := q.tuples.At(0), q.times.At(0).At
	q.tuples.DropFirst(1)
	q.times.DropFirst(1)
	q.hold()
	return v, instant(at)
}
