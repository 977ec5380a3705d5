// Package ops watches and steers topologies through Kafka alone, so it works with no runner alive.
// Its types are the JSON API: what the web page reads, and what the commands print with --json.
// Every string in them may hold a user's text, and must be shown as text.
package ops

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// API is what the commands and the web page share. A *Client provides it, to any number of goroutines.
type API interface {
	// List returns every topology under the prefix, and the runners that wait for work.
	List(ctx context.Context) (*Cluster, error)
	// View returns the present state of one topology. After the first call it is cheap enough to poll each second.
	View(ctx context.Context, topology string) (*View, error)
	// Tail calls see with decoded tuples, until it returns false, the query is answered or ctx ends.
	Tail(ctx context.Context, topology string, q TailQuery, see func(Tuple) bool) error
	// Letters returns dead letters, oldest first.
	Letters(ctx context.Context, topology string, q LetterQuery) ([]Letter, error)
	// States lists the states that can be queried.
	States(ctx context.Context, topology string) ([]StateInfo, error)
	// State returns a page of committed state.
	State(ctx context.Context, topology string, q StateQuery) (*StatePage, error)
	// Pause stops the spouts and sources. The rest goes on with what they have sent.
	Pause(ctx context.Context, topology string) error
	// Resume undoes Pause.
	Resume(ctx context.Context, topology string) error
	// Kill asks the runners to pause, wait up to drain for the edges to empty, and stop. State is kept. It returns at once.
	Kill(ctx context.Context, topology string, drain time.Duration) error
	// Skip has the tuple that blocks a task dead-lettered, and returns the failure that it caused.
	Skip(ctx context.Context, topology, component string, task int) (*Failure, error)
}

// The kinds of error that are the caller's to mend. Test for them with errors.Is.
var (
	ErrNotFound = errors.New("not found")
	ErrRefused  = errors.New("refused")
)

// A Cluster is all that runs under one prefix.
type Cluster struct {
	Topologies []Summary `json:"topologies"`
	Servers    []Server  `json:"servers"`
}

// A Server is a live runner that waits for submitted topologies.
type Server struct {
	ID string `json:"id"`
	// Has lists the topologies that are compiled into it, and Runs those that it runs now.
	Has  []string `json:"has"`
	Runs []string `json:"runs"`
}

// State is a topology's, in one word.
type State string

// The states.
const (
	Waiting   State = "waiting"  // submitted, and no runner runs it
	Starting  State = "starting" // some tasks restore, or have no runner
	Running   State = "running"
	Failing   State = "failing" // a task fails and is tried again
	Paused    State = "paused"
	Draining  State = "draining"  // killed, and runners are still at work
	Rescaling State = "rescaling" // or being restored
	Killed    State = "killed"
	Stopped   State = "stopped" // not submitted, and no runner runs it
	Failed    State = "failed"  // an error stopped its runners
	Finished  State = "finished"
	Unknown   State = "unknown" // in a list, for one that cannot be read
)

// A Summary is a topology's line in a list.
type Summary struct {
	Name       string `json:"name"`
	State      State  `json:"state"`
	Generation int    `json:"generation"`
	// LiveRunners run TasksRunning of its Tasks.
	LiveRunners  int `json:"liveRunners"`
	Tasks        int `json:"tasks"`
	TasksRunning int `json:"tasksRunning"`
	// Lag is the records that its sources have yet to read, and Backlog the unread bytes on its edges.
	Lag         int64 `json:"lag"`
	Backlog     int64 `json:"backlog"`
	DeadLetters int64 `json:"deadLetters"`
	// Findings say what is wrong, the worst first. There are none when all is well.
	Findings []Finding `json:"findings"`
}

