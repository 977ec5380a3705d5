package topo

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/freshet-stream/freshet/partition"
)

// State is a Value, Map or List.
type State interface {
	owners() (*scope, iter.Seq[[]byte])
}

// keyCodec returns nil, and fails the call, unless K is the type of the task's keys.
func keyCodec[K any](t *Task) *partition.Key[K] {
	if codec, ok := t.keys.(*partition.Key[K]); ok {
		return codec
	}
	codec, err := partition.KeyFor[K]()
	if err == nil && codec.Type() != t.node.keyType {
		err = fmt.Errorf("its keys are of type %q, and were asked for as %q", t.node.keyType, codec.Type())
	}
	if err != nil {
		t.op.Fail(Fatal(err))
		return nil
	}
	t.keys = codec
	return codec
}

// CurrentKey returns the key of the tuple in hand or of the timer that is firing.
func CurrentKey[K any](t *Task) (key K) {
	if codec := keyCodec[K](t); codec != nil {
		var err error
		key, err = codec.Decode(t.op.Key())
		t.op.Fail(err)
	}
	return key
}

// WithKey runs f with the given key as the current one. It must be a key that this task has received.
func WithKey[K any](t *Task, key K, f func()) {
	codec := keyCodec[K](t)
	if codec == nil {
		return
	}
	if encoded := codec.Append(nil, &key); partition.Of(encoded, t.Count()) == t.Index() {
		t.op.WithKey(encoded, f)
	} else {
		t.op.Fail(fmt.Errorf("key %v belongs to another task", key))
	}
}

// Keys yields the keys for which a keyed state holds something in this task, in the order of their bytes (for a Map,
// shorter ones first). Each is the current key during its turn of the loop.
func Keys[K any](state State) iter.Seq[K] {
	return func(yield func(K) bool) {
		s, owners := state.owners()
		var last []byte
		more, first := true, true
		for owner := range owners {
			if !first && bytes.Equal(owner, last) {
				continue
			}
			first, last = false, bytes.Clone(owner)
			if s.task.op.WithKey(last, func() { more = yield(CurrentKey[K](s.task)) }); !more {
				return
			}
		}
	}
}
