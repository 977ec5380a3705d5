package source

import (
	"slices"
	"strings"
)

// An Include names a file whose definitions are added to those of another.
type Include struct {
	File     string `flux:",required" doc:"The file to include."`
	Resource bool   `doc:"Look in the resources folder."`
	Override bool   `doc:"Its definitions replace those that are already there."`
}

// Read returns a file's tree with its includes merged in, as Flux merges them. The tree is Broken if it is not whole.
func (r *Reader) Read(file, text string) *Node {
	root := r.readFile([]string{file}, text)
	if r.exhausted {
		root.Kind = Broken
	}
	return root
}

func (r *Reader) readFile(chain []string, text string) *Node {
	file := chain[len(chain)-1]
	r.read = append(r.read, file)
	root := r.parse(file, text)
	if root.Kind != Mapping && root.Kind != Broken {
		return r.broken(root.Place, "a topology is a mapping with spouts, bolts and streams, and this is %s", root.Kind)
	}
	list := root.Get("includes")
	if list == nil || list.Kind != List {
		return root
	}
	for _, entry := range list.Items {
		var include Include
		if !NewDecoder(r.Mistakes).Decode(entry, &include) || r.exhausted {
			continue
		}
		at := entry.Get("file").Place
		switch name, text, err := r.Open(file, include); {
		case err != nil:
			r.Mistakes.Addf(at, "%v", err)
		case slices.Contains(chain, name):
			r.Mistakes.Addf(at, "the includes form a cycle: %s includes %s", strings.Join(chain, " includes "), name)
		case slices.Contains(r.read, name):
		case len(r.read) == maxFiles:
			r.exceed(at, "a topology may have %d files", maxFiles)
		default:
			r.merge(root, r.readFile(append(slices.Clip(chain), name), text), include.Override)
		}
	}
	return root
}

func (r *Reader) merge(root, other *Node, override bool) {
	for i, key := range other.Keys {
		mine, theirs := root.Get(key.Text), other.Items[i]
		switch {
		case key.Text == "includes" || theirs.Kind == Null:
		case mine == nil || mine.Kind == Null || mine.Kind == Scalar && override:
			root.Set(key, theirs)
		case mine.Kind != theirs.Kind:
			r.Mistakes.Addf(theirs.Place, "%s is %s here, and %s in %s", key.Text, theirs.Kind, mine.Kind, mine.File)
		case mine.Kind == Mapping:
			for j, setting := range theirs.Keys {
				if override || mine.Get(setting.Text) == nil {
					mine.Set(setting, theirs.Items[j])
				}
			}
		case mine.Kind == List:
			mergeList(mine, theirs, override)
		}
		if mine != nil && len(mine.Items) > maxEntries {
			r.exceed(theirs.Place, "%s may have %d entries", key.Text, maxEntries)
			return
		}
	}
}

// mergeList matches entries by id, and appends those that have none.
func mergeList(mine, theirs *Node, override bool) {
	places := map[string]int{}
	id := func(entry *Node) string {
		if n := entry.Get("id"); n != nil {
			return n.Text
		}
		return ""
	}
	for i, entry := range mine.Items {
		places[id(entry)] = i
	}
	for _, entry := range theirs.Items {
		if i, taken := places[id(entry)]; !taken || id(entry) == "" {
			mine.Items = append(mine.Items, entry)
		} else if override {
			mine.Items[i] = entry
		}
	}
}
