// Package kafka reads and writes users' topics, exactly once: positions and output commit in the engine's own transactions.
// Readers of the output must use read_committed.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A Message is a record with its key and value decoded. A nil key or value is null; a null value is a tombstone.
type Message[K, V any] struct {
	Key     *K
	Value   *V
	Headers []Header
	// Time is the record's timestamp, or zero if it has none. When writing, zero stands for the present.
	Time time.Time
	// These are set when reading, and ignored when writing.
	Topic     string
	Partition int
	Offset    int64
}

// A Header is one of a record's.
type Header struct {
	Key   string
	Value []byte
	// Null says that it has no value. A nil Value would not do, since an edge makes nil and empty slices alike.
	Null bool
}

// Topic selects one topic, from its beginning.
func Topic(name string) topo.Topics { return topo.Topics{Names: []string{name}} }

// blame tells a record that is bad from a registry that is down.
func blame(part string, err error) error {
	if errors.Is(err, format.ErrUnavailable) {
		return topo.Temporary(err)
	}
	return topo.Bad(fmt.Errorf("its %s: %w", part, err))
}

// A Reader is one task of a source.
type Reader[T any] struct {
	decode func(context.Context, *topo.Record, *T) (bool, error)
	tuple  T
}

// Execute decodes a record and emits it.
func (r *Reader[T]) Execute(ctx context.Context, record *topo.Record, out topo.Out[T]) error {
	ok, err := r.decode(ctx, record, &r.tuple)
	if ok {
		out.Emit(r.tuple)
	}
	return err
}

// Read adds a source of the topics' values. A record that cannot be decoded is dead-lettered. A tombstone has no value and
// is passed over; ReadMessages shows it.
func Read[T any](b *topo.Builder, name string, topics topo.Topics, value format.Message[T]) *topo.Node[*Reader[T], T] {
	_, err := value.Decoder()
	check(b, name, err)
	return topo.AddSource(b, name, topics, func(*topo.Task) (*Reader[T], error) {
		decode, err := value.Decoder()
		return &Reader[T]{decode: func(ctx context.Context, r *topo.Record, v *T) (bool, error) {
			if r.Value == nil {
				return false, nil
			}
			if err := decode(ctx, r.Value, v); err != nil {
				return false, blame("value", err)
			}
			return true, nil
		}}, err
	})
}

// ReadMessages is Read with keys, headers, timestamps and tombstones.
func ReadMessages[K, V any](b *topo.Builder, name string, topics topo.Topics, key format.Message[K], value format.Message[V]) *topo.Node[*Reader[Message[K, V]], Message[K, V]] {
	open := func(*topo.Task) (*Reader[Message[K, V]], error) {
		decodeKey, keyErr := key.Decoder()
		decodeValue, valueErr := value.Decoder()
		return &Reader[Message[K, V]]{decode: func(ctx context.Context, r *topo.Record, m *Message[K, V]) (ok bool, err error) {
			*m = Message[K, V]{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
			if r.Time.UnixMilli() >= 0 { // Kafka's -1 means that it has none
				m.Time = r.Time
			}
			for _, h := range r.Headers {
				m.Headers = append(m.Headers, Header{h.Key, h.Value, h.Value == nil})
			}
			if m.Key, err = decodeNullable(ctx, "key", r.Key, decodeKey); err == nil {
				m.Value, err = decodeNullable(ctx, "value", r.Value, decodeValue)
			}
			return err == nil, err
		}}, errors.Join(keyErr, valueErr)
	}
	_, err := open(nil)
	check(b, name, err)
	return topo.AddSource(b, name, topics, open)
}

func decodeNullable[T any](ctx context.Context, part string, data []byte, decode func(context.Context, []byte, *T) error) (*T, error) {
	if data == nil {
		return nil, nil
	}
	v := new(T)
	if err := decode(ctx, data, v); err != nil {
		return nil, blame(part, err)
	}
	return v, nil
}

// Write writes each tuple as the value of a record with no key. Records with no key are spread over the partitions, and keep no order between them.
func Write[T any](src topo.Source[T], topic string, value format.Message[T]) {
	write(src, topic, func(*topo.Task) (topo.Encoder[T], error) {
		encode, err := value.Encoder()
		return func(ctx context.Context, v *T, r *topo.Record) (err error) {
			if r.Value, err = encode(ctx, r.Value, v); err != nil {
				return blame("output value", err)
			}
			return nil
		}, err
	})
}

// WriteKeyed is Write with a key for each record, which lands on the partition that Kafka's Java client would choose.
// All tasks share keyOf. The records of a key that one task emits keep their order.
func WriteKeyed[T, K any](src topo.Source[T], topic string, keyOf func(T) K, key format.Message[K], value format.Message[T]) {
	write(src, topic, func(*topo.Task) (topo.Encoder[T], error) {
		encodeKey, keyErr := key.Encoder()
		encodeValue, valueErr := value.Encoder()
		k, keyBytes := new(K), []byte{}
		return func(ctx context.Context, v *T, r *topo.Record) (err error) {
			*k = keyOf(*v)
			if keyBytes, err = encodeKey(ctx, keyBytes[:0], k); err != nil {
				return blame("output key", err)
			}
			r.Key = keyBytes
			if r.Value, err = encodeValue(ctx, r.Value, v); err != nil {
				return blame("output value", err)
			}
			return nil
		}, errors.Join(keyErr, valueErr)
	})
}

// WriteMessages writes records with keys, headers, timestamps and tombstones.
// A keyed record lands on the partition that Kafka's Java client would choose.
func WriteMessages[K, V any](src topo.Source[Message[K, V]], topic string, key format.Message[K], value format.Message[V]) {
	write(src, topic, func(*topo.Task) (topo.Encoder[Message[K, V]], error) {
		encodeKey, keyErr := key.Encoder()
		encodeValue, valueErr := value.Encoder()
		keyBytes := []byte{}
		return func(ctx context.Context, m *Message[K, V], r *topo.Record) (err error) {
			for _, h := range m.Headers {
				if h.Null {
					h.Value = nil
				} else if h.Value == nil {
					h.Value = []byte{}
				}
				r.Headers = append(r.Headers, topo.Header{Key: h.Key, Value: h.Value})
			}
			if r.Time = m.Time; m.Key != nil {
				if r.Key, err = encodeKey(ctx, keyBytes[:0], m.Key); err != nil {
					return blame("output key", err)
				}
				keyBytes = r.Key
			}
			if m.Value == nil {
				r.Value = nil
			} else if r.Value, err = encodeValue(ctx, r.Value, m.Value); err != nil {
				return blame("output value", err)
			}
			return nil
		}, errors.Join(keyErr, valueErr)
	})
}

func write[T any](src topo.Source[T], topic string, open func(*topo.Task) (topo.Encoder[T], error)) {
	_, err := open(nil)
	check(src.Stream().Builder(), "topic "+topic, err)
	topo.WriteTopic(src, topic, open)
}

// check reports a format that does not fit its type when the topology is built, rather than when a task opens.
func check(b *topo.Builder, what string, err error) {
	if err != nil {
		b.Fail(fmt.Errorf("%s: %w", what, err))
	}
}
