// Package tuple is the tuple of topologies that are laid out at run time, such as those in YAML and those with components
// in other languages: a row of named, untyped values, with a codec for edges and state, and Storm's groupings over its fields.
package tuple

import (
	"fmt"
	"slices"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Row is the tuple. It is the row that connectors read and write.
type Row = format.Row

// Declare gives a stream the codec for rows with those fields, or with any fields if none is named. A stream of rows
// needs that before it can cross an edge.
func Declare(src topo.Source[Row], fields ...string) topo.Stream[Row] {
	s := src.Stream()
	codec, err := Codec(fields...)
	if err != nil {
		s.Builder().Fail(fmt.Errorf("%s: stream %s: %w", s.From(), s.Name(), err))
		codec = openCodec
	}
	return s.Codec(codec)
}

// Key returns a function for topo.Fields. One field's key is its value, and that of several is the list of their values,
// so a row goes to the same task as a typed tuple keyed by an equal value or struct. A field that a row lacks counts as nil.
func Key(fields ...string) func(Row) any {
	fields = slices.Clone(fields)
	if len(fields) == 1 {
		return func(r Row) any {
			v, _ := r.Get(fields[0])
			return v
		}
	}
	return func(r Row) any {
		key := make([]any, len(fields))
		for i, name := range fields {
			key[i], _ = r.Get(name)
		}
		return key
	}
}

// A GroupingType is one of Storm's groupings, spelled as Storm does.
type GroupingType string

// Each is the function of package topo with that name.
const (
	Shuffle        GroupingType = "SHUFFLE"
	Fields         GroupingType = "FIELDS"
	All            GroupingType = "ALL"
	Global         GroupingType = "GLOBAL"
	Direct         GroupingType = "DIRECT"
	LocalOrShuffle GroupingType = "LOCAL_OR_SHUFFLE"
	None           GroupingType = "NONE"
	Custom         GroupingType = "CUSTOM"
	PartialKey     GroupingType = "PARTIAL_KEY"
)

// A Grouping describes a topo.Grouping of rows.
type Grouping struct {
	Type     GroupingType
	Fields   []string                                // the key, for Fields and PartialKey
	Choose   func(r Row, tasks int, dst []int) []int // for Custom
	Feedback bool                                    // the edge closes a cycle
}

// Of returns the input that groups src in this way. A mistake is reported when the topology is built.
func (g Grouping) Of(src topo.Source[Row]) topo.Grouping[Row] {
	in, err := g.of(src)
	if s := src.Stream(); err != nil {
		s.Builder().Fail(fmt.Errorf("%s: stream %s: %w", s.From(), s.Name(), err))
		in = topo.Shuffle(src)
	}
	if g.Feedback {
		return in.Feedback()
	}
	return in
}

func (g Grouping) of(src topo.Source[Row]) (in topo.Grouping[Row], err error) {
	switch g.Type {
	case Shuffle:
		return topo.Shuffle(src), nil
	case All:
		return topo.All(src), nil
	case Global:
		return topo.Global(src), nil
	case Direct:
		return topo.Direct(src), nil
	case LocalOrShuffle:
		return topo.LocalOrShuffle(src), nil
	case None:
		return topo.NoGrouping(src), nil
	case Fields, PartialKey:
		if len(g.Fields) == 0 {
			return in, fmt.Errorf("a %s grouping needs at least one field", g.Type)
		}
		if g.Type == Fields {
			return topo.Fields(src, Key(g.Fields...)), nil
		}
		return topo.PartialKey(src, Key(g.Fields...)), nil
	case Custom:
		if g.Choose == nil {
			return in, fmt.Errorf("a %s grouping needs a function that chooses tasks", g.Type)
		}
		return topo.Custom(src, g.Choose), nil
	}
	return in, fmt.Errorf("there is no grouping of type %q", g.Type)
}
