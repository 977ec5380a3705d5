package format

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"

	gojson "github.com/goccy/go-json"
)

// JSON is one JSON value in a message, and JSON Lines in a stream. Go types map to JSON as in encoding/json, but
// bytes that are not UTF-8, and null in place of a whole struct, are bad data.
// A field that is null or missing is zero, so make it a pointer where 0 would be a wrong reading.
func JSON[T any](opts ...Option) Format[T] {
	s, err := configure("JSON", opts)
	if err == nil && len(opts) > 0 && !isRow[T]() {
		err = errors.New("JSON has settings only for format.Row; a Go type follows the rules of encoding/json")
	}
	return jsonFormat[T]{s, err}
}

type jsonFormat[T any] struct {
	settings
	err error
}

func (jsonFormat[T]) Traits() Traits {
	return Traits{Extension: ".jsonl", Split: true, Follow: true}
}

func (f jsonFormat[T]) layout() (*Layout, error) {
	if f.err != nil {
		return nil, f.err
	}
	return layoutFor[T](f.settings)
}

// decoder gives a function that keeps nothing of its input.
func (f jsonFormat[T]) decoder() (func([]byte, *T) error, error) {
	layout, err := f.layout()
	if err != nil {
		return nil, err
	}
	var parser rowParser
	isStruct := reflect.TypeFor[T]().Kind() == reflect.Struct
	return func(data []byte, v *T) error {
		// The mark is also found in the middle of files that were joined.
		if data = bytes.TrimSpace(bytes.TrimPrefix(data, bom)); len(data) == 0 {
			return errBlank
		}
		if err := checkText(data); err != nil {
			return err
		}
		if row, ok := any(v).(*Row); ok {
			err := parser.parse(data, row)
			if err == nil && layout != nil {
				*row, err = layout.Fit(*row)
			}
			return err
		}
		if isStruct && string(data) == "null" {
			return errors.New("the value is null, not an object")
		}
		*v = *new(T)
		return gojson.Unmarshal(data, v)
	}, nil
}

func (f jsonFormat[T]) encoder() (func([]byte, *T) ([]byte, error), error) {
	layout, err := f.layout()
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	enc := gojson.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	return func(dst []byte, v *T) (_ []byte, err error) {
		if row, ok := any(v).(*Row); ok {
			fitted := *row
			if layout != nil {
				if fitted, err = layout.Fit(fitted); err != nil {
					return dst, err
				}
			}
			out, err := appendJSONRow(dst, fitted, 0)
			if err != nil {
				return dst, err
			}
			return out, nil
		}
		buf.Reset()
		if err := enc.Encode(v); err != nil {
			return dst, err
		}
		return append(dst, bytes.TrimSuffix(buf.Bytes(), []byte("\n"))...), nil
	}, nil
}

func (f jsonFormat[T]) Decoder() (func(context.Context, []byte, *T) error, error) {
	decode, err := f.decoder()
	if err != nil {
		return nil, err
	}
	return func(_ context.Context, data []byte, v *T) error { return decode(data, v) }, nil
}

func (f jsonFormat[T]) Encoder() (func(context.Context, []byte, *T) ([]byte, error), error) {
	encode, err := f.encoder()
	if err != nil {
		return nil, err
	}
	return func(_ context.Context, dst []byte, v *T) ([]byte, error) { return encode(dst, v) }, nil
}

func (f jsonFormat[T]) NewReader(src io.Reader, o ReadOptions) (Reader[T], error) {
	decode, err := f.decoder()
	if err != nil {
		return nil, err
	}
	return &lineReader[T]{lines: newLines(src, o), decode: decode, inspect: refuseDocument}, nil
}

// refuseDocument stops at a file that is one JSON document, some of whose lines might pass for rows.
func refuseDocument(first []byte) error {
	first = bytes.TrimSpace(first)
	if string(first) == "[" || string(first) == "{" || bytes.HasPrefix(first, []byte("[{")) {
		return errors.New("the file is a JSON array or indented JSON, not JSON Lines with one value on each line; " +
			"convert it with jq -c '.[]' or jq -c")
	}
	return nil
}

func (f jsonFormat[T]) NewWriter(dst io.Writer) (Writer[T], error) {
	encode, err := f.encoder()
	if err != nil {
		return nil, err
	}
	return newLineWriter(dst, encode), nil
}
