// Package file reads and writes files, exactly once, in any format of package format.
//
// A task may move to any runner, so with several machines every path must lead to the same shared storage.
package file

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A ReadOption changes how files are read.
type ReadOption func(*readOptions)

type readOptions struct {
	path   string
	sorted bool
	stripe int64

	follow      bool
	finishAfter time.Duration
}

// holdTime keeps event time where it is, so that no row is late, unless the rows are said to be sorted.
func (o readOptions) holdTime(t *topo.Task) {
	if !o.sorted {
		t.HoldWatermark(time.UnixMilli(math.MinInt64))
	}
}

// Sorted says that rows come in the order of their event times, give or take the node's Disorder, so that windows can
// close during the read. Without it, event time stands still until the end and no row is late.
func Sorted() ReadOption { return func(o *readOptions) { o.sorted = true } }

// Follow makes the spout endless: it reads rows as they are added and files as they appear, and keeps its place through
// rotation. It has one task. Event time stands still only while it catches up at the start.
func Follow() ReadOption { return func(o *readOptions) { o.follow = true } }

// FinishAfter is Follow for files that may lack their last newline: one that has not changed for so long is taken to be
// complete. Without it, such a row waits until its line is ended or its file is rotated, since it may be half written.
func FinishAfter(quiet time.Duration) ReadOption {
	return func(o *readOptions) { o.follow, o.finishAfter = true, quiet }
}

// Read adds a spout of the rows in a file, in the files that a glob matches, or in a folder and those below it. Files are
// read in the order of their names, and gzip is unpacked. A bad row is dead-lettered with its file and line.
//
// It has one task, which keeps the order of the rows. More tasks share the files, and the parts of a large one.
func Read[T any](b *topo.Builder, name, path string, f format.Stream[T], options ...ReadOption) *topo.Node[topo.Spout[T], T] {
	o := readOptions{path: path, stripe: 8 << 20, finishAfter: math.MaxInt64}
	for _, set := range options {
		set(&o)
	}
	_, err := f.NewReader(strings.NewReader(""), format.ReadOptions{})
	if err = errors.Join(err, checkPattern(path)); err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	if o.follow {
		return topo.AddSpout(b, name, func(t *topo.Task) (topo.Spout[T], error) { return newFollower(t, f, o) })
	}
	return topo.AddSpout(b, name, func(t *topo.Task) (topo.Spout[T], error) { return newFinite(t, f, o), nil }).
		Finite().Pin("path", path)
}