// A View is all that is known of a topology at one moment. Totals are those of committed work in this generation, and only
// rise: a rate is the difference between two views over the difference of their At.
type View struct {
	Summary
	At         time.Time   `json:"at"`
	Finite     bool        `json:"finite"`
	FinishedAt time.Time   `json:"finishedAt,omitzero"`
	Submission *Submission `json:"submission,omitempty"`
	// Components are in the order of their declaration. There are none before the first deployment.
	Components []Component `json:"components"`
	Edges      []Edge      `json:"edges"`
	Runners    []Runner    `json:"runners"`
	// Progress is the share of a finite input that has been read, from 0 to 1, if that is known.
	Progress *float64 `json:"progress,omitempty"`
	// Bottleneck names the component that the others wait for, if there is one.
	Bottleneck string `json:"bottleneck,omitempty"`
	// HoldsTime is the input with the lowest watermark, if any component uses event time.
	HoldsTime *Laggard `json:"holdsTime,omitempty"`
}

// A Submission is how a topology was last submitted. Its settings hold references to secrets, and never a secret.
type Submission struct {
	ID       string            `json:"id"`
	At       time.Time         `json:"at"`
	Settings map[string]string `json:"settings,omitempty"`
	Workers  int               `json:"workers,omitempty"`
	Tasks    int               `json:"tasks,omitempty"`
	// Loader is set if it was submitted as a document, and is not compiled in.
	Loader string `json:"loader,omitempty"`
}

// Severity ranks findings.
type Severity string

// The severities.
const (
	Error   Severity = "error" // work has stopped
	Warning Severity = "warning"
	Info    Severity = "info"
)

// A Finding says in plain words where something is wrong, why, and what to do.
type Finding struct {
	Severity  Severity `json:"severity"`
	Component string   `json:"component,omitempty"`
	What      string   `json:"what"`
	Advice    string   `json:"advice,omitempty"`
}

// Totals count tuples taken, emitted and dead-lettered, and the present size of state.
type Totals struct {
	In           int64 `json:"in"`
	Out          int64 `json:"out"`
	Dead         int64 `json:"dead"`
	StateEntries int64 `json:"stateEntries"`
	StateBytes   int64 `json:"stateBytes"`
	// Lag is the records of users' topics that are yet to be read.
	Lag int64 `json:"lag"`
}

// A Component is a spout, source or bolt, with the sums of its tasks' totals.
type Component struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Chained []string `json:"chained,omitempty"`
	Reads   []string `json:"reads,omitempty"` // topics, or a pattern
	Writes  []string `json:"writes,omitempty"`
	Totals
	// Watermark is the lowest of its active tasks', and Latest the highest event time that they have seen.
	Watermark time.Time `json:"watermark,omitzero"`
	Latest    time.Time `json:"latest,omitzero"`
	// Skew is the busiest task's intake over the mean: 1 is even, and 0 is unknown.
	Skew  float64 `json:"skew"`
	Tasks []Task  `json:"tasks"`
}

// Phase is a task's, in one word.
type Phase string

// The phases.
const (
	TaskUnassigned Phase = "unassigned"
	TaskRestoring  Phase = "restoring"
	TaskRunning    Phase = "running"
	TaskFailed     Phase = "failed"
	TaskEnded      Phase = "ended"
	TaskStale      Phase = "stale" // its runner has stopped reporting
)

// A Task is one partition's worth of a component.
type Task struct {
	Index  int    `json:"index"`
	Runner string `json:"runner,omitempty"`
	Phase  Phase  `json:"phase"`
	// Restored is the share of its state that a restoring task has read, from 0 to 1.
	Restored float64 `json:"restored,omitempty"`
	// Changed is when it last committed or changed its phase.
	Changed time.Time `json:"changed,omitzero"`
	Totals
	Watermark time.Time `json:"watermark,omitzero"`
	Idle      bool      `json:"idle,omitempty"`
	Inputs    []Input   `json:"inputs,omitempty"`
	Failure   *Failure  `json:"failure,omitempty"`
	// Delay is the seconds from the event time of its newest tuple to that tuple's commit, and 0 if there has been none.
	Delay float64 `json:"delay,omitempty"`
	// Commits took CommitSeconds in all. Both start again when the task moves.
	Commits       int64   `json:"commits"`
	CommitSeconds float64 `json:"commitSeconds"`
}

// An Input is a task's place in one partition of an edge's topic or a user's.
type Input struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// End is the partition's end or, for a bounded source, where reading stops.
	End int64 `json:"end"`
	// Latest is the highest event time seen in a partition of a user's topic.
	Latest time.Time `json:"latest,omitzero"`
}

