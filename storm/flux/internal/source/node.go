// Package source reads Flux's YAML into a tree that remembers where each value was written, and from there into Go values.
package source

import "slices"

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
