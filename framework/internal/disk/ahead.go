package disk

import (
	"bytes"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/freshet-stream/freshet/framework/internal/store"
)

// maxAhead is the most bytes that are kept for Gets that may never come.
const maxAhead = 1 << 20

// ahead holds what has been read before it was asked for, until the next write.
type ahead struct {
	getters [store.WarmBatch]*pebble.Iterator
	values  map[string][]byte // nil for a key that has none
	bytes   int
}

func weight(key, value []byte) int { return 64 + len(key) + len(value) }

// Expect reads the keys side by side, since a disk answers many requests in about the time of one.
func (d *database) Expect(keys [][]byte) {
	if d.ahead.values == nil || d.ahead.bytes > maxAhead {
		d.ahead.values, d.ahead.bytes = map[string][]byte{}, 0
	}
	var values [store.WarmBatch][]byte
	var errs [store.WarmBatch]error
	var reads sync.WaitGroup
	for i, key := range keys {
		reads.Go(func() {
			defer d.guard(&errs[i])
			values[i], errs[i] = d.seek(&d.ahead.getters[i], key)
		})
	}
	reads.Wait()
	for i, key := range keys {
		if errs[i] == nil { // or else Get meets the error itself
			d.ahead.values[string(key)] = bytes.Clone(values[i])
			d.ahead.bytes += weight(key, values[i])
		}
	}
}

func (a *ahead) take(key []byte) (value []byte, ok bool) {
	if value, ok = a.values[string(key)]; ok {
		delete(a.values, string(key))
		a.bytes -= weight(key, value)
	}
	return value, ok
}
