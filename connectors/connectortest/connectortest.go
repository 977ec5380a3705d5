// Package connectortest holds a spout or a sink to the guarantee that it claims. It runs the connector on the real engine,
// through topotest, with a crash at each step, rebalances, stale runners, commits whose outcome is lost, back pressure and
// the end of input.
package connectortest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/framework/topotest"
)

// A Row is the tuple that the suite sends through a connector. IDs count from 0. Text has no line break.
type Row struct {
	ID   int64  `json:"id"`
	Text string `json:"text"`
}

func makeRows(first, n int) []Row {
	rows := make([]Row, n)
	for i := range rows {
		rows[i] = Row{int64(first + i), fmt.Sprintf(`row %d, "née" O'Neil; \n`, first+i)}
	}
	return rows
}

// A Guarantee says what a fault may do to a row. With no fault, every connector must deliver each row once.
type Guarantee int

// The guarantees.
const (
	ExactlyOnce Guarantee = iota // nothing
	AtLeastOnce                  // repeat it
	AtMostOnce                   // lose it
	BestEffort                   // either
)

func (g Guarantee) mayLose() bool   { return g == AtMostOnce || g == BestEffort }
func (g Guarantee) mayRepeat() bool { return g == AtLeastOnce || g == BestEffort }

// A tally is how the rows that arrived differ from those that were sent.
type tally struct{ lost, repeated, foreign []Row }

func count(sent, arrived []Row) (t tally) {
	times := make(map[Row]int, len(sent))
	for _, r := range sent {
		times[r] = 0
	}
	for _, r := range arrived {
		n, known := times[r]
		if !known {
			t.foreign = append(t.foreign, r)
			continue
		}
		if times[r]++; n > 0 {
			t.repeated = append(t.repeated, r)
		}
	}
	t.lost = slices.DeleteFunc(slices.Clone(sent), func(r Row) bool { return times[r] > 0 })
	return t
}

func (t tally) judge(g Guarantee) error {
	var faults []string
	note := func(rows []Row, allowed bool, what string) {
		if len(rows) > 0 && !allowed {
			faults = append(faults, fmt.Sprintf("%d rows %s, the first being %+v", len(rows), what, rows[0]))
		}
	}
	note(t.lost, g.mayLose(), "were lost")
	note(t.repeated, g.mayRepeat(), "were repeated")
	note(t.foreign, false, "arrived that were never sent")
	if faults == nil {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}

// A trial is one run of a connector on a fresh outside system.
type trial struct {
	*topotest.Sim
	sent     []Row
	arrived  func() []Row
	restart  func() error
	finite   bool
	patience time.Duration
}

const (
	defaultPatience = 10 * time.Second
	// lull is how long rows that may have been lost are waited for.
	lull = 100 * time.Millisecond
)

// await runs the topology until done says so, or until nothing has arrived for so long. Connectors have goroutines and
// sockets of their own, so it waits in real time as well as moving the clock.
func (r *trial) await(patience time.Duration, done func([]Row) bool) bool {
	for seen, since := 0, time.Now(); r.Err() == nil && time.Since(since) < patience; time.Sleep(time.Millisecond) {
		r.Advance(time.Minute)
		arrived := r.arrived()
		if done(arrived) {
			return true
		}
		if len(arrived) != seen {
			seen, since = len(arrived), time.Now()
		}
	}
	return false
}

// finish lets the run complete, and holds what arrived to a guarantee.
func (r *trial) finish(g Guarantee) error {
	patience := cmp.Or(r.patience, defaultPatience)
	ended := !r.finite || r.await(patience, func([]Row) bool { return r.Ended() })
	if g.mayLose() {
		patience = lull
	}
	r.await(patience, func(arrived []Row) bool { return len(count(r.sent, arrived).lost) == 0 })
	r.Advance(time.Minute)
	if err := r.Err(); err != nil {
		return err
	}
	if letters := r.DeadLetters(); len(letters) > 0 {
		return fmt.Errorf("%d rows were dead-lettered, the first because %s", len(letters), letters[0].Cause)
	}
	if !ended {
		return fmt.Errorf("the input is finite and the topology did not end, with %d of %d rows delivered", len(r.arrived()), len(r.sent))
	}
	return count(r.sent, r.arrived()).judge(g)
}

// steps takes up to n steps, and reports whether there were that many.
func (r *trial) steps(n int) bool {
	for ; n > 0 && r.Step(); n-- {
	}
	return n == 0
}
