package flux

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/formula"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// A Vertex is one spout or bolt of a file, while its class adds it to the topology.
type Vertex struct {
	*translation
	id      string
	spec    *vertexDef
	role    role
	in, out []*edge
	outputs map[string]*output

	tasks, executors int  // 0 leaves it to the engine
	isShell          bool // it emits when no tuple is in hand, so nothing may be chained to it
	faulty           bool
	undecoded        bool // its settings have mistakes, so some are zero that should not be
}

type output struct {
	topo.Source[Row]
	fields fields
}

// ID is the vertex's id.
func (v *Vertex) ID() string { return v.id }

// Submitted reports whether the file came from whoever can write to Kafka. A class that reaches outside Kafka, to a place
// that its settings name, should then refuse.
func (v *Vertex) Submitted() bool { return v.submitted }

// Failf reports a mistake in one of the class's settings, given as a pointer to it, or with nil in the vertex as a whole.
func (v *Vertex) Failf(setting any, format string, args ...any) {
	v.faulty = true
	at := v.node(setting)
	if at == nil {
		at = v.node(&v.spec.ID)
	} else if v.mistakes.Has(at.Place) && v.undecoded {
		return
	}
	v.mistakes.Addf(at.Place, "%s: %s", v.id, fmt.Sprintf(format, args...))
}

// Output lets the file's streams read one of the vertex's, which has those fields, or any if none is named.
func (v *Vertex) Output(src topo.Source[Row], names ...string) {
	v.offer(src.Stream().Name(), src, named(names))
}

func (v *Vertex) offer(stream string, src topo.Source[Row], f fields) {
	v.outputs[stream] = &output{v.declare(src, f), f}
}

func (v *Vertex) declare(src topo.Source[Row], f fields) topo.Source[Row] {
	if _, err := tuple.Codec(f.names()...); err != nil {
		v.Failf(nil, "its output: %v", err)
		f = nil
	}
	return tuple.Declare(src, f.names()...)
}

// wanted reports whether some bolt reads a stream.
func (v *Vertex) wanted(stream string) bool {
	return slices.ContainsFunc(v.out, func(e *edge) bool { return e.stream == stream })
}

func (v *Vertex) wire() {
	before := v.mistakes.Count()
	class, settings := v.class(&v.spec.objectDef, v.role)
	v.undecoded = v.mistakes.Count() > before
	v.readSize(class)
	if settings != nil {
		class.wire(v, settings)
	}
	v.faulty = v.faulty || settings == nil || v.mistakes.Count() > before || slices.ContainsFunc(v.in, func(e *edge) bool { return e.faulty })
}

// keepState stores a renamed vertex, and the steps that are named after it, under its former id.
func (v *Vertex) keepState() {
	former := v.spec.Formerly
	if former == "" || v.faulty {
		return
	}
	for _, suffix := range []string{"", "-in", "-args", "-left", "-right"} {
		if v.b.Added(v.id+suffix) && (suffix == "" || v.vertex(v.id+suffix) == nil) {
			v.b.Renamed(former+suffix, v.id+suffix)
		}
	}
}

func (v *Vertex) readSize(class Class) {
	count := func(n *int) int {
		if n == nil {
			return 0
		}
		if *n < 1 && !v.mistakes.Has(v.place(n)) {
			v.Failf(n, "this must be at least 1")
		}
		return max(*n, 1)
	}
	v.executors = count(v.spec.Parallelism)
	v.tasks = cmp.Or(count(v.spec.NumTasks), v.executors)
	if v.tasks == 0 && !strings.HasPrefix(class.name, "freshet.") {
		v.tasks = 1 // as in Storm, where a class may count on it
	}
	if most := v.config.maxTasks; most > 0 {
		v.tasks = min(v.tasks, most)
	}
	for name, load := range map[string]*float64{"cpuLoad": v.spec.CPULoad, "onHeapMemoryLoad": v.spec.OnHeapMemoryLoad, "offHeapMemoryLoad": v.spec.OffHeapMemoryLoad} {
		if load != nil {
			v.ignored = append(v.ignored, name)
		}
	}
}

func size[B, U any](v *Vertex, n *topo.Node[B, U]) *topo.Node[B, U] {
	v.sizeWith(func(tasks int) { n.Tasks(tasks) }, func(executors int) { n.Executors(executors) })
	return n
}

// sizeWith applies the counts that the file gives. flow's steps take no count of executors.
func (v *Vertex) sizeWith(tasks, executors func(int)) {
	if v.tasks > 0 {
		tasks(v.tasks)
	}
	if v.executors > 0 && executors != nil {
		executors(min(v.executors, v.tasks))
	}
}

// has checks that a setting names one of the fields.
func (v *Vertex) has(f fields, name *string) bool {
	if f == nil || f.index(*name) >= 0 {
		return true
	}
	v.Failf(name, "there is no field %q%s", *name, v.mistakes.Nearest(*name, f.names()))
	return false
}

const maxExpression = 8 << 10

// compile returns nil after a mistake, which it reports at the setting.
func (v *Vertex) compile(setting any, text string, f fields) *formula.Formula {
	if len(text) > maxExpression {
		v.Failf(setting, "an expression may have %d KiB", maxExpression>>10)
		return nil
	}
	if text == "" && v.undecoded {
		return nil
	}
	compiled, errs := formula.Compile(text, f)
	for _, err := range errs {
		hint := ""
		if name, ok := err.(formula.UnknownField); ok { //nolint:errorlint // it is not wrapped
			hint = v.mistakes.Nearest(string(name), f.names())
		} else if strings.Contains(err.Error(), "mismatched types string") {
			hint = "; a column holds text unless its format declares another type"
		}
		v.Failf(setting, "%v%s", err, hint)
	}
	return compiled
}

// bad sets the tuple in hand aside.
func (v *Vertex) bad(what string, err error) error {
	return topo.Bad(fmt.Errorf("%s: %s: %w", v.id, what, err))
}
