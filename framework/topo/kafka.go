package topo

import (
	"bytes"
	"context"
	"regexp"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A Record is one record of a user's Kafka topic. A nil key or value is null, which differs from empty.
type Record struct {
	Key, Value []byte
	Headers    []Header
	Time       time.Time
	// These are set when reading, and ignored when writing.
	Topic     string
	Partition int
	Offset    int64
}

// A Header is one of a record's.
type Header struct {
	Key   string
	Value []byte
}

// Topics selects the topics of a source, and the part of them to read. Only committed records are read.
type Topics struct {
	Names []string
	// Pattern adds the topics whose whole name matches, now or later.
	Pattern string
	// A first start reads from the beginning, unless one of these is set. Later starts go on from the last commit.
	FromEnd   bool
	FromTime  time.Time
	FromGroup string
	// Bounded ends the source at the end offsets of its first start.
	Bounded bool
	// SkipLost goes on, and counts what is missing, when records are deleted before they are read. The default is to stop.
	SkipLost bool
}

// AddSource adds a component that reads Kafka topics inside the engine's transactions, and hands each record to a bolt.
// The Record is reused after the call; the bytes in it never are. The kafka connector is the usual way to call it.
func AddSource[B Bolt[*Record, T], T any](b *Builder, name string, topics Topics, open func(*Task) (B, error)) *Node[B, T] {
	n := newNode[B, T](b, name, plan.Source, open)
	n.node.reads, n.node.finite = new(plan.Topics(topics)), topics.Bounded
	if len(topics.Names) == 0 && topics.Pattern == "" {
		n.node.failf("it reads no topic")
	}
	if _, err := regexp.Compile(topics.Pattern); err != nil {
		n.node.failf("its pattern: %w", err)
	}
	if group, at := topics.FromGroup != "", !topics.FromTime.IsZero(); topics.FromEnd && (group || at) || group && at {
		n.node.failf("it has more than one place to start from")
	}
	for _, topic := range topics.Names {
		n.node.checkTopic(topic)
	}
	n.bind = append(n.bind, func(t *Task, bolt B, out Out[T]) error {
		ctx, execute, r := t.Context(), Bolt[*Record, T](bolt), new(Record)
		t.op.Consume(func(from *log.Record) error {
			r.Key, r.Value, r.Headers, r.Time = from.Key, from.Value, nil, from.Timestamp
			r.Topic, r.Partition, r.Offset = from.Topic, int(from.Partition), from.Offset
			for _, h := range from.Headers {
				r.Headers = append(r.Headers, Header(h))
			}
			return execute.Execute(ctx, r, out)
		})
		return nil
	})
	return n
}

// An Encoder fills in the record for a tuple. It gets a null key, and an empty value to append to or replace.
// A zero Time becomes the time of writing, since an old one can make retention delete the record at once.
type Encoder[T any] func(ctx context.Context, v *T, r *Record) error

// WriteTopic writes a stream to a Kafka topic, a record for each tuple, in the transactions of the tasks that emit it.
// A keyed record lands where Kafka's Java client would put it. The kafka connector is the usual way to call it.
func WriteTopic[T any](src Source[T], topic string, open func(*Task) (Encoder[T], error)) {
	s := src.Stream()
	s.from.checkTopic(topic)
	s.writes = append(s.writes, topic)
	s.typed.Topics = append(s.typed.Topics, engine.TopicWriter[T]{Open: func(op *engine.Op) (func(*T) error, error) {
		encode, err := open(&Task{op: op, node: s.from})
		ctx, to, r, scratch := op.Context(), op.Topic(topic), new(Record), make([]byte, 0, 256)
		var headers []log.Header
		return func(v *T) error {
			r.Key, r.Value, r.Headers, r.Time = nil, scratch, nil, time.Time{}
			if err := encode(ctx, v, r); err != nil {
				return err
			}
			if len(r.Value) > cap(scratch) && len(r.Value) <= log.MaxRecord {
				scratch = make([]byte, 0, 2*len(r.Value)) // r.Value itself may be the tuple's own bytes
			}
			headers = headers[:0]
			for _, h := range r.Headers {
				headers = append(headers, log.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
			}
			return op.Write(to, r.Key, r.Value, headers, r.Time)
		}, err
	}})
}

var legalTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (n *node) checkTopic(topic string) {
	if !legalTopic.MatchString(topic) {
		n.failf("topic name %q: use 1 to 249 ASCII letters, digits, '.', '-' or '_'", topic)
	}
}
