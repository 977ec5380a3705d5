package avro

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	twmb "github.com/twmb/avro"
)

// Compatible returns nil if all data written under the schema writer can be read
// under reader, or else an error that names the field at fault.
//
// The rules are those of Avro's schema resolution, with these differences. The
// names of records, enums and fixeds do not matter. A field with no exact match
// is matched ignoring case and underscores. Records that both have fields must
// share one. Times are converted between units, and a number with no unit is not
// read as a time. An enum may be read as a string.
func Compatible(writer, reader string) error {
	_, err := resolve(writer, reader)
	return err
}

type node = twmb.SchemaNode

// A resolver makes plans. twmb.Resolve cannot stand in for it: that matches
// records by name, and reads a timestamp in the reader's unit without converting.
type resolver struct {
	definitions map[*node]*node // of each reference by name
	plans       map[[2]*node]*plan
}

func resolve(writer, reader string) (*plan, error) {
	rs := resolver{definitions: map[*node]*node{}, plans: map[[2]*node]*plan{}}
	w, err := rs.load(writer)
	if err != nil {
		return nil, err
	}
	r := w
	if reader != writer {
		if r, err = rs.load(reader); err != nil {
			return nil, err
		}
	}
	p, err := rs.plan(w, r, "")
	if err != nil {
		return nil, fmt.Errorf("avro: incompatible schemas: %w", err)
	}
	return p, nil
}

// load parses a schema and notes what its references stand for.
func (rs *resolver) load(schema string) (*node, error) {
	s, err := parse(schema)
	if err != nil {
		return nil, err
	}
	named, spaces := map[string]*node{}, map[*node]string{}
	var visit func(n *node, space string)
	visit = func(n *node, space string) {
		switch {
		case n.Type == "array" && n.Items != nil:
			visit(n.Items, space)
		case n.Type == "map" && n.Values != nil:
			visit(n.Values, space)
		case n.Branches != nil:
			for i := range n.Branches {
				visit(&n.Branches[i], space)
			}
		case n.Name != "" && slices.Contains([]string{"record", "error", "enum", "fixed"}, n.Type):
			if n.Type == "error" {
				n.Type = "record"
			}
			full := fullName(n.Name, n.Namespace)
			named[full] = n
			for i := range n.Fields {
				visit(&n.Fields[i].Type, full[:max(0, strings.LastIndexByte(full, '.'))])
			}
		case primitives[n.Type] == 0:
			spaces[n] = space
		}
	}
	root := s.Root()
	visit(root, "")
	for ref, space := range spaces {
		def := named[fullName(ref.Type, space)]
		if def == nil {
			def = named[strings.TrimPrefix(ref.Type, ".")]
		}
		if def == nil {
			return nil, fmt.Errorf("avro: invalid schema: unknown type %q", ref.Type)
		}
		rs.definitions[ref] = def
	}
	return root, nil
}

func fullName(name, space string) string {
	if space == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return space + "." + name
}

func (rs *resolver) definition(n *node) *node {
	if def := rs.definitions[n]; def != nil {
		return def
	}
	return n
}

var primitives = map[string]wire{
	"null": wireNull, "boolean": wireBool, "int": wireInt, "long": wireLong,
	"float": wireFloat, "double": wireDouble, "string": wireBytes, "bytes": wireBytes,
}

// promotions lists the other types that each type may be read as.
var promotions = map[string][]string{
	"int": {"long", "float", "double"}, "long": {"float", "double"}, "float": {"double"},
	"string": {"bytes"}, "bytes": {"string"}, "enum": {"string"},
}

// A unit is the nanoseconds in one step of a time, and whether they count from 1970.
type unit struct {
	nanos   int64
	instant bool
}

var units = map[string]unit{
	"date": {86400e9, true}, timestampMillis: {1e6, true}, timestampMicros: {1e3, true}, "timestamp-nanos": {1, true},
	"local-timestamp-millis": {1e6, true}, "local-timestamp-micros": {1e3, true}, "local-timestamp-nanos": {1, true},
	"time-millis": {1e6, false}, "time-micros": {1e3, false}, durationNanos: {1, false},
}

func unitOf(n *node) unit {
	if n.Type != "int" && n.Type != "long" {
		return unit{}
	}
	return units[n.LogicalType]
}

