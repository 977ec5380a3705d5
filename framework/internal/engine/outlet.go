package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A Stream is one output of an operator, and all that is attached to it.
type Stream[T any] struct {
	Codec  *avro.Codec[T] // nil only if no edge needs it
	Routes []Route[T]
	Topics []TopicWriter[T]
	Stamp  func(T) time.Time // a spout's or source's event time, if tuples hold it
}

// A Route is an edge and what its grouping needs to know of a tuple.
type Route[T any] struct {
	Edge   *plan.Edge
	Key    func() func(dst []byte, v *T) []byte
	Custom func(v T, tasks int, dst []int) []int
}

// A TopicWriter sends a stream to a user's topic. Open returns one task's encoder, which calls Op.Write.
type TopicWriter[T any] struct {
	Open func(*Op) (func(*T) error, error)
}

// An Outlet is one task's end of a Stream.
type Outlet[T any] struct {
	op      *Op
	task    *Task
	stream  *Stream[T]
	queue   *spoutQueue[T]
	clock   timeline // set on the outlets where event time starts
	routers []router[T]
	writers []func(*T) error
	chains  []chain[T]
	only    func(T) error // set if emitting is no more than a call of one chained operator
	value   T             // lives here so that a pointer to it allocates nothing
	encoded []byte
	targets []int
}

type chain[T any] struct {
	op     *Op
	handle func(T) error
}

// A timeline hears the event time of each tuple that a spout or source emits.
type timeline interface{ observe(t *Task, at int64) }

// NewOutlet connects an operator to one of its streams.
func NewOutlet[T any](op *Op, s *Stream[T]) (*Outlet[T], error) {
	t := op.task
	o := &Outlet[T]{op: op, task: t, stream: s}
	t.outlets[s] = o
	for _, route := range s.Routes {
		l, err := newLink(op, route.Edge)
		if err != nil {
			return nil, err
		}
		o.routers = append(o.routers, newRouter(op, route, l))
	}
	for _, topic := range s.Topics {
		write, err := topic.Open(op)
		if err != nil {
			return nil, err
		}
		o.writers = append(o.writers, write)
	}
	if op.parent == nil && t.exec.def.Timed {
		o.clock, _ = t.wrapper.(timeline)
	}
	if op.spout != nil {
		o.queue = newSpoutQueue(o)
	}
	return o, nil
}

// Chain has an operator called directly with each tuple of a stream of its own task.
func Chain[T any](op *Op, s *Stream[T], handle func(T) error) {
	o := op.task.outlets[s].(*Outlet[T])
	o.chains = append(o.chains, chain[T]{op, handle})
	plain := len(o.routers)+len(o.writers) == 0 && o.queue == nil && s.Stamp == nil && (s.Codec == nil || s.Codec.Flat())
	if o.only = nil; plain && len(o.chains) == 1 {
		o.only = handle
	}
}

// NoTask is the task of a tuple that is not emitted directly.
const NoTask = -1

// Emit sends a tuple with the event time of the one in hand.
func (o *Outlet[T]) Emit(v T) {
	if t := o.task; o.only != nil && t.err == nil {
		if o.clock != nil && !o.observe(t.time) {
			return
		}
		if t.time > t.latest.at && o.op.parent == nil {
			t.latest.see(t.time, t.tuple)
		}
		if err := o.only(v); err != nil {
			t.fail(o.chains[0].op.named(err))
		}
		return
	}
	if o.queue != nil {
		o.queue.add(v, o.op.Time(), NoTask, nil)
		return
	}
	o.value = v
	o.send(o.task.time, NoTask, nil)
}

// Send is Emit with an event time, and a task for direct groupings.
func (o *Outlet[T]) Send(v T, at int64, direct int) {
	if o.queue != nil {
		o.queue.add(v, at, direct, nil)
		return
	}
	o.value = v
	o.send(at, direct, nil)
}

// SendTo sends a tuple to one task of one component that subscribes directly.
func (o *Outlet[T]) SendTo(v T, component string, task int) {
	targets, found := make([][]int, len(o.stream.Routes)), false
	for i, route := range o.stream.Routes {
		if route.Edge.To == component && route.Edge.Grouping == plan.Direct {
			targets[i], found = []int{task}, true
		}
	}
	switch {
	case !found || task < 0:
		o.op.Fail(fmt.Errorf("it sends a tuple to task %d of %s, and no such task subscribes with a direct grouping", task, component))
	case o.queue != nil:
		o.queue.add(v, o.op.Time(), task, targets)
	default:
		o.value = v
		o.send(o.task.time, task, targets)
	}
}

// SendAlone sends a tuple as a call of its own, so that if it proves bad, it alone is set aside.
func (o *Outlet[T]) SendAlone(v T, at int64) {
	t := o.task
	if o.queue != nil || o.op.parent != nil {
		o.Send(v, at, NoTask)
		return
	}
	if t.err != nil {
		return
	}
	t.tuple = t.store.Split()
	t.exec.budget--
	if o.Send(v, at, NoTask); t.err == nil || t.reject(nil, o.letter("a result of "+o.op.Label, v)) {
		t.tuple = t.store.Split() // so that undoing the rest of the call leaves the result
	}
}

// letter is the dead letter for a tuple that is no task's input.
func (o *Outlet[T]) letter(origin string, v T) Letter {
	letter := Letter{Origin: origin}
	if codec := o.stream.Codec; codec != nil {
		letter.Value, _ = codec.Append(nil, &v) // the cause says so if it cannot be encoded
		letter.schema = codec.Schema()
	}
	return letter
}

