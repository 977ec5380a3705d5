// Package frame packs many tuples into one Kafka record, in Avro's single-object encoding.
//
// A frame is a list of sections. A section holds one sending task's tuples with their event times, and then that task's mark.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Version is the first field of every frame.
const Version = 1

// The ends of time, in milliseconds since 1970.
const (
	MinTime = math.MinInt64
	MaxTime = math.MaxInt64
)

// State is what a sender says about its future tuples.
type State int32

// The states. Their order is that of the enum in the schema.
const (
	Unchanged State = iota // the section carries no mark
	Active                 // none will be older than the watermark
	Idle                   // it is caught up and quiet, and does not hold time back
	Vacant                 // it has no input at all
	Ended                  // none will come; the watermark is the latest time that it saw
)

// A Mark is a sender's progress.
type Mark struct {
	Watermark int64
	State     State
	// Loaded is set once the sender has passed on all the input that existed when it first started.
	Loaded bool
}

// Schema returns the schema of frames that carry the given tuples.
func Schema(tuple string) string {
	return `{"type":"record","name":"freshet_frame","fields":[{"name":"version","type":"int"},` +
		`{"name":"sections","type":{"type":"array","items":{"type":"record","name":"freshet_section","fields":[` +
		`{"name":"task","type":"int"},{"name":"time","type":"long"},` +
		`{"name":"tuples","type":{"type":"array","items":{"type":"record","name":"freshet_tuple","fields":[` +
		`{"name":"delta","type":"long"},{"name":"value","type":` + tuple + `}]}}},` +
		`{"name":"watermark","type":"long"},` +
		`{"name":"state","type":{"type":"enum","name":"freshet_state","symbols":["UNCHANGED","ACTIVE","IDLE","VACANT","ENDED"]}},` +
		`{"name":"loaded","type":"boolean"}]}}}]}`
}

// A Section is a run of tuples from one task. Each tuple is its event time, as a difference from the one before, and then its value.
type Section struct {
	Task   int
	Time   int64 // what the first difference is from
	Count  int
	Tuples []byte
	Mark   Mark
}

// Begin starts a frame whose schema has the given fingerprint.
func Begin(dst []byte, fingerprint uint64) []byte {
	return binary.AppendVarint(binary.LittleEndian.AppendUint64(append(dst, 0xC3, 0x01), fingerprint), Version)
}

// Append adds a section to a frame.
func Append(dst []byte, s Section) []byte {
	dst = longs(dst, 1, int64(s.Task), s.Time)
	if s.Count > 0 {
		// A negative count announces the block's size, so that a reader can step over it.
		dst = append(longs(dst, -int64(s.Count), int64(len(s.Tuples))), s.Tuples...)
	}
	dst = longs(dst, 0, s.Mark.Watermark, int64(s.Mark.State))
	if s.Mark.Loaded {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// End closes a frame.
func End(dst []byte) []byte { return append(dst, 0) }

func longs(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
	}
	return dst
}

// ErrCorrupt is the cause when a record starts like a frame and is not one.
var ErrCorrupt = errors.New("the frame is corrupt")

// Parse appends a frame's sections to dst. They point into data.
func Parse(dst []Section, data []byte) (fingerprint uint64, sections []Section, err error) {
	if len(data) < 11 || data[0] != 0xC3 || data[1] != 0x01 {
		return 0, nil, errors.New("the record is not a frame: something other than Freshet wrote it")
	}
	fingerprint, data = binary.LittleEndian.Uint64(data[2:]), data[10:]
	ok := true
	long := func(low, high int64) int64 {
		v, n := binary.Varint(data)
		if ok = ok && n > 0 && v >= low && v <= high; !ok {
			return 0
		}
		data = data[n:]
		return v
	}
	if v := long(MinTime, MaxTime); v != Version {
		return 0, nil, fmt.Errorf("the frame has format version %d, and this runner reads version %d", v, Version)
	}
	for long(0, 1) == 1 {
		s := Section{Task: int(long(0, math.MaxInt32)), Time: long(MinTime, MaxTime)}
		if s.Count = int(-long(-int64(len(data)), 0)); s.Count > 0 {
			size := long(int64(s.Count), MaxTime)
			if size > int64(len(data)) {
				return 0, nil, ErrCorrupt
			}
			s.Tuples, data = data[:size], data[size:]
			long(0, 0)
		}
		s.Mark = Mark{Watermark: long(MinTime, MaxTime), State: State(long(0, int64(Ended)))}
		s.Mark.Loaded = long(-1, 0) != 0 // the byte 1 reads as -1
		dst = append(dst, s)
	}
	if !ok || len(data) > 0 {
		return 0, nil, ErrCorrupt
	}
	return fingerprint, dst, nil
}
