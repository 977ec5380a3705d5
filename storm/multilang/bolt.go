package multilang

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

const (
	heartbeatPeriod = time.Second
	// reviewPeriod is how often a task with work outstanding looks at its deadlines. Those concern a real process, so
	// they go by the real clock.
	reviewPeriod = 50 * time.Millisecond
	// A failed tuple is tried again after the first wait, which doubles up to the longest.
	firstRetry, longestRetry = 250 * time.Millisecond, 30 * time.Second
	// Input pauses while this many tuples wait for room with the child.
	maxQueued = 1024
	// busyCommitPeriod is how often a task commits while its child is behind.
	busyCommitPeriod = 500 * time.Millisecond
	// After this many children in a row have died with no tuple done or to blame, the task itself fails.
	maxFruitless = 3
)

// A bolt is one task of a shell bolt. Its calls never wait for the child: what the child says comes back as a wakeup.
type bolt struct {
	task      *topo.Task
	spec      *Spec
	handshake map[string]any
	emitter   *emitter
	ledger    *ledger
	feed      *feed
	queue     []*held

	alarm     *time.Timer
	reviewAt  time.Time
	fruitless int
}

func (c *Component) openBolt(t *topo.Task) (*bolt, error) {
	b := &bolt{task: t, spec: &c.spec, handshake: c.handshake(t), emitter: c.newEmitter(t), ledger: openLedger(t)}
	b.alarm = time.AfterFunc(reviewPeriod, t.Wake)
	t.Cleanup(func() {
		if b.alarm.Stop(); b.feed != nil {
			b.feed.stop(exitGrace)
		}
	})
	t.Wake() // starts the child, once the streams are connected
	b.regulate()
	return b, nil
}

// start starts a child, and queues for it every tuple that is not waiting for a retry.
func (b *bolt) start() error {
	child, err := startChild(b.spec, b.task.Log(), b.handshake)
	if err != nil {
		return err
	}
	prepare := b.emitter.preparer()
	go child.read(b.task.Wake, func(m *message) ([]byte, error) {
		if err := checkEncodable(m); err != nil {
			return nil, err
		}
		return prepare(m)
	})
	b.feed = &feed{child: child, runSize: 1, given: map[int64]*held{}, heard: time.Now()}
	b.queue = b.ledger.inOrder(func(h *held) bool { return h.due.IsZero() })
	return nil
}

var messageKeys = []string{"comp", "stream", "task", "tuple"}

// receive takes a tuple from an edge. The child gets its values in the order of fields, if those are declared.
func (b *bolt) receive(r tuple.Row, fields []string) error {
	values := r.Values
	if fields != nil && !slices.Equal(fields, r.Names) {
		values = make([]any, len(fields))
		for i, name := range fields {
			var ok bool
			if values[i], ok = r.Get(name); !ok {
				return topo.Bad(fmt.Errorf("the tuple has the fields %q, and not %q", r.Names, name))
			}
		}
	}
	from := b.task.Origin()
	sender := int64(b.emitter.ids.of(from.Component, from.Task))
	message, err := tuple.Row{Names: messageKeys, Values: []any{from.Component, from.Stream, sender, values}}.MarshalJSON()
	if err != nil {
		return topo.Bad(fmt.Errorf("the tuple cannot be sent as JSON: %w", err))
	}
	b.queue = append(b.queue, b.ledger.add(message, from))
	b.regulate()
	b.task.Wake()
	return nil
}

func (b *bolt) regulate() {
	b.task.PauseInput(len(b.queue) >= maxQueued || len(b.ledger.byTime) >= b.spec.MaxPending || b.ledger.bytes >= maxHeldBytes)
}

// tick goes ahead of the queue, and whatever the limits, since it may be what makes the child ack.
func (b *bolt) tick(context.Context, time.Time, topo.Out[tuple.Row]) error {
	if f := b.feed; f != nil && f.greeted && !slices.ContainsFunc(f.runs, func(r run) bool { return r.tick }) {
		f.put(fmt.Appendf(nil, `{"comp":"__system","stream":"__tick","task":-1,"tuple":[%v]}`, b.spec.Tick.Seconds()))
		f.begin(run{tick: true}, time.Now())
		b.task.Wake()
	}
	return nil
}

// Execute is the wakeup.
func (b *bolt) Execute(_ context.Context, _ topo.None, out topo.Out[tuple.Row]) error {
	if b.feed == nil {
		b.emitter.useDefault(out)
		if err := b.start(); err != nil {
			return err
		}
	}
	if fault := b.exchange(); fault != nil {
		if err := b.replace(fault); err != nil {
			return err
		}
	}
	b.regulate()
	// With input waiting, the engine would commit without a break, and each commit would store every tuple in flight.
	var commitAt time.Time
	if len(b.queue) > 0 && time.Since(b.ledger.saved) < busyCommitPeriod {
		commitAt = b.task.Now().Add(busyCommitPeriod)
	}
	b.task.DelayCommit(commitAt)
	// A child may emit after its last ack, so the task does not end before the child has read past its tuples.
	if held := b.ledger.byTime; len(held) > 0 {
		b.task.HoldWatermark(time.UnixMilli(held[0].Time))
	} else if !slices.ContainsFunc(b.feed.runs, func(r run) bool { return len(r.tuples) > 0 }) {
		b.task.ReleaseWatermark()
	}
	return nil
}

