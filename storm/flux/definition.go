package flux

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

// These types are Flux's format. The JSON Schema is made from them.

type fileDef struct {
	Name           string            `doc:"The topology's name. The default is the file's."`
	Config         source.Pairs[any] `doc:"Storm's settings, and those of shell components."`
	Includes       []source.Include  `doc:"Files whose definitions are added."`
	Components     []componentDef    `doc:"Values that others refer to as {ref: ID}."`
	Spouts         []vertexDef       `doc:"The sources of tuples."`
	Bolts          []vertexDef       `doc:"The steps and sinks."`
	Streams        []edgeDef         `doc:"Which bolt reads which stream, and how its tasks share it."`
	WorkerHooks    []*source.Node    `doc:"Ignored."`
	TopologySource *source.Node      `doc:"Not supported, since it is Java code."`
}

type objectDef struct {
	ClassName       string         `flux:",required" doc:"A stock class, or one that the program registers."`
	ConstructorArgs []*source.Node `doc:"The class's properties, in their order."`
	Properties      *source.Node   `doc:"A mapping, or Flux's list of name and value."`
	ConfigMethods   []methodDef    `doc:"Calls such as setPath or withPath, which set that property."`
	Factory         *source.Node   `doc:"Not supported, since it is Java code."`
	FactoryArgs     *source.Node   `doc:"Not supported, since it is Java code."`
}

type propertyDef struct {
	Name    string `flux:",required"`
	Value   *source.Node
	Ref     *source.Node
	Reflist *source.Node
}

type methodDef struct {
	Name string `flux:",required"`
	Args []*source.Node
}

type componentDef struct {
	ID string `flux:",required"`
	objectDef
}

type vertexDef struct {
	ID       string `flux:",required" doc:"Its name, under which its state and topics are stored."`
	Formerly string `doc:"The id that it first had, so that it keeps its state under a new one."`
	objectDef
	Parallelism       *int     `doc:"Its executors in each runner, and its tasks unless numTasks is given."`
	NumTasks          *int     `doc:"Its tasks in all runners together."`
	OnHeapMemoryLoad  *float64 `doc:"Ignored."`
	OffHeapMemoryLoad *float64 `doc:"Ignored."`
	CPULoad           *float64 `flux:"cpuLoad" doc:"Ignored."`
}

type edgeDef struct {
	Name     string `doc:"A label for readers."`
	From     string `flux:",required" doc:"The id of a spout or bolt."`
	To       string `flux:",required" doc:"The id of a bolt."`
	Grouping groupingDef
}

type groupingDef struct {
	source.Short
	Type        string     `enum:"SHUFFLE FIELDS ALL GLOBAL DIRECT LOCAL_OR_SHUFFLE NONE CUSTOM PARTIAL_KEY"`
	StreamID    string     `flux:"streamId" doc:"One of the sender's named streams."`
	Args        []string   `doc:"The key's fields, for FIELDS and PARTIAL_KEY."`
	CustomClass *objectDef `doc:"The grouping, for CUSTOM."`
}

// arguments turns Flux's three ways to set up an object into one mapping of the settings' keys.
func (t *translation) arguments(o *objectDef, settings reflect.Type) *source.Node {
	all := &source.Node{Place: t.place(&o.ClassName), Kind: source.Mapping}
	var keys []string
	for _, s := range source.Settings(settings) {
		keys = append(keys, s.Key)
	}
	if java := cmp.Or(o.Factory, o.FactoryArgs); java != nil {
		t.mistakes.Addf(java.Place, "a factory is a Java method, which cannot run here: use constructorArgs or properties")
	}
	for i, arg := range o.ConstructorArgs {
		if arg != nil && i >= len(keys) {
			t.mistakes.Addf(arg.Place, "%s takes no more than %d arguments: %s", o.ClassName, len(keys), strings.Join(keys, ", "))
		} else if arg != nil {
			all.Set(arg.Word(keys[i]), arg)
		}
	}
	t.addProperties(all, o.Properties)
	for i := range o.ConfigMethods {
		t.addCall(all, &o.ConfigMethods[i], keys)
	}
	return all
}

func (t *translation) addProperties(all, properties *source.Node) {
	if properties == nil {
		return
	}
	for i, key := range properties.Keys {
		all.Set(key, properties.Items[i])
	}
	if properties.Kind == source.Mapping {
		return
	}
	var list []propertyDef
	source.NewDecoder(t.mistakes).Decode(properties, &list)
	for i, p := range list {
		entry := properties.Items[i]
		value := cmp.Or(p.Value, &source.Node{Place: entry.Place})
		for _, kind := range []string{"ref", "reflist"} {
			if id := entry.Get(kind); id != nil {
				value = &source.Node{Place: id.Place, Kind: source.Mapping}
				value.Set(id.Word(kind), id)
			}
		}
		if p.Name != "" {
			all.Set(entry.Get("name"), value)
		}
	}
}

// addCall reads setX(v) or withX(v) as x: v. With no argument x is true, and with two they are an entry of the mapping x.
func (t *translation) addCall(all *source.Node, call *methodDef, keys []string) {
	name := t.decoder.Origin(&call.Name)
	if call.Name == "" {
		return
	}
	var methods []string
	key := ""
	for _, k := range keys {
		upper := strings.ToUpper(k[:1]) + k[1:]
		if methods = append(methods, "set"+upper); slices.Contains([]string{k, "set" + upper, "with" + upper, "add" + upper}, call.Name) {
			key = k
		}
	}
	switch args := call.Args; {
	case key == "":
		t.mistakes.Addf(name.Place, "there is no method %q%s", call.Name, t.mistakes.Nearest(call.Name, methods))
	case len(args) == 0:
		all.Set(name.Word(key), name.Word("true"))
	case len(args) > 2 || slices.Contains(args, nil):
		t.mistakes.Addf(name.Place, "%s takes a value, or a name and a value", call.Name)
	case len(args) == 1:
		all.Set(name.Word(key), args[0])
	default:
		entries := &source.Node{Place: name.Place, Kind: source.Mapping}
		if earlier := all.Get(key); earlier != nil && earlier.Kind == source.Mapping {
			entries.Keys, entries.Items = slices.Clone(earlier.Keys), slices.Clone(earlier.Items)
		}
		entries.Set(args[0], args[1])
		all.Set(name.Word(key), entries)
	}
}
