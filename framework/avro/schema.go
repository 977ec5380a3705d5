package avro

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	twmb "github.com/twmb/avro"
)

// scalars gives the Avro type and the operation of each plain kind of Go value.
var scalars = map[reflect.Kind]struct {
	name string
	code opcode
}{
	reflect.Bool:    {"boolean", opBool},
	reflect.Int8:    {"int", opNarrow},
	reflect.Int16:   {"int", opNarrow},
	reflect.Int32:   {"int", opNarrow},
	reflect.Int64:   {"long", opLong},
	reflect.Int:     {"long", opLong},
	reflect.Uint8:   {"int", opNarrow},
	reflect.Uint16:  {"int", opNarrow},
	reflect.Uint32:  {"long", opNarrow},
	reflect.Uint64:  {"long", opLong},
	reflect.Uint:    {"long", opLong},
	reflect.Float32: {"float", opFloat},
	reflect.Float64: {"double", opDouble},
}

type jsonType struct {
	Type    string      `json:"type"`
	Logical string      `json:"logicalType,omitzero"`
	Name    string      `json:"name,omitzero"`
	Size    int         `json:"size,omitzero"`
	Items   any         `json:"items,omitzero"`
	Values  any         `json:"values,omitzero"`
	Fields  []jsonField `json:"fields,omitzero"`
}

type jsonField struct {
	Name    string `json:"name"`
	Type    any    `json:"type"`
	Default *any   `json:"default,omitzero"`
}

// A schemaWriter turns shapes into JSON.
type schemaWriter struct {
	names map[reflect.Type]string
	taken map[string]bool
	open  map[*shape]bool // records whose definition has not ended yet
	// convert, if set, may return a private logical type for a scalar or string.
	convert func(t reflect.Type) string
}

func schemaOf(s *shape, convert func(reflect.Type) string) string {
	w := schemaWriter{names: map[reflect.Type]string{}, taken: map[string]bool{}, open: map[*shape]bool{}, convert: convert}
	for name := range strings.FieldsSeq("null boolean int long float double bytes string record enum array map fixed union error") {
		w.taken[name] = true
	}
	text, _ := json.Marshal(w.schema(s)) // Strings, integers and their containers cannot fail.
	return string(text)
}

func (w *schemaWriter) schema(s *shape) any {
	if name, ok := w.names[s.typ]; ok {
		return name
	}
	switch s.kind {
	case kindBytes:
		return "bytes"
	case kindTime:
		return jsonType{Type: "long", Logical: s.logical}
	case kindFixed:
		return jsonType{Type: "fixed", Name: w.name(s.typ, "Bytes"), Size: s.typ.Len()}
	case kindArray, kindSlice:
		return jsonType{Type: "array", Items: w.schema(s.elem)}
	case kindMap:
		return jsonType{Type: "map", Values: w.schema(s.elem)}
	case kindPointer:
		return []any{"null", w.schema(s.elem)}
	case kindRecord:
		return w.record(s)
	}
	t := jsonType{Type: "string", Logical: s.logical}
	if s.kind == kindScalar {
		t.Type = scalars[s.typ.Kind()].name
	}
	if t.Logical == "" && w.convert != nil {
		t.Logical = w.convert(s.typ)
	}
	if t.Logical == "" {
		return t.Type
	}
	return t
}

func (w *schemaWriter) record(s *shape) jsonType {
	t := jsonType{Type: "record", Name: w.name(s.typ, "Record"), Fields: []jsonField{}}
	w.open[s] = true
	defer delete(w.open, s)
	for _, f := range s.fields {
		jf := jsonField{Name: f.name, Type: w.schema(f.shape)}
		if zero, ok := w.zero(f.shape); ok {
			jf.Default = &zero
		}
		t.Fields = append(t.Fields, jf)
	}
	return t
}

// zero returns Go's zero value as an Avro default. There is none for a record
// inside its own definition, which parsers cannot check a default against.
func (w *schemaWriter) zero(s *shape) (_ any, ok bool) {
	switch s.kind {
	case kindString, kindBytes:
		return "", true
	case kindFixed:
		return strings.Repeat("\x00", s.typ.Len()), true
	case kindTime:
		n, _ := timeToLong(time.Time{}, s.logical == timestampMillis)
		return n, true
	case kindPointer:
		return nil, true
	case kindSlice:
		return []any{}, true
	case kindMap:
		return map[string]any{}, true
	case kindArray:
		item, ok := w.zero(s.elem)
		return slices.Repeat([]any{item}, s.typ.Len()), ok
	case kindRecord:
		fields := map[string]any{}
		for _, f := range s.fields {
			if fields[f.name], ok = w.zero(f.shape); !ok {
				return nil, false
			}
		}
		return fields, !w.open[s]
	}
	if s.typ.Kind() == reflect.Bool {
		return false, true
	}
	return 0, true
}

var (
	// qualifier matches the package before a type argument, and the number that
	// the compiler puts after a local type. Neither is stable.
	qualifier = regexp.MustCompile(`[^\[\],* ]*\.|·\d+`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

// name gives t a valid Avro name that no other type in the schema has.
func (w *schemaWriter) name(t reflect.Type, unnamed string) string {
	base := strings.Trim(notInName.ReplaceAllString(qualifier.ReplaceAllString(t.Name(), ""), "_"), "_")
	if !validName.MatchString(base) {
		base = unnamed + base
	}
	name := base
	for i := 2; w.taken[name]; i++ {
		name = base + "_" + strconv.Itoa(i)
	}
	w.names[t], w.taken[name] = name, true
	return name
}

// librarySchema compiles s for twmb/avro. The library refuses the upper half of
// uint64 and calls the text methods of a named string, so those types get a
// private logical type that converts them to what the fast path would write.
func librarySchema(s *shape) (*twmb.Schema, error) {
	var opts []twmb.SchemaOpt
	text := schemaOf(s, func(t reflect.Type) string {
		var plain reflect.Type
		switch k := t.Kind(); {
		case k == reflect.Uint64, k == reflect.Uint:
			plain = reflect.TypeFor[int64]()
		case k == reflect.String && reflect.PointerTo(t).NumMethod() > 0:
			plain = reflect.TypeFor[string]()
		default:
			return ""
		}
		logical := fmt.Sprint("go", len(opts))
		opts = append(opts, twmb.CustomType{LogicalType: logical, GoType: t, Encode: convertTo(plain), Decode: convertTo(t)})
		return logical
	})
	return twmb.Parse(text, opts...)
}

func convertTo(t reflect.Type) func(any, *twmb.SchemaNode) (any, error) {
	return func(v any, _ *twmb.SchemaNode) (any, error) {
		return reflect.ValueOf(v).Convert(t).Interface(), nil
	}
}
