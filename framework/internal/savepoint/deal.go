package savepoint

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/partition"
)

// ErrFixed is the cause when a component's task count cannot change.
var ErrFixed = errors.New("cannot change its task count")

func fixed(c *plan.Component, format string, args ...any) error {
	return fmt.Errorf("%s %w: %s\n  To leave it as it is, add --tasks %s=%d", c.Name, ErrFixed, fmt.Sprintf(format, args...), c.Name, c.Tasks)
}

// Check refuses the changes of task count that the checkpoints show to be unsafe.
func Check(old, next *plan.Plan, all Checkpoints) error {
	var errs []error
	for _, c := range old.Components {
		if next.Component(c.Name).Tasks != c.Tasks {
			errs = append(errs, check(c, all[c.Name]))
		}
	}
	return errors.Join(errs...)
}

func check(c *plan.Component, checkpoints []*engine.Checkpoint) error {
	for _, k := range checkpoints {
		if k == nil {
			continue
		}
		if i := slices.IndexFunc(k.States, func(s engine.TaskState) bool { return s.Rule == engine.Stay }); i >= 0 {
			return fixed(c, "its state %q belongs to a task, and has no Carry option that says where it goes", k.States[i].Name)
		}
		if c.Kind == plan.Spout && (c.Finite || k.Exhausted) {
			return fixed(c, "it is a spout that ends, and each task has its own share of the input")
		}
	}
	return nil
}

// Deal writes the changelogs of a new generation, whose plan differs from the old one in task counts at most.
// Each partition's records are sent in order, and are send's to keep.
func Deal(from Source, old, next *plan.Plan, names plan.Names, send func(*log.Record)) error {
	for _, c := range old.Components {
		tasks := next.Component(c.Name).Tasks
		d := &dealer{old: c, topic: names.Changelog(c.Name), send: send, hands: make([]store.Writer, tasks), numbers: map[string]*number{},
			commitSize: min(max(dealerMemory/tasks, 16<<10), 1<<20)}
		for _, e := range old.Inputs(c.Name) {
			d.keyed, d.forward = d.keyed || e.Grouping == plan.Fields, d.forward || e.Grouping == plan.Forward
		}
		for task := range c.Tasks {
			if err := from(c, task, func(t Task) error { return d.take(task, t) }); err != nil {
				return err
			}
		}
		if err := d.finish(); err != nil {
			return err
		}
	}
	return nil
}

// dealerMemory is about how many bytes of entries wait for a commit, for all new tasks together.
const dealerMemory = 32 << 20

// A dealer shares one component's state between its new tasks.
type dealer struct {
	old            *plan.Component
	keyed, forward bool // the kinds of edge that it reads
	topic          string
	send           func(*log.Record)
	commitSize     int

	checkpoints []*engine.Checkpoint // of the old tasks
	hands       []store.Writer       // of the new
	numbers     map[string]*number   // by table
}

// A number is a per-task integer whose values are added up or compared.
type number struct {
	kind   string
	values map[int]int64 // by new task
}

func (d *dealer) resized() bool { return len(d.hands) != d.old.Tasks }

func (d *dealer) take(task int, t Task) error {
	if d.checkpoints = append(d.checkpoints, t.Checkpoint); d.resized() {
		if err := check(d.old, d.checkpoints[task:]); err != nil {
			return err
		}
	}
	var table string
	var rule engine.Rule
	return t.Entries(func(e *Entry) error {
		if !d.resized() {
			d.put(task, e)
			return nil
		}
		if e.Table != table {
			table, rule = e.Table, ruleOf(t.Checkpoint, e.Table)
		}
		switch owner, keyed := store.Owner(e.Kind, e.Key); {
		case keyed:
			d.put(partition.Of(owner, len(d.hands)), e)
		case rule == engine.Copy:
			for to := 0; task == 0 && to < len(d.hands); to++ {
				d.put(to, e)
			}
		case rule == engine.Sum || rule == engine.Max:
			return d.fold(task, rule, e)
		case rule == engine.Drain && e.Table != stateName(e.Table):
			// The deadlines of entries that have gone.
		case e.Kind == store.TimersKind:
			return fixed(d.old, "task %d has a timer that was set with no current key", task)
		default:
			return fixed(d.old, "task %d has state %q, and nothing says where that goes", task, e.Table)
		}
		return nil
	})
}

func (d *dealer) fold(task int, rule engine.Rule, e *Entry) error {
	value, size := binary.Varint(e.Value)
	if size <= 0 || size != len(e.Value) {
		return fixed(d.old, "state %q of task %d is not an integer", e.Table, task)
	}
	n := d.numbers[e.Table]
	if n == nil {
		n = &number{e.Kind, map[int]int64{}}
		d.numbers[e.Table] = n
	}
	if rule == engine.Sum {
		n.values[task%len(d.hands)] += value
	} else if highest, any := n.values[0]; !any || value > highest {
		for to := range d.hands {
			n.values[to] = value
		}
	}
	return nil
}

