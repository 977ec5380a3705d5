package engine

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A Question asks for some of one task's state.
type Question struct {
	Component string `json:"component"`
	Task      int    `json:"task"`
	Table     string `json:"table,omitempty"`
	// ByKey keeps to the entries of Key, and From is the table's key to start at.
	ByKey bool   `json:"byKey,omitempty"`
	Key   []byte `json:"key,omitempty"`
	From  []byte `json:"from,omitempty"`
	Limit int    `json:"limit,omitempty"`
}

// An Answer holds committed entries in the order of their keys, and lists all the task's tables.
type Answer struct {
	Tables  []store.TableInfo `json:"tables,omitempty"`
	Schemas []string          `json:"schemas,omitempty"`
	Entries []Found           `json:"entries,omitempty"`
	// More is set if there may be entries after these.
	More  bool   `json:"more,omitempty"`
	Error string `json:"error,omitempty"`
}

// Found is one entry. A value that is too large for an answer has only its size.
type Found struct {
	Key      []byte `json:"k"`
	Value    []byte `json:"v,omitempty"`
	Schema   int    `json:"s,omitempty"`
	TooLarge int    `json:"tooLarge,omitempty"`
}

// An answer has at most so many entries, and bytes of them. As JSON it then fits a record.
const (
	MaxEntries = 1000
	MaxAnswer  = 512 << 10
)

// State is a task's store, or a copy that was read from its changelog.
type State interface {
	Tables() []store.TableInfo
	Find(table string, key []byte) ([]store.Entry, error)
	Peek(table string, prefix, from []byte, limit int) ([]store.Entry, error)
}

// Answer reads the state as it is.
func (q *Question) Answer(state State) *Answer {
	a := &Answer{Tables: state.Tables()}
	i := slices.IndexFunc(a.Tables, func(t store.TableInfo) bool { return t.Name == q.Table })
	if i < 0 {
		return a
	}
	var entries []store.Entry
	var err error
	if q.ByKey && strings.HasPrefix(a.Tables[i].Kind, "value") {
		entries, err = state.Find(q.Table, q.Key)
	} else {
		var prefix []byte
		if q.ByKey {
			prefix = store.AppendPrefix(nil, q.Key)
		}
		limit := min(max(q.Limit, 1), MaxEntries)
		entries, err = state.Peek(q.Table, prefix, slices.MaxFunc([][]byte{prefix, q.From}, bytes.Compare), limit)
		a.More = len(entries) == limit
	}
	if err != nil {
		return &Answer{Error: err.Error()}
	}
	size := 0
	for _, e := range entries {
		found := Found{Key: e.Key, Value: e.Value, Schema: slices.Index(a.Schemas, e.Schema)}
		if len(e.Key)+len(e.Value) > MaxAnswer {
			found.Value, found.TooLarge = nil, len(e.Value)
		}
		if size += len(found.Key) + len(found.Value); size > MaxAnswer && len(a.Entries) > 0 {
			a.More = true
			break
		}
		if found.Schema < 0 {
			found.Schema, a.Schemas = len(a.Schemas), append(a.Schemas, e.Schema)
		}
		a.Entries = append(a.Entries, found)
	}
	return a
}

// An inquiry is a question on its way through an executor.
type inquiry struct {
	Question
	reply   func(*Answer)
	expires int64

	// Once it has been read: the answer, and the seal of that store which it shows.
	answer *Answer
	store  *store.Store
	sealed *Checkpoint
}

type inquiries struct {
	asked   atomic.Bool
	lock    sync.Mutex
	pending []*inquiry
}

// An executor holds so many questions at most, each for so many milliseconds.
const maxInquiries, inquiryPatience = 256, 5000

// Ask has reply called, on the executor's goroutine, with committed state. It is never called unless the executor runs the
// task and gets to a commit of it soon. Any goroutine may ask.
func (e *Executor) Ask(q Question, reply func(*Answer)) {
	in := &e.inquiries
	in.lock.Lock()
	if len(in.pending) < maxInquiries && q.Component == e.def.Name && q.Task >= 0 && q.Task < e.def.Tasks {
		in.pending = append(in.pending, &inquiry{Question: q, reply: reply, expires: e.env.Now().UnixMilli() + inquiryPatience})
		in.asked.Store(true)
	}
	in.lock.Unlock()
	e.ring()
}

// answer runs before any task steps, so it sees each store as every seal leaves it. It reads one that has not changed
// since its last seal, and replies when that seal has committed.
func (e *Executor) answer() {
	in := &e.inquiries
	if !in.asked.Load() {
		return
	}
	in.lock.Lock()
	defer in.lock.Unlock()
	in.pending = slices.DeleteFunc(in.pending, func(q *inquiry) (over bool) {
		s := e.slots[q.Task]
		if s == nil || s.task == nil || e.now > q.expires || q.answer != nil && q.store != s.store {
			return true
		}
		if q.answer == nil && !s.store.Dirty() {
			q.answer, q.store, q.sealed = q.Answer(s.store), s.store, s.sealed
		}
		if over = q.answer != nil && s.committed == q.sealed; over {
			q.reply(q.answer)
		}
		return over
	})
	in.asked.Store(len(in.pending) > 0)
}