func describe(n *node) string {
	switch {
	case n.LogicalType == "decimal":
		return fmt.Sprintf("decimal(%d,%d)", n.Precision, n.Scale)
	case n.LogicalType != "":
		return n.LogicalType
	case n.Type == "fixed":
		return fmt.Sprintf("fixed(%d)", n.Size)
	}
	return n.Type
}

func faultAt(path, format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	if path != "" {
		text = "field " + strings.TrimPrefix(path, ".") + ": " + text
	}
	return errors.New(text)
}

func mismatch(w, r *node, path string) error {
	if w.Type == "null" {
		return faultAt(path, "the writer may write null, which %s cannot hold (in Go, use a pointer)", describe(r))
	}
	return faultAt(path, "the writer's %s cannot be read as %s", describe(w), describe(r))
}

// plan returns the way from w to r. A plan from a node to itself always exists.
func (rs *resolver) plan(w, r *node, path string) (p *plan, err error) {
	w, r = rs.definition(w), rs.definition(r)
	if p := rs.plans[[2]*node{w, r}]; p != nil {
		return p, nil
	}
	p = &plan{}
	rs.plans[[2]*node{w, r}] = p
	switch {
	case w.Branches != nil:
		return p, rs.fromUnion(p, w, r, path)
	case r.Branches != nil:
		p.from = wireBranch
		if p.index, err = rs.branch(w, r, path); err == nil {
			p.elem, err = rs.plan(w, &r.Branches[p.index], path)
		}
	case w.Type != r.Type && !slices.Contains(promotions[w.Type], r.Type),
		r.LogicalType == "decimal" && (w.LogicalType != "decimal" || w.Scale != r.Scale || w.Precision > r.Precision),
		w.Type == "fixed" && w.Size != r.Size:
		err = mismatch(w, r, path)
	case w.Type == "record":
		err = rs.record(p, w, r, path)
	case w.Type == "array":
		p.from = wireArray
		p.elem, err = rs.plan(w.Items, r.Items, path+"[]")
		p.same = err == nil && p.elem.same
	case w.Type == "map":
		p.from = wireMap
		p.elem, err = rs.plan(w.Values, r.Values, path+"[]")
		p.same = err == nil && p.elem.same
	case w.Type == "fixed":
		p.from, p.size, p.same = wireFixed, w.Size, true
	case w.Type == "enum":
		err = planEnum(p, w, r, path)
	default:
		err = planPrimitive(p, w, r, path)
	}
	return p, err
}

func planPrimitive(p *plan, w, r *node, path string) error {
	p.from, p.to = primitives[w.Type], primitives[r.Type]
	p.same = p.from == p.to || p.to == wireLong
	from, to := unitOf(w), unitOf(r)
	switch {
	case to.nanos == 0 || from == to:
		return nil
	case from.nanos == 0 || from.instant != to.instant:
		return mismatch(w, r, path)
	}
	p.times, p.over = max(1, from.nanos/to.nanos), max(1, to.nanos/from.nanos)
	p.same = from.nanos == to.nanos
	return nil
}

func planEnum(p *plan, w, r *node, path string) error {
	p.from, p.same = wireEnum, slices.Equal(w.Symbols, r.Symbols)
	indexes := make(map[string]int, len(r.Symbols))
	for i, symbol := range r.Symbols {
		indexes[symbol] = i
	}
	for _, symbol := range w.Symbols {
		i, ok := indexes[symbol]
		switch {
		case r.Type == "string":
			p.symbols = append(p.symbols, appendString(nil, symbol))
			continue
		case !ok && !r.HasEnumDefault:
			return faultAt(path, "the reader's enum has neither the symbol %s nor a default", symbol)
		case !ok:
			i = indexes[r.EnumDefault]
		}
		p.symbols = append(p.symbols, appendIndex(nil, i))
	}
	return nil
}

func (rs *resolver) fromUnion(p *plan, w, r *node, path string) error {
	p.from = wireUnion
	same := len(w.Branches) == len(r.Branches)
	for i := range w.Branches {
		b, err := rs.plan(&w.Branches[i], r, path)
		if err != nil {
			return err
		}
		p.branches = append(p.branches, b)
		same = same && b.from == wireBranch && b.index == i && b.elem.same
	}
	p.same = same
	return nil
}

