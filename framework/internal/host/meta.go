package host

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

const metaVersion = 1

// An entry is one record of a topology's meta topic. Kafka has no compare-and-set, so entries are proposals: everyone
// reads them in order under the same rules, and so agrees on which took effect. Each has a key of its own, so none is compacted away.
type entry struct {
	Version    int    `json:"version"`
	ID         string `json:"id"`
	Generation int    `json:"generation,omitempty"`

	// One of these is set.
	Plan     *plan.Plan        `json:"plan,omitempty"`
	Topics   map[string]string `json:"topics,omitempty"` // created, with their ids
	Finished time.Time         `json:"finished,omitzero"`
	Schema   *Schema           `json:"schema,omitempty"`
	Order    *Order            `json:"order,omitempty"`
	Upgrade  *upgrade          `json:"upgrade,omitempty"`
}

func (e *entry) plan() *plan.Plan {
	switch {
	case e.Upgrade != nil:
		return e.Upgrade.Plan
	case e.Order != nil && e.Order.Move != nil:
		return e.Order.Move.Plan
	}
	return e.Plan
}

// A Schema is that of an edge's frames, and of the tuples in them.
type Schema struct {
	Fingerprint string `json:"fingerprint"`
	Frame       string `json:"frame"`
	Tuple       string `json:"tuple"`
}

// Meta is what a topology's meta topic adds up to.
type Meta struct {
	Generation int // 0 if it was never deployed
	Deployment string
	Plan       *plan.Plan
	Topics     map[string]string
	Finished   time.Time
	Schemas    map[string]Schema // by fingerprint, in hex
	// from is where the sources of this generation's first plan began, if a reset chose that. The zero time is the start.
	from  *time.Time
	first *plan.Plan
	// Reset is set once the generation has been given up, and is where the next one's sources begin.
	Reset *time.Time
	Skips []engine.Skip
	Wishes
	Upgrades
	Moves

	read int64 // the offset after the last entry
}

func (m *Meta) clone() *Meta {
	c := *m
	c.Topics, c.Schemas, c.Skips = maps.Clone(m.Topics), maps.Clone(m.Schemas), slices.Clone(m.Skips)
	return &c
}

// Over reports whether the generation will never run again.
func (m *Meta) Over() bool { return !m.Finished.IsZero() || m.Reset != nil }

// resetTo returns where a reset has one of a plan's sources begin, or nil. One that an upgrade has added keeps its own start.
func (m *Meta) resetTo(p *plan.Plan, source *plan.Component) *time.Time {
	if name := source.StoredName(); m.from == nil || m.first.StoredAs(name) == nil || m.first.Life(name) != p.Life(name) {
		return nil
	}
	return m.from
}

func (m *Meta) apply(e entry, names plan.Names) {
	switch {
	case e.Schema != nil:
		m.Schemas[e.Schema.Fingerprint] = *e.Schema
	case e.Order != nil:
		m.obey(e.Order, e.Generation)
	case e.Plan != nil && e.Generation == m.Next():
		// The last run's topics may be left, and a later topology of this name would take them for its own. It has swept
		// those of the run before, which would otherwise make this list grow for ever.
		former := m.Former
		if m.Plan != nil {
			former = with(former, m.Generation, m.Plan)
			delete(former, m.Since-1)
		}
		*m = Meta{Generation: e.Generation, Deployment: e.ID, Plan: e.Plan, Topics: map[string]string{}, Schemas: m.Schemas,
			from: m.Reset, first: e.Plan, Wishes: m.Wishes, Upgrades: Upgrades{Retired: m.Retired}, Moves: Moves{Since: e.Generation, Former: former}}
	case e.Generation != m.Generation || m.Plan == nil:
	case e.Upgrade != nil:
		m.upgrade(e.Upgrade, names)
	case e.Topics != nil:
		maps.Copy(m.Topics, e.Topics)
	case m.Finished.IsZero() && !e.Finished.IsZero():
		m.Finished, m.move = e.Finished, nil
	}
}

func (m *Meta) take(r *log.Record, names plan.Names) error {
	var e entry
	// The version is filled in even if other fields have types that are not today's.
	if err := json.Unmarshal(r.Value, &e); e.Version > metaVersion {
		return fmt.Errorf("%s offset %d: the record has format version %d, and this runner reads version %d", r.Topic, r.Offset, e.Version, metaVersion)
	} else if err != nil || e.Version == 0 {
		return fmt.Errorf("%s offset %d: something other than Freshet wrote this record", r.Topic, r.Offset)
	}
	if p := e.plan(); p != nil && p.Version > plan.Version {
		return fmt.Errorf("%s offset %d: the plan has format version %d, and this runner reads version %d", r.Topic, r.Offset, p.Version, plan.Version)
	}
	m.apply(e, names)
	m.read = r.Offset + 1
	return nil
}

// ReadMeta reads a topology's meta topic to its present end.
func ReadMeta(ctx context.Context, cluster *kafka.Cluster, names plan.Names) (*Meta, error) {
	m := &Meta{Schemas: map[string]Schema{}}
	var bad error
	err := cluster.Scan(ctx, names.Meta(), func(r *log.Record) bool {
		bad = m.take(r, names)
		return bad == nil
	})
	if bad != nil {
		return nil, bad
	}
	return m, err
}

// FollowMeta calls see each time the meta topic adds something to what was read, until ctx ends or there is an error.
func FollowMeta(ctx context.Context, cluster *kafka.Cluster, names plan.Names, read *Meta, see func(*Meta)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	m := read.clone()
	err := cluster.Follow(ctx, names.Meta(), math.MaxInt32, func(r *log.Record, current bool) {
		if r == nil || r.Offset < m.read || ctx.Err() != nil {
			return
		}
		if err := m.take(r, names); err != nil {
			fail(err)
		} else if current {
			see(m.clone())
		}
	})
	fail(err)
	return context.Cause(ctx)
}

func writeMeta(ctx context.Context, cluster *kafka.Cluster, names plan.Names, entries ...entry) error {
	var records []*log.Record
	for _, e := range entries {
		e.Version, e.ID = metaVersion, rand.Text()
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		records = append(records, &log.Record{Topic: names.Meta(), Key: []byte(e.ID), Value: value})
	}
	if err := cluster.Append(ctx, records...); err != nil {
		return fmt.Errorf("write to topic %s: %w", names.Meta(), err)
	}
	return nil
}
