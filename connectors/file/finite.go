package file

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// finite reads the files that were there when the task first ran.
//
// Tasks cannot talk to each other, so they share the work by a rule: a file is cut into stripes of a fixed size, which are
// dealt out in turn from a task that the file's name picks. One that cannot be cut is a single stripe.
type finite[T any] struct {
	readOptions
	task   *topo.Task
	format format.Stream[T]
	listed *topo.Value[bool]
	unread *topo.Map[string, progress]

	name  string
	in    *input
	batch batch[T]
	files int // unread when the task opened
}

// progress is a task's place in one file.
type progress struct {
	Begun   bool
	Version version
	Stripe  int64
	At      format.Position
}

// A version is what is remembered of a file in order to notice that it has changed.
type version struct{ Size, Modified, Head, Tail int64 }

func newFinite[T any](t *topo.Task, f format.Stream[T], o readOptions) *finite[T] {
	o.holdTime(t)
	return &finite[T]{readOptions: o, task: t, format: f,
		listed: topo.TaskValue[bool](t, "listed"), unread: topo.TaskMap[string, progress](t, "unread")}
}

func (r *finite[T]) Next(ctx context.Context, out topo.Out[T]) error {
	if !r.listed.Get() {
		if err := r.list(); err != nil {
			return topo.Fatal(err)
		}
	}
	for said := false; !said && ctx.Err() == nil; {
		if r.unread.Len() == 0 {
			return io.EOF
		}
		var err error
		if said, err = r.read(out); ofStorage(err) {
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
				return topo.Fatal(err)
			}
			return err
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			return topo.Fatal(fmt.Errorf("%s: it is cut short: %w", r.name, err))
		} else if err != nil {
			return topo.Fatal(fmt.Errorf("%s: %w", r.name, err))
		}
	}
	return nil
}

func (r *finite[T]) list() error {
	files, err := list(r.path)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("there are no files in %s", r.path)
	}
	for _, f := range files {
		tasks := int64(r.task.Count())
		first := (int64(r.task.Index()) + int64(crc32.ChecksumIEEE([]byte(f.Name())))) % tasks
		if first == 0 || first*r.stripe < f.Size() {
			r.unread.Set(f.path, progress{Stripe: first})
		}
	}
	r.listed.Set(true)
	return err
}

// read emits a batch from the first unread file, and reports whether there was anything in it.
func (r *finite[T]) read(out topo.Out[T]) (said bool, err error) {
	if r.in == nil {
		if err := r.openFirst(); err != nil {
			return false, err
		}
	}
	p := r.unread.Edit(r.name)
	split := r.task.Count() > 1 && r.format.Traits().Split && !r.in.packed
	if r.batch.reader == nil {
		if p.Stripe > 0 && (!split || p.Stripe*r.stripe >= p.Version.Size) {
			r.unread.Delete(r.name)
			r.in.close()
			r.in = nil
			return false, nil
		}
		o := format.ReadOptions{From: p.At}
		if split {
			o.Start, o.End = p.Stripe*r.stripe, (p.Stripe+1)*r.stripe
		}
		if err := r.batch.open(r.in, r.format, o); err != nil {
			return false, err
		}
	}
	err = r.batch.fill()
	r.showProgress(p)
	if err != nil {
		// A file that is rewritten while it is open looks like one that ends early or is damaged.
		if changed := r.in.check(p.Version); changed != nil {
			return false, changed
		}
	}
	if p.At = r.batch.reader.Position(); err == io.EOF { // a wrapped one is a file that is cut short
		p.Stripe += int64(r.task.Count())
		r.batch.reader, err = nil, nil
	}
	return r.batch.emit(r.task, r.name, out), err
}

// showProgress counts each file alike, and a packed one only when it is done.
func (r *finite[T]) showProgress(p *progress) {
	r.files = max(r.files, r.unread.Len())
	done := float64(r.files - r.unread.Len())
	if !r.in.packed {
		done += float64(p.At.Offset) / float64(max(p.Version.Size, 1))
	}
	r.task.SetProgress(done / float64(r.files))
}

func (r *finite[T]) openFirst() (err error) {
	for r.name = range r.unread.All() {
		break
	}
	if r.in, err = openInput(r.task.Context(), r.name); err != nil {
		return err
	}
	p := r.unread.Edit(r.name)
	if p.Begun {
		return r.in.check(p.Version)
	}
	info, err := r.in.Stat()
	if err == nil {
		p.Begun = true
		p.Version, err = r.in.version(info.Size(), info.ModTime().UnixNano())
	}
	return err
}

func (in *input) version(size, modified int64) (version, error) {
	head, headErr := in.sumBefore(min(size, sampleSize))
	tail, tailErr := in.sumBefore(size)
	return version{size, modified, head, tail}, errors.Join(headErr, tailErr)
}

var errChanged = errors.New("it has changed since reading began, so its stored position means nothing: put it back, or reset the topology to read it anew")

// check returns errChanged unless the file is as it was, or has only grown.
func (in *input) check(was version) error {
	info, err := in.Stat()
	if err != nil {
		return err
	}
	modified := info.ModTime().UnixNano()
	if info.Size() > was.Size {
		modified = was.Modified
	}
	now, err := in.version(min(info.Size(), was.Size), modified)
	if err == nil && now != was {
		return errChanged
	}
	return err
}
