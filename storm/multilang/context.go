package multilang

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// taskIDs numbers a topology's tasks as Storm does: from 1, component by component in the order of their names.
type taskIDs struct {
	first      map[string]int
	components []string // by id - 1
}

func numberTasks(g topo.Graph) taskIDs {
	ids := taskIDs{first: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(g.Tasks)) {
		ids.first[name] = len(ids.components) + 1
		ids.components = append(ids.components, slices.Repeat([]string{name}, g.Tasks[name])...)
	}
	return ids
}

func (ids taskIDs) of(component string, index int) int { return ids.first[component] + index }

// find gives no component for an id that is not a task's.
func (ids taskIDs) find(id int64) (component string, index int) {
	if id < 1 || id > int64(len(ids.components)) {
		return "", 0
	}
	component = ids.components[id-1]
	return component, int(id) - ids.first[component]
}

// handshake returns the conf and context that the task's child is sent.
func (c *Component) handshake(t *topo.Task) map[string]any {
	graph := t.Graph()
	ids, owners := numberTasks(graph), map[string]any{}
	for i, name := range ids.components {
		owners[strconv.Itoa(i+1)] = name
	}
	streams, outputFields := []string{}, map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(c.spec.Streams)) {
		streams, outputFields[name] = append(streams, name), append([]string{}, c.spec.Streams[name]...)
	}
	targets, sources, sourceFields := map[string]any{}, map[string]any{}, map[string]any{}
	for _, e := range graph.Edges {
		described := c.topology.describe(e)
		if e.From == c.name {
			nest(targets, e.Stream, e.To, stormGrouping(e.Grouping, described.grouping.Fields))
		}
		if e.To == c.name {
			nest(sources, e.From, e.Stream, stormGrouping(e.Grouping, described.grouping.Fields))
			if described.fields != nil {
				nest(sourceFields, e.From, e.Stream, described.fields)
			}
		}
	}
	conf := map[string]any{"topology.name": t.Topology()}
	maps.Copy(conf, c.spec.Conf)
	return map[string]any{"conf": conf, "context": map[string]any{
		"taskid":                   ids.of(c.name, t.Index()),
		"componentid":              c.name,
		"task->component":          owners,
		"streams":                  streams,
		"stream->outputfields":     outputFields,
		"stream->target->grouping": targets,
		"source->stream->grouping": sources,
		"source->stream->fields":   sourceFields,
	}}
}

// describe returns what Edge was told of an edge, if anything.
func (t *Topology) describe(e topo.Edge) edge {
	for _, known := range t.edges {
		if known.from == e.From && known.stream == e.Stream && known.to == e.To {
			return known
		}
	}
	return edge{}
}

func nest(m map[string]any, outer, inner string, v any) {
	if m[outer] == nil {
		m[outer] = map[string]any{}
	}
	m[outer].(map[string]any)[inner] = v
}

func groupingType(grouping string) tuple.GroupingType {
	return tuple.GroupingType(strings.ToUpper(strings.ReplaceAll(grouping, "-", "_")))
}

func stormGrouping(grouping string, key []string) map[string]any {
	switch kind := groupingType(grouping); kind {
	case tuple.Fields:
		return map[string]any{"type": kind, "fields": append([]string{}, key...)}
	case tuple.Global: // to Storm, a fields grouping with no fields
		return map[string]any{"type": tuple.Fields, "fields": []string{}}
	case tuple.Shuffle, tuple.All, tuple.Direct, tuple.LocalOrShuffle, tuple.None:
		return map[string]any{"type": kind}
	default:
		return map[string]any{"type": "CUSTOM_SERIALIZED"}
	}
}
