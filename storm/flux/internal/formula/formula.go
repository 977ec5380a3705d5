// Package formula evaluates expr-lang expressions over rows, and adds up numbers as the decimals that they were written as.
package formula

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/storm/tuple"
)

// A Formula is a compiled expression. It is safe for concurrent use.
type Formula struct {
	// Type is that of its values, or empty if that is not known or not a column's type.
	Type format.Type
	// Kind is that of its values, and reflect.Interface if that is not known.
	Kind reflect.Kind

	program  *vm.Program // nil for a bare field
	uses     []use
	machines sync.Pool
}

type use struct {
	field, variable string
	optional        bool // it is only read on the left of ??
}

type machine struct {
	vm.VM
	env map[string]any
}

// An UnknownField is the mistake of naming a field that the rows do not have.
type UnknownField string

func (f UnknownField) Error() string { return fmt.Sprintf("there is no field %q", string(f)) }

var samples = map[format.Type]any{format.String: "", format.Int: int64(0), format.Float: 0.0, format.Bool: false, format.Time: time.Time{}}

// Compile checks an expression against the fields of its rows, which are nil if they are not known. A field's type may be empty.
func Compile(text string, fields []format.Column) (*Formula, []error) {
	tree, err := parser.Parse(text)
	if err != nil {
		return nil, []error{plain(err)}
	}
	names := survey(tree.Node)
	f := &Formula{uses: names.uses}
	var errs []error
	typed, untyped := types.Map{}, types.Map{}
	for _, u := range f.uses {
		typed[u.variable], untyped[u.variable] = types.Any, types.Any
		if i := slices.IndexFunc(fields, func(c format.Column) bool { return c.Name == u.field }); i < 0 && fields != nil {
			errs = append(errs, UnknownField(u.field))
		} else if i >= 0 && fields[i].Type != "" {
			typed[u.variable] = types.TypeOf(samples[fields[i].Type])
		}
	}
	checked, err := expr.Compile(text, expr.Env(typed), expr.Patch(names), expr.Optimize(false))
	if err == nil {
		// Any field may be null, so the program that runs assumes no types.
		f.program, err = expr.Compile(text, append(arithmetic(), expr.Env(untyped), expr.Patch(names), expr.Patch(new(exactly)))...)
	}
	if err != nil {
		errs = append(errs, plain(err))
	}
	if names.bareEnv {
		errs = append(errs, errors.New(`$env is only for a field's name in quotes, as in $env["unit price"]`))
	}
	if errs != nil {
		return nil, errs
	}
	f.setType(checked.Node().Type())
	if _, bare := names.field(tree.Node); bare {
		f.program = nil
	}
	f.machines.New = func() any { return &machine{env: map[string]any{}} }
	return f, nil
}

func (f *Formula) setType(t reflect.Type) {
	if f.Kind = reflect.Interface; t == nil {
		return
	}
	if f.Kind = t.Kind(); t == reflect.TypeFor[int]() {
		f.Type = format.Int
	}
	for name, sample := range samples {
		if t == reflect.TypeOf(sample) {
			f.Type = name
		}
	}
}

// plain drops the library's drawing of the expression.
func plain(err error) error {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%s, at character %d", e.Message, e.From+1)
	}
	return err
}

// Eval gives the expression's value for a row, as a value of a Row.
func (f *Formula) Eval(r tuple.Row) (any, error) {
	if f.program == nil {
		return f.uses[0].from(r)
	}
	m := f.machines.Get().(*machine)
	defer f.machines.Put(m)
	for _, u := range f.uses {
		v, err := u.from(r)
		if err != nil {
			return nil, err
		}
		m.env[u.variable] = computable(v)
	}
	v, err := m.Run(f.program, m.env)
	if err != nil {
		return nil, plain(err)
	}
	switch v := v.(type) {
	case nil, bool, int64, float64, string, time.Time:
		return v, nil
	case int:
		return int64(v), nil
	}
	data, err := Pack(nil, v)
	if err != nil {
		return nil, err
	}
	return Unpack(data, nil)[0], nil
}

func (u use) from(r tuple.Row) (any, error) {
	v, ok := r.Get(u.field)
	if !ok && !u.optional {
		return nil, fmt.Errorf("%w, only %q", UnknownField(u.field), r.Names)
	}
	return v, nil
}

var oneValue, _ = tuple.Codec("value")

var oneName = []string{"value"}

// Pack appends the encoding of a value.
func Pack(dst []byte, v any) ([]byte, error) {
	return oneValue.Append(dst, &tuple.Row{Names: oneName, Values: []any{v}})
}

// Unpack appends the values that Pack has written one after another. They may point into data.
func Unpack(data []byte, values []any) []any {
	for len(data) > 0 {
		var r tuple.Row
		var err error
		if data, err = oneValue.Decode(data, &r); err != nil {
			panic(err) // Pack wrote it
		}
		values = append(values, r.Values[0])
	}
	return values
}

// names finds the fields that an expression reads. As a patch it renames them, so that a field called count or date
// does not hide the function.
type names struct {
	own     map[string]bool // variables and functions
	uses    []use
	bareEnv bool
}

type visitor func(ast.Node)

func (v visitor) Visit(n *ast.Node) { v(*n) }

func survey(root ast.Node) *names {
	s, guarded := &names{own: map[string]bool{"$env": true}}, map[ast.Node]bool{}
	ast.Walk(&root, visitor(func(n ast.Node) {
		switch n := n.(type) {
		case *ast.VariableDeclaratorNode:
			s.own[n.Name] = true
		case *ast.CallNode:
			if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
				s.own[callee.Value] = true
			}
		case *ast.BinaryNode:
			guarded[n.Left] = n.Operator == "??"
		}
	}))
	envs := 0
	ast.Walk(&root, visitor(func(n ast.Node) {
		if isEnv(n) {
			envs++
		}
		field, ok := s.field(n)
		if !ok {
			return
		}
		if _, member := n.(*ast.MemberNode); member {
			envs--
		}
		if i := slices.IndexFunc(s.uses, func(u use) bool { return u.field == field }); i >= 0 {
			s.uses[i].optional = s.uses[i].optional && guarded[n]
		} else {
			s.uses = append(s.uses, use{field, variableFor(field), guarded[n]})
		}
	}))
	s.bareEnv = envs > 0
	return s
}

func variableFor(field string) string { return "field " + field }

func isEnv(n ast.Node) bool {
	id, ok := n.(*ast.IdentifierNode)
	return ok && id.Value == "$env"
}

func (s *names) field(n ast.Node) (string, bool) {
	switch n := n.(type) {
	case *ast.IdentifierNode:
		return n.Value, !s.own[n.Value]
	case *ast.MemberNode:
		if name, ok := n.Property.(*ast.StringNode); ok && isEnv(n.Node) {
			return name.Value, true
		}
	}
	return "", false
}

func (s *names) Visit(n *ast.Node) {
	if field, ok := s.field(*n); ok {
		ast.Patch(n, &ast.IdentifierNode{Value: variableFor(field)})
	}
}
