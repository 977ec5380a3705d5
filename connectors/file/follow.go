package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

const (
	// settleTime is how long a file must be unchanged to count as complete, if it is of a kind that does not grow.
	settleTime = 5 * time.Second
	// patience is how long a last row may be unfinished before the log says so.
	patience = time.Minute
)

// A follower works in rounds. It finds where each known file is now and which files are new, and then reads each that has
// changed up to the size that it saw, oldest first. It keeps no file open between rounds, so a round after a crash is like
// any other.
type follower[T any] struct {
	readOptions
	task   *topo.Task
	format format.Stream[T]
	trails *topo.Map[int64, trail]
	lastID *topo.Value[int64]

	sightings map[string]sighting
	firstScan time.Time
	lastScan  time.Time
	nextScan  time.Time
	putOff    bool    // the round has left a file to settle
	visits    []visit // what is left of the round
	in        *input  // of the first
	batch     batch[T]
}

// A sighting says since when a file has been as it is.
type sighting struct {
	stamp
	since  time.Time
	warned bool
}

type visit struct {
	entry
	id    int64 // of its trail; 0 for a new file
	quiet time.Duration
	whole bool // it will not grow
}

func newFollower[T any](t *topo.Task, f format.Stream[T], o readOptions) (*follower[T], error) {
	if t.Count() > 1 {
		return nil, topo.Fatal(fmt.Errorf("it has %d tasks, and files are followed by one: shuffle its output to share the work", t.Count()))
	}
	o.holdTime(t)
	return &follower[T]{readOptions: o, task: t, format: f,
		trails: topo.TaskMap[int64, trail](t, "trails"), lastID: topo.TaskValue[int64](t, "last-id")}, nil
}

func (r *follower[T]) Next(ctx context.Context, out topo.Out[T]) error {
	if len(r.visits) == 0 && !r.task.Now().Before(r.nextScan) {
		if err := r.scan(); err != nil {
			return err
		}
	}
	for said := false; !said && len(r.visits) > 0 && ctx.Err() == nil; {
		var over bool
		var err error
		if said, over, err = r.read(&r.visits[0], out); ignoreMissing(err) != nil {
			return err
		}
		if over || err != nil {
			if r.visits = r.visits[1:]; r.in != nil {
				r.in.close()
			}
			r.in, r.batch.reader = nil, nil
		}
	}
	if len(r.visits) == 0 && r.sightings != nil && (!r.putOff || r.lastScan.Sub(r.firstScan) >= settleTime) {
		r.task.ReleaseWatermark()
	}
	return nil
}

func (r *follower[T]) scan() error {
	listed, err := list(r.path)
	if ignoreMissing(err) != nil {
		return err
	}
	if len(listed) == 0 && r.sightings == nil {
		r.task.Log().Warn("waiting for files", "path", r.path)
	}
	for i := range listed {
		listed[i].path = filepath.Clean(listed[i].path)
	}
	s := &survey{ctx: r.task.Context(), listed: listed, claimed: map[string]bool{}}
	found := map[int64]*entry{}
	for _, find := range []func(*trail) (*entry, error){s.unmoved, s.renamed, s.copied} {
		for id, t := range r.trails.All() {
			if found[id] == nil {
				if found[id], err = find(&t); err != nil {
					return ignoreMissing(err)
				}
			}
		}
	}
	for id, t := range r.trails.All() {
		if found[id] != nil {
			continue
		}
		next := t
		if found[id], err = s.outrun(&next); err != nil {
			return ignoreMissing(err)
		}
		if next.At.Offset < t.At.Offset {
			r.reportUnread(t)
			r.trails.Set(id, next)
		}
	}
	r.plan(s, found)
	return nil
}

// plan lays out a round, given the file that each trail was found in.
func (r *follower[T]) plan(s *survey, found map[int64]*entry) {
	// The engine's rest between calls is enough for a few files. Many take a while to look at.
	if r.lastScan, r.putOff = r.task.Now(), false; r.sightings == nil {
		r.firstScan = r.lastScan
	}
	r.nextScan = r.lastScan.Add(time.Duration(len(s.listed)/100) * 50 * time.Millisecond)
	before := r.sightings
	r.sightings = map[string]sighting{}
	known := map[string]original{}
	for id, t := range r.trails.All() {
		if e := found[id]; e != nil {
			known[e.path] = original{*e, t.Print}
			r.revisit(r.sight(*e, id, before), t)
			continue
		}
		if _, err := os.Stat(t.Path); err == nil && !s.claimed[t.Path] {
			r.task.Log().Warn("a file was cut short or replaced, and is read from its beginning", "file", t.Path, "line", t.At.Line)
		}
		r.reportUnread(t)
		r.trails.Delete(id)
	}
	for _, e := range s.listed {
		if s.claimed[e.path] || e.Size() == 0 {
			continue
		}
		// It may be a copy whose original is about to be emptied or removed, and it then takes over that one's trail.
		mayBeCopy := slices.ContainsFunc(originals(e.path), func(name string) bool {
			o, ok := known[name]
			return ok && o.mayHaveCopy(s.ctx, e)
		})
		if v := r.sight(e, 0, before); !mayBeCopy || v.quiet >= settleTime {
			r.visits = append(r.visits, v)
		} else {
			r.putOff = true
		}
	}
	slices.SortStableFunc(r.visits, func(a, b visit) int { return a.ModTime().Compare(b.ModTime()) })
}

