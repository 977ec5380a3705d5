package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
)

// A trail is a follower's place in one file, which may since have been renamed, copied or packed.
type trail struct {
	Path    string
	Inode   int64
	Rotated bool
	At      format.Position
	Print   fingerprint
	Read    stamp // the file as it was when it had been read to its end
	Seen    int64 // when it had last been modified, at the time of Print
	Waiting bool  // it ends in an unfinished row
	Fault   string
}

// A stamp changes when a file does.
type stamp struct{ Size, Modified int64 }

func (e entry) stamp() stamp { return stamp{e.Size(), e.ModTime().UnixNano()} }

// A fingerprint is checksums of a file's first bytes and of those before a position. A packed file has only the first.
type fingerprint struct{ HeadSize, Head, Tail int64 }

func (in *input) fingerprint(headSize, offset int64) (p fingerprint, err error) {
	if p.HeadSize = headSize; in.packed {
		// A fault in the packing is for the reader to report.
		if content, err := in.content(); err == nil {
			p.Head, _ = checksum(content, headSize)
		}
		return p, nil
	}
	if p.Head, err = in.sumBefore(headSize); err == nil {
		p.Tail, err = in.sumBefore(offset)
	}
	return p, err
}

// holds reports whether the file begins with what has been read along a trail.
func (in *input) holds(t *trail) (bool, error) {
	p, err := in.fingerprint(t.Print.HeadSize, t.At.Offset)
	return p.Head == t.Print.Head && (in.packed || p.Tail == t.Print.Tail), err
}

var rotationSuffix = regexp.MustCompile(`([.-][0-9]+)*(\.gz)?$`)

// family is the name that a file had before it was rotated: app.log, for app.log.2.gz or app.log-20300101.
func family(path string) string {
	return filepath.Join(filepath.Dir(path), rotationSuffix.ReplaceAllString(filepath.Base(path), ""))
}

// originals lists the names that a file may be a copy of: app.log and app.log.2, for app.log.2.gz.
func originals(path string) (names []string) {
	for i := len(family(path)); i < len(path); i++ {
		if path[i] == '.' || path[i] == '-' {
			names = append(names, path[:i])
		}
	}
	return names
}

// An original is a file that is on a trail.
type original struct {
	entry
	print fingerprint
}

// mayHaveCopy reports whether a file may be a copy of it, whole or begun. One that is longer or begins differently is not.
func (o original) mayHaveCopy(ctx context.Context, e entry) bool {
	if e.Size() > o.Size() {
		return false
	}
	size := min(e.Size(), o.print.HeadSize)
	theirs, theirErr := head(ctx, e.path, size)
	ours, ourErr := head(ctx, o.path, size)
	whole, wholeErr := head(ctx, o.path, o.print.HeadSize) // it may have been emptied meanwhile
	return errors.Join(theirErr, ourErr, wholeErr) != nil || theirs == ours || whole != o.print.Head
}

// head is the checksum of a file's first bytes.
func head(ctx context.Context, path string, size int64) (int64, error) {
	in, err := openInput(ctx, path)
	if err != nil {
		return 0, err
	}
	defer in.close()
	p, err := in.fingerprint(size, 0)
	return p.Head, err
}

// A survey is the files that one scan has looked at, and which of them are on a trail.
type survey struct {
	ctx     context.Context
	listed  []entry
	claimed map[string]bool

	indexed  map[string]bool // folders
	byInode  map[int64][]entry
	byFamily map[string][]entry
}

// unmoved returns the trail's file if it is still under the same name.
func (s *survey) unmoved(t *trail) (*entry, error) {
	info, err := os.Stat(t.Path)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	e := entry{t.Path, info}
	if e.inode() != t.Inode {
		return nil, nil
	}
	if e.stamp() == t.Read {
		s.claimed[e.path] = true
		return &e, nil
	}
	return s.claim(t, []entry{e}, math.MinInt64)
}

