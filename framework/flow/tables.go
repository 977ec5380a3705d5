package flow

import (
	"context"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A Table is a stream of rows, each of which replaces the last one of its key.
type Table[K, R any] struct {
	rows    Keyed[K, R]
	deletes func(R) bool
}

// Table reads the stream as a table. A row for which deletes is true removes its key; deletes may be nil.
func (k Keyed[K, T]) Table(deletes func(T) bool) Table[K, T] {
	if deletes == nil {
		deletes = func(T) bool { return false }
	}
	return Table[K, T]{k, deletes}
}

func checkTableJoin[T any](s Stream[T], name string, kind JoinKind) {
	if kind != Inner && kind != Left {
		s.failf(name, "a join with a table is Inner or Left")
	}
}

type tableJoiner[L, R, U any] struct {
	task     *topo.Task
	waiting  *half[L]
	versions *topo.Map[int64, R]
	codec    *avro.Codec[R]
	deletes  func(R) bool
	kind     JoinKind
	join     func(L, *R) U
	lateRows topo.Out[R] // stays empty
}

func (j *tableJoiner[L, R, U]) lateOutputs() (*topo.Out[L], *topo.Out[R]) {
	return &j.waiting.late.out, &j.lateRows
}

func (j *tableJoiner[L, R, U]) Execute(_ context.Context, v L, _ topo.Out[U]) error {
	at, watermark := j.task.Millis()
	if at < watermark {
		return j.waiting.late.take(j.task, v)
	}
	j.waiting.add(at, v)
	j.task.SetTimer(topo.Timer{Time: instant(at + 1)})
	return nil
}

func (j *tableJoiner[L, R, U]) executeRight(_ context.Context, row R, _ topo.Out[U]) error {
	at, _ := j.task.Millis()
	j.versions.Set(at, row)
	j.task.SetTimer(topo.Timer{Time: instant(at + 1)})
	return nil
}

// settle runs when all of a millisecond has arrived. It joins the tuples of that time, and drops the rows that were replaced.
func (j *tableJoiner[L, R, U]) settle(_ context.Context, timer topo.Timer, out topo.Out[U]) error {
	at := timer.Time.UnixMilli() - 1
	var current *R
	for since, row := range j.versions.BackFrom(at) {
		if current == nil {
			current = &row
		} else {
			j.versions.Delete(since)
		}
	}
	if current != nil && j.deletes(*current) {
		current = nil
		for since := range j.versions.BackFrom(at) {
			j.versions.Delete(since)
		}
	}
	j.waiting.take(at, func(_ slot, v L) {
		if current != nil {
			out.EmitAlone(j.join(v, new(copyOf(j.codec, *current))), instant(at))
		} else if j.kind == Left {
			out.EmitAlone(j.join(v, nil), instant(at))
		}
	})
	return nil
}

// TableJoin joins each tuple with the row that its key had at its event time. The tuple waits until the watermarks of both
// streams have passed that time, so the answer does not depend on which is read first. A row is never late: one that comes
// behind the watermark counts for the tuples not yet joined.
func TableJoin[K, L, R, U any](stream Keyed[K, L], table Table[K, R], name string, kind JoinKind, join func(v L, row *R) U) Joined[L, R, U] {
	checkTableJoin(stream.s, name, kind)
	sides, codec := new(joinSides[L, R]), table.rows.s.out.Encoding()
	n, out := addJoin(name, stream, table.rows, sides, func(t *topo.Task) (*tableJoiner[L, R, U], error) {
		return &tableJoiner[L, R, U]{task: t, waiting: newHalf(t, "waiting", stream.s, &sides.left), codec: codec,
			versions: topo.KeyedMap[int64, R](t, "versions", keeping(codec)...), deletes: table.deletes, kind: kind, join: join}, nil
	})
	topo.AddInput(n, topo.Timers(), (*tableJoiner[L, R, U]).settle)
	return out
}

type looker[K, T, R, U any] struct {
	task    *topo.Task
	table   Table[K, R]
	rows    *topo.Map[K, R]
	waiting *queue[T]
	loaded  bool
	key     func(T) K
	kind    JoinKind
	join    func(T, *R) U
}

func (l *looker[K, T, R, U]) look(v T) (u U, ok bool) {
	if row, found := l.rows.Lookup(l.key(v)); found {
		return l.join(v, new(copyOf(l.table.rows.s.out.Encoding(), row))), true
	}
	if l.kind == Left {
		return l.join(v, nil), true
	}
	return u, false
}

func (l *looker[K, T, R, U]) Execute(_ context.Context, v T, out topo.Out[U]) error {
	if !l.loaded || l.waiting.len() > 0 {
		l.waiting.push(v)
	} else if u, ok := l.look(v); ok {
		out.Emit(u)
	}
	return nil
}

func (l *looker[K, T, R, U]) update(_ context.Context, row R, _ topo.Out[U]) error {
	if key := l.table.rows.key(row); l.table.deletes(row) {
		l.rows.Delete(key)
	} else {
		l.rows.Set(key, row)
	}
	return nil
}

func (l *looker[K, T, R, U]) onLoaded(context.Context, topo.None, topo.Out[U]) error {
	l.loaded = true
	l.task.Wake()
	return nil
}

// drain joins the tuples that waited for the table, over as many commits as it takes.
func (l *looker[K, T, R, U]) drain(_ context.Context, _ topo.None, out topo.Out[U]) error {
	for n := 0; n < drainStep && l.waiting.len() > 0 && !l.task.CommitFull(); n++ {
		v, at := l.waiting.pop()
		if u, ok := l.look(v); ok {
			out.EmitAlone(u, at)
		}
	}
	more := l.waiting.len() > 0
	if l.task.PauseInput(more); more {
		l.task.Wake()
	}
	return nil
}

// drainStep bounds one call of drain where tuples give no output.
const drainStep = 1024

// Lookup joins each tuple with the latest row for its key, in a table of which every task has a copy. Tuples wait in state
// until the table has loaded all that it had when the topology first started. Later rows count from when they arrive,
// and their event times are ignored.
func Lookup[K, T, R, U any](stream Keyed[K, T], table Table[K, R], name string, kind JoinKind, join func(v T, row *R) U) Stream[U] {
	type bolt = *looker[K, T, R, U]
	s, rows := stream.s, table.rows.s
	checkTableJoin(s, name, kind)
	n, out := component(s, name, func(t *topo.Task) (bolt, error) {
		return &looker[K, T, R, U]{task: t, table: table, waiting: newQueue(t, s), key: stream.key, kind: kind, join: join,
			rows: topo.TaskMap[K, R](t, "rows", append(keeping(rows.out.Encoding()), topo.CarryCopy())...)}, nil
	}, s.inOrder(name))
	topo.AddInput(n, topo.All(rows).Timeless(), bolt.update)
	topo.AddInput(n, topo.Loaded(rows), bolt.onLoaded)
	topo.AddInput(n, topo.Wakeups(), bolt.drain)
	return out
}