func (r *follower[T]) reportUnread(t trail) {
	if t.Read == (stamp{}) || t.Waiting {
		r.task.DeadLetter(fmt.Sprintf("%s line %d", t.Path, t.At.Line+1), nil, errors.New("the file went away or was replaced before it had been read from here on"))
	}
}

func (r *follower[T]) sight(e entry, id int64, before map[string]sighting) visit {
	s, ok := before[e.path]
	if !ok || s.stamp != e.stamp() {
		s = sighting{stamp: e.stamp(), since: r.lastScan}
	}
	r.sightings[e.path] = s
	quiet := r.lastScan.Sub(s.since)
	return visit{entry: e, id: id, quiet: quiet, whole: quiet >= r.finishAfter}
}

// revisit adds a known file to the round if there is something to do in it.
func (r *follower[T]) revisit(v visit, t trail) {
	if v.path != t.Path || v.inode() != t.Inode {
		t.Rotated, t.Path, t.Inode = t.Rotated || v.path != t.Path, v.path, v.inode()
		r.trails.Set(v.id, t)
	}
	v.whole = v.whole || t.Rotated && v.quiet >= settleTime
	s := r.sightings[v.path]
	switch {
	case v.stamp() != t.Read, t.Waiting && v.whole:
		r.visits = append(r.visits, v)
	case t.Fault != "" && !s.warned: // the settings may have been mended
		s.warned = true
		r.visits = append(r.visits, v)
	case t.Waiting && v.quiet >= patience && !s.warned:
		s.warned = true
		r.task.Log().Warn("a file's last row has no line ending, and is not read until it has: see file.FinishAfter", "file", v.path)
	}
	r.sightings[v.path] = s
}

// read emits a batch of a file. It reports whether there was anything in it, and whether the visit is over.
func (r *follower[T]) read(v *visit, out topo.Out[T]) (said, over bool, err error) {
	t, known := r.trails.Lookup(v.id)
	if !known {
		t = trail{Path: v.path, Inode: v.inode()}
	}
	var end error
	if r.in == nil {
		if r.in, err = openInput(r.task.Context(), v.path); err != nil {
			return false, true, err
		}
		info, err := r.in.Stat()
		if err != nil || (entry{v.path, info}).inode() != t.Inode {
			return false, true, err
		}
		o := format.ReadOptions{From: t.At}
		if r.in.packed || !r.format.Traits().Follow {
			if v.whole = v.quiet >= settleTime; !v.whole {
				r.putOff = true
				return false, true, nil
			}
		} else if o.Follow = !v.whole; r.format.Traits().Split {
			o.End = v.Size()
		}
		end = r.batch.open(r.in, r.format, o)
	}
	next := t
	if r.batch.rows, r.batch.bad = r.batch.rows[:0], r.batch.bad[:0]; end == nil {
		end = r.batch.fill()
		next.At = r.batch.reader.Position()
	}
	if ofStorage(end) {
		return false, true, end
	}
	headSize := min(v.Size(), sampleSize)
	if r.in.packed {
		headSize = sampleSize
	}
	if next.Print, err = r.in.fingerprint(headSize, next.At.Offset); err != nil {
		return false, true, err
	}
	// A file that was emptied meanwhile may have given rows of its new content. The next round sorts that out.
	if holds, err := r.in.holds(&t); err != nil || !holds {
		return false, true, err
	}
	next.Seen, next.Read, next.Waiting = v.stamp().Modified, stamp{}, false
	if end == io.EOF { // a wrapped one is a file that is cut short
		next.Read, next.Waiting, next.Fault = v.stamp(), !v.whole && next.At.Offset < v.Size(), ""
	} else if end != nil {
		if next.Read, next.Fault = v.stamp(), end.Error(); next.Fault != t.Fault {
			r.task.DeadLetter(v.path, nil, end)
		}
	}
	if !known {
		*r.lastID.Edit()++
		v.id = r.lastID.Get()
	}
	r.trails.Set(v.id, next)
	return r.batch.emit(r.task, v.path, out), end != nil, nil
}
