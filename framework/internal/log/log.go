// Package log is what the engine needs of Kafka. The packages kafka and memlog provide it.
package log

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxRecord is the most that a record's key, value and headers may weigh: a little under Kafka's default batch limit.
const MaxRecord = 995_000

// Earliest stands for whatever offset a partition starts at.
const Earliest = -1

// A Partition is one of a topic's. When writing, index -1 leaves the choice to the record's key.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s[%d]", p.Topic, p.Index) }

// Record and Header are the client's own types, so that a fetch is not copied.
type (
	Record = kgo.Record
	Header = kgo.RecordHeader
)

// A Chunk is the committed data that one fetch brought from one partition. Its bytes are never reused.
type Chunk struct {
	Partition
	Records []*Record // any but the last may be a transaction marker
	Next    int64     // the offset after it, past any transaction markers and aborted records
	Start   int64     // the partition's first offset
	Stable  int64     // the offset up to which the partition could be read
	Err     error
}

// Errors of a Chunk after which reading cannot simply go on.
var (
	ErrOutOfRange = errors.New("the offset is not in the log")
	ErrGone       = errors.New("the topic was deleted")
)

// An Extent is what a survey found of one partition of a user's topic.
type Extent struct {
	Partition
	TopicID string
	Start   int64
	End     int64 // the high watermark
	First   int64 // where a first start begins
	Until   int64 // End in the runner's first survey of it; the board sets this
}

// A Layout is a survey of a source's partitions, begun at time At.
type Layout struct {
	At      time.Time
	Extents []Extent
	NoFirst error // why a first start has nowhere to begin; later starts do not care
}

// A Txn is everything that commits together. It belongs to the Conn from Commit until the event that ends it.
type Txn struct {
	Changelog *Records
	Outputs   []*Records
	// Offsets is never empty, since committing offsets is what fences a stale member.
	Offsets map[Partition]int64
	// With Readable, it counts as committed only once it no longer holds up readers, which takes Kafka a moment longer.
	Readable bool
	// Durable may be set by the Conn ahead of the event, for an executor that cannot wait for that.
	Durable atomic.Bool
	// Landed is filled by the Conn: the offset of the first record in each changelog partition.
	Landed map[int32]int64
}

// EventKind tells events apart.
type EventKind int

// The kinds of Event.
const (
	Assigned  EventKind = iota // Tasks are now ours too
	Follow                     // keep copies of Tasks, and of no others; it lists those about to be Assigned too
	Revoked                    // commit and release Tasks, then call Done
	Committed                  // the transaction in flight is durable
	Lost                       // ownership or a transaction's outcome is in doubt; the Conn is of no more use
)

// An Event is news from the group or the transaction coordinator.
type Event struct {
	Kind  EventKind
	Tasks []int
	Done  func()
	Err   error
}

// ErrIdentityTaken is the cause of a Lost event when another process joined under our identity.
var ErrIdentityTaken = errors.New("another process uses this runner's identity: give each runner a data folder of its own")

// ErrRefused is the cause of a Lost event that trying again would only repeat, such as a missing permission.
var ErrRefused = errors.New("the broker refuses")

// A Conn is one executor's group membership, reader and transactional writer. One goroutine calls it.
type Conn interface {
	// Events returns what has happened since the last call.
	Events() []Event
	// Seek stops reading the partitions in stop, then starts or moves reading for those in start.
	Seek(start map[Partition]int64, stop []Partition)
	// Hold stops or resumes fetching a partition without losing its place.
	Hold(p Partition, held bool)
	// Fetch returns what has arrived, waiting for it until ctx ends. With a nil ctx it does not wait.
	Fetch(ctx context.Context) []Chunk
	// Warm tells the group which of the followed tasks could be taken over at once.
	Warm(tasks []int)
	// Commit starts a transaction, which ends in a Committed or a Lost event.
	Commit(*Txn)
	// Close drops the connection. With leave, the group is told, so that others take over at once.
	Close(leave bool)
}

// A Dialer joins a component's group. The Conn calls notify, from any goroutine, for each event.
type Dialer func(notify func(EventKind)) (Conn, error)
