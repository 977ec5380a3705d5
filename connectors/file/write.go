package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A WriteOption changes how files are written.
type WriteOption func(*writeOptions)

type writeOptions struct {
	dir    string
	size   int64
	every  time.Duration
	layout string
}

// RollSize ends a file when it has reached that many bytes, and lets each task read as many bytes of tuples, up to 1 GiB,
// before a commit ends its files. Without it a task reads 32 MB, or with more than two tasks its share of 64 MB.
func RollSize(bytes int64) WriteOption { return func(o *writeOptions) { o.size = bytes } }

// RollEvery is the longest that a row waits, by the clock, before its file is ended and published. The default is a minute.
func RollEvery(d time.Duration) WriteOption { return func(o *writeOptions) { o.every = d } }

// Folders puts each row in a folder named after its event time in UTC. The layout is one of package time, such as
// "date=2006-01-02/hour=15".
func Folders(layout string) WriteOption { return func(o *writeOptions) { o.layout = layout } }

func (o writeOptions) check() error {
	switch {
	case o.dir == "":
		return errors.New("the folder's name is empty")
	case o.size <= 0 || o.every <= 0:
		return errors.New("its RollSize and RollEvery must be above 0")
	case o.layout != "" && !filepath.IsLocal(time.Time{}.Format(o.layout)):
		return fmt.Errorf("the layout %q leads out of %s", o.layout, o.dir)
	}
	return nil
}

// Write adds a sink that writes rows to new files in a folder, exactly once. A file appears whole, after its rows have
// committed, and never changes. A row that the format cannot hold is dead-lettered.
//
// Each task writes files of its own, so topo.Global gives the fewest. The input must be an edge, not topo.Chain.
func Write[T any](b *topo.Builder, name string, in topo.Grouping[T], dir string, f format.Stream[T], options ...WriteOption) *topo.Node[topo.Sink[T], topo.None] {
	o := writeOptions{dir: dir, size: math.MaxInt64, every: time.Minute}
	for _, set := range options {
		set(&o)
	}
	_, err := f.NewWriter(io.Discard)
	if err = errors.Join(err, o.check()); err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	node := topo.AddSink(b, name, func(t *topo.Task) (topo.Sink[T], error) { return newSink(t, f, o) }, in)
	if o.size != math.MaxInt64 {
		node.DelayLimit(o.size)
	}
	topo.AddInput(node, topo.Wakeups(), func(s topo.Sink[T], _ context.Context, _ topo.None, _ topo.Out[topo.None]) error {
		return s.(*sink[T]).outbox.confirm()
	})
	topo.AddInput(node, topo.EndOfInput(), func(s topo.Sink[T], ctx context.Context, _ topo.None, _ topo.Out[topo.None]) error {
		return s.(*sink[T]).end(ctx)
	})
	return node
}

// maxOpen is how many folders a task fills at once.
const maxOpen = 512

// A sink keeps its task out of commits while it fills files, and ends them all before each commit. So a file never spans
// two commits, and no format needs to be able to continue one.
type sink[T any] struct {
	writeOptions
	task   *topo.Task
	format format.Stream[T]
	outbox *outbox

	open  map[string]*draft[T] // by folder
	full  []parcel             // ended since the last commit
	rows  int64                // since the last commit
	tuple T

	second int64 // of the event time that gave
	folder string
}

// A draft is a file that is being filled.
type draft[T any] struct {
	format.Writer[T]
	file    *os.File
	lastRow int64
}

func newSink[T any](t *topo.Task, f format.Stream[T], o writeOptions) (*sink[T], error) {
	if t.TasksOf(t.Component()) == 0 {
		return nil, topo.Fatal(errors.New("a file sink cannot be chained, since a row that is written cannot be undone: use topo.Forward"))
	}
	s := &sink[T]{writeOptions: o, task: t, format: f, open: map[string]*draft[T]{}, folder: time.Unix(0, 0).UTC().Format(o.layout)}
	t.BeforeCommit(s.seal)
	t.Cleanup(s.discard)
	var err error
	s.outbox, err = openOutbox(t, o.dir, f.Traits().Extension)
	return s, err
}

func (s *sink[T]) Write(_ context.Context, v T) error {
	if s.rows++; s.rows == 1 && !s.outbox.recovering {
		s.task.DelayCommit(s.task.Now().Add(s.every))
	}
	if s.layout != "" {
		if at := s.task.EventTime(); at.UnixMilli() == math.MinInt64 {
			return topo.Bad(errors.New("it has no event time to choose its folder by"))
		} else if at.Unix() != s.second {
			s.second, s.folder = at.Unix(), at.Truncate(time.Second).Format(s.layout)
		}
	}
	d := s.open[s.folder]
	if d == nil {
		var err error
		if d, err = s.begin(); err != nil {
			return err
		}
	}
	s.tuple = v
	if err := d.Write(&s.tuple); err != nil {
		if bad, ok := errors.AsType[*format.RowError](err); ok {
			return topo.Bad(bad.Err)
		}
		return err
	}
	if d.lastRow = s.rows; d.Size() >= s.size {
		return s.finish(s.folder)
	}
	return nil
}

func (s *sink[T]) begin() (*draft[T], error) {
	if len(s.open) == maxOpen {
		stalest, lastRow := "", s.rows
		for folder, d := range s.open {
			if d.lastRow < lastRow {
				stalest, lastRow = folder, d.lastRow
			}
		}
		if err := s.finish(stalest); err != nil {
			return nil, err
		}
	}
	file, err := s.outbox.create()
	if err != nil {
		return nil, err
	}
	d := &draft[T]{file: file}
	s.open[s.folder] = d
	d.Writer, err = s.format.NewWriter(file)
	return d, err
}

func (s *sink[T]) finish(folder string) error {
	d := s.open[folder]
	if d.lastRow == 0 { // all its rows were bad
		discard(d.file)
	} else {
		if err := d.Close(); err != nil {
			return err
		}
		if err := errors.Join(d.file.Sync(), d.file.Close()); err != nil {
			return err
		}
		s.full = append(s.full, parcel{Temporary: filepath.Base(d.file.Name()), Folder: folder})
	}
	delete(s.open, folder)
	return nil
}

// seal ends every file, and has them published if the next commit succeeds.
func (s *sink[T]) seal(context.Context) error {
	for folder := range s.open {
		if err := s.finish(folder); err != nil {
			return err
		}
	}
	if err := s.outbox.post(s.full); err != nil {
		return err
	}
	s.full, s.rows = nil, 0
	return nil
}

func (s *sink[T]) end(ctx context.Context) error {
	s.task.DelayCommit(s.task.Now())
	if err := s.seal(ctx); err != nil {
		return err
	}
	return s.outbox.sweep()
}

// discard removes the files that no commit can have named.
func (s *sink[T]) discard() {
	for _, d := range s.open {
		discard(d.file)
	}
	for _, p := range s.full {
		remove(filepath.Join(s.dir, p.Temporary))
	}
}
