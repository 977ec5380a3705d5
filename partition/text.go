package partition

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
)

// JSON returns a key of the given [Key.Type] for people to read, with a struct as an array. It returns nil for one
// that JSON cannot show. Bytes that are themselves an encoded key, as YAML topologies have, are shown as that key.
func JSON(keyType string, key []byte) json.RawMessage {
	d := decoder{src: key}
	if name, ok := strings.CutPrefix(keyType, "ordered "); ok {
		d.order, keyType = ordered, name
	}
	name, optional := strings.CutSuffix(keyType, "?")
	bare := d.order == canonical || !optional && name != "any"
	text := name == "string" || name == "any" || strings.HasPrefix(name, "fixed")
	var v any
	switch {
	case name == "()" && len(key) == 0:
		v = []any{}
	case bare && text && utf8.Valid(key) && (len(key) != 8 || key[0] != 0):
		v, d.src = string(key), nil
	case bare && name == "ulong" && len(key) == 8:
		v = d.word()
	case bare && len(key) == 8 && (name == "long" || d.order == canonical && (name == "double" || text && !tagged(key))):
		v = d.int(whole)
	default:
		v = d.dynamic()
	}
	if d.err != nil || len(d.src) > 0 {
		return nil
	}
	shown, _ := json.Marshal(v) // nil for a NaN or an infinity
	return shown
}

func tagged(key []byte) bool {
	d := decoder{src: key}
	d.dynamic()
	return d.err == nil && len(d.src) == 0
}

// dynamic reads a value by its tag.
func (d *decoder) dynamic() any {
	typed := func(k kind, pointer any) any {
		d.value(&form{kind: k}, reflect.ValueOf(pointer).Elem(), part)
		return pointer
	}
	switch {
	case len(d.src) == 0:
	case d.skip(tagNil):
		return nil
	case d.skip(tagList):
		items := []any{}
		for d.err == nil && !d.skip(tagEnd) {
			items = append(items, d.dynamic())
		}
		return items
	case d.skip(tagObject):
		object := map[string]any{}
		for d.err == nil && !d.skip(tagEnd) {
			name := string(d.bytes(part))
			object[name] = d.dynamic()
		}
		return object
	case d.src[0] == tagString:
		if b := d.bytes(part); utf8.Valid(b) {
			return string(b)
		}
	case d.src[0] == tagBool:
		return typed(kindBool, new(bool))
	case d.src[0] == tagInt:
		return d.int(part)
	case d.src[0] == tagUint:
		return typed(kindUint64, new(uint64))
	case d.src[0] == tagFloat:
		return typed(kindFloat, new(float64))
	case d.src[0] == tagTime:
		return typed(kindTime, new(time.Time))
	}
	d.fail(errMalformed)
	return nil
}

// Parse returns the canonical keys of the given [Key.Type] that a text may stand for, the likeliest first. The text is
// what [JSON] shows, but a string or a time that is the whole key needs no quotes.
func Parse(keyType, text string) (keys [][]byte, err error) {
	reader := json.NewDecoder(strings.NewReader(text))
	reader.UseNumber()
	var v any
	isJSON := json.Valid([]byte(text)) && reader.Decode(&v) == nil
	add := func(v any) {
		if key := canonical.appendAny(nil, v, wholeOrOther); len(keys) == 0 || !bytes.Equal(key, keys[0]) {
			keys = append(keys, key)
		}
	}
	switch name := strings.TrimSuffix(keyType, "?"); {
	case name == "()":
		return [][]byte{{}}, nil
	case name == "string" || name == "any" || strings.HasPrefix(name, "fixed"):
		if add(text); isJSON {
			add(v)
		}
		return keys, nil
	case !isJSON:
		v = text
	}
	if v, err = conform(keyType, v); err != nil {
		return nil, fmt.Errorf("%.80q is not a key of type %s: %w", text, keyType, err)
	}
	add(v)
	return keys, nil
}

// conform checks a JSON value against a type's name, and turns its times from text.
func conform(name string, v any) (_ any, err error) {
	name, optional := strings.CutSuffix(name, "?")
	switch v := v.(type) {
	case nil:
		if optional {
			return nil, nil
		}
	case bool:
		if name == "boolean" {
			return v, nil
		}
	case string:
		if name == "time" {
			return time.Parse(time.RFC3339Nano, v)
		} else if name == "string" || strings.HasPrefix(name, "fixed") {
			return v, nil
		}
	case json.Number:
		if x, _ := v.Float64(); name == "double" || (name == "long" || name == "ulong") && x == math.Trunc(x) {
			return v, nil
		}
	case map[string]any:
		if name == "object" {
			return v, nil
		}
	case []any:
		if names := partsOf(name, len(v)); len(names) == len(v) && names != nil {
			for i := 0; i < len(v) && err == nil; i++ {
				v[i], err = conform(names[i], v[i])
			}
			return v, err
		}
	}
	switch {
	case name == "any":
		return v, nil
	case strings.HasPrefix(name, "("):
		return nil, errors.New("write a JSON array with a value for each field")
	}
	return nil, fmt.Errorf("%v is not a %s", v, name)
}

// partsOf returns the types of a struct's fields or of a list's n items, and nil for any other type.
func partsOf(name string, n int) []string {
	if len(name) < 2 || name[0] != '(' && name[0] != '[' {
		return nil
	}
	inner, parts := name[1:len(name)-1], []string{}
	if name[0] == '[' {
		for range n {
			parts = append(parts, inner)
		}
		return parts
	}
	depth, start := 0, 0
	for i, r := range inner + "," {
		switch {
		case r == '(' || r == '[':
			depth++
		case r == ')' || r == ']':
			depth--
		case r == ',' && depth == 0 && inner != "":
			parts, start = append(parts, inner[start:i]), i+1
		}
	}
	return parts
}
