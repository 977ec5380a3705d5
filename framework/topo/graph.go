package topo

// A Graph is the shape of a running topology.
type Graph struct {
	// Tasks gives the task count of every spout and bolt, chained ones too.
	Tasks map[string]int
	Edges []Edge
}

// An Edge is one bolt's subscription to a stream, other than by Chain.
type Edge struct {
	From, Stream, To string
	// Grouping is in lower case with hyphens, as in "fields" or "local-or-shuffle".
	Grouping string
}

// Graph describes the topology that the task is part of. Any goroutine may call it.
func (t *Task) Graph() Graph {
	p, g := t.op.Env().Plan, Graph{Tasks: map[string]int{}}
	for _, c := range p.Components {
		g.Tasks[c.Name] = c.Tasks
		for _, name := range c.Chained {
			g.Tasks[name] = c.Tasks
		}
	}
	for _, e := range p.Edges {
		g.Edges = append(g.Edges, Edge{e.Operator, e.Stream, e.To, string(e.Grouping)})
	}
	return g
}
