// Package savepoint takes the state of a topology at rest out of its changelogs, keeps it in Avro files, and deals it to
// the tasks of a new generation. It needs none of the topology's code, and holds one task's state at a time.
package savepoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
)

// An Entry is one value, element or timer. Its value is in Avro, under the schema.
type Entry struct {
	Table, Kind, Schema string
	Key, Value          []byte
}

// A Task is all that one task takes to another generation.
type Task struct {
	// Checkpoint is nil if the task never committed. It has no place in any topic of Freshet's own.
	Checkpoint *engine.Checkpoint
	// Entries calls see with each, a table at a time. An entry is good until see returns.
	Entries func(see func(*Entry) error) error
}

// A Source lends one task to use.
type Source func(c *plan.Component, task int, use func(Task) error) error

// Changelogs are those of one generation, up to a moment at which it was at rest.
type Changelogs struct {
	Names plan.Names
	// Read calls see with a partition's records, and returns the offset before which some may have been trimmed meanwhile.
	Read func(p log.Partition, see func(*log.Record) error) (trimmed int64, err error)
	// Budget, if it is set, has large state go to a disk.
	Budget *store.Budget
	// Statuses are from before that moment, so the commits that they tell of must be there.
	Statuses []engine.Status
}

func (l Changelogs) lastKnown(c *plan.Component, task int) int64 {
	for _, s := range l.Statuses {
		if s.Component == c.Name && s.Task == task {
			return s.Landed
		}
	}
	return 0
}

func (l Changelogs) restore(c *plan.Component, task int, use func(*store.Copy, *engine.Checkpoint) error) error {
	var home *store.Home
	if l.Budget != nil {
		home = &store.Home{Budget: l.Budget, Name: fmt.Sprint(c.Name, "-", task)}
	}
	state, p := store.NewCopy(home), log.Partition{Topic: l.Names.Changelog(c.Name), Index: int32(task)}
	defer state.Discard()
	trimmed, err := l.Read(p, func(r *log.Record) error {
		state.Starts(r.Offset) // so that it can pass over sweeps, which are most of a large commit
		return state.Apply(r.Offset, r.Key, r.Value)
	})
	if err == nil && trimmed > state.From {
		err = fmt.Errorf("offsets %d to %d, which held state, are gone", state.From, trimmed-1)
	} else if err == nil && state.Start >= 0 && trimmed > state.Start {
		err = errors.New("it was trimmed while it was read: try again")
	} else if last := l.lastKnown(c, task); err == nil && max(state.Offset(), 0) < last {
		err = fmt.Errorf("the commit at offset %d was not seen: try again, and if that does not help, a broker has lost it", last)
	}
	var checkpoint *engine.Checkpoint
	if err == nil && state.Checkpoint() != nil {
		checkpoint, err = engine.DecodeCheckpoint(state.Checkpoint())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p, err)
	}
	return use(state, checkpoint)
}

// Checkpoints returns each task's last, as it was committed. It reads every changelog whole.
func (l Changelogs) Checkpoints(p *plan.Plan) (Checkpoints, error) {
	all := Checkpoints{}
	for _, c := range p.Components {
		for task := range c.Tasks {
			if err := l.restore(c, task, func(_ *store.Copy, k *engine.Checkpoint) error {
				all[c.Name] = append(all[c.Name], k)
				return nil
			}); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// ErrRestless is the cause when a topology has work in progress that a savepoint cannot hold.
var ErrRestless = errors.New("it is not at rest")

// Lend is a Source.
func (l Changelogs) Lend(c *plan.Component, task int, use func(Task) error) error {
	return l.restore(c, task, func(state *store.Copy, k *engine.Checkpoint) error {
		if k != nil {
			if k.Unsettled {
				return outstanding(c, task)
			}
			k.Inputs = slices.DeleteFunc(k.Inputs, func(in engine.InputState) bool { return c.Kind == plan.Bolt || in.Name == l.Names.Replay(c.Name) })
			// The task works these out again when it has heard from its senders.
			k.Outputs, k.Waking, k.Passive, k.Ended = nil, false, false, false
			k.Revision = 0 // each generation counts its own upgrades
		}
		return use(Task{k, func(see func(*Entry) error) error {
			for _, table := range state.Tables() {
				if ruleOf(k, table.Name) == engine.Discard {
					continue
				}
				e := &Entry{Table: table.Name, Kind: table.Kind}
				if err := state.Each(table.Name, func(key []byte, schema string, value []byte) error {
					e.Key, e.Schema, e.Value = key, schema, value
					return see(e)
				}); err != nil {
					return err
				}
			}
			return nil
		}})
	})
}

// stateName names the state that a table is part of.
func stateName(table string) string {
	name, _, _ := strings.Cut(table, "#")
	return name
}

// ruleOf returns the rule of the per-task state that a table is part of, or nothing.
func ruleOf(k *engine.Checkpoint, table string) engine.Rule {
	if k != nil {
		if i := slices.IndexFunc(k.States, func(s engine.TaskState) bool { return s.Name == stateName(table) }); i >= 0 {
			return k.States[i].Rule
		}
	}
	return ""
}
