package plan

import (
	"encoding/json"
	"slices"
	"strings"
)

// A State is one table that a component's code opens. A chained operator's is named OPERATOR/STATE, and the tables that
// serve another have a '#' and a word after its name.
type State struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Schema string `json:"schema"`
}

func (c *Component) state(name string) *State {
	if i := slices.IndexFunc(c.States, func(s State) bool { return s.Name == name }); i >= 0 {
		return &c.States[i]
	}
	return nil
}

// KeyOf is the type of a component's keys, and empty if it has no fields grouping.
func (p *Plan) KeyOf(component string) string {
	if e := find(p.Edges, func(e *Edge) bool { return e.To == component && e.Grouping == Fields }); e != nil {
		return e.Key
	}
	return ""
}

// operatorOf returns the start of a table's or setting's name that says which operator has it: "OPERATOR/", or nothing.
func operatorOf(name string) string { return name[:strings.IndexByte(name, '/')+1] }

// stateOf names the state that a table serves. Sets of timers stand for themselves.
func stateOf(table string) string {
	if i := strings.IndexByte(table, '#'); i > len(operatorOf(table)) {
		return table[:i]
	}
	return table
}

// wipes reports whether a table is among those of a state or of an operator.
func wipes(tables, table string) bool { return tables == stateOf(table) || tables == operatorOf(table) }

// LostFields lists the fields that values lose when they are read under another schema and written again.
func LostFields(was, is string) []string {
	kept := fieldsOf(is)
	return slices.DeleteFunc(fieldsOf(was), func(path string) bool {
		return slices.ContainsFunc(kept, func(other string) bool {
			return strings.EqualFold(strings.ReplaceAll(path, "_", ""), strings.ReplaceAll(other, "_", "")) // as Avro's resolution here matches them
		})
	})
}

func fieldsOf(schema string) (paths []string) {
	var walk func(prefix string, node any)
	walk = func(prefix string, node any) {
		switch node := node.(type) {
		case []any:
			for _, branch := range node {
				walk(prefix, branch)
			}
		case map[string]any:
			fields, _ := node["fields"].([]any)
			for _, field := range fields {
				field, _ := field.(map[string]any)
				name, _ := field["name"].(string)
				paths = append(paths, prefix+name)
				walk(prefix+name+".", field["type"])
			}
			walk(prefix, node["items"])
			walk(prefix, node["values"])
		}
	}
	var root any
	_ = json.Unmarshal([]byte(schema), &root) // it has been parsed as Avro
	walk("", root)
	return paths
}
