package engine

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/log"
)

// A Position is the place of one tuple or record in a partition.
type Position struct {
	log.Partition
	Offset int64
	Step   int // within a frame
}

func (f *feed) position() Position { return Position{f.Partition, f.offset, f.index} }

func (p Position) String() string {
	if p.Step == 0 {
		return fmt.Sprintf("%s offset %d", p.Partition, p.Offset)
	}
	return fmt.Sprintf("%s offset %d, tuple %d", p.Partition, p.Offset, p.Step)
}

// A Letter is an input that was set aside.
type Letter struct {
	Origin     string
	Key, Value []byte
	Cause      error

	time        int64
	input       string       // the edge or topic that it came from
	fingerprint uint64       // of its frame
	schema      string       // of a spout's tuple
	headers     []log.Header // of its record
	keyHash     string       // of a fields-grouped tuple, which finds its task under any task count
}

// The headers of a dead letter. Its key and value are those of the input.
const (
	HeaderGeneration  = "freshet.generation"
	HeaderComponent   = "freshet.component"
	HeaderFirstName   = "freshet.first-name" // of a component that has been renamed
	HeaderTask        = "freshet.task"
	HeaderOrigin      = "freshet.origin"
	HeaderCause       = "freshet.cause"
	HeaderInput       = "freshet.input"
	HeaderFingerprint = "freshet.fingerprint"
	HeaderSchema      = "freshet.schema"
	HeaderTime        = "freshet.time"
	HeaderKeyHash     = "freshet.key-hash"
	HeaderFullSize    = "freshet.full-size" // present if the key and value had to be cut short
)

// post turns the task's letters into records.
func (t *Task) post() {
	e := t.exec
	for _, l := range t.letters {
		var headers []log.Header
		room := log.MaxRecord - 100
		add := func(key, value string) {
			if value = strings.ToValidUTF8(value[:min(len(value), 8<<10)], "?"); value != "" {
				headers, room = append(headers, log.Header{Key: key, Value: []byte(value)}), room-len(key)-len(value)-8
			}
		}
		add(HeaderGeneration, strconv.Itoa(e.env.Names.Generation))
		add(HeaderComponent, e.def.Name)
		add(HeaderFirstName, e.def.Stored)
		add(HeaderTask, strconv.Itoa(t.slot.index))
		add(HeaderOrigin, l.Origin)
		if cause := fmt.Sprint(l.Cause); e.env.Redact != nil {
			add(HeaderCause, e.env.Redact(cause))
		} else {
			add(HeaderCause, cause)
		}
		add(HeaderInput, l.input)
		add(HeaderSchema, l.schema)
		add(HeaderKeyHash, l.keyHash)
		if l.fingerprint != 0 {
			add(HeaderFingerprint, fmt.Sprintf("%016x", l.fingerprint))
		}
		if l.time != frame.MinTime {
			add(HeaderTime, strconv.FormatInt(l.time, 10))
		}
		if size := len(l.Key) + len(l.Value); size > room {
			add(HeaderFullSize, strconv.Itoa(size))
			l.Key = l.Key[:min(len(l.Key), 8<<10)]
			l.Value = l.Value[:min(len(l.Value), room-len(l.Key))]
		}
		room -= len(l.Key) + len(l.Value)
		for _, h := range l.headers {
			if room -= len(h.Key) + len(h.Value) + 8; room >= 0 {
				headers = append(headers, h)
			}
		}
		t.records.Add(&e.deadTopic, l.Key, l.Value, headers, time.Time{})
	}
	if len(t.letters) > 0 && e.now >= e.nextWarning {
		e.nextWarning = e.now + 10_000
		e.log.Warn("input goes to the dead-letter topic", "task", t.slot.index, "count", len(t.letters),
			"origin", t.letters[0].Origin, "cause", t.letters[0].Cause, "topic", e.deadTopic.Topic)
	}
	t.dead, t.letters = t.dead+int64(len(t.letters)), nil
}

// Header returns one of a dead letter's own headers, or nothing.
func Header(letter *log.Record, key string) string {
	for _, h := range letter.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}
