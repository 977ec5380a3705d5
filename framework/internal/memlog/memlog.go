// Package memlog is a Kafka in memory for simulations: topics, groups and fenced transactions, with no goroutine and no
// clock. Nothing happens until its owner says so.
package memlog

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/partition"
)

// A Log is a cluster's topics and groups.
type Log struct {
	Now func() time.Time
	// FetchSize is the most records that one fetch takes from a partition.
	FetchSize int
	// Sabotage breaks the protocol, to show that a test can tell.
	Sabotage Sabotage
	// Standbys is how many spare copies each task is to have.
	Standbys int

	topics  map[string]*topic
	groups  map[string]*group
	created int
}

// Sabotage is a way to break the protocol.
type Sabotage int

// The kinds of sabotage.
const (
	Intact          Sabotage = iota
	NoFence                  // a member that has been evicted can still commit
	EarlyCheckpoint          // the changelog of a transaction that aborts is kept
)

type topic struct {
	id         string
	partitions []*part
}

type part struct {
	start, end int64
	records    []*log.Record
}

// New returns an empty log.
func New(now func() time.Time) *Log {
	return &Log{Now: now, FetchSize: 500, topics: map[string]*topic{}, groups: map[string]*group{}}
}

// Create makes a topic, or adds partitions until it has that many.
func (l *Log) Create(name string, partitions int) {
	if l.topics[name] == nil {
		l.created++
		l.topics[name] = &topic{id: strconv.Itoa(l.created)}
	}
	for t := l.topics[name]; len(t.partitions) < partitions; {
		t.partitions = append(t.partitions, new(part))
	}
}

// Delete removes a topic.
func (l *Log) Delete(name string) { delete(l.topics, name) }

func (l *Log) part(p log.Partition) *part {
	if t := l.topics[p.Topic]; t != nil && int(p.Index) < len(t.partitions) {
		return t.partitions[p.Index]
	}
	return nil
}

// Append copies a record to its topic, which is made if need be, and sets its partition and offset.
// With partition -1, the key chooses.
func (l *Log) Append(r *log.Record) {
	l.Create(r.Topic, max(int(r.Partition)+1, 1))
	partitions := l.topics[r.Topic].partitions
	if r.Partition < 0 {
		r.Partition = int32(partition.Of(r.Key, len(partitions)))
	}
	p := partitions[r.Partition]
	r.Offset = p.end
	stored := *r
	stored.Key, stored.Value, stored.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	p.records, p.end = append(p.records, &stored), p.end+1
}

// Skip uses up offsets that hold no record, as transaction markers and compaction do.
func (l *Log) Skip(p log.Partition, offsets int64) { l.part(p).end += offsets }

// Trim deletes a partition's records before an offset.
func (l *Log) Trim(at log.Partition, before int64) {
	if p := l.part(at); p != nil && before > p.start {
		p.start, p.records = before, p.from(before)
	}
}

func (p *part) from(offset int64) []*log.Record {
	i, _ := slices.BinarySearchFunc(p.records, offset, func(r *log.Record, offset int64) int { return int(r.Offset - offset) })
	return p.records[i:]
}

// Records returns what a topic holds, a partition at a time.
func (l *Log) Records(name string) (all []*log.Record) {
	if t := l.topics[name]; t != nil {
		for _, p := range t.partitions {
			all = append(all, p.records...)
		}
	}
	return all
}

// Offset returns what a group has committed for a partition, or -1.
func (l *Log) Offset(group string, p log.Partition) int64 {
	if offset, ok := l.group(group).offsets[p]; ok {
		return offset
	}
	return -1
}

// Survey describes the partitions that a source reads.
func (l *Log) Survey(reads *plan.Topics) *log.Layout {
	layout, selected := &log.Layout{At: l.Now()}, reads.Matcher(plan.DefaultPrefix)
	for _, name := range slices.Sorted(maps.Keys(l.topics)) {
		if !selected(name) {
			continue
		}
		for i, p := range l.topics[name].partitions {
			x := log.Extent{Partition: log.Partition{Topic: name, Index: int32(i)}, TopicID: l.topics[name].id, Start: p.start, End: p.end, First: p.start}
			switch {
			case reads.FromEnd:
				x.First = p.end
			case reads.FromGroup != "":
				x.First = max(l.Offset(reads.FromGroup, x.Partition), p.start)
			case !reads.FromTime.IsZero():
				x.First = p.end
				if at := slices.IndexFunc(p.records, func(r *log.Record) bool { return !r.Timestamp.Before(reads.FromTime) }); at >= 0 {
					x.First = p.records[at].Offset
				}
			}
			layout.Extents = append(layout.Extents, x)
		}
	}
	return layout
}
