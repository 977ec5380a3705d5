package flux

import (
	"cmp"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type joinSettings struct {
	Left     string          `doc:"The id of the left side's sender. The default is that of the first stream to the join."`
	Kind     string          `enum:"inner left outer" doc:"Which rows with no match give a result. The default is inner."`
	Window   *windowSettings `doc:"Join the rows of each window when it closes."`
	Interval []time.Duration `doc:"Join a left row with the right ones from so long to so long after it, as in [-5m, 1h]."`
	Table    string          `enum:"latest versioned" doc:"The right side is a table: join with a key's latest row, or the one at the left row's time."`
}

func joinBolt(v *Vertex, s *joinSettings) {
	if len(v.in) != 2 || v.in[0].grouping.Feedback || v.in[1].grouping.Feedback {
		v.Failf(nil, "a join has two streams as input, neither of which closes a cycle; it has %d", len(v.in))
		return
	}
	l, r := v.in[0], v.in[1]
	if s.Left != "" && s.Left != l.def.From {
		if l, r = r, l; s.Left != l.def.From {
			v.Failf(&s.Left, "no stream comes to it from %q%s", s.Left, v.mistakes.Nearest(s.Left, []string{l.def.From, r.def.From}))
		}
	}
	left, leftFields, leftKey := v.keyed([]*edge{l}, "-left")
	right, rightFields, rightKey := v.keyed([]*edge{r}, "-right")
	if len(leftKey) != len(rightKey) {
		if len(leftKey)*len(rightKey) > 0 {
			v.Failf(r.def, "its left key has %d fields, and its right key %d", len(leftKey), len(rightKey))
		}
		return
	}
	p := newPairing(leftFields, rightFields, leftKey, rightKey, r.def.From)
	kind := map[string]flow.JoinKind{"left": flow.Left, "outer": flow.Outer}[s.Kind]
	withRow := func(l Row, r *Row) Row { return p.join(&l, r) }
	var joined flow.Stream[Row]
	var both flow.Joined[Row, Row, Row]
	switch window, interval, table := s.Window != nil, s.Interval != nil, s.Table != ""; {
	case window && !interval && !table:
		both = flow.WindowJoin(left, right, v.id, v.window(s.Window), kind, func(_ flow.Span, l, r *Row) Row { return p.join(l, r) })
	case len(s.Interval) == 2 && !window && !table:
		both = flow.IntervalJoin(left, right, v.id, s.Interval[0], s.Interval[1], kind, p.join)
	case s.Table == "versioned" && !window && !interval:
		both = flow.TableJoin(left, right.Table(nil), v.id, kind, withRow)
	case s.Table == "latest" && !window && !interval:
		if l.from != nil && l.from.isShell {
			// Lookup chains a step to its left side.
			left = flow.KeyBy(v.gather(v.id+"-left", []*edge{l}), keyBytes(leftKey))
		}
		joined = flow.Lookup(left, right.Table(nil), v.id, kind, withRow)
	default:
		if !v.undecoded {
			v.Failf(nil, "a join has just one of these: window, interval (a list of two), table")
		}
		return
	}
	if s.Table != "latest" {
		joined = flow.From(both)
		if v.outputs["late-left"] = new(output); v.wanted("late-left") {
			v.offer("late-left", both.LateLeft(), leftFields)
		}
		if v.outputs["late-right"] = new(output); v.wanted("late-right") {
			v.offer("late-right", both.LateRight(), rightFields)
		}
	}
	v.sizeWith(func(n int) { joined.Tasks(n) }, nil)
	v.offer(topo.DefaultStream, joined, p.fields)
}

// A pairing makes one row of two: the left one's fields, and then the right one's apart from its key. A name that both have
// gets the right sender's id before it.
type pairing struct {
	left, right       []string // nil where they are not known
	leftKey, rightKey []string
	prefix            string
	fields            fields
	names             []string
}

func newPairing(left, right fields, leftKey, rightKey []string, rightID string) *pairing {
	p := &pairing{left: left.names(), right: right.names(), leftKey: leftKey, rightKey: rightKey, prefix: rightID + "_"}
	if left != nil && right != nil {
		p.names = p.layout(p.left, p.right)
		p.fields = slices.Concat(left, slices.DeleteFunc(slices.Clone(right), func(c format.Column) bool { return slices.Contains(rightKey, c.Name) }))
		for i, name := range p.names {
			p.fields[i].Name = name
		}
	}
	return p
}

func (p *pairing) layout(left, right []string) []string {
	names := slices.Clip(left)
	for _, name := range right {
		if slices.Contains(p.rightKey, name) {
			continue
		}
		for slices.Contains(names, name) {
			name = p.prefix + name
		}
		names = append(names, name)
	}
	return slices.Clip(names)
}

func (p *pairing) join(l, r *Row) Row {
	if r = cmp.Or(r, &Row{Names: p.right}); l == nil {
		if l = (&Row{Names: p.left}); p.left == nil {
			l.Names = p.leftKey
		}
		l.Values = make([]any, len(l.Names))
		for i, name := range p.leftKey {
			l.Values[slices.Index(l.Names, name)], _ = r.Get(p.rightKey[i])
		}
	}
	out := Row{Names: p.names, Values: append(make([]any, 0, len(l.Names)+len(r.Names)), l.Values...)}
	if p.names == nil {
		out.Names = p.layout(l.Names, r.Names)
	}
	for _, name := range r.Names {
		if value, _ := r.Get(name); !slices.Contains(p.rightKey, name) {
			out.Values = append(out.Values, value)
		}
	}
	return out
}
