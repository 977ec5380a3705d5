package format

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/freshet-stream/freshet/framework/avro"
)

// Avro is Avro's plain binary encoding in a message, and an object container file in a stream. The schema is that of
// T, or for a [Row] that of its [Columns]. A Row needs none to be read from a file or under a [WriterSchema].
func Avro[T any](opts ...Option) Format[T] {
	s, err := configure("Avro", opts)
	return avroFormat[T]{s, err}
}

// AvroSchema gives the schema that [Avro] writes, or "" for a [Row] without [Columns].
func AvroSchema[T any](opts ...Option) (string, error) {
	codec, err := Avro[T](opts...).(avroFormat[T]).codec("")
	if errors.Is(err, errNoSchema) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return codec.Schema(), nil
}

var errNoSchema = errors.New("format.Row in Avro needs Columns, or for reading a WriterSchema")

type avroFormat[T any] struct {
	settings
	err error
}

func (avroFormat[T]) Traits() Traits {
	return Traits{Extension: ".avro", Split: true, Follow: true}
}

// codec gives a codec for one goroutine that decodes writerSchema, or if that is "" its own.
func (f avroFormat[T]) codec(writerSchema string) (*avro.Codec[T], error) {
	layout, err := layoutFor[T](f.settings)
	if err = cmp.Or(f.err, err); err != nil {
		return nil, err
	}
	if isRow[T]() {
		codec, err := rowCodec(layout, writerSchema)
		return any(codec).(*avro.Codec[T]), err
	}
	codec, err := avro.For[T]()
	if err != nil || writerSchema == "" {
		return codec, err
	}
	return codec.Reading(writerSchema)
}

func (f avroFormat[T]) Decoder() (func(context.Context, []byte, *T) error, error) {
	codec, err := f.codec(f.writerSchema)
	if err != nil {
		return nil, err
	}
	return func(_ context.Context, data []byte, v *T) error {
		rest, err := codec.Decode(data, v)
		if err == nil && len(rest) > 0 {
			return fmt.Errorf("%d bytes follow the Avro value: it has another schema, or a registry's framing", len(rest))
		}
		return err
	}, nil
}

func (f avroFormat[T]) Encoder() (func(context.Context, []byte, *T) ([]byte, error), error) {
	codec, err := f.codec("")
	if err != nil {
		return nil, err
	}
	return func(_ context.Context, dst []byte, v *T) ([]byte, error) { return codec.Append(dst, v) }, nil
}

func (f avroFormat[T]) NewReader(src io.Reader, o ReadOptions) (Reader[T], error) {
	if _, err := f.codec(""); err != nil && !errors.Is(err, errNoSchema) {
		return nil, err
	}
	return &avroReader[T]{source: newSource(src, o.Follow), o: o, at: o.From, format: f}, nil
}

func (f avroFormat[T]) NewWriter(dst io.Writer) (Writer[T], error) {
	codec, err := f.codec("")
	if err != nil {
		return nil, err
	}
	w := &avroWriter[T]{sink: sink{w: dst}, codec: codec}
	return w, w.start()
}
