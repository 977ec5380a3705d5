package flux

import (
	"slices"
)

// An extension gives rows more fields. One that a row already has is replaced.
type extension struct {
	fields       fields // of the result
	added        []string
	given, names []string // before and after, where they are known
	at           []int    // of each added field in names
}

func newExtension(given, added fields) extension {
	x := extension{added: added.names(), given: given.names()}
	if x.names, x.at = x.layout(x.given); given != nil {
		x.fields = given.pick(x.names)
		for i, at := range x.at {
			x.fields[at] = added[i]
		}
	}
	return x
}

func (x *extension) layout(given []string) (names []string, at []int) {
	names = slices.Clip(given)
	for _, name := range x.added {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		at = append(at, slices.Index(names, name))
	}
	return slices.Clip(names), at
}

func (x *extension) of(r Row, values ...any) Row {
	names, at := x.names, x.at
	if !slices.Equal(r.Names, x.given) {
		names, at = x.layout(r.Names)
	}
	out := Row{Names: names, Values: make([]any, len(names))}
	copy(out.Values, r.Values)
	for i, v := range values {
		out.Values[at[i]] = v
	}
	return out
}
