package engine

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/internal/prefetch"
)

// A feed is one task's reading of one partition.
type feed struct {
	log.Partition
	offset int64 // of the next record to process
	index  int   // steps done within that record
	next   int64 // of the next record to fetch
	start  int64 // the partition's first offset when it was first fetched
	stable int64
	queue  []batchOfRecords
	err    error
	// blocked is set while the task chooses not to read, and watched while a position in it needs a look at each tuple.
	blocked, watched bool
	skips            []Skip
}

type batchOfRecords struct {
	records []*log.Record
	done    int
	freed   int // given back to the client
	next    int64
	bytes   int
}

func (q *batchOfRecords) pending() bool { return q.done < len(q.records) }

// recordRun is how many of a user's records are given back to the client together, and fetched from memory ahead of their use.
const recordRun = 32

// endRun gives the last run of records back. That takes atomic steps, each of which would otherwise wait for a tuple's writes.
func (q *batchOfRecords) endRun() {
	for _, r := range q.records[q.freed:q.done] {
		r.Recycle()
	}
	q.freed = q.done
	var values [recordRun]*byte
	ahead := q.records[q.done:min(q.done+recordRun, len(q.records))]
	for i, r := range ahead {
		values[i] = unsafe.SliceData(r.Value)
	}
	prefetch.All(values[:len(ahead)])
}

func newFeed(p log.Partition, offset int64, index int) *feed {
	return &feed{Partition: p, offset: offset, index: index, next: offset, start: -1}
}

// head returns the next record, or nil. It moves the position over offsets that hold none.
func (f *feed) head() *log.Record {
	for len(f.queue) > 0 {
		for q := &f.queue[0]; q.pending(); q.done++ {
			if r := q.records[q.done]; !r.Attrs.IsControl() {
				f.offset = r.Offset
				return r
			}
		}
		f.offset = f.queue[0].next
		f.queue = slices.Delete(f.queue, 0, 1)
	}
	return nil
}

func (f *feed) pop() {
	f.queue[0].done++
	f.offset, f.index = f.offset+1, 0
}

// behind reports whether more is known to be on its way.
func (f *feed) behind() bool { return len(f.queue) > 0 || f.next < f.stable }

func (f *feed) take(c log.Chunk) {
	if c.Err != nil {
		if !errors.Is(c.Err, log.ErrOutOfRange) || f.next < c.Start || f.next > c.Stable { // else it concerns another reader of the partition
			f.err, f.start, f.stable = c.Err, c.Start, c.Stable
		}
		return
	}
	if f.start < 0 {
		f.start = c.Start
	}
	if f.stable = c.Stable; c.Next <= f.next {
		return
	}
	records := c.Records
	for len(records) > 0 && records[0].Offset < f.next {
		records = records[1:]
	}
	q := batchOfRecords{records: records, next: c.Next}
	if n := len(records); n > 0 {
		q.bytes = n * (len(records[n-1].Value) + len(records[n/2].Value) + 2*recordOverhead) / 2
	}
	f.queue, f.next = append(f.queue, q), c.Next
}

const recordOverhead = 200

// gorged reports whether the feed has enough in memory that fetching more should wait.
func (f *feed) gorged() bool {
	bytes := 0
	for _, q := range f.queue {
		bytes += q.bytes
	}
	return len(f.queue) > 1 && bytes > 1<<20
}

// A reader shares a connection's one cursor per partition between the feeds of an executor's tasks.
type reader struct {
	cursors map[log.Partition]*cursor
	start   map[log.Partition]int64
	stop    []log.Partition
}

type cursor struct {
	feeds []*feed
	held  bool
}

func newReader() *reader {
	return &reader{cursors: map[log.Partition]*cursor{}, start: map[log.Partition]int64{}}
}

func (r *reader) add(f *feed) {
	c := r.cursors[f.Partition]
	if c == nil {
		c = new(cursor)
		r.cursors[f.Partition] = c
	}
	c.feeds = append(c.feeds, f)
	r.rewind(f.Partition, c)
}

func (r *reader) rewind(p log.Partition, c *cursor) {
	r.start[p] = slices.MinFunc(c.feeds, func(a, b *feed) int { return cmp.Compare(a.next, b.next) }).next
}

func (r *reader) remove(f *feed) {
	c := r.cursors[f.Partition]
	if c == nil {
		return
	}
	if c.feeds = slices.DeleteFunc(c.feeds, func(other *feed) bool { return other == f }); len(c.feeds) == 0 {
		delete(r.cursors, f.Partition)
		delete(r.start, f.Partition)
		r.stop = append(r.stop, f.Partition)
	}
}

// sync tells the connection what has changed. It comes before every fetch.
func (r *reader) sync(conn log.Conn) {
	if len(r.start)+len(r.stop) > 0 {
		for _, p := range r.stop {
			conn.Hold(p, false)
		}
		conn.Seek(r.start, r.stop)
		r.start, r.stop = map[log.Partition]int64{}, nil
	}
	for p, c := range r.cursors {
		if held := slices.ContainsFunc(c.feeds, (*feed).gorged); held != c.held {
			c.held = held
			conn.Hold(p, held)
		}
	}
}

func (r *reader) deliver(chunks []log.Chunk) {
	for _, chunk := range chunks {
		if c := r.cursors[chunk.Partition]; c != nil {
			for _, f := range c.feeds {
				f.take(chunk)
			}
			// The cursor is dead after an error. Those that it did not concern read on.
			if chunk.Err != nil {
				for _, f := range slices.Clone(c.feeds) {
					if f.err != nil {
						r.remove(f)
					}
				}
				if len(c.feeds) > 0 {
					r.rewind(chunk.Partition, c)
				}
			}
		}
	}
}

// behind reports whether any feed that is being read has more on its way.
func (r *reader) behind() bool {
	for _, c := range r.cursors {
		if slices.ContainsFunc(c.feeds, func(f *feed) bool { return !f.blocked && f.behind() }) {
			return true
		}
	}
	return false
}
