package multilang

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// farewellTime is how long a spout's child gets for its last acks and its deactivate.
const farewellTime = 5 * time.Second

// A spout is one task of a shell spout.
type spout struct {
	task    *topo.Task
	emitter *emitter
	prepare func(*message) ([]byte, error)
	session *session
}

// A session is the dialogue with one child of a spout. It outlasts a task that aborts, so that the child, which alone
// knows what its ids stand for, can be told to emit them again.
type session struct {
	*child
	spec  *Spec
	spoke chan struct{}

	talking sync.Mutex // guards these, since a cleanup can overlap Next
	turn    string     // the command that the child is answering, if any
	active  bool
	fault   error

	mu       sync.Mutex
	inFlight int       // tracked tuples whose fate is not yet known
	verdicts []verdict // that the child has yet to hear
	decided  chan struct{}
}

type verdict struct {
	command string // ack or fail
	id      any
}

const turnHandshake = "handshake"

func (c *Component) openSpout(t *topo.Task) (*spout, error) {
	place := fmt.Sprint(t.Deployment(), "/", t.Index())
	s := c.parked.take(place)
	if s == nil {
		child, err := startChild(&c.spec, t.Log(), c.handshake(t))
		if err != nil {
			return nil, err
		}
		s = &session{child: child, spec: &c.spec, turn: turnHandshake, decided: make(chan struct{}, 1), spoke: make(chan struct{}, 1)}
		go child.read(func() { signal(s.spoke) }, nil)
	}
	t.Cleanup(func() {
		if s.cutShort() {
			c.parked.put(place, s, t.Log())
		} else {
			s.farewell()
		}
	})
	return &spout{task: t, emitter: c.newEmitter(t), session: s}, nil
}

// Next takes turns with the child until it has emitted something, or has had a turn to.
func (sp *spout) Next(ctx context.Context, out topo.Out[tuple.Row]) error {
	s := sp.session
	s.talking.Lock()
	defer s.talking.Unlock()
	if sp.prepare == nil {
		sp.emitter.useDefault(out)
		sp.prepare = sp.emitter.preparer()
	}
	var ids []any
	emitted, asked := false, false
	emit := func(m *message) ([]byte, error) {
		answer, err := sp.prepare(m)
		if err != nil {
			return nil, err
		}
		sp.emitter.emit(m)
		if emitted = true; m.id != nil {
			ids = append(ids, m.id)
		}
		return answer, nil
	}
	for s.fault == nil && ctx.Err() == nil && !emitted && (!asked || s.turn != "") {
		var err error
		if s.turn != "" {
			err = s.listen(ctx, emit)
		} else {
			err = s.prompt(ctx)
			asked = s.turn == "next"
		}
		if err != nil {
			s.fault = s.condemn(err)
		}
	}
	if len(ids) > 0 {
		s.track(sp.task, ids)
	}
	if emitted {
		return nil // a fault waits for the next call, which has no tuples to drop
	}
	return s.fault
}

func (s *session) track(t *topo.Task, ids []any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight += len(ids)
	decide := func(command string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inFlight -= len(ids)
		for _, id := range ids {
			s.verdicts = append(s.verdicts, verdict{command, id})
		}
		signal(s.decided)
	}
	t.AfterCommit(func() { decide("ack") })
	t.AfterAbort(func() { decide("fail") })
}

// nextVerdict takes the oldest, if there is one, and reports whether the child may have more tuples in flight.
func (s *session) nextVerdict() (v verdict, room bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.verdicts) > 0 {
		v, s.verdicts = s.verdicts[0], s.verdicts[1:]
	}
	return v, s.inFlight < s.spec.MaxPending
}

// prompt starts the child's next turn, or waits for a reason to.
func (s *session) prompt(ctx context.Context) error {
	if !s.active {
		s.active = true
		return s.command("activate", "")
	}
	switch v, room := s.nextVerdict(); {
	case v.command != "":
		return s.command(v.command, v.id)
	case room:
		return s.command("next", "")
	}
	select {
	case <-s.decided:
	case <-ctx.Done():
	}
	return nil
}

var commandKeys = []string{"command", "id"}

func (s *session) command(name string, id any) error {
	data, err := tuple.Row{Names: commandKeys, Values: []any{name, id}}.MarshalJSON()
	if err != nil {
		return err
	}
	s.turn = name
	return s.send(append(data, terminator...))
}

// listen waits for some of the child's turn. An error is the child's fault.
func (s *session) listen(ctx context.Context, emit func(*message) ([]byte, error)) error {
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(s.spec.Timeout):
		return fmt.Errorf("it has said nothing for %s, and has not finished its answer to %s", s.spec.Timeout, s.turn)
	case <-s.spoke:
	}
	messages, fault := s.inbox.take()
	for i := range messages {
		if err := s.handle(&messages[i], emit); err != nil {
			return err
		}
	}
	return fault
}

func (s *session) handle(m *message, emit func(*message) ([]byte, error)) error {
	switch m.command {
	case "emit":
		answer, err := emit(m)
		if err != nil {
			return err
		}
		return s.send(answer)
	case "sync", cmdPid:
		if (m.command == cmdPid) == (s.turn == turnHandshake) {
			s.turn = ""
		}
	case "log", "error", "metrics":
	default:
		return fmt.Errorf("it sent the command %q, which is not a spout's", m.command)
	}
	return nil
}

// cutShort reports whether a live child has tuples that did not commit, or may not.
func (s *session) cutShort() bool {
	s.talking.Lock()
	defer s.talking.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.verdicts {
		if v.command == "fail" {
			return s.fault == nil
		}
	}
	return s.fault == nil && s.inFlight > 0
}

// farewell tells the child the fate of its tuples, deactivates it and stops it. What it emits now has nowhere to go, so
// that is failed too, though not what it emits in answer to a fail, which could go on for ever.
func (s *session) farewell() {
	s.talking.Lock()
	defer s.talking.Unlock()
	defer s.stop(exitGrace)
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	refuse := func(m *message) (answer []byte, _ error) {
		if m.id != nil && s.turn != "fail" {
			s.mu.Lock()
			s.verdicts = append(s.verdicts, verdict{"fail", m.id})
			s.mu.Unlock()
		}
		if m.wantTasks {
			answer = []byte("[]" + terminator)
		}
		return answer, nil
	}
	for err := s.fault; err == nil && ctx.Err() == nil && (s.active || s.turn == "deactivate"); {
		if s.turn != "" {
			err = s.listen(ctx, refuse)
		} else if v, _ := s.nextVerdict(); v.command != "" {
			err = s.command(v.command, v.id)
		} else {
			s.active, err = false, s.command("deactivate", "")
		}
	}
}
