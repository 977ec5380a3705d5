// Package flux runs topologies that are written in Flux, Apache Storm's YAML format. They become ordinary topologies, whose
// tuples are rows of named fields. docs/yaml.md describes the format and the stock classes.
//
// A program that has classes of its own is:
//
//	func main() { runner.Program{Loaders: []runner.Loader{flux.NewLoader(classes...)}}.Main() }
package flux

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

// A Loader reads YAML topologies. It is a runner.Loader, whose flags set its fields.
type Loader struct {
	// Filter is a Java properties file that gives the values of ${key}.
	Filter string
	// Properties are more such values, as key=value. They come before those of Filter.
	Properties []string
	// EnvFilter has ${ENV-NAME} read from the environment.
	EnvFilter bool
	// Resources is the working directory of shell components. The default is the folder "resources" beside the file,
	// or else the file's own. For a submitted topology it is the runner's working directory.
	Resources string
	// Allow is all that a submitted topology may do outside Kafka.
	Allow Permissions

	classes []Class
}

// NewLoader returns a loader of the stock classes and the given ones, which replace any of the same name.
func NewLoader(classes ...Class) *Loader {
	return &Loader{classes: slices.Concat(classes, stormClasses, spoutClasses, sinkClasses, boltClasses)}
}

// Name is "flux".
func (l *Loader) Name() string { return "flux" }

// Recognizes reports whether a file's name ends in .yaml or .yml.
func (l *Loader) Recognizes(argument string) bool {
	extension := strings.ToLower(filepath.Ext(argument))
	return extension == ".yaml" || extension == ".yml"
}

// Flags adds the flags of one of the runner's commands.
func (l *Loader) Flags(command string, flags *pflag.FlagSet) {
	if command == "run" || command == "serve" {
		flags.StringVar(&l.Resources, "resources", l.Resources, "the `folder` in which YAML's shell components run")
	}
	if command == "serve" {
		l.Allow.flags(flags)
		return
	}
	flags.StringVar(&l.Filter, "filter", l.Filter, "a properties `file` with the values of ${key} in YAML")
	flags.StringArrayVar(&l.Properties, "property", l.Properties, "the value of one ${key} in YAML, as `key=value`")
	flags.BoolVar(&l.EnvFilter, "env-filter", l.EnvFilter, "read ${ENV-NAME} in YAML from the environment")
}

// Open is Read and then Load, for running a file from Go or in a test.
func (l *Loader) Open(file string) (*topo.Topology, error) {
	text, err := l.Read(file)
	if err != nil {
		return nil, err
	}
	return l.Load(runner.Document{Text: text})
}

// Read bundles a file with its includes and the values of its variables.
func (l *Loader) Read(file string) ([]byte, error) {
	d := document{File: filepath.Clean(file), Files: map[string]string{}, Includes: map[string]string{}, Variables: map[string]string{}}
	text, err := readText(d.File)
	properties, bad := l.properties()
	if err = errors.Join(err, bad); err != nil {
		return nil, err
	}
	d.Files[d.File] = text
	reader := d.recorder(l.resources(d.File), func(key string) (string, error) { return l.variable(key, properties) })
	if root := reader.Read(d.File, text); reader.Mistakes.Count() > 0 {
		// The rest of the mistakes belong in the same list.
		_, err := l.translate(job{loader: l, file: d.File, root: root, expand: func(string) (string, error) { return placeholder, nil }}, reader.Mistakes)
		return nil, err
	}
	return json.Marshal(d)
}

// Load translates what Read returned. It opens no file that the document includes, and reads no variable.
func (l *Loader) Load(from runner.Document) (*topo.Topology, error) {
	var d document
	if len(from.Text) > maxDocument {
		return nil, fmt.Errorf("a YAML topology's document may have %d MiB", maxDocument>>20)
	}
	if err := json.Unmarshal(from.Text, &d); err != nil {
		return nil, fmt.Errorf("this is not a YAML topology as submit stores one: %w", err)
	}
	reader := d.player()
	j := job{loader: l, file: d.File, root: reader.Read(d.File, d.Files[d.File]), submitted: from.Submitted, expand: from.Expand}
	return l.translate(j, reader.Mistakes)
}

// A job is a topology that has been read, and the terms on which it runs.
type job struct {
	loader    *Loader
	file      string
	root      *source.Node
	submitted bool
	expand    func(string) (string, error)
}

// translate lays the topology out once on trial, so that the engine's and the connectors' objections join the list.
func (l *Loader) translate(j job, mistakes *source.Mistakes) (*topo.Topology, error) {
	if j.root.Kind == source.Broken {
		return nil, mistakes.Err()
	}
	name := strings.TrimSuffix(filepath.Base(j.file), filepath.Ext(j.file))
	at := j.root.Place
	if given := j.root.Get("name"); given != nil && given.Text != "" {
		name, at = given.Text, given.Place
	}
	var trial *translation
	_, err := topo.Define(name, "", func(b *topo.Builder) { trial = j.layOut(b, mistakes) }).Build(topo.Options{})
	if trial.attribute(err, at); mistakes.Count() > 0 {
		return nil, mistakes.Err()
	}
	if len(trial.ignored) > 0 {
		slog.Warn("these have no meaning in Freshet, and are ignored", "topology", name,
			"ignored", strings.Join(slices.Compact(slices.Sorted(slices.Values(trial.ignored))), ", "))
	}
	return topo.Define(name, "From "+filepath.Base(j.file), func(b *topo.Builder) {
		b.Fail(j.layOut(b, new(source.Mistakes)).mistakes.Err())
	}), nil
}

// resources is where a file's shell components run.
func (l *Loader) resources(file string) string {
	dir := filepath.Dir(file)
	return cmp.Or(l.Resources, firstPresent(filepath.Join(dir, "resources"), dir))
}
