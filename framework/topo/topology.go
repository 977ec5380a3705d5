// Package topo is Freshet's Storm-style API: spouts and bolts, wired by groupings, with state and time.
//
// A tuple is a Go value, and its type gives its Avro schema. There is nothing to acknowledge: a task's input positions,
// state and output commit together, so each tuple takes effect exactly once.
package topo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

// A Topology is a named graph of components. Hand it to runner.Main or topotest.New.
type Topology struct {
	Name    string
	Summary string
	wire    func(*Builder)
}

// Define returns a topology that wire lays out. It is called each time the topology is built, in every runner.
func Define(name, summary string, wire func(b *Builder)) *Topology {
	return &Topology{name, summary, wire}
}

// Options are what a run of a topology can change.
type Options struct {
	// Settings are read by Setting. One that is never read is an error.
	Settings map[string]string
	// Lookup is asked for a setting that is not in Settings.
	Lookup func(name string) (value string, ok bool)
	// Tasks replaces the default task count.
	Tasks int
}

// Build checks the topology and returns the form that a runner runs. All mistakes come back together.
func (t *Topology) Build(o Options) (*engine.Topology, error) {
	b := &Builder{name: t.Name, options: o}
	t.wire(b)
	for name := range o.Settings {
		if !slices.Contains(b.settings, name) {
			b.Fail(fmt.Errorf("there is no setting %q%s", name, suggest.Nearest(name, b.settings)))
		}
	}
	built := b.compile()
	if len(b.errs) > 0 {
		return nil, fmt.Errorf("topology %s: %w", t.Name, errors.Join(b.errs...))
	}
	return built, nil
}

// DefaultTasks is how many tasks a bolt or source has unless it is told otherwise. No more executors than that can share its work.
const DefaultTasks = 8

// A Builder collects a topology's components.
type Builder struct {
	name     string
	options  Options
	tasks    int
	nodes    []*node
	settings []string
	reserved []string
	renamed  map[string]string // from the present name to the stored one
	errs     []error
}

// Tasks sets the default task count for the whole topology.
func (b *Builder) Tasks(n int) { b.tasks = n }

func (b *Builder) defaultTasks() int { return cmp.Or(b.options.Tasks, b.tasks, DefaultTasks) }

// Fail records a mistake, to be reported when the topology is built. It ignores nil.
func (b *Builder) Fail(err error) {
	if err != nil {
		b.errs = append(b.errs, err)
	}
}

// Reserve announces components that will be added later, so that code that makes up names keeps clear of theirs.
func (b *Builder) Reserve(names ...string) { b.reserved = append(b.reserved, names...) }

// Has reports whether a component of that name has been added or reserved.
func (b *Builder) Has(name string) bool {
	return slices.Contains(b.reserved, name) || slices.ContainsFunc(b.nodes, func(n *node) bool { return n.name == name })
}

// Setting returns the value that the run gives a setting (--set name=value), or else the fallback.
func Setting[T string | bool | int | int64 | float64 | time.Duration](b *Builder, name string, fallback T) T {
	b.settings = append(b.settings, name)
	text, ok := b.options.Settings[name]
	if !ok && b.options.Lookup != nil {
		text, ok = b.options.Lookup(name)
	}
	if !ok {
		return fallback
	}
	var value T
	var err error
	switch v := any(&value).(type) {
	case *string:
		*v = text
	case *bool:
		*v, err = strconv.ParseBool(text)
	case *int:
		*v, err = strconv.Atoi(text)
	case *int64:
		*v, err = strconv.ParseInt(text, 10, 64)
	case *float64:
		*v, err = strconv.ParseFloat(text, 64)
	case *time.Duration:
		*v, err = time.ParseDuration(text)
	}
	if err != nil {
		b.Fail(fmt.Errorf("setting %s: %q is not a %T like %v", name, text, fallback, fallback))
		return fallback
	}
	return value
}
