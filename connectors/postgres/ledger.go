package postgres

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/freshet-stream/freshet/framework/topo"
)

// The sink's invariants:
//   - Rows, the place of the last one, and the causes of those refused commit in one database transaction.
//   - That transaction ends before the engine commits the same input, so the database is never behind the engine.
//   - A replayed tuple at or before the stored place is not written. If it was refused, it is dead-lettered again, since
//     its first letter was aborted along with the engine's position.
//   - Only the task's latest owner can change its record, and so write rows.

// A place is a tuple's position in the task's partition of its edge.
type place struct {
	Topic  string `json:"topic"`
	Offset int64  `json:"offset"`
	Index  int    `json:"index"`
}

// covers reports whether q is at or before p.
func (p place) covers(q place) bool {
	return p.Topic == q.Topic && cmp.Or(cmp.Compare(p.Offset, q.Offset), cmp.Compare(p.Index, q.Index)) >= 0
}

type rejection struct {
	At    place  `json:"at"`
	Cause string `json:"cause"`
}

// A ledger is one task's record in the table freshet_positions.
type ledger struct {
	conn  *pgx.Conn
	task  *topo.Task
	table string
	tag   string // names the task's transactions in pg_stat_activity
}

func newLedger(conn *pgx.Conn, t *topo.Task, schema string) *ledger {
	sum := sha256.Sum256(fmt.Append(nil, t.Deployment(), "/", t.StoredName(), "/", t.Index()))
	return &ledger{conn, t, quote(schema, "freshet_positions"), fmt.Sprintf("freshet-%x", sum[:12])}
}

// createOnce runs a statement unless the table exists. Tasks start together, and "if not exists" alone would race.
func createOnce(ctx context.Context, conn *pgx.Conn, table, statement string) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		var exists bool
		_, err := tx.Exec(ctx, "select pg_advisory_xact_lock(hashtext('freshet creates a table'))")
		if err == nil { // reading a table makes the session forget a name that it has cached as missing
			err = tx.QueryRow(ctx, "select to_regclass($1) is not null from pg_class limit 1", table).Scan(&exists)
		}
		if err == nil && !exists {
			_, err = tx.Exec(ctx, statement)
		}
		return err
	})
}

var errFenced = errors.New("another runner has taken this task over")

func (l *ledger) args(more ...any) []any {
	return append([]any{l.task.Deployment(), l.task.StoredName(), l.task.Index(), l.task.Epoch()}, more...)
}

// claim fences earlier owners, and returns what they stored. A record that is new starts at the engine's position.
func (l *ledger) claim(ctx context.Context, committed place) (stored place, rejected []rejection, err error) {
	if err := createOnce(ctx, l.conn, l.table, `create table `+l.table+` (
		deployment text, component text, task integer, topology text not null, epoch bigint not null,
		position jsonb not null, rejected json, updated timestamptz not null default now(),
		primary key (deployment, component, task))`); err != nil {
		return stored, nil, err
	}
	err = pgx.BeginFunc(ctx, l.conn, func(tx pgx.Tx) error {
		// An earlier owner that froze inside a transaction would hold the record's lock for ever.
		if _, err := tx.Exec(ctx, `
			select pg_terminate_backend(pid) from pg_stat_activity
			where case when usename = session_user and split_part(application_name, ' ', 1) = $1
				then split_part(application_name, ' ', 2)::bigint <= $2 end`, l.tag, l.task.Epoch()); err != nil {
			return err
		}
		if err := l.label(ctx); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, "set local lock_timeout = '5s'"); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `
			insert into `+l.table+` as p (deployment, component, task, epoch, topology, position) values ($1, $2, $3, $4, $5, $6)
			on conflict (deployment, component, task) do update set epoch = excluded.epoch where p.epoch <= excluded.epoch
			returning position, rejected`, l.args(l.task.Topology(), committed)...).Scan(&stored, &rejected)
	})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		err = errFenced
	case err == nil && stored != committed && (committed.covers(stored) || stored.Topic == ""):
		err = setupErrorf("the database has lost rows that it had committed, as after a restore or a failover: it has %+v and had %+v. "+
			"Reset the topology to write them again, or delete deployment %s from %s to go on without them", stored, committed, l.task.Deployment(), l.table)
	}
	return stored, rejected, err
}

// label lets a later owner find the open transaction.
func (l *ledger) label(ctx context.Context) error {
	_, err := l.conn.Exec(ctx, "select set_config('application_name', $1, true)", fmt.Sprint(l.tag, " ", l.task.Epoch()))
	return err
}

// record updates the task's record in the open transaction, and holds its lock from then on.
func (l *ledger) record(ctx context.Context, at place, rejected []rejection) error {
	done, err := l.conn.Exec(ctx, `update `+l.table+` set position = $5, rejected = $6, updated = now()
		where deployment = $1 and component = $2 and task = $3 and epoch = $4`, l.args(at, rejected)...)
	if err == nil && done.RowsAffected() == 0 {
		return errFenced
	}
	return err
}
