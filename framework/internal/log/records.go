package log

import "time"

// Records holds records to be written, without an allocation for each.
type Records struct {
	// Data is the keys and values, end to end.
	Data    []byte
	items   []item
	headers []Header
}

type item struct {
	to         *Partition
	key, value int32 // lengths; -1 for null
	headers    int32
	time       int64
}

// Add copies a record in. A zero time stands for the moment of writing.
func (r *Records) Add(to *Partition, key, value []byte, headers []Header, at time.Time) {
	it := item{to: to, key: length(key), value: length(value), headers: int32(len(headers))}
	if !at.IsZero() {
		it.time = at.UnixMilli()<<1 | 1
	}
	r.Data = append(append(r.Data, key...), value...)
	r.headers = append(r.headers, headers...)
	r.items = append(r.items, it)
}

// Cut makes a record, with no key, of the last size bytes, which the caller has appended to Data.
func (r *Records) Cut(to *Partition, size int) {
	r.items = append(r.items, item{to: to, key: -1, value: int32(size)})
}

func length(b []byte) int32 {
	if b == nil {
		return -1
	}
	return int32(len(b))
}

// Len is the number of records.
func (r *Records) Len() int { return len(r.items) }

// Truncate keeps the first n records.
func (r *Records) Truncate(n int) {
	for _, it := range r.items[n:] {
		r.Data = r.Data[:len(r.Data)-int(max(it.key, 0)+max(it.value, 0))]
		r.headers = r.headers[:len(r.headers)-int(it.headers)]
	}
	r.items = r.items[:n]
}

// Reset empties r, and lets go of memory that the last batch came nowhere near needing.
func (r *Records) Reset() {
	if cap(r.Data) > 1<<20 && cap(r.Data) > 16*len(r.Data) {
		*r = Records{}
	}
	clear(r.headers)
	r.Data, r.items, r.headers = r.Data[:0], r.items[:0], r.headers[:0]
}

// Each fills in the records that next returns, in order, and hands each to use. They point into r.
func (r *Records) Each(now time.Time, next func() *Record, use func(*Record)) {
	data, headers := r.Data, r.headers
	if data == nil {
		data = []byte{} // so that empty stays distinct from null
	}
	for _, it := range r.items {
		rec := next()
		*rec = Record{Topic: it.to.Topic, Partition: it.to.Index, Timestamp: now}
		if it.key >= 0 {
			rec.Key, data = data[:it.key:it.key], data[it.key:]
		}
		if it.value >= 0 {
			rec.Value, data = data[:it.value:it.value], data[it.value:]
		}
		if it.headers > 0 {
			rec.Headers, headers = headers[:it.headers:it.headers], headers[it.headers:]
		}
		if it.time != 0 {
			rec.Timestamp = time.UnixMilli(it.time >> 1)
		}
		use(rec)
	}
}
