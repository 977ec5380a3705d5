package topotest

import (
	"time"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/topo"
)

// Produce appends a record to its topic and partition, which are made if need be. A zero Time stands for no timestamp.
func (s *Sim) Produce(r topo.Record) {
	record := &log.Record{Topic: r.Topic, Partition: int32(r.Partition), Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(-1)}
	if !r.Time.IsZero() {
		record.Timestamp = r.Time.Truncate(time.Millisecond)
	}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, log.Header(h))
	}
	s.cluster.Log.Append(record)
}

// DeleteTopic removes a topic.
func (s *Sim) DeleteTopic(name string) { s.cluster.Log.Delete(name) }

// DeleteRecords removes a partition's records before an offset, as retention does.
func (s *Sim) DeleteRecords(topic string, partition int, before int64) {
	s.cluster.Log.Trim(log.Partition{Topic: topic, Index: int32(partition)}, before)
}

// Records returns the committed records of a topic, a partition at a time.
func (s *Sim) Records(topic string) (records []topo.Record) {
	for _, r := range s.cluster.Log.Records(topic) {
		record := topo.Record{Key: r.Key, Value: r.Value, Time: r.Timestamp, Topic: topic, Partition: int(r.Partition), Offset: r.Offset}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, topo.Header(h))
		}
		records = append(records, record)
	}
	return records
}

func codecFor[T any](s *Sim) *avro.Codec[T] {
	s.t.Helper()
	codec, err := avro.For[T]()
	if err != nil {
		s.t.Fatal(err)
	}
	return codec
}

// Send appends values to a partition of a topic as plain Avro, all with one timestamp.
func Send[T any](s *Sim, topic string, partition int, at time.Time, values ...T) {
	s.t.Helper()
	for _, v := range values {
		data, err := codecFor[T](s).Append([]byte{}, &v)
		if err != nil {
			s.t.Fatal(err)
		}
		s.Produce(topo.Record{Topic: topic, Partition: partition, Time: at, Value: data})
	}
}

// Read returns the committed records of a topic, decoded from plain Avro.
func Read[T any](s *Sim, topic string) []T {
	s.t.Helper()
	records, codec := s.cluster.Log.Records(topic), codecFor[T](s)
	values := make([]T, len(records))
	for i, r := range records {
		if _, err := codec.Decode(r.Value, &values[i]); err != nil {
			s.t.Fatalf("%s offset %d: %v", topic, r.Offset, err)
		}
	}
	return values
}

// A DeadLetter is an input that was set aside.
type DeadLetter struct {
	Component, Origin, Cause string
	Key, Value               []byte
}

// DeadLetters returns those that have committed.
func (s *Sim) DeadLetters() (letters []DeadLetter) {
	for _, r := range s.cluster.Log.Records(s.cluster.Names.Dead()) {
		letters = append(letters, DeadLetter{engine.Header(r, engine.HeaderComponent), engine.Header(r, engine.HeaderOrigin),
			engine.Header(r, engine.HeaderCause), r.Key, r.Value})
	}
	return letters
}