// branch picks the branch of the union r for a w: the one of its type and name,
// else the only one of its type, else the first that it can be promoted to.
func (rs *resolver) branch(w, r *node, path string) (int, error) {
	var alike, namesakes, promoted []int
	for i := range r.Branches {
		switch b := rs.definition(&r.Branches[i]); {
		case b.Type == w.Type && fullName(b.Name, b.Namespace) == fullName(w.Name, w.Namespace):
			return i, nil
		case b.Type == w.Type:
			alike = append(alike, i)
			if b.Name == w.Name {
				namesakes = append(namesakes, i)
			}
		case slices.Contains(promotions[w.Type], b.Type):
			promoted = append(promoted, i)
		}
	}
	switch {
	case len(namesakes) == 1:
		return namesakes[0], nil
	case len(alike) == 1:
		return alike[0], nil
	case len(alike) > 1:
		return 0, faultAt(path, "the writer's %s %s could be any of %d branches of the reader's union", w.Type, w.Name, len(alike))
	case len(promoted) > 0:
		return promoted[0], nil
	}
	return 0, faultAt(path, "the writer's %s fits no branch of the reader's union", describe(w))
}

func (rs *resolver) record(p *plan, w, r *node, path string) (err error) {
	targets, err := matchFields(w.Fields, r.Fields, path)
	if err != nil {
		return err
	}
	p.from = wireRecord
	p.defaults = make([][]byte, len(r.Fields))
	written := make([]bool, len(r.Fields))
	same, inPlace := true, len(w.Fields) == len(r.Fields)
	for i, target := range targets {
		from := &w.Fields[i]
		to := from // A field that the reader lacks is read as itself, and dropped.
		if target >= 0 {
			to, written[target] = &r.Fields[target], true
		}
		fp, err := rs.plan(&from.Type, &to.Type, path+"."+to.Name)
		if err != nil {
			return err
		}
		p.fields = append(p.fields, fieldPlan{fp, from.Name, target})
		same, inPlace = same && fp.same, inPlace && target == i
	}
	if len(w.Fields) > 0 && len(r.Fields) > 0 && !slices.Contains(written, true) {
		return faultAt(path, "the writer's record %s (%s) shares no field with the reader's %s (%s)", w.Name, fieldNames(w), r.Name, fieldNames(r))
	}
	for i, f := range r.Fields {
		if written[i] {
			continue
		}
		if !f.HasDefault {
			return faultAt(path+"."+f.Name, "the writer lacks it, and the reader has no default")
		}
		if p.defaults[i], err = encodeDefault(f); err != nil {
			return faultAt(path+"."+f.Name, "its default: %v", err)
		}
	}
	p.same, p.inPlace = same && inPlace, inPlace
	return nil
}

func fieldNames(n *node) string {
	names := make([]string, len(n.Fields))
	for i, f := range n.Fields {
		names[i] = f.Name
	}
	return strings.Join(names, ", ")
}

// encodeDefault has the library fill in a record that holds only f.
func encodeDefault(f twmb.SchemaField) ([]byte, error) {
	s, err := (&node{Type: "record", Name: "freshet.avro.Default", Fields: []twmb.SchemaField{f}}).Schema()
	if err != nil {
		return nil, err
	}
	return s.Encode(map[string]any{})
}

// matchFields returns, for each writer's field, the index of the reader's or -1.
func matchFields(writer, reader []twmb.SchemaField, path string) ([]int, error) {
	targets := slices.Repeat([]int{-1}, len(writer))
	matched := make([]bool, len(reader))
	exact := func(name string) string { return name }
	loose := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	for _, round := range []struct {
		spell   func(string) string
		aliases bool
	}{{exact, false}, {exact, true}, {loose, false}} {
		free := map[string][]int{}
		for i, f := range writer {
			if targets[i] < 0 {
				free[round.spell(f.Name)] = append(free[round.spell(f.Name)], i)
			}
		}
		for j, f := range reader {
			if matched[j] {
				continue
			}
			found := free[round.spell(f.Name)]
			if round.aliases {
				for _, alias := range f.Aliases {
					found = slices.Concat(found, free[alias])
				}
			}
			switch {
			case len(found) == 0:
			case len(found) > 1:
				return nil, faultAt(path+"."+f.Name, "the writer's %s and %s both match it", writer[found[0]].Name, writer[found[1]].Name)
			case targets[found[0]] >= 0:
				return nil, faultAt(path+"."+f.Name, "the writer's %s matches both it and %s", writer[found[0]].Name, reader[targets[found[0]]].Name)
			default:
				targets[found[0]], matched[j] = j, true
			}
		}
	}
	return targets, nil
}
