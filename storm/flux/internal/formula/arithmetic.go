package formula

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

// A fixed is units / 10^scale.
type fixed struct {
	units int64
	scale int32
}

const (
	maxScale = 18
	// No two decimals of up to 15 digits have the same nearest float.
	maxUnits = 1e15
)

var powers = func() (p [maxScale + 1]int64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = 10 * p[i-1]
	}
	return p
}()

// toFixed takes an integer, or a float that is the nearest to a decimal of up to 15 digits.
func toFixed(v any) (fixed, bool) {
	switch v := v.(type) {
	case int64:
		return fixed{v, 0}, true
	case int:
		return fixed{int64(v), 0}, true
	case float64:
		for scale, power := range powers {
			units := math.Round(v * float64(power))
			if !(math.Abs(units) < maxUnits) {
				break
			}
			if units/float64(power) == v {
				return fixed{int64(units), int32(scale)}, true
			}
		}
	}
	return fixed{}, false
}

// float is the nearest, as long as units has no more than 53 bits.
func (a fixed) float() float64 { return float64(a.units) / float64(powers[a.scale]) }

func multiply(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b)))
	return a * b, high == 0 && low <= math.MaxInt64
}

// align brings two numbers to one scale.
func align(a, b fixed) (x, y int64, scale int32, ok bool) {
	if scale = max(a.scale, b.scale); a.scale == b.scale {
		return a.units, b.units, scale, true
	}
	x, okA := multiply(a.units, powers[scale-a.scale])
	y, okB := multiply(b.units, powers[scale-b.scale])
	return x, y, scale, okA && okB
}

func (a fixed) plus(b fixed) (fixed, bool) {
	x, y, scale, ok := align(a, b)
	return fixed{x + y, scale}, ok && (x+y > x) == (y > 0)
}

func (a fixed) minus(b fixed) (fixed, bool) {
	x, y, scale, ok := align(a, b)
	return fixed{x - y, scale}, ok && (x-y < x) == (y > 0)
}

func (a fixed) times(b fixed) (fixed, bool) {
	units, ok := multiply(a.units, b.units)
	return fixed{units, a.scale + b.scale}, ok && a.scale+b.scale <= maxScale
}

func isFloat(v any) bool {
	_, ok := v.(float64)
	return ok
}

// operator returns a function that gives nil where the library's own operator should run.
func operator(op func(a, b fixed) (fixed, bool)) func(...any) (any, error) {
	return func(args ...any) (any, error) {
		a, okA := toFixed(args[0])
		b, okB := toFixed(args[1])
		if !okA || !okB {
			return nil, nil
		}
		switch c, ok := op(a, b); {
		case isFloat(args[0]) || isFloat(args[1]):
			if !ok {
				return nil, nil
			}
			return c.float(), nil
		case !ok:
			return nil, errors.New("the result does not fit a 64-bit integer")
		default:
			// The library's functions take an int, and not an int64.
			return narrow(c.units), nil
		}
	}
}

func narrow(n int64) any {
	if int64(int(n)) == n {
		return int(n)
	}
	return n
}

func divide(args ...any) (any, error) {
	a, okA := toFixed(args[0])
	b, okB := toFixed(args[1])
	if okB && b.units == 0 {
		return nil, errors.New("division by zero")
	}
	if x, y, _, ok := align(a, b); ok && okA && okB {
		return float64(x) / float64(y), nil
	}
	return nil, nil
}

var operators = map[string]func(...any) (any, error){
	"+": operator(fixed.plus), "-": operator(fixed.minus), "*": operator(fixed.times), "/": divide,
}

func arithmetic() (options []expr.Option) {
	for symbol, f := range operators {
		options = append(options, expr.Function("exact "+symbol, f))
	}
	return options
}

// exactly is a patch that turns a + b into: let l = a; let r = b; exact(l, r) ?? l + r.
type exactly struct{ count int }

func (e *exactly) Visit(n *ast.Node) {
	op, ok := (*n).(*ast.BinaryNode)
	if !ok || operators[op.Operator] == nil {
		return
	}
	e.count++
	left, right := fmt.Sprint("left ", e.count), fmt.Sprint("right ", e.count)
	id := func(name string) ast.Node { return &ast.IdentifierNode{Value: name} }
	call := &ast.CallNode{Callee: id("exact " + op.Operator), Arguments: []ast.Node{id(left), id(right)}}
	usual := &ast.BinaryNode{Operator: op.Operator, Left: id(left), Right: id(right)}
	call.SetLocation(op.Location())
	usual.SetLocation(op.Location())
	ast.Patch(n, &ast.VariableDeclaratorNode{Name: left, Value: op.Left, Expr: &ast.VariableDeclaratorNode{Name: right, Value: op.Right,
		Expr: &ast.BinaryNode{Operator: "??", Left: call, Right: usual}}})
}

// computable turns a decimal, as Avro and Parquet give them, into a float if that loses nothing.
func computable(v any) any {
	if n, ok := v.(json.Number); ok && len(n) <= 40 && !strings.ContainsAny(string(n), "eE") {
		if f, err := n.Float64(); err == nil {
			if d, err := toDecimal(n); err == nil && d.Equal(mustDecimal(f)) && math.Abs(f) < maxUnits {
				return f
			}
		}
	}
	return v
}
