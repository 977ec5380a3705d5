package ops

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/twmb/avro"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/log"
)

func plain(key, value []byte) (p Payload) {
	if p.KeyBytes = key; utf8.Valid(key) {
		p.Key, p.KeyBytes = string(key), nil
	}
	switch {
	case value == nil:
		p.Value = json.RawMessage("null")
	case utf8.Valid(value):
		p.Value, _ = json.Marshal(string(value)) // it cannot fail
	default:
		p.Bytes = value
	}
	return p
}

// A decoder turns a topology's tuples into JSON, by the schemas in its meta topic.
type decoder struct {
	meta    *host.Meta
	refresh func() (*host.Meta, error)
	parsed  map[string]*avro.Schema
}

func (c *Client) decoder(ctx context.Context, topology string, m *host.Meta) *decoder {
	return &decoder{m, func() (*host.Meta, error) {
		m, _, err := c.meta(ctx, topology)
		return m, err
	}, map[string]*avro.Schema{}}
}

func (d *decoder) schemaOf(fingerprint string) (string, error) {
	if _, ok := d.meta.Schemas[fingerprint]; !ok {
		m, err := d.refresh()
		if err != nil {
			return "", err
		}
		d.meta = m
	}
	if schema, ok := d.meta.Schemas[fingerprint]; ok {
		return schema.Tuple, nil
	}
	return "", fmt.Errorf("no schema has the fingerprint %s", fingerprint)
}

func (d *decoder) tuple(schema string, data []byte) (value json.RawMessage, rest []byte, err error) {
	parsed := d.parsed[schema]
	if parsed == nil {
		if parsed, err = avro.Parse(schema); err != nil {
			return nil, nil, err
		}
		d.parsed[schema] = parsed
	}
	var v any
	if rest, err = parsed.Decode(data, &v); err != nil {
		return nil, nil, err
	}
	value, err = parsed.EncodeJSON(v)
	return value, rest, err
}

func (d *decoder) frame(r *log.Record) (tuples []Tuple, err error) {
	fingerprint, sections, err := frame.Parse(nil, r.Value)
	if err != nil {
		return nil, err
	}
	schema, err := d.schemaOf(fmt.Sprintf("%016x", fingerprint))
	if err != nil {
		return nil, err
	}
	for step, s := range sections { // the end of each section is a step too
		for range s.Count {
			delta, n := binary.Varint(s.Tuples)
			if s.Time += delta; n <= 0 {
				return nil, frame.ErrCorrupt
			}
			t := Tuple{Position: Position{r.Topic, r.Partition, r.Offset, step + len(tuples)}, Time: eventTime(s.Time)}
			if t.Value, s.Tuples, err = d.tuple(schema, s.Tuples[n:]); err != nil {
				return nil, err
			}
			tuples = append(tuples, t)
		}
	}
	return tuples, nil
}