// exchange takes in what the child has said, and gives it more. An error is the child's fault.
func (b *bolt) exchange() error {
	f, now := b.feed, time.Now()
	messages, fault := f.inbox.take()
	for i := range messages {
		b.handle(&messages[i], now)
		f.heard = now
	}
	if fault != nil {
		return fault
	}
	if err := b.review(now); err != nil {
		return err
	}
	b.queue = f.fill(b.queue, now)
	return f.flush()
}

func (b *bolt) handle(m *message, now time.Time) {
	f := b.feed
	f.said++
	switch m.command {
	case cmdPid:
		if !f.greeted {
			// An empty run comes first, so that no tuple is blamed for a child that dies as it sets itself up.
			f.greeted = true
			f.begin(run{}, now)
		}
	case "emit":
		b.emit(m)
	case "ack":
		if h := f.find(m.id); h != nil {
			b.finish(h)
		}
	case "fail":
		if h := f.find(m.id); h != nil {
			cause := errors.New("the child failed it")
			if text := f.takeError(); text != "" {
				cause = fmt.Errorf("the child failed it, having reported: %s", text)
			}
			b.fail(h, cause, now)
			f.justFailed = true
		}
	case "sync":
		r := f.end(now)
		f.justFailed = false
		for _, h := range r.tuples {
			if r.has(h) && b.spec.NoAcks {
				b.finish(h)
			} else if r.has(h) {
				h.due, h.suspect = now.Add(b.spec.AckTimeout), false
			}
		}
	}
}

// emit gives a tuple the latest event time of its anchors or, with none, that of the tuple that the child is at.
func (b *bolt) emit(m *message) {
	var anchor *held
	for _, id := range m.anchors {
		if h := b.feed.find(id); h != nil && (anchor == nil || h.Time > anchor.Time) {
			anchor = h
		}
	}
	if anchor == nil {
		anchor = b.feed.inHand()
	}
	at := b.task.EventTime()
	if anchor != nil {
		at = time.UnixMilli(anchor.Time)
	}
	b.task.WithEventTime(at, func() { b.emitter.emit(m) })
}

func (b *bolt) finish(h *held) {
	b.feed.takeBack(h)
	b.ledger.finish(h)
	b.fruitless = 0
}

func (b *bolt) fail(h *held, cause error, now time.Time) {
	b.feed.takeBack(h)
	if b.ledger.countFailure(h); h.Failures >= b.spec.Attempts {
		b.ledger.setAside(h, fmt.Errorf("attempt %d of %d: %w", h.Failures, b.spec.Attempts, cause))
	} else {
		h.due = now.Add(min(firstRetry<<min(h.Failures-1, 10), longestRetry))
	}
}

// review does what the clock has made due.
func (b *bolt) review(now time.Time) error {
	if now.Before(b.reviewAt) {
		return nil
	}
	f, idle := b.feed, min(heartbeatPeriod, b.spec.Timeout)
	b.reviewAt = now.Add(reviewPeriod)
	if b.alarm.Reset(reviewPeriod); len(b.ledger.byTime) == 0 {
		b.alarm.Reset(max(idle/2, reviewPeriod))
	}
	switch silence := now.Sub(f.heard); {
	case !f.greeted && silence > b.spec.Timeout:
		return fmt.Errorf("it has not answered the handshake in %s", b.spec.Timeout)
	case len(f.runs) > 0 && silence > b.spec.Timeout:
		return fmt.Errorf("it has said nothing for %s", b.spec.Timeout)
	case f.greeted && len(f.runs) == 0 && silence >= idle:
		f.begin(run{}, now)
	}
	for _, h := range b.ledger.inOrder(func(h *held) bool { return !h.due.IsZero() && now.After(h.due) }) {
		if h.id != 0 {
			b.fail(h, fmt.Errorf("the child read it and did not ack it within %s", b.spec.AckTimeout), now)
		} else {
			h.due, b.queue = time.Time{}, append(b.queue, h)
		}
	}
	return nil
}

// replace ends a child that is at fault and starts another. A tuple counts as failed only if the child had got to a run
// of that tuple alone; the others that it had not got past will each be given such a run.
func (b *bolt) replace(fault error) error {
	f := b.feed
	fault = f.condemn(fault)
	switch culprit := f.inHand(); {
	case f.justFailed: // it has named the tuple itself, as pystorm does before it exits
		b.fruitless = 0
	case culprit != nil && len(f.runs[0].tuples) == 1:
		b.fail(culprit, fault, time.Now())
		b.fruitless = 0
	default:
		if b.fruitless++; b.fruitless >= maxFruitless {
			return fault
		}
	}
	b.task.Log().Error("restarting a child", "error", fault)
	for _, h := range f.given {
		h.suspect = h.due.IsZero()
		f.takeBack(h)
	}
	b.alarm.Reset(reviewPeriod)
	return b.start()
}
