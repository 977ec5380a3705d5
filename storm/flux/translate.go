package flux

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
)

const maxVertices = 500

// A translation lays a job out on a builder, once. It goes on after a mistake, to find the others.
type translation struct {
	job
	b        *topo.Builder
	mistakes *source.Mistakes
	def      fileDef
	// The file's own structure can hold no {ref: ID}, and classes' settings can.
	decoder, settings *source.Decoder

	shell      *multilang.Topology
	config     config
	components map[string]any
	vertices   []*Vertex
	loops      []func() // connect the edges that close cycles, once their senders exist
	ignored    []string
}

func (j job) layOut(b *topo.Builder, mistakes *source.Mistakes) *translation {
	t := &translation{job: j, b: b, mistakes: mistakes, components: map[string]any{},
		decoder: source.NewDecoder(mistakes), settings: source.NewDecoder(mistakes)}
	t.settings.Ref = t.ref
	t.decoder.Decode(j.root, &t.def)
	switch n := len(t.def.Spouts) + len(t.def.Bolts); {
	case t.def.TopologySource != nil:
		t.failf(&t.def.TopologySource, "a topologySource is Java code, which cannot run here: list the spouts, bolts and streams, or write the topology in Go")
		return t
	case n > maxVertices:
		t.failf(&t.def.Bolts, "a topology may have %d spouts and bolts", maxVertices)
		return t
	case len(t.def.Spouts) == 0 && mistakes.Count() == 0:
		t.failf(&t.def, "a topology needs at least one spout")
	}
	if len(t.def.WorkerHooks) > 0 {
		t.ignored = append(t.ignored, "workerHooks")
	}
	t.readConfig()
	for i := range t.def.Components {
		c := &t.def.Components[i]
		if slices.ContainsFunc(t.def.Components[:i], func(other componentDef) bool { return other.ID == c.ID }) {
			t.failf(&c.ID, "another component has the id %q", c.ID)
		} else if c.ID != "" {
			t.ref(t.decoder.Origin(&c.ID))
		}
	}
	t.addVertices(t.def.Spouts, spoutRole)
	t.addVertices(t.def.Bolts, boltRole)
	for i := range t.def.Streams {
		t.addEdge(&t.def.Streams[i])
	}
	for _, v := range t.order() {
		v.wire()
	}
	for _, connect := range t.loops {
		connect()
	}
	for _, v := range t.vertices {
		v.keepState()
	}
	t.listIgnoredConfig()
	return t
}

// node finds where the value that a pointer points to was written, or returns nil.
func (t *translation) node(pointer any) *source.Node {
	return cmp.Or(t.settings.Origin(pointer), t.decoder.Origin(pointer))
}

func (t *translation) place(pointer any) source.Place { return cmp.Or(t.node(pointer), t.root).Place }

func (t *translation) failf(pointer any, format string, args ...any) {
	t.mistakes.Addf(t.place(pointer), format, args...)
}

func (t *translation) addVertices(defs []vertexDef, r role) {
	for i := range defs {
		def := &defs[i]
		if def.ID == "" {
			t.class(&def.objectDef, r)
		} else if t.vertex(def.ID) != nil {
			t.failf(&def.ID, "another spout or bolt has the id %q", def.ID)
		} else {
			t.vertices = append(t.vertices, &Vertex{translation: t, id: def.ID, spec: def, role: r, outputs: map[string]*output{}})
			t.b.Reserve(def.ID)
		}
	}
}

func (t *translation) vertex(id string) *Vertex {
	if i := slices.IndexFunc(t.vertices, func(v *Vertex) bool { return v.id == id }); i >= 0 {
		return t.vertices[i]
	}
	return nil
}

// end finds the vertex at one end of an edge.
func (t *translation) end(id *string) *Vertex {
	v := t.vertex(*id)
	if v == nil && *id != "" {
		var ids []string
		for _, v := range t.vertices {
			ids = append(ids, v.id)
		}
		t.failf(id, "there is no spout or bolt %q%s", *id, t.mistakes.Nearest(*id, ids))
	}
	return v
}

