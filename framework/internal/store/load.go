package store

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// smallTable is the most that a table on the disk holds if it is read whole when it opens.
var smallTable = tally{entries: 4096, bytes: 1 << 20}

// load takes over a part. Ids and slots stay as they are, so this is one pass through memory in order.
func (t *Table[V]) load(p *part) error {
	if p.Kind != t.info.kind {
		if p.Live == 0 {
			return nil
		}
		return fmt.Errorf("it was stored as a %s and is now opened as a %s", p.Kind, t.info.kind)
	}
	t.info.readers = make([]any, len(p.Schemas))
	for i, written := range p.Schemas {
		if written.Schema != "" && written.Schema != t.info.schema {
			codec, err := t.codec.Reading(written.Schema)
			if err != nil {
				return fmt.Errorf("its stored values cannot be read as the new type: %w", err)
			}
			t.info.readers[i] = codec
		}
	}
	t.hashTable = hashTable[V]{slots: p.slots, used: p.used, ids: p.ids, free: p.free, long: p.long, freeLong: p.freeLong, longSize: p.longSize}
	t.sweptKeys = p.sweptKeys
	spilled := t.store.copy != nil
	if spilled { // the part keeps its changes, for the next save
		t.slots, t.free, t.freeLong, t.long = slices.Clone(p.slots), slices.Clone(p.free), slices.Clone(p.freeLong), nil
		for _, key := range p.long {
			t.long = append(t.long, slices.Clone(key))
		}
	}
	t.pages = make([][]entry[V], len(p.pages))
	loaded, err := eachPage(len(p.pages), func(n int, found *tally) error {
		old, page := p.pages[n], make([]entry[V], 1<<pageBits)
		for i := range old {
			from, e := &old[i], &page[i]
			if e.key, e.size, e.flags = from.key, from.size, from.flags; e.flags != 0 {
				e.flags |= logged
			}
			if stored := p.value(from); stored != nil {
				if err := t.decode(p, stored, &e.value); err != nil {
					return err
				}
				found.add(1, len(p.keyOf(from))+len(stored)+1)
			}
		}
		if t.pages[n] = page; !spilled {
			p.pages[n] = nil
		}
		return nil
	})
	if t.count, t.info.sample = loaded.entries, loaded; err != nil {
		return err
	}
	if spilled {
		t.info.cold, t.count = p.Live-t.count, p.Live
		var first tally
		t.store.check(t.store.copy.walk(p, nil, nil, false, func(key, stored []byte) bool {
			first.add(1, len(key)+len(stored)+1)
			return first.entries < 256 && first.bytes < smallTable.bytes
		}))
		t.info.sample.add(t.info.cold, t.info.cold*first.usual())
		if t.count <= smallTable.entries && t.info.sample.bytes <= smallTable.bytes {
			t.Load(nil, 2*smallTable.entries, func(uint32) {})
		}
	}
	return nil
}

// eachPage shares many pages between the cores.
func eachPage(pages int, load func(page int, found *tally) error) (all tally, err error) {
	var mu sync.Mutex
	var others sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), 1+pages/256)
	work := func(worker int) {
		var found tally
		var fault error
		for page := worker * pages / workers; page < (worker+1)*pages/workers && fault == nil; page++ {
			fault = load(page, &found)
		}
		mu.Lock()
		defer mu.Unlock()
		all.add(found.entries, found.bytes)
		err = errors.Join(err, fault)
	}
	for worker := 1; worker < workers; worker++ {
		others.Go(func() { work(worker) })
	}
	work(0)
	others.Wait()
	return all, err
}
