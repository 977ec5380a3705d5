package flux

import (
	"slices"

	"github.com/freshet-stream/freshet/connectors/format"
)

// fields are those of a stream's rows, or nil if they are known only at run time. A type is empty if it is not known.
type fields []format.Column

func named(names []string) (f fields) {
	for _, name := range names {
		f = append(f, format.Column{Name: name})
	}
	return f
}

func (f fields) names() (names []string) {
	for _, c := range f {
		names = append(names, c.Name)
	}
	return slices.Clip(names)
}

func (f fields) index(name string) int {
	return slices.IndexFunc(f, func(c format.Column) bool { return c.Name == name })
}

// pick returns the fields with those names.
func (f fields) pick(names []string) fields {
	picked := named(names)
	for i, name := range names {
		if at := f.index(name); at >= 0 {
			picked[i].Type = f[at].Type
		}
	}
	return picked
}
