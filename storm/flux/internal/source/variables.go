package source

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Flux replaces ${key} before it parses, so a variable may stand where its braces are not valid YAML. Pasting values into
// the text would let a # or a colon in one change the document. So the parser sees each variable masked, character for
// character, in a private-use plane of Unicode, and values go into the parsed scalars.
const maskBase = 0xF0000

var (
	variable = regexp.MustCompile(`\$?\$\{[^{}\r\n]*\}`)
	masked   = regexp.MustCompile(`\x{F0024}?\x{F0024}\x{F007B}[^\x{F007D}]*\x{F007D}`)
	indexed  = regexp.MustCompile(`^(.+)\[(\d+)\]$`)
)

func mask(text string) string {
	return variable.ReplaceAllStringFunc(text, func(v string) string { return shift(v, 0, maskBase) })
}

// shift moves the 128 characters that start at from.
func shift(text string, from, to rune) string {
	return strings.Map(func(c rune) rune {
		if from <= c && c < from+128 {
			return c - from + to
		}
		return c
	}, text)
}

func (r *Reader) substitute(n *Node, depth int) *Node {
	if !strings.ContainsRune(n.Text, maskBase+'$') {
		return n
	}
	whole, before := n.Plain && masked.FindString(n.Text) == n.Text, r.Mistakes.Count()
	n.Text = masked.ReplaceAllStringFunc(n.Text, func(v string) string {
		if v = shift(v, maskBase, 0); strings.HasPrefix(v, "$$") {
			return v[1:]
		}
		if r.exhausted {
			return ""
		}
		value, err := r.lookup(v[2 : len(v)-1])
		if err != nil {
			r.Mistakes.Addf(n.Place, "%s: %v", v, err)
		}
		if r.expanded += len(value); r.expanded > maxExpanded {
			r.exceed(n.Place, "with its variables expanded, a topology may have %d MiB", maxExpanded>>20)
		}
		return value
	})
	if r.Mistakes.Count() > before || r.exhausted {
		return &Node{Place: n.Place, Kind: Broken}
	}
	if n.Plain {
		n.Text = strings.TrimSpace(n.Text)
	}
	// A list or a quoted string means what it would if it were pasted in, as in Flux.
	if whole && strings.IndexAny(n.Text, `["'`) == 0 {
		if value := parseValue(n.Text); value != nil && value.Kind != yaml.MappingNode {
			return r.convert(value, func(*yaml.Node) Place { return n.Place }, depth+1)
		}
	}
	return n
}

// lookup takes key, key[index] and key:-default.
func (r *Reader) lookup(reference string) (string, error) {
	key, fallback, optional := strings.Cut(reference, ":-")
	value, err := r.Variable(key)
	if parts := indexed.FindStringSubmatch(key); err != nil && parts != nil {
		if value, err = r.Variable(parts[1]); err == nil {
			r.expanded += len(value)
			return element(value, parts[2])
		}
	}
	if err != nil && optional {
		return fallback, nil
	}
	return value, err
}

func element(value, index string) (string, error) {
	list := parseValue(value)
	if list == nil || list.Kind != yaml.SequenceNode {
		return "", errors.New("the property is not a list like [a, b]")
	}
	i, err := strconv.Atoi(index)
	if err != nil || i >= len(list.Content) || list.Content[i].Kind != yaml.ScalarNode {
		return "", fmt.Errorf("the property has %d entries, counted from 0, and no single value at %s", len(list.Content), index)
	}
	return list.Content[i].Value, nil
}

// parseValue returns nil for text that is not YAML.
func parseValue(text string) *yaml.Node {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
		return nil
	}
	return document.Content[0]
}
