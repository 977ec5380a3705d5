package format

import (
	"bytes"
	"context"
	"errors"
	"io"
	"unicode/utf8"
	"unsafe"
)

// Bytes passes messages through untouched. In a stream each line is a row, in whatever encoding it has.
func Bytes() Format[[]byte] { return rawFormat{} }

// Text is UTF-8 text: a whole message, or each line of a stream, empty ones too. Other bytes are bad data, and so is
// a line break in a row that is written to a stream.
func Text() Format[string] { return textFormat{} }

var textTraits = Traits{Extension: ".txt", Split: true, Follow: true}

type rawFormat struct{}

func (rawFormat) Traits() Traits { return textTraits }

func (rawFormat) Decoder() (func(context.Context, []byte, *[]byte) error, error) {
	return func(_ context.Context, data []byte, v *[]byte) error { *v = data; return nil }, nil
}

func (rawFormat) Encoder() (func(context.Context, []byte, *[]byte) ([]byte, error), error) {
	return func(_ context.Context, dst []byte, v *[]byte) ([]byte, error) { return append(dst, *v...), nil }, nil
}

func (rawFormat) NewReader(src io.Reader, o ReadOptions) (Reader[[]byte], error) {
	return &lineReader[[]byte]{lines: newLines(src, o), decode: func(line []byte, v *[]byte) error {
		*v = bytes.Clone(line)
		return nil
	}}, nil
}

func (rawFormat) NewWriter(dst io.Writer) (Writer[[]byte], error) {
	return newLineWriter(dst, appendLine[[]byte]), nil
}

type textFormat struct{}

func (textFormat) Traits() Traits { return textTraits }

func (textFormat) Decoder() (func(context.Context, []byte, *string) error, error) {
	return func(_ context.Context, data []byte, v *string) error {
		*v = alias(data)
		return checkText(data)
	}, nil
}

func (textFormat) Encoder() (func(context.Context, []byte, *string) ([]byte, error), error) {
	return func(_ context.Context, dst []byte, v *string) ([]byte, error) {
		if !utf8.ValidString(*v) {
			return dst, errNotUTF8
		}
		return append(dst, *v...), nil
	}, nil
}

func (textFormat) NewReader(src io.Reader, o ReadOptions) (Reader[string], error) {
	return &lineReader[string]{lines: newLines(src, o), decode: func(line []byte, v *string) error {
		*v = string(line)
		return checkText(line)
	}}, nil
}

func (textFormat) NewWriter(dst io.Writer) (Writer[string], error) {
	return newLineWriter(dst, func(dst []byte, v *string) ([]byte, error) {
		if !utf8.ValidString(*v) {
			return dst, errNotUTF8
		}
		return appendLine(dst, v)
	}), nil
}

func appendLine[T string | []byte](dst []byte, v *T) ([]byte, error) {
	out := append(dst, *v...) // dst is kept for the error
	if line := out[len(dst):]; bytes.IndexByte(line, '\n') >= 0 || bytes.IndexByte(line, '\r') >= 0 {
		return dst, errors.New("the text has a line break, so it would be read as two rows; use CSV or JSON")
	}
	return out, nil
}

func checkText(data []byte) error {
	if !utf8.Valid(data) {
		return errNotUTF8
	}
	return nil
}

// alias views bytes that never change as a string.
func alias(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
