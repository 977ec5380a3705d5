package flux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// The classes of Storm and Flux that run here under their own names.
var stormClasses = stock(
	Spout("org.apache.storm.flux.wrappers.spouts.FluxShellSpout", shellSpout),
	Bolt("org.apache.storm.flux.wrappers.bolts.FluxShellBolt", shellBolt),
	Bolt("org.apache.storm.flux.wrappers.bolts.LogInfoBolt", logBolt),
	Component("org.apache.storm.tuple.Fields", func(s *fieldsSettings) ([]string, error) { return s.Fields, nil }),
	Component("org.apache.storm.grouping.PartialKeyGrouping", func(s *fieldsSettings) (tuple.Grouping, error) {
		if len(s.Fields) == 0 {
			return tuple.Grouping{}, errors.New("it needs its key's fields")
		}
		return tuple.Grouping{Type: tuple.PartialKey, Fields: s.Fields}, nil
	}),
)

type fieldsSettings struct {
	Fields []string `flux:",required" doc:"The names of fields."`
}

type shellSettings struct {
	Command         []string               `flux:",required" doc:"The program and its arguments. No shell sees them."`
	DefaultStream   []string               `doc:"The fields of the default stream."`
	NamedStream     source.Pairs[[]string] `doc:"The fields of each other stream."`
	ComponentConfig source.Pairs[any]      `doc:"Settings for this component alone."`
}

func shellSpout(v *Vertex, s *shellSettings) {
	spec := v.shellSpec(s)
	v.offerShell(v.shell.AddSpout(v.id, spec), spec)
}

func shellBolt(v *Vertex, s *shellSettings) {
	spec := v.shellSpec(s)
	bolt := v.shell.AddBolt(v.id, spec)
	v.subscribe(v.in, func(e *edge) {
		g := e.grouping
		g.Type = cmp.Or(g.Type, tuple.Shuffle)
		bolt.Input(e.resolve(), e.resolve().fields.names(), g)
	})
	v.offerShell(bolt.Component, spec)
}

func (v *Vertex) shellSpec(s *shellSettings) multilang.Spec {
	v.isShell = true
	spec := multilang.Spec{Command: s.Command, Dir: v.loader.Resources, Env: v.config.environment,
		Conf: map[string]any{}, Streams: map[string][]string{}}
	if !v.submitted {
		spec.Dir = v.loader.resources(v.file)
	}
	v.permitCommand(&s.Command)
	for _, config := range []source.Pairs[any]{v.def.Config, s.ComponentConfig} {
		for i := range config {
			v.permitConfig(&config[i].Key)
		}
	}
	for _, setting := range s.ComponentConfig {
		if spec.Conf[setting.Key] = setting.Value; isStorms(setting.Key) && !slices.Contains(multilang.Settings(), setting.Key) {
			v.ignored = append(v.ignored, setting.Key)
		}
	}
	if s.DefaultStream != nil {
		spec.Streams[topo.DefaultStream] = s.DefaultStream
	}
	for _, stream := range s.NamedStream {
		spec.Streams[stream.Key] = stream.Value
	}
	return spec
}

func (v *Vertex) offerShell(c *multilang.Component, spec multilang.Spec) {
	v.sizeWith(c.Tasks, c.Executors)
	for name, names := range spec.Streams {
		stream, _ := c.Output(name)
		v.outputs[name] = &output{stream, named(names)}
	}
}

func logBolt(v *Vertex, _ *struct{}) {
	AddBolt(v, func(t *topo.Task) (relay, error) {
		return func(_ context.Context, r Row, _ topo.Out[Row]) error {
			text, err := r.MarshalJSON()
			if err != nil {
				text = fmt.Append(nil, r)
			}
			t.Log().Info("tuple", "from", t.Origin().Component, "stream", t.Origin().Stream, "fields", string(text))
			return nil
		}, nil
	})
	clear(v.outputs)
}

// The settings of Storm that take effect, beside those of package multilang.
const (
	confMaxTasks    = "topology.max.task.parallelism"
	confEnvironment = "topology.environment"
)

type config struct {
	maxTasks    int
	environment []string
}

func (t *translation) readConfig() {
	all := map[string]any{}
	for i := range t.def.Config {
		setting := &t.def.Config[i]
		switch all[setting.Key] = setting.Value; setting.Key {
		case confMaxTasks:
			if t.decoder.Decode(t.node(&setting.Value), &t.config.maxTasks); t.config.maxTasks > 0 {
				t.b.Tasks(min(t.config.maxTasks, topo.DefaultTasks))
			}
		case confEnvironment:
			var variables map[string]string
			t.decoder.Decode(t.node(&setting.Value), &variables)
			for _, name := range slices.Sorted(maps.Keys(variables)) {
				t.config.environment = append(t.config.environment, name+"="+variables[name])
			}
		}
	}
	t.shell = multilang.New(t.b, all)
}

// isStorms tells Storm's own settings from those that a topology has for its shell components.
func isStorms(key string) bool {
	prefix, _, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"topology", "storm", "supervisor", "worker", "nimbus", "task", "drpc", "transactional"}, prefix)
}

func (t *translation) listIgnoredConfig() {
	shells := slices.ContainsFunc(t.vertices, func(v *Vertex) bool { return v.isShell })
	for _, key := range t.def.Config.Keys() {
		forShells := key == confEnvironment || slices.Contains(multilang.Settings(), key) || !isStorms(key)
		if key != confMaxTasks && (!shells || !forShells) {
			t.ignored = append(t.ignored, key)
		}
	}
}
