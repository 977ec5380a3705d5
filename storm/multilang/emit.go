package multilang

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// An emitter carries out one task's emit commands.
type emitter struct {
	ids     taskIDs
	streams map[string]*output
}

type output struct {
	out    topo.Out[tuple.Row]
	fields []string
	// direct holds the bolts that subscribe with a direct grouping, and grouped is set if any subscribes otherwise.
	direct  []string
	grouped bool
}

func (c *Component) newEmitter(t *topo.Task) *emitter {
	graph := t.Graph()
	e := &emitter{ids: numberTasks(graph), streams: map[string]*output{}}
	for name, fields := range c.spec.Streams {
		e.streams[name] = &output{fields: slices.Clip(fields)}
	}
	for _, edge := range graph.Edges {
		switch s := e.streams[edge.Stream]; {
		case edge.From != c.name || s == nil:
		case groupingType(edge.Grouping) == tuple.Direct:
			s.direct = append(s.direct, edge.To)
		default:
			s.grouped = true
		}
	}
	return e
}

// useDefault connects the default stream, whose Out comes with each call of the engine's.
func (e *emitter) useDefault(out topo.Out[tuple.Row]) {
	if s := e.streams[topo.DefaultStream]; s != nil {
		s.out = out
	}
}

// check returns the message's stream. An error is the child's fault.
func (e *emitter) check(m *message) (*output, error) {
	s := e.streams[m.stream]
	switch component, _ := e.ids.find(m.task); {
	case s == nil:
		return nil, fmt.Errorf("it emits on stream %q, and its declared streams are %q", m.stream, slices.Sorted(maps.Keys(e.streams)))
	case len(m.values) != len(s.fields):
		return nil, fmt.Errorf("it emits %d values on stream %s, whose fields are %q", len(m.values), m.stream, s.fields)
	case m.task != 0 && !slices.Contains(s.direct, component):
		return nil, fmt.Errorf("it emits to task %d, which does not subscribe to stream %s with a direct grouping", m.task, m.stream)
	case m.task == 0 && len(s.direct) > 0 && !s.grouped:
		return nil, fmt.Errorf("it names no task when it emits on stream %s, which has only direct groupings", m.stream)
	}
	return s, nil
}

// preparer returns a function for any one goroutine. It checks an emit and, if the child asks where the tuple goes,
// settles that and returns the answer, which is good until the next call.
func (e *emitter) preparer() func(*message) (answer []byte, err error) {
	routers := map[*output]topo.Router[tuple.Row]{}
	for _, s := range e.streams {
		routers[s] = s.out.Router()
	}
	var answer []byte
	trace := func(component string, task int) {
		if len(answer) > 1 {
			answer = append(answer, ',')
		}
		answer = strconv.AppendInt(answer, int64(e.ids.of(component, task)), 10)
	}
	return func(m *message) ([]byte, error) {
		s, err := e.check(m)
		if err != nil || !m.wantTasks {
			return nil, err
		}
		answer = append(answer[:0], '[')
		if m.route, err = routers[s](tuple.Row{Names: s.fields, Values: m.values}, trace); err != nil {
			return nil, fmt.Errorf("its tuple cannot be grouped: %w", err)
		}
		answer = append(answer, "]"+terminator...)
		return answer, nil
	}
}

// emit sends the tuple of a message that has been prepared.
func (e *emitter) emit(m *message) {
	s := e.streams[m.stream]
	row := tuple.Row{Names: s.fields, Values: m.values}
	if component, index := e.ids.find(m.task); component != "" {
		s.out.EmitTo(component, index, row)
	} else {
		s.out.EmitRouted(row, m.route)
	}
}

// maxTuple is a little under the most that an edge carries.
const maxTuple = 990_000

// checkEncodable refuses a tuple that an edge would. When a bolt's child emits, the engine has no tuple in hand to set aside.
func checkEncodable(m *message) error {
	if m.size < 2*tuple.MaxDepth {
		return nil
	}
	codec, err := tuple.Codec()
	if err != nil {
		return err
	}
	encoded, err := codec.Append(nil, &tuple.Row{Names: make([]string, len(m.values)), Values: m.values})
	if err != nil {
		return fmt.Errorf("it emits a tuple that cannot be encoded: %w", err)
	}
	if len(encoded) > maxTuple {
		return fmt.Errorf("it emits a tuple of %d bytes, and the limit is %d", len(encoded), maxTuple)
	}
	return nil
}
