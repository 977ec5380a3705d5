package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits hold for a file together with all that it includes.
const (
	MaxBytes    = 512 << 10
	maxFiles    = 64
	maxDepth    = 64
	maxEntries  = 2000 // of one list or mapping
	maxNodes    = 200_000
	maxExpanded = 8 << 20 // bytes of text, with aliases and variables expanded
)

// Text decodes a file: UTF-8, or UTF-16 with a byte-order mark.
func Text(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			return "", fmt.Errorf("line %d is not UTF-8: save the file in that encoding", i+1)
		}
	}
	return string(data), err
}

// A Reader reads one topology.
type Reader struct {
	// Open finds a file by the name that another gives it, and returns a name of its own and its text.
	Open func(from string, include Include) (name, text string, err error)
	// Variable returns the value of ${key}.
	Variable func(key string) (string, error)
	Mistakes *Mistakes

	bytes, nodes, expanded int
	read                   []string
	exhausted              bool
}

// exceed reports a limit, and ends all reading.
func (r *Reader) exceed(at Place, format string, args ...any) *Node {
	if !r.exhausted {
		r.exhausted = true
		r.Mistakes.Addf(at, format, args...)
	}
	return &Node{Place: at, Kind: Broken}
}

func (r *Reader) broken(at Place, format string, args ...any) *Node {
	r.Mistakes.Addf(at, format, args...)
	return &Node{Place: at, Kind: Broken}
}

func (r *Reader) parse(file, text string) *Node {
	start := Place{file, 1, 1}
	if r.bytes += len(text); r.bytes > MaxBytes {
		return r.exceed(start, "a topology's files may have %d KiB together", MaxBytes>>10)
	}
	var first, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(mask(text)))
	err := decoder.Decode(&first)
	if err == io.EOF {
		return r.broken(start, "the file is empty")
	}
	for err == nil {
		if err = decoder.Decode(&second); err == nil && second.Content[0].ShortTag() != "!!null" {
			return r.broken(Place{file, second.Line, second.Column}, "a second YAML document starts here, and a file holds one")
		}
	}
	if e, ok := errors.AsType[*yaml.LoadError](err); ok {
		context := ""
		if e.ContextMsg != "" && e.ContextMark.Line > 0 {
			context = fmt.Sprintf(" (%s at line %d)", e.ContextMsg, e.ContextMark.Line)
		}
		if lines := strings.Split(text, "\n"); e.Mark.Line > 0 && e.Mark.Line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[e.Mark.Line-1], " "), "\t") {
			context += "; indent with spaces, not tabs"
		}
		if before, _, found := strings.Cut(text, "\u00a0"); found {
			context += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", 1+strings.Count(before, "\n"))
		}
		return r.broken(Place{file, e.Mark.Line, e.Mark.Column}, "this is not valid YAML: %s%s", e.Message, context)
	} else if err != io.EOF {
		return r.broken(start, "this is not valid YAML: %v", err)
	}
	return r.convert(first.Content[0], func(y *yaml.Node) Place { return Place{file, y.Line, y.Column} }, 0)
}

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!timestamp", "!!merge"}

func (r *Reader) convert(y *yaml.Node, place func(*yaml.Node) Place, depth int) *Node {
	n := &Node{Place: place(y)}
	r.nodes, r.expanded = r.nodes+1, r.expanded+len(y.Value)
	switch {
	case r.exhausted || r.nodes > maxNodes || r.expanded > maxExpanded:
		return r.exceed(n.Place, "with its aliases and variables expanded, a topology may have %d values and %d MiB", maxNodes, maxExpanded>>20)
	case depth > maxDepth:
		return r.exceed(n.Place, "values may be nested %d deep", maxDepth)
	case y.Kind == yaml.AliasNode:
		return r.convert(y.Alias, place, depth+1)
	case !slices.Contains(standardTags, y.ShortTag()):
		return r.broken(n.Place, "the tag %s has no meaning here; put text that starts with ! in quotes", y.Tag)
	case y.Kind == yaml.MappingNode:
		return r.mapping(n, y, place, depth)
	case y.Kind == yaml.SequenceNode:
		if n.Kind = List; len(y.Content) > maxEntries {
			return r.exceed(n.Place, "a list may have %d entries", maxEntries)
		}
		for _, item := range y.Content {
			n.Items = append(n.Items, r.convert(item, place, depth+1))
		}
	case y.ShortTag() != "!!null":
		n.Kind, n.Text, n.Plain = Scalar, y.Value, y.Style == 0 || y.ShortTag() != "!!str"
		return r.substitute(n, depth)
	}
	return n
}

func (r *Reader) mapping(n *Node, y *yaml.Node, place func(*yaml.Node) Place, depth int) *Node {
	n.Kind = Mapping
	seen := map[string]*Node{}
	add := func(key, value *Node) {
		seen[key.Text], n.Keys, n.Items = key, append(n.Keys, key), append(n.Items, value)
	}
	var merged []*Node
	for i := 0; i < len(y.Content) && !r.exhausted; i += 2 {
		key, value := r.convert(y.Content[i], place, depth+1), r.convert(y.Content[i+1], place, depth+1)
		switch merges := y.Content[i].ShortTag() == "!!merge"; {
		case merges && value.Kind == List:
			merged = append(merged, value.Items...)
		case merges:
			merged = append(merged, value)
		case key.Kind == Broken:
		case key.Kind != Scalar:
			r.Mistakes.Addf(key.Place, "a key must be a name, and this is %s", key.Kind)
		case seen[key.Text] != nil:
			r.Mistakes.Addf(key.Place, "%q is already a key, on line %d", key.Text, seen[key.Text].Line)
		default:
			add(key, value)
		}
	}
	for _, other := range merged {
		if other.Kind != Mapping && other.Kind != Broken {
			r.Mistakes.Addf(other.Place, "<< takes mappings, and this is %s", other.Kind)
		}
		for i, key := range other.Keys {
			if seen[key.Text] == nil {
				add(key, other.Items[i])
			}
		}
	}
	if len(n.Keys) > maxEntries {
		return r.exceed(n.Place, "a mapping may have %d entries", maxEntries)
	}
	return n
}