// renamed looks for the trail's file under another name.
func (s *survey) renamed(t *trail) (*entry, error) {
	if err := s.index(filepath.Dir(t.Path)); err != nil {
		return nil, err
	}
	return s.claim(t, s.byInode[t.Inode], math.MinInt64)
}

// copied looks, after renamed, for a copy of the trail's file, packed or not. One from before the last read is from an
// earlier rotation.
func (s *survey) copied(t *trail) (*entry, error) {
	return s.claim(t, s.byFamily[family(t.Path)], t.Seen)
}

// outrun looks, after copied, for a copy of a file that was written to between its copying and its emptying, and so is
// older than the last read. If the copy ends before the trail's position, the trail is moved back to that end.
func (s *survey) outrun(t *trail) (*entry, error) {
	if info, err := os.Stat(t.Path); err != nil || (entry{t.Path, info}).inode() != t.Inode {
		return nil, ignoreMissing(err)
	}
	for _, e := range s.byFamily[family(t.Path)] {
		if s.claimed[e.path] || e.stamp().Modified > t.Seen || !slices.Contains(originals(e.path), t.Path) {
			continue
		}
		if adopted, err := t.adopt(s.ctx, e); adopted || err != nil {
			s.claimed[e.path] = true
			return &e, err
		}
	}
	return nil, nil
}

// adopt reports whether an older file is a copy of the trail's.
func (t *trail) adopt(ctx context.Context, e entry) (bool, error) {
	in, err := openInput(ctx, e.path)
	if err != nil {
		return false, err
	}
	defer in.close()
	size, recent := e.Size(), time.Duration(t.Seen-e.stamp().Modified) < settleTime
	p, err := in.fingerprint(t.Print.HeadSize, 0)
	if err != nil || p.Head != t.Print.Head && !recent {
		return false, err
	}
	if in.packed {
		content, err := in.content()
		if err == nil {
			size, err = io.Copy(io.Discard, io.LimitReader(content, t.At.Offset))
		}
		if err != nil {
			return false, nil // a fault in the packing is for the reader to report
		}
	}
	if size >= t.At.Offset {
		holds, err := in.holds(t)
		return holds && recent, err
	}
	// One that is too short for the checksum is known by its name and time alone.
	if p.Head != t.Print.Head && size >= t.Print.HeadSize {
		return false, nil
	}
	t.At.Offset, t.At.Skip, t.Seen = size, 0, e.stamp().Modified
	t.Print, err = in.fingerprint(min(size, sampleSize), size)
	return err == nil, err
}

// index takes in a folder's files as well as the listed ones, since rotation may take a file out of the pattern.
func (s *survey) index(dir string) error {
	add := func(e entry) {
		name := family(e.path)
		s.byInode[e.inode()], s.byFamily[name] = append(s.byInode[e.inode()], e), append(s.byFamily[name], e)
	}
	if s.indexed == nil {
		s.indexed, s.byInode, s.byFamily = map[string]bool{}, map[int64][]entry{}, map[string][]entry{}
		for _, e := range s.listed {
			add(e)
		}
	}
	if s.indexed[dir] {
		return nil
	}
	s.indexed[dir] = true
	children, err := os.ReadDir(dir)
	for _, child := range children {
		if info, err := child.Info(); err == nil && info.Mode().IsRegular() {
			add(entry{filepath.Join(dir, child.Name()), info})
		}
	}
	return ignoreMissing(err)
}

// claim returns the first free candidate, modified at or after a time, that holds what the trail has read.
func (s *survey) claim(t *trail, candidates []entry, since int64) (*entry, error) {
	for _, e := range candidates {
		if s.claimed[e.path] || e.stamp().Modified < since {
			continue
		}
		in, err := openInput(s.ctx, e.path)
		if err != nil {
			return nil, err // if it has just been renamed, the next scan finds it
		}
		holds, err := in.holds(t)
		if in.close(); holds || err != nil {
			s.claimed[e.path] = true
			return &e, err
		}
	}
	return nil, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
