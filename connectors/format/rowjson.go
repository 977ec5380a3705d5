package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	gojson "github.com/goccy/go-json"
)

// maxDepth is encoding/json's limit on nesting, which goccy/go-json shares.
const maxDepth = 10000

// MarshalJSON writes the row as an object with its columns in order. A whole float64 keeps a ".0", so that it is read
// back as one.
func (r Row) MarshalJSON() ([]byte, error) { return appendJSONValue(nil, r, 0) }

// UnmarshalJSON reads an object, keeping the order of its keys and every digit of its numbers.
func (r *Row) UnmarshalJSON(data []byte) error { return new(rowParser).parse(data, r) }

// rowParser walks JSON that the library has found valid. Decoding into a map would lose the order of the keys.
type rowParser struct {
	names []string // of the last row
	s     string   // what is left
}

func (p *rowParser) parse(data []byte, r *Row) error {
	if !gojson.Valid(data) {
		var raw json.RawMessage
		return cmp.Or(json.Unmarshal(data, &raw), errors.New("invalid JSON"))
	}
	if p.s = string(data); p.skip() != '{' {
		return errors.New("a row must be a JSON object")
	}
	p.s = p.s[1:]
	names, shared := p.names[:0:0], true
	values := make([]any, 0, len(p.names))
	for p.skip() != '}' {
		name, n := p.text(), len(values)
		if shared = shared && n < len(p.names) && p.names[n] == name; shared {
			names = p.names[: n+1 : n+1]
		} else {
			names = append(names, strings.Clone(name))
		}
		values = append(values, p.value())
	}
	if !shared {
		if name, ok := repeated(names); ok {
			return fmt.Errorf("the key %q is there twice", name)
		}
		names = slices.Clip(names)
		p.names = names
	}
	*r = Row{names, values}
	return nil
}

func repeated(names []string) (string, bool) {
	sorted := slices.Sorted(slices.Values(names))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return sorted[i], true
		}
	}
	return "", false
}

// skip passes spaces and separators, and gives the first byte of the next token.
func (p *rowParser) skip() byte {
	for p.s[0] <= ' ' || p.s[0] == ',' || p.s[0] == ':' {
		p.s = p.s[1:]
	}
	return p.s[0]
}

func (p *rowParser) text() string {
	end, escaped := 1, false
	for ; p.s[end] != '"'; end++ {
		if p.s[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	token := p.s[:end+1]
	if p.s = p.s[end+1:]; !escaped {
		return token[1:end]
	}
	var s string
	_ = gojson.Unmarshal([]byte(token), &s) // valid, as part of a valid document
	return s
}

func (p *rowParser) value() any {
	switch p.skip() {
	case '"':
		return p.text()
	case '[':
		list := []any{}
		for p.s = p.s[1:]; p.skip() != ']'; {
			list = append(list, p.value())
		}
		p.s = p.s[1:]
		return list
	case '{':
		object := map[string]any{}
		for p.s = p.s[1:]; p.skip() != '}'; {
			key := p.text()
			object[key] = p.value()
		}
		p.s = p.s[1:]
		return object
	}
	end := strings.IndexAny(p.s, ",]} \t\r\n")
	token := p.s[:end]
	switch p.s = p.s[end:]; token {
	case "null":
		return nil
	case "true", "false":
		return token == "true"
	}
	return exactNumber(token)
}

// exactNumber gives an int64 or a float64 if it keeps all the digits of s.
func exactNumber(s string) any {
	if !strings.ContainsAny(s, ".eE") {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return n
		}
		return json.Number(s)
	}
	f, err := strconv.ParseFloat(s, 64)
	short := len(s) <= 16 && f != 0 && !strings.ContainsAny(s, "eE") // 15 digits always survive
	if err == nil && (short || significant(s) == significant(strconv.FormatFloat(f, 'e', -1, 64))) {
		return f
	}
	return json.Number(s)
}

func significant(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}

func appendJSONValue(dst []byte, v any, depth int) (_ []byte, err error) {
	if depth > maxDepth {
		return dst, fmt.Errorf("the value is nested more than %d deep", maxDepth)
	}
	switch v := v.(type) {
	case nil:
		return append(dst, "null"...), nil
	case bool:
		return strconv.AppendBool(dst, v), nil
	case int64:
		return strconv.AppendInt(dst, v, 10), nil
	case float64:
		start := len(dst)
		if dst, err = appendFloat(dst, v, 64); err == nil && !bytes.ContainsAny(dst[start:], ".e") {
			dst = append(dst, ".0"...)
		}
		return dst, err
	case string:
		return appendJSONString(dst, v)
	case []any:
		dst = append(dst, '[')
		for i := 0; i < len(v) && err == nil; i++ {
			dst, err = appendJSONValue(comma(dst, i), v[i], depth+1)
		}
		return append(dst, ']'), err
	case map[string]any:
		row := Row{Names: slices.Sorted(maps.Keys(v))}
		for _, name := range row.Names {
			row.Values = append(row.Values, v[name])
		}
		return appendJSONRow(dst, row, depth)
	case Row:
		return appendJSONRow(dst, v, depth)
	}
	text, err := gojson.MarshalWithOption(v, gojson.DisableHTMLEscape())
	return append(dst, text...), err
}

func appendJSONRow(dst []byte, r Row, depth int) ([]byte, error) {
	err := r.check()
	dst = append(dst, '{')
	for i := 0; i < len(r.Names) && err == nil; i++ {
		if dst, err = appendJSONString(comma(dst, i), r.Names[i]); err == nil {
			dst, err = appendJSONValue(append(dst, ':'), r.Values[i], depth+1)
		}
	}
	return append(dst, '}'), err
}

func appendJSONString(dst []byte, s string) ([]byte, error) {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			text, err := gojson.MarshalWithOption(s, gojson.DisableHTMLEscape())
			return append(dst, text...), err
		}
	}
	return append(append(append(dst, '"'), s...), '"'), nil
}

func comma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}
