package flux

import (
	"reflect"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// Row is the tuple of a YAML topology.
type Row = tuple.Row

// A Chooser is the value of a Component that serves as a customClass. It is the function of topo.Custom.
type Chooser func(r Row, tasks int, dst []int) []int

// A Class is what a className stands for.
//
// Its settings are a struct, whose exported fields are its properties, each under its name with a small first letter.
// constructorArgs fill them in order, and a config method such as setLimit or withLimit sets the one that it names.
// A field may have the tags flux:"name,required", enum:"one two" and doc:"For the JSON Schema.". A field of any type can be
// given a Component as {ref: ID}.
//
// A class's function runs each time the topology is built, which is more than once, so it should open nothing.
type Class struct {
	name     string
	role     role
	settings reflect.Type
	wire     func(v *Vertex, settings any)
	build    func(settings any) (any, error)
	stock    bool // it copes with settings that have mistakes, so that it can find more
}

type role string

const (
	spoutRole     role = "spout"
	boltRole      role = "bolt"
	componentRole role = "component"
)

// Spout returns a class of spouts. wire calls AddSpout.
func Spout[S any](className string, wire func(v *Vertex, settings *S)) Class {
	return Class{name: className, role: spoutRole, settings: reflect.TypeFor[S](), wire: func(v *Vertex, s any) { wire(v, s.(*S)) }}
}

// Bolt returns a class of bolts. wire calls AddBolt.
func Bolt[S any](className string, wire func(v *Vertex, settings *S)) Class {
	c := Spout(className, wire)
	c.role = boltRole
	return c
}

// Component returns a class of values, for the list of components and for customClass.
func Component[S, V any](className string, build func(settings *S) (V, error)) Class {
	return Class{name: className, role: componentRole, settings: reflect.TypeFor[S](), build: func(s any) (any, error) { return build(s.(*S)) }}
}

func stock(classes ...Class) []Class {
	for i := range classes {
		classes[i].stock = true
	}
	return classes
}

// AddSpout adds the vertex as a spout, whose default stream has those fields, or any if none is named.
func AddSpout[S topo.Spout[Row]](v *Vertex, open func(*topo.Task) (S, error), fields ...string) *topo.Node[S, Row] {
	n := topo.AddSpout(v.b, v.id, open)
	v.Output(n, fields...)
	return size(v, n)
}

// AddBolt adds the vertex as a bolt, with the inputs that the file gives it. Its default stream has those fields, or any if
// none is named. Give it timers or ticks with topo.AddInput, and more streams with topo.AddOutput and Vertex.Output.
func AddBolt[B topo.Bolt[Row, Row]](v *Vertex, open func(*topo.Task) (B, error), fields ...string) *topo.Node[B, Row] {
	n := addBolt(v, v.id, open, v.in, func(e *edge) topo.Grouping[Row] { return e.input(v.id) })
	v.Output(n, fields...)
	return n
}

// Java classes that Storm topologies often have, by a part of their names, and what takes their place.
var counterparts = [][2]string{
	{"KafkaSpout", "freshet.KafkaSpout"}, {"KafkaBolt", "freshet.KafkaSink"}, {"HdfsSpout", "freshet.FileSpout"},
	{"HdfsBolt", "freshet.FileSink"}, {"JdbcInsert", "freshet.PostgresSink"}, {"JdbcLookup", "freshet.PostgresLookup"},
	{"JoinBolt", "freshet.Join"}, {"SocketSpout", "freshet.SocketSpout"}, {"Count", "freshet.Aggregate"},
	{"Window", "freshet.Aggregate"}, {"Printer", "freshet.ConsoleSink"}, {"TestWordSpout", "freshet.Generator"},
}

// class finds an object's class and decodes its settings. It returns nil settings if the class cannot be given them.
func (t *translation) class(o *objectDef, want role) (Class, any) {
	classes, at := t.loader.classes, t.place(&o.ClassName)
	i := slices.IndexFunc(classes, func(c Class) bool { return c.name == o.ClassName })
	switch {
	case o.ClassName == "":
	case i < 0:
		t.mistakes.Addf(at, "%s", t.unknownClass(o.ClassName, want))
	case classes[i].role != want:
		t.mistakes.Addf(at, "%s is a %s, and a %s is needed here", o.ClassName, classes[i].role, want)
	default:
		c := classes[i]
		settings := reflect.New(c.settings).Interface()
		if t.settings.Decode(t.arguments(o, c.settings), settings) || c.stock {
			return c, settings
		}
	}
	return Class{}, nil
}

func (t *translation) unknownClass(name string, want role) string {
	// Long package names would make any two of Storm's classes look alike, so the last parts are compared.
	simple := func(name string) string { return name[strings.LastIndex(name, ".")+1:] }
	var known, lasts []string
	for _, c := range t.loader.classes {
		if c.role == want {
			known, lasts = append(known, c.name), append(lasts, simple(c.name))
		}
	}
	if strings.HasPrefix(name, "freshet.") || strings.Count(name, ".") < 2 {
		if hint := t.mistakes.Nearest(simple(name), lasts); strings.HasSuffix(hint, "?") {
			return "there is no class " + name + "; did you mean " + known[slices.IndexFunc(lasts, func(last string) bool {
				return strings.Contains(hint, `"`+last+`"`)
			})] + "?"
		}
		return "there is no class " + name + "; there are: " + strings.Join(known, ", ")
	}
	instead := "a stock class"
	if i := slices.IndexFunc(lasts, func(last string) bool { return strings.EqualFold(last, simple(name)) }); i >= 0 {
		instead = known[i]
	} else if i := slices.IndexFunc(counterparts, func(c [2]string) bool { return strings.Contains(simple(name), c[0]) }); i >= 0 {
		instead = counterparts[i][1]
	}
	if want != componentRole {
		instead += ", or a shell " + string(want) + " in any language"
	}
	return name + " is a Java class, which cannot run here: use " + instead + ", or write it in Go and register it under this name (docs/yaml.md)"
}

// component is the value of an object, or nil after a mistake.
func (t *translation) component(o *objectDef) any {
	c, settings := t.class(o, componentRole)
	if settings == nil {
		return nil
	}
	value, err := c.build(settings)
	if err != nil {
		t.mistakes.Addf(t.place(&o.ClassName), "%s: %v", o.ClassName, err)
		return nil
	}
	return value
}

// ref is the value of the component with an id, which is built once.
func (t *translation) ref(id *source.Node) any {
	i := slices.IndexFunc(t.def.Components, func(c componentDef) bool { return c.ID == id.Text })
	if i < 0 {
		var ids []string
		for _, c := range t.def.Components {
			ids = append(ids, c.ID)
		}
		t.mistakes.Addf(id.Place, "there is no component %q%s", id.Text, t.mistakes.Nearest(id.Text, ids))
		return nil
	}
	value, begun := t.components[id.Text]
	if _, underway := value.(building); underway {
		t.mistakes.Addf(id.Place, "component %q refers to itself", id.Text)
		return nil
	}
	if !begun {
		t.components[id.Text] = building{}
		value = t.component(&t.def.Components[i].objectDef)
		t.components[id.Text] = value
	}
	return value
}

type building struct{}
