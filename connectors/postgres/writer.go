package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A batch goes to the database at either limit, and before each commit of the task.
const (
	batchRows  = 20_000
	batchBytes = 4 << 20
)

// A writer is one task of a sink.
type writer[T any] struct {
	task   *topo.Task
	fields fields
	target *target
	ledger *ledger

	stored   place            // in the database
	rejected map[place]string // those whose dead letters may not have committed
	seen     place            // the last tuple
	sealed   *topo.Value[place]
	durable  atomic.Pointer[place] // the last that the engine is known to have committed

	shape  *shape
	values []reflect.Value
	batch  []entry[T]
	lines  []byte
}

// An entry is a row of the batch, whose line is lines[start:end]. One that could not be encoded has no shape.
type entry[T any] struct {
	row        T
	at         place
	shape      *shape
	start, end int
}

func (w *writer[T]) open(ctx context.Context, conn *pgx.Conn, table Table) (err error) {
	w.sealed = topo.TaskValue[place](w.task, "position", topo.CarryNothing())
	w.seen = w.sealed.Get()
	w.durable.Store(new(place))
	w.task.BeforeCommit(w.seal)
	if table.Create != "" {
		if err := createOnce(ctx, conn, table.quoted(), table.Create); err != nil {
			return fmt.Errorf("creating %s: %w", table.quoted(), err)
		}
	}
	if w.target, err = describe(ctx, conn, table); err != nil {
		return err
	}
	if !isRow[T]() {
		if w.shape, err = w.target.shapeOf(w.fields.names); err != nil {
			return setupErrorf("%v does not fit: %w", reflect.TypeFor[T](), err)
		}
	}
	w.ledger, w.rejected = newLedger(conn, w.task, w.target.schema), map[place]string{}
	var rejected []rejection
	w.stored, rejected, err = w.ledger.claim(ctx, w.seen)
	for _, r := range rejected {
		w.rejected[r.At] = r.Cause
	}
	return err
}

// Write adds a row to the batch.
func (w *writer[T]) Write(ctx context.Context, row T) error {
	from := w.task.Origin()
	if w.seen = (place{from.Topic, from.Offset, from.Index}); w.stored.covers(w.seen) {
		w.postIfRejected(w.seen, row)
		return nil
	}
	w.batch = append(w.batch, entry[T]{row: row, at: w.seen, start: len(w.lines), end: len(w.lines)})
	if err := w.encode(&w.batch[len(w.batch)-1]); err != nil {
		// Not topo.Bad: a replay must come to the same verdict, even if the table has been altered since.
		w.rejected[w.seen] = err.Error()
	}
	if len(w.batch) < batchRows && len(w.lines) < batchBytes {
		return nil
	}
	return w.flush(ctx)
}

func (w *writer[T]) encode(e *entry[T]) error {
	var names []string
	names, w.values = cells(w.fields, &e.row, w.values[:0])
	if w.shape == nil || !slices.Equal(names, w.shape.names) {
		s, err := w.target.shapeOf(names)
		if err != nil {
			return err
		}
		w.shape = s
	}
	lines, err := w.target.appendLine(w.lines, w.shape, w.values)
	if err == nil {
		w.lines, e.shape, e.end = lines, w.shape, len(lines)
	}
	return err
}

func (w *writer[T]) seal(ctx context.Context) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	if at := w.seen; at != w.sealed.Get() {
		w.sealed.Set(at)
		w.task.AfterCommit(func() { w.durable.Store(&at) })
	}
	return nil
}

func (w *writer[T]) flush(ctx context.Context) error {
	if len(w.batch) == 0 {
		return nil
	}
	// After an error the task closes, and the connection with it, which rolls back.
	if err := w.transact(ctx); err != nil {
		return remedy(fmt.Errorf("writing to %s: %w", w.target.name, err))
	}
	for i := 0; i < len(w.batch) && len(w.rejected) > 0; i++ {
		w.postIfRejected(w.batch[i].at, w.batch[i].row)
	}
	clear(w.batch)
	w.stored, w.batch, w.lines = w.seen, w.batch[:0], w.lines[:0]
	return nil
}

func (w *writer[T]) transact(ctx context.Context) error {
	conn := w.target.conn
	w.target.used = false
	// A deferred constraint would fail the whole transaction, and an asynchronous commit could be lost after the engine's.
	if _, err := conn.Exec(ctx, `begin isolation level read committed; set constraints all immediate;
		select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'`); err != nil {
		return err
	}
	if err := w.ledger.label(ctx); err != nil {
		return err
	}
	// The fence comes first, so that a stale runner takes no lock on the user's rows.
	if err := w.record(ctx); err != nil {
		return err
	}
	known := len(w.rejected)
	for rest := w.batch; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].shape == rest[0].shape {
			n++
		}
		if rest[0].shape != nil {
			if err := w.load(ctx, rest[:n]); err != nil {
				return err
			}
		}
		rest = rest[n:]
	}
	if len(w.rejected) > known {
		if err := w.record(ctx); err != nil {
			return err
		}
	}
	_, err := conn.Exec(ctx, "commit")
	return err
}

// load writes rows of one shape. If they are refused, it divides them until those at fault are alone.
func (w *writer[T]) load(ctx context.Context, rows []entry[T]) error {
	refusal, err := w.target.try(ctx, rows[0].shape, w.lines[rows[0].start:rows[len(rows)-1].end])
	switch {
	case err != nil || refusal == nil:
		return err
	case len(rows) == 1:
		w.rejected[rows[0].at] = explain(refusal)
		return nil
	}
	for part := range slices.Chunk(rows, 1+len(rows)/16) {
		if err := w.load(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer[T]) record(ctx context.Context) error {
	var rejected []rejection
	durable := *w.durable.Load()
	for at, cause := range w.rejected {
		if durable.covers(at) {
			delete(w.rejected, at)
		} else {
			rejected = append(rejected, rejection{at, cause})
		}
	}
	return w.ledger.record(ctx, w.seen, rejected)
}

func (w *writer[T]) postIfRejected(at place, row T) {
	if cause, ok := w.rejected[at]; ok {
		origin := fmt.Sprintf("%s[%d] offset %d, tuple %d", at.Topic, w.task.Index(), at.Offset, at.Index)
		w.task.DeadLetter(origin, show(row), errors.New(cause))
	}
}

// show gives a row as JSON, or as Go prints it if JSON cannot hold it.
func show[T any](row T) (data []byte) {
	encode, err := format.JSON[T]().Encoder()
	if err == nil {
		data, err = encode(context.Background(), nil, &row)
	}
	if err != nil {
		return fmt.Appendf(nil, "%+v", row)
	}
	return data
}