// A Failure is the error that keeps a task from getting on.
type Failure struct {
	Error    string    `json:"error"`
	Stack    string    `json:"stack,omitempty"`
	Attempts int       `json:"attempts"`
	Since    time.Time `json:"since"`
	// At is the tuple that it fails on, if it is one that Skip can set aside.
	At *Position `json:"at,omitempty"`
}

// A Position is the place of a tuple. Step counts within a record of an edge, which holds many.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Step      int    `json:"step"`
}

// An Edge is one stream into one bolt.
type Edge struct {
	Name     string `json:"name"`
	From     string `json:"from"`
	To       string `json:"to"`
	Stream   string `json:"stream"`
	Grouping string `json:"grouping"`
	Feedback bool   `json:"feedback,omitempty"`
	Topic    string `json:"topic"`
	// Tuples and Bytes have been sent, and Backlog is the bytes of them that are unread.
	Tuples  int64 `json:"tuples"`
	Bytes   int64 `json:"bytes"`
	Backlog int64 `json:"backlog"`
	// Full is set while the backlog holds the spouts upstream.
	Full bool `json:"full,omitempty"`
}

// A Runner is a process that runs the topology, or lately did.
type Runner struct {
	ID    string    `json:"id"`
	Tasks int       `json:"tasks"`
	Heard time.Time `json:"heard"`
	// Live is unset if it has left, or is Stale: it stopped reporting and did not say why.
	Live   bool `json:"live"`
	Stale  bool `json:"stale,omitempty"`
	Paused bool `json:"paused,omitempty"`
	// Standby is set while it has an older version and runs no task, and Blocked says why it does not take over when it should.
	Standby bool   `json:"standby,omitempty"`
	Blocked string `json:"blocked,omitempty"`
	// Submission is the id of the one that it runs, or failed to.
	Submission string `json:"submission,omitempty"`
	// Error is what stopped the topology there, or kept it from starting.
	Error string `json:"error,omitempty"`
}

// A Laggard is the task of a spout, or the partition of a source, that holds event time back.
type Laggard struct {
	Component string `json:"component"`
	Task      int    `json:"task"`
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	// Watermark is zero if it has had no tuple yet. Ahead is the highest watermark of the others.
	Watermark time.Time `json:"watermark,omitzero"`
	Ahead     time.Time `json:"ahead,omitzero"`
}

// A TailQuery chooses tuples.
type TailQuery struct {
	// Of is one of the topology's edges, or a topic that it reads or writes.
	Of string
	// Last is how many of the latest tuples come first. An edge keeps a tuple for only a few seconds after it is read.
	Last int
	// Follow goes on with new tuples as they commit.
	Follow bool
}

// A Tuple is one from an edge, or a record of a user's topic.
type Tuple struct {
	Position
	Time time.Time `json:"time,omitzero"`
	Payload
}

// A Payload is a tuple's or record's content. Value is JSON: an edge's tuple as its schema describes it, and a record's
// text as a string. What is not text, or cannot be decoded, is in Bytes instead.
type Payload struct {
	Key      string          `json:"key,omitempty"`
	KeyBytes []byte          `json:"keyBytes,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	Bytes    []byte          `json:"bytes,omitempty"`
}

// A LetterQuery chooses dead letters of the present generation. Its zero value chooses all.
type LetterQuery struct {
	Component string
	IDs       []int64
	// Last keeps only so many of the latest.
	Last int
}

// A Letter is an input that was set aside.
type Letter struct {
	// ID is its offset in the dead-letter topic.
	ID        int64     `json:"id"`
	At        time.Time `json:"at"`
	Component string    `json:"component"`
	Task      int       `json:"task"`
	Input     string    `json:"input,omitempty"` // the edge or topic that it came from
	Origin    string    `json:"origin"`
	Cause     string    `json:"cause"`
	Payload
	// Cut is set if it was too large to keep whole.
	Cut      bool `json:"cut,omitempty"`
	Replayed bool `json:"replayed,omitempty"`
}
