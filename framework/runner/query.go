package runner

import (
	"context"
	"fmt"
	"iter"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/partition"
)

// A State is a keyed state in a cluster, whether or not its topology is running. Any goroutine may use it.
//
// K is the type of the component's keys, M that of a map's own keys, and V that of the values or any type that can read them.
// Reads see committed values only. Each page of up to 1,000 entries of a task is from one commit, and a longer read is not.
type State[K, M, V any] struct {
	cluster  *Cluster
	topology string
	query    ops.StateQuery
	shape    string
}

// An Entry is a key's value, an element of its list, or an entry of its map.
type Entry[K, M, V any] struct {
	Key    K
	MapKey M
	Value  V
}

// A ValueState is a topo.KeyedValue.
type ValueState[K, V any] struct{ State[K, topo.None, V] }

// Value returns a topo.KeyedValue to read. A flow's running aggregate is one, named "aggregate".
func Value[K, V any](c *Cluster, topology, component, state string) ValueState[K, V] {
	return ValueState[K, V]{State[K, topo.None, V]{c, topology, ops.StateQuery{Component: component, State: state}, "value"}}
}

// List returns a topo.KeyedList to read.
func List[K, V any](c *Cluster, topology, component, state string) State[K, topo.None, V] {
	return State[K, topo.None, V]{c, topology, ops.StateQuery{Component: component, State: state}, "list"}
}

// Map returns a topo.KeyedMap to read. A flow's open windows are one, named "panes", by their start in milliseconds since 1970.
func Map[K, M, V any](c *Cluster, topology, component, state string) State[K, M, V] {
	return State[K, M, V]{c, topology, ops.StateQuery{Component: component, State: state}, "map"}
}

// Get returns a key's value, and whether it has one.
func (s ValueState[K, V]) Get(ctx context.Context, key K) (value V, found bool, err error) {
	for e, err := range s.Of(ctx, key) {
		return e.Value, err == nil, err
	}
	return value, false, nil
}

// Of yields one key's entries in order. An error is the last thing that it yields.
func (s State[K, M, V]) Of(ctx context.Context, key K) iter.Seq2[Entry[K, M, V], error] {
	return s.read(ctx, &key)
}

// All yields every key's entries, task by task. An error is the last thing that it yields.
func (s State[K, M, V]) All(ctx context.Context) iter.Seq2[Entry[K, M, V], error] {
	return s.read(ctx, nil)
}

func (s State[K, M, V]) read(ctx context.Context, key *K) iter.Seq2[Entry[K, M, V], error] {
	return func(yield func(Entry[K, M, V], error) bool) {
		if err := s.each(ctx, key, func(e Entry[K, M, V]) bool { return yield(e, nil) }); err != nil {
			yield(Entry[K, M, V]{}, fmt.Errorf("state %s of %s: %w", s.query.State, s.query.Component, err))
		}
	}
}

func (s State[K, M, V]) each(ctx context.Context, key *K, see func(Entry[K, M, V]) bool) error {
	r, err := newEntryReader[K, M, V]()
	if err != nil {
		return err
	}
	q := s.query
	if q.Limit = engine.MaxEntries; key != nil {
		q.KeyBytes = r.keys.Append([]byte{}, key)
	}
	for more := true; more; more = q.After != "" {
		page, err := s.cluster.session.client.State(ctx, s.topology, q)
		if err != nil {
			return err
		}
		shape, mapKeyType, keyType := page.Shape()
		if shape != s.shape || keyType != r.keys.Type() || shape == "map" && mapKeyType != r.mapKeys.Type() {
			return fmt.Errorf("it is a %s, and was asked for as a %s with keys of other types or none", page.Kind, s.shape)
		}
		for _, stored := range page.Entries {
			if e, err := r.decode(stored, key, shape == "map"); err != nil || !see(e) {
				return err
			}
		}
		q.After = page.Next
	}
	return nil
}

type entryReader[K, M, V any] struct {
	keys    *partition.Key[K]
	mapKeys *partition.Key[M]
	values  *avro.Codec[V]
	reading map[string]*avro.Codec[V] // by the schema that wrote
}

func newEntryReader[K, M, V any]() (r entryReader[K, M, V], err error) {
	if r.keys, err = partition.KeyFor[K](); err != nil {
		return r, err
	}
	if r.mapKeys, err = partition.OrderedKeyFor[M](); err != nil {
		return r, err
	}
	if r.values, err = avro.For[V](); err == nil {
		r.reading = map[string]*avro.Codec[V]{r.values.Schema(): r.values}
	}
	return r, err
}

func (r entryReader[K, M, V]) decode(stored ops.StateEntry, key *K, inMap bool) (e Entry[K, M, V], err error) {
	raw := stored.Raw
	if stored.TooLarge > 0 {
		return e, fmt.Errorf("a value has %d bytes, and a query returns none above %d", stored.TooLarge, engine.MaxAnswer)
	}
	if key != nil {
		e.Key = *key
	} else if e.Key, err = r.keys.Decode(raw.Key); err != nil {
		return e, err
	}
	if inMap {
		if e.MapKey, err = r.mapKeys.Decode(raw.Subkey); err != nil {
			return e, err
		}
	}
	if r.reading[raw.Schema] == nil {
		if r.reading[raw.Schema], err = r.values.Reading(raw.Schema); err != nil {
			return e, err
		}
	}
	_, err = r.reading[raw.Schema].Decode(raw.Value, &e.Value)
	return e, err
}
