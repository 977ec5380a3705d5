package engine

import (
	"errors"
	"fmt"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/frame"
)

const checkpointVersion = 1

// A Checkpoint is all that a task needs to go on, apart from its state. Each commit writes a whole one to the
// changelog, and it is the authority, because group offsets expire. It is immutable once sealed.
type Checkpoint struct {
	Started   bool            `json:"started,omitempty"` // unset only before the task's first commit
	Inputs    []InputState    `json:"inputs,omitempty"`
	Outputs   []OutputState   `json:"outputs,omitempty"`
	Operators []OperatorState `json:"-"`
	// Revision is that of the plan under which it was sealed.
	Revision int `json:"revision,omitempty"`
	// Calls and Exhausted are a spout's progress.
	Calls     int64 `json:"calls,omitempty"`
	Exhausted bool  `json:"exhausted,omitempty"`
	// Latest is the highest event time seen, and Mark the progress of the task's input.
	Latest int64      `json:"latest"`
	Mark   frame.Mark `json:"mark"`
	// Waking is set while idle senders count as active, after a silence.
	Waking bool `json:"waking,omitempty"`
	// Passive is set on a task in a loop that will do nothing more unless the loop sends it something.
	Passive bool `json:"passive,omitempty"`
	Ended   bool `json:"ended,omitempty"`
	// Unsettled is set while the task has work that must finish before a savepoint.
	Unsettled bool        `json:"unsettled,omitempty"`
	States    []TaskState `json:"states,omitempty"`
	// Totals of tuples taken, emitted and dead-lettered, and of offsets skipped as lost.
	In   int64 `json:"in"`
	Out  int64 `json:"out"`
	Dead int64 `json:"dead,omitempty"`
	Lost int64 `json:"lost,omitempty"`

	// The store keeps these itself.
	LogFrom      int64 `avro:"-" json:"logFrom"`
	StateEntries int   `avro:"-" json:"stateEntries,omitempty"`
	StateBytes   int   `avro:"-" json:"stateBytes,omitempty"`
}

// InputState is a task's place in an edge, or in one partition of a user's topic.
type InputState struct {
	Name      string `json:"name"` // of the edge or topic
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Index     int    `json:"index,omitempty"` // tuples and section ends done in the frame at Offset

	// On an edge: what has been read, and each sending task's last mark.
	Bytes  int64        `json:"bytes,omitempty"`
	Tuples int64        `json:"tuples,omitempty"`
	Marks  []frame.Mark `json:"-"`

	// On a user's topic: which topic of that name, its latest event time, and its end at the first start.
	TopicID string `json:"topicId,omitempty"`
	Latest  int64  `json:"latest,omitempty"`
	Until   int64  `json:"until,omitempty"`
}

// OutputState is what a task has sent on an edge. Tuples are counted by partition, and only within a loop.
type OutputState struct {
	Name   string  `json:"name"`
	Bytes  int64   `json:"bytes"`
	Total  int64   `json:"total"`
	Tuples []int64 `json:"tuples,omitempty"`
}

// OperatorState is one operator's place in event time.
type OperatorState struct {
	Name            string
	Watermark, Sent int64
	EndCalled       bool
}

// Input returns the state of the named edge, which is zero if it was never read.
func (c *Checkpoint) Input(edge string) InputState {
	for _, in := range c.Inputs {
		if in.Name == edge {
			return in
		}
	}
	return InputState{Name: edge}
}

// Output returns the state of the named edge, which is zero if nothing was sent.
func (c *Checkpoint) Output(edge string) OutputState {
	for _, out := range c.Outputs {
		if out.Name == edge {
			return out
		}
	}
	return OutputState{Name: edge}
}

func (c *Checkpoint) operator(name string) OperatorState {
	for _, op := range c.Operators {
		if op.Name == name {
			return op
		}
	}
	return OperatorState{Name: name, Watermark: frame.MinTime, Sent: frame.MinTime}
}

var checkpointCodec = mustCodec[Checkpoint]()

func mustCodec[T any]() *avro.Codec[T] {
	codec, err := avro.For[T]()
	if err != nil {
		panic(err)
	}
	return codec
}

// Encode appends the checkpoint as a changelog holds it.
func (c *Checkpoint) Encode(dst []byte) ([]byte, error) {
	return checkpointCodec.Append(append(dst, checkpointVersion), c)
}

// DecodeCheckpoint is the inverse of Encode.
func DecodeCheckpoint(data []byte) (*Checkpoint, error) {
	if len(data) == 0 {
		return nil, errors.New("the changelog ends in a commit with no checkpoint")
	} else if data[0] != checkpointVersion {
		return nil, fmt.Errorf("the checkpoint has format version %d, and this runner reads version %d", data[0], checkpointVersion)
	}
	c := new(Checkpoint)
	if _, err := checkpointCodec.Decode(data[1:], c); err != nil {
		return nil, fmt.Errorf("the checkpoint is corrupt: %w", err)
	}
	checkpointCodec.Clone(c)
	return c, nil
}
