package multilang

import (
	"slices"
	"strconv"
	"time"
)

const (
	// maxRuns is how many runs a child may have before it.
	maxRuns = 16
	// A run is sized to take a child about this long, within a limit that is lower if the child says nothing as it works.
	runTime                   = 20 * time.Millisecond
	longestRun, longestSilent = 128, 16

	heartbeat = `{"comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}`
)

// A feed writes to one child of a bolt in runs of tuples, each followed by a heartbeat. The syncs that come back show how far
// the child has read. That bounds what is in flight, keeps a slow child audible, and points to the tuple that killed it.
type feed struct {
	*child
	greeted bool // it has answered the handshake
	runs    []run
	runSize int
	lastID  int64
	given   map[int64]*held // by id, until they are acked or failed
	out     []byte          // not yet sent

	heard      time.Time // when it last spoke, or began to owe an answer
	synced     time.Time
	said       int  // messages since the last sync
	justFailed bool // its last word on a tuple was a fail
}

type run struct {
	tuples []*held
	lastID int64 // of its heartbeat, which is above those of its tuples
	tick   bool
	sent   time.Time
}

func (f *feed) put(message []byte) int64 {
	f.lastID++
	f.out = strconv.AppendInt(append(f.out, `{"id":"`...), f.lastID, 10)
	f.out = append(append(append(f.out, `",`...), message[1:]...), terminator...)
	return f.lastID
}

// begin sends the run's tuples and its heartbeat.
func (f *feed) begin(r run, now time.Time) {
	for _, h := range r.tuples {
		h.id, h.due = f.put(h.Message), time.Time{}
		f.given[h.id] = h
	}
	if r.lastID, r.sent = f.put([]byte(heartbeat)), now; len(f.runs) == 0 {
		f.heard = now
	}
	f.runs = append(f.runs, r)
}

// fill starts as many runs as there is room for, and returns the rest of the queue.
func (f *feed) fill(queue []*held, now time.Time) []*held {
	alone := func(h *held) bool { return h.suspect || h.Failures > 0 }
	for f.greeted && len(queue) > 0 && len(f.runs) < maxRuns {
		n := min(len(queue), f.runSize)
		if i := slices.IndexFunc(queue[:n], alone); i >= 0 {
			n = max(i, 1)
		}
		f.begin(run{tuples: queue[:n:n]}, now)
		queue = queue[n:]
	}
	return queue
}

// end takes a sync, and returns the run that it ends. Some libraries send a spare sync after an error.
func (f *feed) end(now time.Time) (r run) {
	if len(f.runs) == 0 {
		return r
	}
	r, f.runs = f.runs[0], f.runs[1:]
	if n := len(r.tuples); n > 0 {
		limit := longestRun
		if f.said < n {
			limit = longestSilent
		}
		took := max(min(now.Sub(r.sent), now.Sub(f.synced)), time.Microsecond)
		f.runSize = max(1, min(int(time.Duration(n)*runTime/took), 2*f.runSize, limit))
	}
	f.synced, f.said = now, 0
	return r
}

// has reports whether the child has yet to answer for the tuple as it was given in that run.
func (r *run) has(h *held) bool { return h.id != 0 && h.id < r.lastID }

// inHand returns the tuple that a child which works in order is at, if any.
func (f *feed) inHand() *held {
	if len(f.runs) > 0 {
		if i := slices.IndexFunc(f.runs[0].tuples, f.runs[0].has); i >= 0 {
			return f.runs[0].tuples[i]
		}
	}
	return nil
}

// find gives nil for a tick, and for a tuple that has already been acked, failed or timed out.
func (f *feed) find(id any) *held {
	n, _ := id.(int64)
	if text, ok := id.(string); ok {
		n, _ = strconv.ParseInt(text, 10, 64)
	}
	return f.given[n]
}

func (f *feed) takeBack(h *held) {
	delete(f.given, h.id)
	h.id, h.due = 0, time.Time{}
}

func (f *feed) flush() error {
	err := f.send(f.out)
	f.out = f.out[:0]
	return err
}
