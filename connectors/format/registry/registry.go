// Package registry has Avro and JSON messages in the framing of Confluent's schema registry: a zero byte, the id of
// the writer's schema, and the value.
//
// Whatever goes wrong between us and the registry wraps [format.ErrUnavailable], except its own answer that it has
// no schema with a message's id.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-stream/freshet/connectors/format"
)

// Avro is framed Avro. Each message's own schema is fetched once and resolved against T, so a producer may add fields.
// The options are those of [format.Avro].
func Avro[T any](c Config, opts ...format.Option) format.Message[T] {
	schema, err := format.AvroSchema[T](opts...)
	return &framed[T]{newClient(c), sr.Schema{Schema: schema, Type: sr.TypeAvro}, err, format.Avro[T](opts...), opts}
}

// JSON is framed JSON. Encoding registers the given JSON Schema, and does not check values against it. Decoding needs
// neither a schema nor the registry. The options are those of [format.JSON].
func JSON[T any](c Config, schema string, opts ...format.Option) format.Message[T] {
	f := &framed[T]{client: newClient(c), own: sr.Schema{Schema: schema, Type: sr.TypeJSON}, plain: format.JSON[T](opts...)}
	if schema == "" {
		f.schemaErr = errors.New("writing JSON for a registry needs a JSON Schema")
	}
	return f
}

type framed[T any] struct {
	client    *client
	own       sr.Schema
	schemaErr error
	plain     format.Message[T]
	opts      []format.Option
}

var header sr.ConfluentHeader

func unframe(data []byte) (int, []byte, error) {
	id, body, err := header.DecodeID(data)
	if err != nil {
		return 0, nil, errors.New("the message lacks the schema registry's framing: a zero byte and a schema id")
	}
	return id, body, nil
}

type decodeFunc[T any] = func(context.Context, []byte, *T) error

func (f *framed[T]) Decoder() (func(context.Context, []byte, *T) error, error) {
	plain, err := f.plain.Decoder()
	if f.own.Type == sr.TypeAvro {
		// A Row may have no schema until a message names one.
		err = cmp.Or(f.client.err, f.schemaErr)
	}
	if err != nil {
		return nil, err
	}
	byID := map[int]decodeFunc[T]{}
	return func(ctx context.Context, data []byte, v *T) error {
		id, body, err := unframe(data)
		if err != nil {
			return err
		}
		if f.own.Type == sr.TypeJSON {
			return plain(ctx, body, v)
		}
		decode := byID[id]
		if decode == nil {
			if decode, err = f.resolve(ctx, id); err != nil {
				return err
			}
			byID[id] = decode
		}
		return decode(ctx, body, v)
	}, nil
}

// resolve makes the decoder for one schema. If T cannot be read from it, that decoder says so for every message.
func (f *framed[T]) resolve(ctx context.Context, id int) (decodeFunc[T], error) {
	schema, err := f.client.avroSchema(ctx, id)
	if errors.Is(err, format.ErrUnavailable) || errors.Is(err, errUnknownID) {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	var decode decodeFunc[T]
	if err == nil {
		decode, err = format.Avro[T](append([]format.Option{format.WriterSchema(schema)}, f.opts...)...).Decoder()
	}
	if err != nil {
		return func(context.Context, []byte, *T) error { return fmt.Errorf("schema %d: %w", id, err) }, nil
	}
	return decode, nil
}

func (f *framed[T]) Encoder() (func(context.Context, []byte, *T) ([]byte, error), error) {
	plain, err := f.plain.Encoder()
	if err = cmp.Or(f.client.err, f.schemaErr, err); err != nil {
		return nil, err
	}
	if f.client.config.Subject == "" {
		return nil, errors.New(`writing for a registry needs a Subject, usually the topic's name and "-value"`)
	}
	var frame []byte
	return func(ctx context.Context, dst []byte, v *T) ([]byte, error) {
		if frame == nil {
			id, err := f.client.idOf(ctx, f.own)
			if err != nil {
				return dst, err
			}
			if frame, err = header.AppendEncode(nil, id, nil); err != nil {
				return dst, err
			}
		}
		out, err := plain(ctx, append(dst, frame...), v)
		if err != nil {
			return dst, err
		}
		return out, nil
	}, nil
}