func (d *dealer) put(to int, e *Entry) {
	if d.hands[to].Put(e.Table, e.Kind, e.Schema, e.Key, e.Value); d.hands[to].Size() >= d.commitSize {
		d.commit(to, nil) // only the last checkpoint is ever read
	}
}

func (d *dealer) commit(to int, checkpoint []byte) {
	store.Pieces(d.hands[to].Commit(nil, checkpoint), func(key, value []byte) {
		d.send(&log.Record{Topic: d.topic, Partition: int32(to), Key: key, Value: value})
	})
}

func (d *dealer) finish() error {
	checkpoints := d.checkpoints
	if d.resized() {
		var err error
		if checkpoints, err = d.merge(); err != nil {
			return err
		}
	}
	for _, table := range slices.Sorted(maps.Keys(d.numbers)) {
		n := d.numbers[table]
		for to, value := range n.values {
			d.put(to, &Entry{Table: table, Kind: n.kind, Schema: `"long"`, Value: binary.AppendVarint(nil, value)})
		}
	}
	for to, k := range checkpoints {
		if k == nil {
			continue
		}
		encoded, err := k.Encode(nil)
		if err != nil {
			return err
		}
		d.commit(to, encoded)
	}
	return nil
}

// merge makes the new tasks' checkpoints. It makes none if no old task has one.
func (d *dealer) merge() ([]*engine.Checkpoint, error) {
	first := cmp.Or(d.checkpoints...)
	switch {
	case first == nil && d.old.Kind == plan.Spout:
		return nil, fixed(d.old, "it has never committed, so what it keeps for each task is not known")
	case first == nil:
		return nil, nil
	}
	operators, err := d.operators(first)
	if err != nil {
		return nil, err
	}
	common := engine.Checkpoint{Started: true, Operators: operators, States: first.States, Latest: first.Latest,
		Mark: frame.Mark{Watermark: frame.MinTime, State: frame.Active}}
	for _, k := range d.checkpoints {
		// A spout's watermark comes from its latest time, and must not overtake what any old task would still have emitted.
		if k = cmp.Or(k, &engine.Checkpoint{Latest: frame.MinTime}); d.old.Kind == plan.Spout {
			common.Latest = min(common.Latest, k.Latest)
		} else {
			common.Latest = max(common.Latest, k.Latest)
		}
	}
	merged := make([]*engine.Checkpoint, len(d.hands))
	for to := range merged {
		merged[to] = new(common)
	}
	for task, k := range d.checkpoints {
		if k == nil {
			continue
		}
		heir := merged[task%len(merged)]
		heir.In, heir.Out, heir.Dead, heir.Lost = heir.In+k.In, heir.Out+k.Out, heir.Dead+k.Dead, heir.Lost+k.Lost
		for _, in := range k.Inputs {
			reader := merged[int(uint32(in.Partition))%len(merged)]
			reader.Inputs = append(reader.Inputs, in)
		}
	}
	return merged, nil
}

// operators gives each operator one place in event time for all new tasks.
//
// The tasks of a keyed bolt hear the same senders, and differ only by marks that some have yet to read. So it takes the
// highest of their watermarks, behind which no closed window opens again. Any other operator takes the lowest, which makes
// nothing late. What has been promised downstream is the lowest, since timers that one task has fired may be due in another.
func (d *dealer) operators(first *engine.Checkpoint) ([]engine.OperatorState, error) {
	merged := slices.Clone(first.Operators)
	summed := slices.ContainsFunc(first.States, func(s engine.TaskState) bool { return s.Rule == engine.Sum })
	for _, k := range d.checkpoints {
		for i := range merged {
			m, op := &merged[i], engine.OperatorState{Watermark: frame.MinTime, Sent: frame.MinTime}
			if k != nil {
				if at := slices.IndexFunc(k.Operators, func(op engine.OperatorState) bool { return op.Name == m.Name }); at >= 0 {
					op = k.Operators[at]
				}
			}
			switch keyed := i == 0 && d.keyed; {
			case op.EndCalled != m.EndCalled && (keyed || summed): // what was reported at the end would be reported again
				return nil, fixed(d.old, "some of its tasks have ended, and others have not")
			case !keyed:
				m.Watermark = min(m.Watermark, op.Watermark)
			case d.forward && d.old.UsesTime && op.Watermark != m.Watermark:
				return nil, fixed(d.old, "it has keyed state, and a forward edge gives each task another watermark")
			default:
				m.Watermark = max(m.Watermark, op.Watermark)
			}
			m.Sent, m.EndCalled = min(m.Sent, op.Sent), m.EndCalled && op.EndCalled
		}
	}
	return merged, nil
}
