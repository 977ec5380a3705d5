package memlog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

type group struct {
	name    string
	tasks   int
	members []*Conn
	offsets map[log.Partition]int64
}

func (l *Log) group(name string) *group {
	if l.groups[name] == nil {
		l.groups[name] = &group{name: name, offsets: map[log.Partition]int64{}}
	}
	return l.groups[name]
}

// rebalance takes tasks from members that have too many and, once they have let go, gives them to others.
func (g *group) rebalance() {
	var members []plan.Member
	for _, c := range g.members {
		if c.revoking {
			return
		}
		members = append(members, plan.Member{Instance: c.instance, Owns: c.owns, Follows: c.follows, Warm: c.warm, Standbys: c.log.Standbys})
	}
	for i, share := range plan.Assign(g.name, g.tasks, g.tasks, members) {
		c, tasks := g.members[i], share.Tasks
		if !slices.Equal(c.follows, share.Follow) {
			c.follows = share.Follow
			c.post(log.Event{Kind: log.Follow, Tasks: slices.Concat(tasks, share.Follow)})
		}
		revoked := slices.DeleteFunc(slices.Clone(c.owns), func(task int) bool { return slices.Contains(tasks, task) })
		added := slices.DeleteFunc(slices.Clone(tasks), func(task int) bool { return slices.Contains(c.owns, task) })
		if c.owns = append(c.owns, added...); len(added) > 0 {
			c.post(log.Event{Kind: log.Assigned, Tasks: added})
		}
		if len(revoked) > 0 {
			c.revoking = true
			c.post(log.Event{Kind: log.Revoked, Tasks: revoked, Done: func() {
				c.owns, c.revoking = tasks, false
				g.rebalance()
			}})
		}
	}
}

// A Conn is one executor's log.Conn. Its transaction stays in flight until Land or Break.
type Conn struct {
	log      *Log
	group    *group
	instance string
	notify   func(log.EventKind)

	owns     []int
	follows  []int
	warm     []int
	revoking bool
	events   []log.Event
	cursors  map[log.Partition]int64
	held     map[log.Partition]bool
	flight   *log.Txn
}

// Join adds a member to the group that shares that many tasks.
func (l *Log) Join(group string, tasks int, instance string, notify func(log.EventKind)) *Conn {
	c := &Conn{log: l, group: l.group(group), instance: instance, notify: notify,
		cursors: map[log.Partition]int64{}, held: map[log.Partition]bool{}}
	c.group.tasks, c.group.members = tasks, append(c.group.members, c)
	c.group.rebalance()
	return c
}

func (c *Conn) post(event log.Event) {
	c.events = append(c.events, event)
	c.notify(event.Kind)
}

// Events implements log.Conn.
func (c *Conn) Events() (events []log.Event) {
	events, c.events = c.events, nil
	return events
}

// Seek implements log.Conn.
func (c *Conn) Seek(start map[log.Partition]int64, stop []log.Partition) {
	for _, p := range stop {
		delete(c.cursors, p)
	}
	maps.Copy(c.cursors, start)
}

// Hold implements log.Conn.
func (c *Conn) Hold(p log.Partition, held bool) { c.held[p] = held }

// Fetch implements log.Conn. It never waits.
func (c *Conn) Fetch(context.Context) (chunks []log.Chunk) {
	for _, at := range slices.SortedFunc(maps.Keys(c.cursors), func(a, b log.Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	}) {
		p, offset := c.log.part(at), c.cursors[at]
		if p == nil {
			chunks = append(chunks, log.Chunk{Partition: at, Err: log.ErrGone})
			delete(c.cursors, at)
			continue
		}
		if offset == log.Earliest {
			offset = p.start
		}
		chunk := log.Chunk{Partition: at, Records: p.from(offset), Next: p.end, Start: p.start, Stable: p.end}
		switch {
		case offset < p.start || offset > p.end:
			chunk.Records, chunk.Err = nil, log.ErrOutOfRange
			delete(c.cursors, at)
		case offset == p.end || c.held[at]:
			continue
		default:
			if len(chunk.Records) > c.log.FetchSize {
				chunk.Records = chunk.Records[:c.log.FetchSize]
				chunk.Next = chunk.Records[c.log.FetchSize-1].Offset + 1
			}
			c.cursors[at] = chunk.Next
		}
		chunks = append(chunks, chunk)
	}
	return chunks
}

// Warm implements log.Conn.
func (c *Conn) Warm(tasks []int) {
	c.warm = tasks
	c.group.rebalance()
}

// Commit implements log.Conn.
func (c *Conn) Commit(txn *log.Txn) { c.flight = txn }

var (
	errFenced = errors.New("the member has been evicted from its group")
	errBroken = errors.New("the connection broke during a commit")
)

// Land ends the transaction in flight as a healthy broker would, and reports whether there was one.
func (c *Conn) Land() bool {
	if c.flight == nil {
		return false
	}
	if c.end(true) {
		c.post(log.Event{Kind: log.Committed})
	} else {
		c.post(log.Event{Kind: log.Lost, Err: errFenced})
	}
	return true
}

// Break ends the transaction in flight either way, and tells the executor only that the connection is lost.
func (c *Conn) Break(commit bool) {
	if c.flight != nil {
		c.end(commit)
		c.post(log.Event{Kind: log.Lost, Err: errBroken})
	}
}

func (c *Conn) end(commit bool) (committed bool) {
	txn, l := c.flight, c.log
	c.flight = nil
	committed = commit && (slices.Contains(c.group.members, c) || l.Sabotage == NoFence)
	touched := map[log.Partition]bool{}
	for _, records := range append([]*log.Records{txn.Changelog}, txn.Outputs...) {
		changelog := records == txn.Changelog
		records.Each(l.Now(), func() *log.Record { return new(log.Record) }, func(r *log.Record) {
			if committed || changelog && l.Sabotage == EarlyCheckpoint {
				l.Append(r)
			}
			if _, ok := txn.Landed[r.Partition]; changelog && !ok {
				txn.Landed[r.Partition] = r.Offset
			}
			touched[log.Partition{Topic: r.Topic, Index: r.Partition}] = true
		})
	}
	for p := range touched {
		if p.Index >= 0 && l.part(p) != nil {
			l.Skip(p, 1)
		}
	}
	if committed {
		maps.Copy(c.group.offsets, txn.Offsets)
	}
	return committed
}

// Evict removes the member from its group without telling it, as when its session runs out during a pause.
func (c *Conn) Evict() {
	if i := slices.Index(c.group.members, c); i >= 0 {
		c.group.members = slices.Delete(c.group.members, i, i+1)
		c.group.rebalance()
	}
}

// Heartbeat tells a member that has been evicted, and reports whether it was.
func (c *Conn) Heartbeat() bool {
	evicted := c.cursors != nil && !slices.Contains(c.group.members, c)
	if evicted {
		c.post(log.Event{Kind: log.Lost, Err: errFenced})
	}
	return evicted
}

// Close implements log.Conn. A transaction in flight aborts.
func (c *Conn) Close(bool) {
	if c.flight != nil {
		c.end(false)
	}
	c.Evict()
	c.cursors = nil
}
