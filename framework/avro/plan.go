package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
)

// A wire is a way in which Avro lays out a value.
type wire uint8

const (
	wireNull wire = iota + 1
	wireBool
	wireInt
	wireLong
	wireFloat
	wireDouble
	wireBytes
	wireFixed
	wireEnum
	wireArray
	wireMap
	wireRecord
	wireUnion
	wireBranch // not a union for the writer, but one for the reader
)

// A plan rewrites a value from the writer's encoding into the reader's, and
// checks it on the way.
type plan struct {
	from, to wire
	same     bool // the bytes would not change; left false inside a cycle

	times, over int64    // the change of a time's unit, if not zero
	size        int      // of a fixed
	symbols     [][]byte // the output for each symbol of an enum
	elem        *plan    // of an array, a map or a branch
	index       int      // of a branch
	branches    []*plan  // of a union

	fields   []fieldPlan // in the writer's order
	defaults [][]byte    // in the reader's order
	inPlace  bool        // both have the same fields in the same order
}

type fieldPlan struct {
	*plan
	name   string
	target int // among the reader's fields, or -1
}

// Nulls and empty records take no bytes, so the input's size alone does not
// bound the work. These do.
const (
	freeValues    = 1 << 16
	valuesPerByte = 64
)

var (
	errDeep  = fmt.Errorf("the value is nested more than %d deep", maxDepth)
	errEmpty = errors.New("the value holds too many items that take no bytes")
	errIndex = errors.New("the index of a union or enum is out of range")
)

// A rewriter is the state of one run of a plan. After a fault its reads return
// zeros, so that callers need check only before they loop or descend.
type rewriter struct {
	src, dst []byte
	pos      int
	values   int
	spans    [][2]int // a stack: where in dst each field of the open records lies
	err      error
	field    string // the innermost one at the fault
}

var rewriters = sync.Pool{New: func() any { return new(rewriter) }}

// rewrite returns the first value of src in the reader's encoding, in memory of
// its own, and what follows it in src.
func (p *plan) rewrite(src []byte) (out, rest []byte, err error) {
	r := rewriters.Get().(*rewriter)
	r.src = src
	r.value(p, 0)
	switch {
	case r.err == nil:
		out, rest = bytes.Clone(r.dst), src[r.pos:]
	case r.field == "":
		err = fmt.Errorf("avro: %w", r.err)
	default:
		err = fmt.Errorf("avro: field %s: %w", r.field, r.err)
	}
	*r = rewriter{dst: r.dst[:0], spans: r.spans[:0]}
	rewriters.Put(r)
	return out, rest, err
}

func appendIndex(dst []byte, i int) []byte { return binary.AppendVarint(dst, int64(i)) }

func (r *rewriter) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.pos = len(r.src)
}

func (r *rewriter) long() int64 {
	n, size := binary.Varint(r.src[r.pos:])
	if size <= 0 {
		r.fail(errVarint)
		return 0
	}
	r.pos += size
	return n
}

// index reads a number below n.
func (r *rewriter) index(n int) (_ int, ok bool) {
	i := r.long()
	if uint64(i) >= uint64(n) {
		r.fail(errIndex)
	}
	return int(i), r.err == nil
}

func (r *rewriter) copy(n int64, short error) {
	if uint64(n) > uint64(len(r.src)-r.pos) {
		r.fail(short)
		return
	}
	r.dst = append(r.dst, r.src[r.pos:r.pos+int(n)]...)
	r.pos += int(n)
}

func (r *rewriter) bytes() {
	n := r.long()
	r.dst = binary.AppendVarint(r.dst, n)
	r.copy(n, errLength)
}

func (r *rewriter) value(p *plan, depth int) {
	if r.values++; r.values > freeValues+valuesPerByte*r.pos {
		r.fail(errEmpty)
	}
	if depth > maxDepth {
		r.fail(errDeep)
	}
	if r.err != nil {
		return
	}
	switch p.from {
	case wireBool:
		if r.copy(1, errShort); r.err == nil && r.dst[len(r.dst)-1] > 1 {
			r.fail(errBool)
		}
	case wireInt, wireLong:
		r.integer(p)
	case wireFloat:
		if r.copy(4, errShort); p.to == wireDouble && r.err == nil {
			at := len(r.dst) - 4
			f := math.Float32frombits(binary.LittleEndian.Uint32(r.dst[at:]))
			r.dst = binary.LittleEndian.AppendUint64(r.dst[:at], math.Float64bits(float64(f)))
		}
	case wireDouble:
		r.copy(8, errShort)
	case wireBytes:
		r.bytes()
	case wireFixed:
		r.copy(int64(p.size), errShort)
	case wireEnum:
		if i, ok := r.index(len(p.symbols)); ok {
			r.dst = append(r.dst, p.symbols[i]...)
		}
	case wireArray, wireMap:
		r.blocks(p, depth+1)
	case wireRecord:
		r.record(p, depth+1)
	case wireUnion:
		if i, ok := r.index(len(p.branches)); ok {
			r.value(p.branches[i], depth)
		}
	case wireBranch:
		r.dst = appendIndex(r.dst, p.index)
		r.value(p.elem, depth)
	}
}

func (r *rewriter) integer(p *plan) {
	n := r.long()
	if p.from == wireInt && n != int64(int32(n)) {
		r.fail(errRange)
	}
	if p.times != 0 {
		scaled := n * p.times
		if scaled/p.times != n {
			r.fail(errTimeSpan)
		}
		if n = scaled / p.over; scaled%p.over < 0 {
			n-- // Toward the past, as before 1970 too a time is truncated.
		}
	}
	switch p.to {
	case wireFloat:
		r.dst = binary.LittleEndian.AppendUint32(r.dst, math.Float32bits(float32(n)))
	case wireDouble:
		r.dst = binary.LittleEndian.AppendUint64(r.dst, math.Float64bits(float64(n)))
	default:
		r.dst = binary.AppendVarint(r.dst, n)
	}
}

func (r *rewriter) blocks(p *plan, depth int) {
	for r.err == nil {
		count := r.long()
		if count < 0 { // The block's size in bytes follows, which rewriting would falsify.
			r.long()
			if count = -count; count < 0 {
				r.fail(errRange)
			}
		}
		r.dst = binary.AppendVarint(r.dst, count)
		if count == 0 {
			return
		}
		for ; count > 0 && r.err == nil; count-- {
			if p.from == wireMap {
				r.bytes()
			}
			r.value(p.elem, depth)
		}
	}
}

func (r *rewriter) record(p *plan, depth int) {
	start, base := len(r.dst), len(r.spans)
	r.spans = append(r.spans, make([][2]int, len(p.defaults))...)
	for _, f := range p.fields {
		from := len(r.dst)
		if r.value(f.plan, depth); r.err != nil {
			if r.field == "" {
				r.field = f.name
			}
			return
		}
		if f.target < 0 {
			r.dst = r.dst[:from]
		} else {
			r.spans[base+f.target] = [2]int{from, len(r.dst)}
		}
	}
	if !p.inPlace {
		end := len(r.dst)
		for i, span := range r.spans[base:] { // A field has a span or a default, never both.
			r.dst = append(append(r.dst, r.dst[span[0]:span[1]]...), p.defaults[i]...)
		}
		r.dst = append(r.dst[:start], r.dst[end:]...)
	}
	r.spans = r.spans[:base]
}
