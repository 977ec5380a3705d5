package log

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"
)

// Records holds records to be written, in pages that all tasks share, so that memory follows the size of a commit and
// not the most that each task ever wrote.
type Records struct {
	pages   [][]byte // the last one is open
	count   int
	targets []*Partition
	headers []Header
}

// In a page, a record is this many bytes and then its key and value: target, headers, key and value lengths (-1 for null), and time.
const (
	recordHead = 24
	pageSize   = 128 << 10
	noTime     = -1 << 63
)

var pages = sync.Pool{New: func() any { return new([pageSize]byte) }}

// Add copies a record in. A zero time stands for the moment of writing.
func (r *Records) Add(to *Partition, key, value []byte, headers []Header, at time.Time) {
	size, last := recordHead+len(key)+len(value), len(r.pages)-1
	if last < 0 || size > cap(r.pages[last])-len(r.pages[last]) {
		if last++; size > pageSize {
			r.pages = append(r.pages, make([]byte, 0, size))
		} else {
			r.pages = append(r.pages, pages.Get().(*[pageSize]byte)[:0])
		}
	}
	if n := len(r.targets); n == 0 || r.targets[n-1] != to {
		r.targets = append(r.targets, to)
	}
	stamp := int64(noTime)
	if !at.IsZero() {
		stamp = at.UnixMilli()
	}
	page := r.pages[last]
	record := page[len(page) : len(page)+size]
	binary.LittleEndian.PutUint32(record, uint32(len(r.targets)-1))
	binary.LittleEndian.PutUint32(record[4:], uint32(len(headers)))
	binary.LittleEndian.PutUint32(record[8:], length(key))
	binary.LittleEndian.PutUint32(record[12:], length(value))
	binary.LittleEndian.PutUint64(record[16:], uint64(stamp))
	if len(key) > 0 {
		copy(record[recordHead:], key)
	}
	copy(record[recordHead+len(key):], value)
	if r.pages[last], r.count = page[:len(page)+size], r.count+1; len(headers) > 0 {
		r.headers = append(r.headers, headers...)
	}
}

const null = 1<<32 - 1

func length(b []byte) uint32 {
	if b == nil {
		return null
	}
	return uint32(len(b))
}

// Len is the number of records.
func (r *Records) Len() int { return r.count }

// A Point is a place between two Records.
type Point struct{ pages, size, count, headers int }

// Point returns the present end.
func (r *Records) Point() Point {
	if len(r.pages) == 0 {
		return Point{}
	}
	return Point{len(r.pages), len(r.pages[len(r.pages)-1]), r.count, len(r.headers)}
}

// Rewind drops what was added after p.
func (r *Records) Rewind(p Point) {
	for _, page := range r.pages[p.pages:] {
		if cap(page) == pageSize {
			pages.Put((*[pageSize]byte)(page[:pageSize]))
		}
	}
	r.pages, r.headers = slices.Delete(r.pages, p.pages, len(r.pages)), slices.Delete(r.headers, p.headers, len(r.headers))
	if r.count = p.count; p.pages > 0 {
		r.pages[p.pages-1] = r.pages[p.pages-1][:p.size]
	}
}

// Reset empties r. Nothing may point into it any more.
func (r *Records) Reset() {
	r.Rewind(Point{})
	r.targets = r.targets[:0]
}

// Each fills in what a producer reads of the records that next returns, in order, and hands each to use. They point into r.
// It stops if next returns nil.
func (r *Records) Each(now time.Time, next func() *Record, use func(*Record)) {
	headers, target, to := r.headers, uint32(null), Partition{}
	for _, page := range r.pages {
		for len(page) > 0 {
			head, rec := page[:recordHead], next()
			if rec == nil {
				return
			}
			if i := binary.LittleEndian.Uint32(head); i != target { // a task may be writing beside it, from another core
				target, to = i, *r.targets[i]
			}
			rec.Topic, rec.Partition, rec.Timestamp, rec.Key, rec.Value, rec.Headers = to.Topic, to.Index, now, nil, nil, nil
			if n := binary.LittleEndian.Uint32(head[4:]); n > 0 {
				rec.Headers, headers = headers[:n:n], headers[n:]
			}
			if page = page[recordHead:]; binary.LittleEndian.Uint32(head[8:]) != null {
				n := binary.LittleEndian.Uint32(head[8:])
				rec.Key, page = page[:n:n], page[n:]
			}
			if n := binary.LittleEndian.Uint32(head[12:]); n != null {
				rec.Value, page = page[:n:n], page[n:]
			}
			if stamp := int64(binary.LittleEndian.Uint64(head[16:])); stamp != noTime {
				rec.Timestamp = time.UnixMilli(stamp)
			}
			use(rec)
		}
	}
}
