package source

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Pairs is a mapping in the order in which it is written.
type Pairs[V any] []Pair[V]

// A Pair is one entry of Pairs.
type Pair[V any] struct {
	Key   string
	Value V
}

func (Pairs[V]) pairs() {}

// Keys lists the keys.
func (p Pairs[V]) Keys() []string {
	keys := make([]string, len(p))
	for i := range p {
		keys[i] = p[i].Key
	}
	return keys
}

// Short is embedded in a struct that may be written as just the value of its first setting.
type Short struct{}

func (Short) short() {}

var (
	pairsType    = reflect.TypeFor[interface{ pairs() }]()
	shortType    = reflect.TypeFor[interface{ short() }]()
	nodeType     = reflect.TypeFor[*Node]()
	durationType = reflect.TypeFor[time.Duration]()
)

// A Setting is an exported field of a struct, under its name with a small first letter. Its tags are
// flux:"name,required", enum:"its possible values" and doc:"A sentence for editors."
type Setting struct {
	reflect.StructField
	Key      string
	Required bool
}

// Settings lists those of a struct type.
func Settings(t reflect.Type) (settings []Setting) {
	for _, f := range reflect.VisibleFields(t) {
		if f.IsExported() && !f.Anonymous {
			key, option, _ := strings.Cut(f.Tag.Get("flux"), ",")
			settings = append(settings, Setting{f, cmp.Or(key, lower(f.Name)), option == "required"})
		}
	}
	return settings
}

// lower turns a Go or Java name into a key: Path into path, and URL into url.
func lower(name string) string {
	if name == strings.ToUpper(name) {
		return strings.ToLower(name)
	}
	return strings.ToLower(name[:1]) + name[1:]
}

// A Decoder fills Go values from nodes.
type Decoder struct {
	// Ref returns the value of the component that {ref: id} names. It reports its own mistakes, and then returns nil.
	Ref func(id *Node) any

	mistakes *Mistakes
	origins  map[any]*Node
}

// NewDecoder returns one that reports to m.
func NewDecoder(m *Mistakes) *Decoder { return &Decoder{mistakes: m, origins: map[any]*Node{}} }

// Origin returns the node that was decoded into what a pointer points to, or nil.
func (d *Decoder) Origin(pointer any) *Node { return d.origins[pointer] }

// Decode fills what into points to as far as it can, and reports whether all was well.
func (d *Decoder) Decode(n *Node, into any) bool {
	return d.decode(n, reflect.ValueOf(into).Elem(), "")
}

func (d *Decoder) failf(n *Node, format string, args ...any) bool {
	d.mistakes.Addf(n.Place, format, args...)
	return false
}

func (d *Decoder) decode(n *Node, v reflect.Value, enum string) bool {
	d.origins[v.Addr().Interface()] = n
	t := v.Type()
	switch {
	case n.Kind == Broken:
		return false
	case n.Kind == Null:
		return true
	case t == nodeType:
		v.Set(reflect.ValueOf(n))
		return true
	case d.Ref != nil && len(n.Keys) == 1 && n.Keys[0].Text == "ref":
		return d.reference(n.Items[0], v)
	case d.Ref != nil && len(n.Keys) == 1 && n.Keys[0].Text == "reflist" && n.Items[0].Kind == List:
		list := &Node{Place: n.Place, Kind: List}
		for _, id := range n.Items[0].Items {
			list.Items = append(list.Items, &Node{Place: id.Place, Kind: Mapping, Keys: []*Node{id.Word("ref")}, Items: []*Node{id}})
		}
		return d.decode(list, v, enum)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		return d.decode(n, v.Elem(), enum)
	case t.Kind() == reflect.Interface && t.NumMethod() == 0:
		return d.untyped(n, v)
	case t.Kind() == reflect.Struct:
		return d.object(n, v)
	case t.Implements(pairsType) || t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		return d.expect(n, Mapping) && d.entries(n, v, enum)
	case t.Kind() == reflect.Slice:
		return d.expect(n, List) && d.list(n, v, enum)
	}
	return d.expect(n, Scalar) && d.scalar(n, v, enum)
}

func (d *Decoder) expect(n *Node, kind Kind) bool {
	if kind == Scalar && len(n.Keys) == 1 && strings.HasPrefix(n.Keys[0].Text, "secret") {
		return d.failf(n, "put {secret:NAME} in quotes")
	}
	return n.Kind == kind || d.failf(n, "this must be %s, and is %s", kind, n.Kind)
}

