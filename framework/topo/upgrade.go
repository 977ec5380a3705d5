package topo

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Renamed has the spout, bolt or flow step that is now called name keep the state, positions and unread tuples that it
// had under its first name. Its topics and group keep that name, so the call must stay for as long as the state does.
func (b *Builder) Renamed(first, name string) {
	if b.renamed == nil {
		b.renamed = map[string]string{}
	}
	if other, ok := b.renamed[name]; ok {
		b.Fail(fmt.Errorf("%s: it is renamed from both %s and %s: give only its first name", name, other, first))
	}
	b.renamed[name] = first
}

func (n *node) stored() string { return cmp.Or(n.b.renamed[n.name], n.name) }

func (b *Builder) checkRenames() {
	for _, name := range slices.Sorted(maps.Keys(b.renamed)) {
		first := b.renamed[name]
		if err := plan.CheckName("former", first); err != nil {
			b.Fail(fmt.Errorf("%s: %w", name, err))
		} else if !b.Added(name) {
			b.Fail(fmt.Errorf("%s is renamed to %s, and there is no such component", first, name))
		} else if i := slices.IndexFunc(b.nodes, func(n *node) bool { return n.name != name && n.stored() == first }); i >= 0 {
			b.Fail(fmt.Errorf("%s: it was %s, and the state of %s is stored under that name too", name, first, b.nodes[i].name))
		}
	}
}

// Added reports whether a component of that name has been added.
func (b *Builder) Added(name string) bool { return b.node(name) != nil }

func (b *Builder) node(name string) *node {
	if i := slices.IndexFunc(b.nodes, func(n *node) bool { return n.name == name }); i >= 0 {
		return b.nodes[i]
	}
	return nil
}

// Pin is Node.Pin for a component that has been added, such as a step of a flow.
func (b *Builder) Pin(component, setting, value string) {
	if n := b.node(component); n != nil {
		n.pinned[setting] = value
	} else {
		b.Fail(fmt.Errorf("%s is pinned for %s, and there is no such component", setting, component))
	}
}

// StoredName is like Component, but lasts as long as the state does: it outlives a renaming, and differs once the
// component has been given up and started afresh. A sink that stores its position outside Kafka stores this with it.
func (t *Task) StoredName() string {
	return t.node.stored() + t.op.Env().Plan.Life(t.node.head().stored())
}

// Rehearse says whether the constructor may be called once more, outside any task, to learn which states it opens.
// That is how a change to them is noticed before an upgrade starts. It is called as task 0, with empty state and a
// context that has ended, and its cleanups follow at once. The default is true for bolts and sources, and false for spouts
// and sinks, whose constructors often act on the outside world.
func (n *Node[B, U]) Rehearse(allowed bool) *Node[B, U] {
	n.node.rehearsed = allowed
	return n
}

func (n *node) rehearsal() func(*engine.Op) error {
	if !n.rehearsed {
		return nil
	}
	return func(op *engine.Op) error { return n.construct(newTask(op, n)) }
}
