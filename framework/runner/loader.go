package runner

import (
	"github.com/spf13/pflag"

	"github.com/freshet-stream/freshet/framework/topo"
)

// A Program is what one binary can run.
type Program struct {
	Topologies []*topo.Topology
	Loaders    []Loader
}

// A Loader makes topologies that are not compiled in, from files.
type Loader interface {
	// Name is stored with a submitted document, so that runners know which loader reads it.
	Name() string
	// Recognizes reports whether an argument of run, plan or submit is a file of its kind.
	Recognizes(argument string) bool
	// Flags adds the loader's own flags to a command: run, plan, submit or serve. The one that runs gets their
	// values from the command line, FRESHET_ variables and the settings file.
	Flags(command string, flags *pflag.FlagSet)
	// Read turns a file into a document that needs no other file, flag or variable. Submit stores it in Kafka.
	Read(file string) ([]byte, error)
	// Load turns a document into a topology.
	Load(document Document) (*topo.Topology, error)
}

// A Document is a topology as a Loader's Read returned it.
type Document struct {
	Text []byte
	// Submitted is set when a serving runner has it from Kafka. Its author may then do only what that runner allows.
	Submitted bool
	// Expand replaces each {secret:NAME} in one of its values with the secret that this runner holds. Plan and submit
	// hold none, and put a placeholder.
	Expand func(value string) (string, error)
}
