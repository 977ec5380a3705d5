// Package source reads Flux's YAML into a tree that remembers where each value was written, and from there into Go values.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/runner"
)

// Kind is the shape of a Node.
type Kind int

// The shapes. Broken stands where a mistake has been reported, so that it causes no more.
const (
	Null Kind = iota
	Scalar
	List
	Mapping
	Broken
)

func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping", "a mistake"}[k]
}

// A Place is a position in a file. Lines and columns count from 1.
type Place struct {
	File         string
	Line, Column int
}

// A Node is a value, with its aliases, merge keys and variables resolved.
type Node struct {
	Place
	Kind  Kind
	Text  string
	Plain bool    // the scalar is not quoted, so it may be a number, say
	Keys  []*Node // of a mapping
	Items []*Node // of a list, or one for each key
}

// Get returns a mapping's value, or nil. n may be nil.
func (n *Node) Get(key string) *Node {
	if n != nil {
		if i := n.index(key); i >= 0 {
			return n.Items[i]
		}
	}
	return nil
}

func (n *Node) index(key string) int {
	return slices.IndexFunc(n.Keys, func(k *Node) bool { return k.Text == key })
}

// Set adds an entry to a mapping, or replaces the one with that key.
func (n *Node) Set(key, value *Node) {
	if i := n.index(key.Text); i >= 0 {
		n.Items[i] = value
	} else {
		n.Keys, n.Items = append(n.Keys, key), append(n.Items, value)
	}
}

// Word returns a scalar at the place of n.
func (n *Node) Word(text string) *Node {
	return &Node{Place: n.Place, Kind: Scalar, Text: text, Plain: true}
}

const maxMistakes = 100

type mistake struct {
	Place
	text string
}

// Mistakes collects all that is wrong with a topology.
type Mistakes struct {
	found []mistake
	count int
}

// Addf records a mistake.
func (m *Mistakes) Addf(at Place, format string, args ...any) {
	if m.count++; len(m.found) < maxMistakes {
		if next := (mistake{at, fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))}); !slices.Contains(m.found, next) {
			m.found = append(m.found, next)
		}
	}
}

// Nearest is runner.Nearest, unless its cost would be wasted.
func (m *Mistakes) Nearest(name string, known []string) string {
	const longest, most = 100, 2000
	if len(m.found) == maxMistakes || len(name) > longest || len(known) > most {
		return ""
	}
	return runner.Nearest(name, slices.DeleteFunc(slices.Clone(known), func(k string) bool { return len(k) > longest }))
}

// Count is how many have been recorded.
func (m *Mistakes) Count() int { return m.count }

// Has reports whether one is recorded at a place.
func (m *Mistakes) Has(at Place) bool {
	return slices.ContainsFunc(m.found, func(other mistake) bool { return other.Place == at })
}

// Err lists the mistakes in the order of their places, one a line. It is nil if there are none.
func (m *Mistakes) Err() error {
	if m.count == 0 {
		return nil
	}
	slices.SortStableFunc(m.found, func(a, b mistake) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	var lines []string
	for _, f := range m.found {
		if f.Line == 0 {
			lines = append(lines, f.File+": "+f.text)
		} else {
			lines = append(lines, fmt.Sprintf("%s:%d:%d: %s", f.File, f.Line, f.Column, f.text))
		}
	}
	if len(m.found) == maxMistakes {
		lines = append(lines, fmt.Sprintf("no more than %d mistakes are listed", maxMistakes))
	}
	return errors.New(strings.Join(lines, "\n"))
}
