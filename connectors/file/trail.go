package file

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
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

func (e entry) gzipped() bool { return filepath.Ext(e.path) == ".gz" }

// mayBeUnder reports whether the file's content may be shorter than a size.
func (e entry) mayBeUnder(size int64) bool { return e.gzipped() || e.Size() < size }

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

// outrun looks, after copied, for a copy of a file that was written to, and read, between its copying and its emptying.
func (s *survey) outrun(t *trail) (*entry, error) {
	if info, err := os.Stat(t.Path); err != nil || (entry{t.Path, info}).inode() != t.Inode {
		return nil, ignoreMissing(err)
	}
	for _, e := range s.listed {
		age := time.Duration(t.Seen - e.stamp().Modified)
		if s.claimed[e.path] || e.path == t.Path || family(e.path) != family(t.Path) || age < 0 || !e.mayBeUnder(t.At.Offset) {
			continue
		}
		head, err := s.head(e.path, t.Print.HeadSize)
		if err != nil {
			return nil, err
		}
		// One that is too short for the checksum is known by its time alone.
		if head == t.Print.Head || e.mayBeUnder(t.Print.HeadSize) && age < settleTime {
			s.claimed[e.path] = true
			return &e, nil
		}
	}
	return nil, nil
}

// mayCopy reports whether a file may be a copy, whole or begun, of a trail's. It is known not to be only if they begin differently.
func (s *survey) mayCopy(e entry, t *trail) bool {
	size := min(e.Size(), t.Print.HeadSize)
	own, ownErr := s.head(e.path, size)
	other, otherErr := s.head(t.Path, size)
	whole, wholeErr := s.head(t.Path, t.Print.HeadSize) // it may have been emptied meanwhile
	return errors.Join(ownErr, otherErr, wholeErr) != nil || own == other || whole != t.Print.Head || e.gzipped()
}

// head is the checksum of a file's first bytes.
func (s *survey) head(path string, size int64) (int64, error) {
	in, err := openInput(s.ctx, path)
	if err != nil {
		return 0, err
	}
	defer in.close()
	p, err := in.fingerprint(size, 0)
	return p.Head, err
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
