package flux

import (
	"context"
	"fmt"
	"io"

	"github.com/freshet-stream/freshet/connectors/format"
)

var lineNames = []string{lineField}

// lines makes rows of one field from a format of single values.
type lines[T string | []byte] struct{ format.Format[T] }

func lineOf[T string | []byte](r *Row) (v T, err error) {
	if len(r.Values) == 1 {
		switch v := r.Values[0].(type) {
		case string:
			return T(v), nil
		case []byte:
			return T(v), nil
		}
	}
	return v, fmt.Errorf("a line is a row with one field of text, and this has %q", r.Names)
}

func (l lines[T]) Decoder() (func(context.Context, []byte, *Row) error, error) {
	decode, err := l.Format.Decoder()
	return func(ctx context.Context, data []byte, r *Row) error {
		var v T
		err := decode(ctx, data, &v)
		*r = Row{Names: lineNames, Values: []any{v}}
		return err
	}, err
}

func (l lines[T]) Encoder() (func(context.Context, []byte, *Row) ([]byte, error), error) {
	encode, err := l.Format.Encoder()
	return func(ctx context.Context, dst []byte, r *Row) ([]byte, error) {
		v, err := lineOf[T](r)
		if err != nil {
			return dst, err
		}
		return encode(ctx, dst, &v)
	}, err
}

func (l lines[T]) NewReader(src io.Reader, o format.ReadOptions) (format.Reader[Row], error) {
	reader, err := l.Format.NewReader(src, o)
	return lineReader[T]{reader}, err
}

func (l lines[T]) NewWriter(dst io.Writer) (format.Writer[Row], error) {
	writer, err := l.Format.NewWriter(dst)
	return lineWriter[T]{writer}, err
}

type lineReader[T string | []byte] struct{ format.Reader[T] }

func (l lineReader[T]) Read(r *Row) error {
	var v T
	err := l.Reader.Read(&v)
	*r = Row{Names: lineNames, Values: []any{v}}
	return err
}

type lineWriter[T string | []byte] struct{ format.Writer[T] }

func (l lineWriter[T]) Write(r *Row) error {
	v, err := lineOf[T](r)
	if err != nil {
		return &format.RowError{Err: err}
	}
	return l.Writer.Write(&v)
}