// plotWith routes a tuple ahead of sending it.
func plotWith[T any](routers []router[T], v T, direct int, trace func(string, int)) [][]int {
	targets := make([][]int, len(routers))
	for i := range routers {
		r := &routers[i]
		targets[i] = r.route(&v, direct, nil)
		if r.link.edge.Grouping == plan.All && len(targets[i]) > 0 {
			for task := range r.tasks {
				trace(r.link.edge.To, task)
			}
			continue
		}
		for _, task := range targets[i] {
			trace(r.link.edge.To, task)
		}
	}
	return targets
}

// observe moves the timeline on, or fails the tuple if its time cannot be right.
func (o *Outlet[T]) observe(at int64) bool {
	if err := o.task.checkTime(at); err != nil {
		o.task.fail(err)
		return false
	}
	o.clock.observe(o.task, at)
	return true
}

func (o *Outlet[T]) send(at int64, direct int, targets [][]int) {
	t, v := o.task, &o.value
	if o.stream.Stamp != nil {
		at = Stamp(o.stream.Stamp(*v))
	}
	if o.clock != nil && !o.observe(at) {
		return
	}
	if !o.op.shares {
		t.latest.see(at, t.tuple)
	}
	if len(o.routers) > 0 {
		o.toEdges(at, direct, targets)
	}
	was := t.time
	t.time = at
	for _, write := range o.writers {
		if err := write(v); err != nil {
			t.fail(err)
		}
	}
	for _, c := range o.chains {
		if t.err != nil {
			break
		}
		var err error
		// A chained bolt may keep or change its tuple, as it could had the tuple come over an edge.
		if codec := o.stream.Codec; codec != nil && !codec.Flat() {
			emitted := *v
			codec.Detach(v)
			err = c.handle(*v)
			*v = emitted
		} else {
			err = c.handle(*v)
		}
		if err != nil {
			t.fail(c.op.named(err))
		}
	}
	t.time = was
}

func (o *Outlet[T]) toEdges(at int64, direct int, targets [][]int) {
	t := o.task
	encoded, err := o.stream.Codec.Append(o.encoded[:0], &o.value)
	if err != nil {
		t.fail(badf("its output cannot be encoded: %w", err))
		return
	}
	if o.encoded = encoded; len(encoded) > maxTuple {
		t.fail(badf("it emits a tuple of %d bytes, and the limit is %d", len(encoded), maxTuple))
		return
	}
	sent := false
	for i := range o.routers {
		r := &o.routers[i]
		if r.pick != nil && targets == nil && direct == NoTask {
			r.link.add(r.pick(&o.value), t.tuple, at, encoded)
			t.exec.bytes, sent = t.exec.bytes+len(encoded)+1, true
			continue
		}
		if targets == nil {
			o.targets = r.route(&o.value, direct, o.targets[:0])
		} else {
			o.targets = append(o.targets[:0], targets[i]...)
		}
		for _, partition := range o.targets {
			if uint(partition) >= uint(len(r.link.lanes)) {
				t.fail(fmt.Errorf("it sends a tuple to task %d of %s, which has %d tasks", partition, r.link.edge.To, r.tasks))
				return
			}
			r.link.add(partition, t.tuple, at, encoded)
			t.exec.bytes += len(encoded) + 1
		}
		sent = sent || (r.link.edge.Grouping == plan.Direct) == (direct != NoTask)
	}
	if !sent && len(o.chains)+len(o.writers) == 0 {
		t.fail(fmt.Errorf("its tuple reaches no task of %s: EmitDirect goes with a direct grouping, and Emit with the others", o.routers[0].link.edge.To))
	}
}

const maxTuple = log.MaxRecord - 1000

// Stamp turns a time into an event time. The zero time means that there is none.
func Stamp(at time.Time) int64 {
	if at.IsZero() {
		return frame.MinTime
	}
	return at.UnixMilli()
}

func (t *Task) checkTime(at int64) error {
	if at == frame.MinTime {
		return badf("it has no event time")
	}
	if bound := t.exec.def.Time.Future; at > t.exec.now+millis(bound) && at > t.exec.env.Now().Add(bound).UnixMilli() {
		return badf("its event time %s is more than %s ahead of the clock", time.UnixMilli(at).UTC().Format(time.RFC3339), bound)
	}
	return nil
}

// A Topic is one of a user's, ready to be written.
type Topic struct {
	to    log.Partition
	limit int
}

// Topic prepares the named topic for Write.
func (op *Op) Topic(name string) *Topic {
	return &Topic{log.Partition{Topic: name, Index: -1}, cmp.Or(op.Env().MaxRecord[name], log.MaxRecord)}
}

// Write adds a record to the next commit. It copies the key and value. One that is too large makes the tuple in hand bad.
func (op *Op) Write(topic *Topic, key, value []byte, headers []log.Header, at time.Time) error {
	size := len(key) + len(value)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value) + 8
	}
	if size > topic.limit {
		return badf("it makes a record of %d bytes, and topic %s takes %d", size, topic.to.Topic, topic.limit)
	}
	t := op.task
	t.note()
	t.records.Add(&topic.to, key, value, headers, at)
	t.written++
	t.exec.bytes += size + 32
	return nil
}