func (t *translation) addEdge(def *edgeDef) {
	e := &edge{def: def, from: t.end(&def.From), to: t.end(&def.To), stream: cmp.Or(def.Grouping.StreamID, topo.DefaultStream)}
	e.grouping, e.faulty = t.grouping(&def.Grouping)
	if e.to == nil {
		return
	}
	if e.to.role == spoutRole {
		t.failf(&def.To, "%s is a spout, and can have no input", def.To)
		return
	}
	if i := slices.IndexFunc(e.to.in, func(o *edge) bool { return o.from != nil && o.from == e.from && o.stream == e.stream }); i >= 0 {
		// Files that include one another may repeat an edge.
		if first := e.to.in[i]; first.grouping.Type != e.grouping.Type || !slices.Equal(first.grouping.Fields, e.grouping.Fields) {
			t.failf(def, "%s already reads this stream with another grouping, on line %d", def.To, t.place(first.def).Line)
		}
		return
	}
	if e.to.in = append(e.to.in, e); e.from != nil {
		e.from.out = append(e.from.out, e)
	}
}

// grouping has no Type if the file gives none.
func (t *translation) grouping(def *groupingDef) (g tuple.Grouping, faulty bool) {
	before := t.mistakes.Count()
	g = tuple.Grouping{Type: tuple.GroupingType(def.Type)}
	switch g.Type {
	case tuple.Fields, tuple.PartialKey:
		if g.Fields = def.Args; len(g.Fields) == 0 && t.node(&def.Args) == nil || g.Fields != nil && len(g.Fields) == 0 {
			t.failf(&def.Type, "a %s grouping needs args, the list of its key's fields", g.Type)
		}
	case tuple.Custom:
		if def.CustomClass == nil {
			t.failf(&def.Type, "a CUSTOM grouping needs a customClass")
			break
		}
		switch value := t.component(def.CustomClass).(type) {
		case nil:
		case Chooser:
			g.Choose = value
		case tuple.Grouping:
			g = value
		default:
			t.failf(&def.CustomClass.ClassName, "%s gives a %s, and a grouping is a flux.Chooser", def.CustomClass.ClassName, reflect.TypeOf(value))
		}
	case "":
		if t.node(&def.Type) != nil {
			return g, true
		}
		if def.Args != nil || def.CustomClass != nil {
			t.failf(def, "the grouping has no type")
		}
	}
	return g, t.mistakes.Count() > before || g.Type == tuple.Fields && len(g.Fields) == 0
}

// order puts each vertex after its senders, and marks as feedback the edges that would make that impossible.
func (t *translation) order() (order []*Vertex) {
	underway, done := map[*Vertex]bool{}, map[*Vertex]bool{}
	var visit func(v *Vertex)
	visit = func(v *Vertex) {
		underway[v] = true
		for _, e := range v.out {
			if underway[e.to] {
				e.grouping.Feedback = true
			} else if !done[e.to] {
				visit(e.to)
			}
		}
		underway[v], done[v], order = false, true, append(order, v)
	}
	for _, v := range t.vertices {
		if !done[v] && (v.role == spoutRole || slices.ContainsFunc(v.in, func(e *edge) bool { return e.from == nil })) {
			visit(v)
		}
	}
	// Flux leaves out a bolt that nothing leads to.
	for _, v := range t.vertices {
		if v.in = slices.DeleteFunc(v.in, func(e *edge) bool { return e.from != nil && !done[e.from] }); !done[v] {
			t.class(&v.spec.objectDef, v.role)
			t.ignored = append(t.ignored, "bolt "+v.id+" (no stream leads to it)")
		}
	}
	slices.Reverse(order)
	return order
}

// attribute adds the errors of a trial build to the mistakes, each at its vertex, unless a mistake of ours may be its cause.
func (t *translation) attribute(built error, name source.Place) {
	joined, ok := errors.Unwrap(built).(interface{ Unwrap() []error })
	if !ok {
		return
	}
	clean := t.mistakes.Count() == 0
	for _, err := range joined.Unwrap() {
		text := strings.ReplaceAll(err.Error(), "\n", "; ")
		i := slices.IndexFunc(t.vertices, func(v *Vertex) bool {
			return strings.HasPrefix(text, v.id+": ") || strings.HasPrefix(text, `component name "`+v.id+`"`)
		})
		switch {
		case i >= 0 && (clean || !t.vertices[i].faulty):
			t.failf(&t.vertices[i].spec.ID, "%s", text)
		case i < 0 && (clean || strings.HasPrefix(text, "topology name")):
			t.mistakes.Addf(name, "%s", text)
		}
	}
}