func (d *Decoder) reference(id *Node, v reflect.Value) bool {
	value := d.Ref(id)
	if value == nil {
		return false
	}
	if v.Kind() == reflect.Pointer && reflect.TypeOf(value) == v.Type().Elem() {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if !reflect.TypeOf(value).AssignableTo(v.Type()) {
		return d.failf(id, "component %q is a %T, and a %s is needed here", id.Text, value, v.Type())
	}
	v.Set(reflect.ValueOf(value))
	return true
}

func (d *Decoder) object(n *Node, v reflect.Value) bool {
	settings := Settings(v.Type())
	if n.Kind == Scalar && v.Type().Implements(shortType) {
		n = &Node{Place: n.Place, Kind: Mapping, Keys: []*Node{n.Word(settings[0].Key)}, Items: []*Node{n}}
	}
	if !d.expect(n, Mapping) {
		return false
	}
	keys, ok, hints := make([]string, len(settings)), true, ""
	for i, s := range settings {
		keys[i] = s.Key
	}
	for i, key := range n.Keys {
		if at := slices.Index(keys, key.Text); at >= 0 {
			ok = d.decode(n.Items[i], v.FieldByIndex(settings[at].Index), settings[at].Tag.Get("enum")) && ok
		} else {
			hint := d.mistakes.Nearest(key.Text, keys)
			ok, hints = d.failf(key, "there is no key %q here%s", key.Text, hint), hints+hint
		}
	}
	for _, s := range settings {
		given := n.Get(s.Key)
		missing := given == nil || given.Kind == Null || given.Kind == Scalar && given.Text == ""
		if s.Required && missing && !strings.Contains(hints, strconv.Quote(s.Key)) {
			ok = d.failf(n, "%s is missing", s.Key)
		}
	}
	return ok
}

func (d *Decoder) entries(n *Node, v reflect.Value, enum string) bool {
	ok := true
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
		for i, key := range n.Keys {
			value := reflect.New(v.Type().Elem()).Elem()
			ok = d.decode(n.Items[i], value, enum) && ok
			v.SetMapIndex(reflect.ValueOf(key.Text).Convert(v.Type().Key()), value)
		}
		return ok
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Keys), len(n.Keys)))
	for i, key := range n.Keys {
		d.decode(key, v.Index(i).Field(0), "")
		ok = d.decode(n.Items[i], v.Index(i).Field(1), enum) && ok
	}
	return ok
}

func (d *Decoder) list(n *Node, v reflect.Value, enum string) bool {
	v.Set(reflect.MakeSlice(v.Type(), len(n.Items), len(n.Items)))
	ok := true
	for i, item := range n.Items {
		if kind := v.Type().Elem().Kind(); item.Kind == Null && (kind == reflect.Struct || kind == reflect.String) {
			d.failf(item, "this entry is empty")
			ok = false
		}
		ok = d.decode(item, v.Index(i), enum) && ok
	}
	return ok
}

// Flux's parser follows YAML 1.1, which has all these.
var truth = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (d *Decoder) scalar(n *Node, v reflect.Value, enum string) bool {
	switch {
	case v.Kind() == reflect.String:
		if options := strings.Fields(enum); enum != "" && !slices.Contains(options, n.Text) {
			return d.failf(n, "%q is not one of the choices%s", n.Text, d.mistakes.Nearest(n.Text, options))
		}
		v.SetString(n.Text)
	case v.Type() == durationType:
		length, err := time.ParseDuration(n.Text)
		if err != nil {
			return d.failf(n, "%q is not a length of time like 500ms, 30s, 5m or 24h", n.Text)
		}
		v.SetInt(int64(length))
	case v.Kind() == reflect.Bool:
		b, known := truth[strings.ToLower(n.Text)]
		if v.SetBool(b); !known {
			return d.failf(n, "%q is not true or false", n.Text)
		}
	case v.CanInt():
		i, err := strconv.ParseInt(n.Text, 10, v.Type().Bits())
		if err != nil {
			return d.failf(n, "%q is not a whole number of up to %d bits", n.Text, v.Type().Bits())
		}
		v.SetInt(i)
	case v.CanFloat():
		f, err := strconv.ParseFloat(n.Text, 64)
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return d.failf(n, "%q is not a number", n.Text)
		}
		v.SetFloat(f)
	default:
		return d.failf(n, "a %s is needed here: write {ref: ID} with the id of such a component", v.Type())
	}
	return true
}

var (
	integer  = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	fraction = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,2})?$`)
)

// untyped gives the values of JSON. A number is spelled as in JSON too, so 007 and 12:30 stay text.
func (d *Decoder) untyped(n *Node, v reflect.Value) bool {
	var value any = n.Text
	ok := true
	switch b, isBool := truth[strings.ToLower(n.Text)]; {
	case n.Kind == List:
		var list []any
		ok = d.Decode(n, &list)
		value = list
	case n.Kind == Mapping:
		var object map[string]any
		ok = d.Decode(n, &object)
		value = object
	case !n.Plain:
	case isBool:
		value = b
	case fraction.MatchString(n.Text):
		var err error
		if integer.MatchString(n.Text) {
			value, err = strconv.ParseInt(n.Text, 10, 64)
		} else {
			value, err = strconv.ParseFloat(n.Text, 64)
		}
		if err != nil {
			value = json.Number(n.Text)
		}
	}
	v.Set(reflect.ValueOf(value))
	return ok
}
