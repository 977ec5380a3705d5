package multilang

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

// A Spec describes a shell spout or bolt. Only Command is needed.
type Spec struct {
	// Command is the program and its arguments. No shell sees it. A program with a slash in its name is relative to Dir.
	Command []string
	// Dir is the child's working directory, or else the runner's is.
	Dir string
	// Env holds "NAME=value" entries that are added to the runner's environment.
	Env []string
	// Conf is laid over the topology's configuration for this component's handshake.
	Conf map[string]any
	// Streams gives the field names of each output stream. The main one is topo.DefaultStream.
	Streams map[string][]string

	// Tick is how often a bolt gets a tick tuple. It is Storm's topology.tick.tuple.freq.secs, and by default there is none.
	Tick time.Duration
	// Timeout is how long a child may owe an answer and say nothing before it is restarted. It is Storm's
	// topology.subprocess.timeout.secs, or else supervisor.worker.timeout.secs, or else 30 seconds.
	Timeout time.Duration
	// AckTimeout is how long a bolt's child may keep a tuple that it has read before that counts as a fail, and how long a
	// spout's child waits for its task to start again after an abort. It is Storm's topology.message.timeout.secs, or else
	// 30 seconds and two ticks.
	AckTimeout time.Duration
	// MaxPending is how many tuples a task may have that are not yet acked. For a spout it is Storm's
	// topology.max.spout.pending. The default is 10,000.
	MaxPending int
	// Attempts is how many times a tuple may fail in a bolt before it is dead-lettered. The default is 3.
	Attempts int
	// NoAcks is for a bolt that never acks: a tuple is done once the child has read past it. It is Storm's
	// topology.acker.executors set to 0.
	NoAcks bool
}

// The Storm settings that take effect.
const (
	confTick          = "topology.tick.tuple.freq.secs"
	confTimeout       = "topology.subprocess.timeout.secs"
	confWorkerTimeout = "supervisor.worker.timeout.secs"
	confAckTimeout    = "topology.message.timeout.secs"
	confMaxPending    = "topology.max.spout.pending"
	confAckers        = "topology.acker.executors"
)

// Settings lists the keys of Storm's configuration that shell components act on.
func Settings() []string {
	return []string{confTick, confTimeout, confWorkerTimeout, confAckTimeout, confMaxPending, confAckers}
}

// complete fills in the defaults.
func (s *Spec) complete(spout bool) error {
	var errs []error
	number := func(key string) float64 {
		var n float64
		switch v := s.Conf[key].(type) {
		case nil:
			return 0
		case int:
			n = float64(v)
		case int64:
			n = float64(v)
		case float64:
			n = v
		}
		if !(n > 0 && n <= 1e9) {
			errs = append(errs, fmt.Errorf("%s is %#v, and must be a number above 0 and up to a billion", key, s.Conf[key]))
			return 0
		}
		return n
	}
	seconds := func(key string) time.Duration { return time.Duration(number(key) * float64(time.Second)) }
	if len(s.Command) == 0 || s.Command[0] == "" {
		errs = append(errs, errors.New("it has no command"))
	}
	if min(s.Tick, s.Timeout, s.AckTimeout) < 0 || min(s.MaxPending, s.Attempts) < 0 {
		errs = append(errs, errors.New("its periods and limits must not be negative"))
	}
	if _, err := encode(s.Conf); err != nil {
		errs = append(errs, fmt.Errorf("its configuration cannot be sent as JSON: %w", err))
	}
	s.Tick = cmp.Or(s.Tick, seconds(confTick))
	s.Timeout = cmp.Or(s.Timeout, seconds(confTimeout), seconds(confWorkerTimeout), 30*time.Second)
	s.AckTimeout = cmp.Or(s.AckTimeout, seconds(confAckTimeout), 30*time.Second+2*s.Tick)
	s.Attempts = cmp.Or(s.Attempts, 3)
	s.NoAcks = s.NoAcks || fmt.Sprint(s.Conf[confAckers]) == "0"
	if spout {
		s.MaxPending = cmp.Or(s.MaxPending, int(math.Ceil(number(confMaxPending))))
	}
	s.MaxPending = cmp.Or(s.MaxPending, 10_000)
	return errors.Join(errs...)
}
