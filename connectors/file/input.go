package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// An input is an open file.
type input struct {
	*os.File
	packed bool // with gzip
	detach func() bool
}

// openInput opens a file that is closed when ctx ends, if not before.
func openInput(ctx context.Context, path string) (*input, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var magic [2]byte
	if _, err := f.ReadAt(magic[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, f.Close())
	}
	return &input{f, magic == [2]byte{0x1f, 0x8b}, context.AfterFunc(ctx, func() { _ = f.Close() })}, nil
}

func (in *input) close() {
	in.detach()
	_ = in.Close() // it was only read
}

// content reads the file from its first byte, unpacked.
func (in *input) content() (io.Reader, error) {
	if in.packed {
		return gzip.NewReader(bufio.NewReaderSize(io.NewSectionReader(in, 0, math.MaxInt64), 64<<10))
	}
	_, err := in.Seek(0, io.SeekStart)
	return in.File, err
}

const sampleSize = 4096

// sumBefore is a checksum of the stored bytes just before an offset.
func (in *input) sumBefore(offset int64) (int64, error) {
	n := min(offset, sampleSize)
	return checksum(io.NewSectionReader(in, offset-n, n), n)
}

func checksum(r io.Reader, n int64) (int64, error) {
	sample := make([]byte, n)
	got, err := io.ReadFull(r, sample)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // too few bytes give another sum
	}
	return int64(crc32.ChecksumIEEE(sample[:got])), err
}

// ofStorage tells a failure of the disk or the network, which may pass, from a fault in what the file holds.
func ofStorage(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

// One call of a spout reads this much at most.
const (
	batchRows  = 1024
	batchBytes = 1 << 20
)

// A batch is the rows of one call.
type batch[T any] struct {
	reader format.Reader[T]
	rows   []T
	bad    []*format.RowError
}

func (b *batch[T]) open(in *input, f format.Stream[T], o format.ReadOptions) error {
	content, err := in.content()
	if err == nil {
		b.reader, err = f.NewReader(content, o)
	}
	return err
}

// fill reads the next rows. Those before an error, io.EOF included, are good.
func (b *batch[T]) fill() error {
	b.rows, b.bad = b.rows[:0], b.bad[:0]
	var start int64
	for n := range batchRows {
		b.rows = append(b.rows, *new(T))
		if err := b.reader.Read(&b.rows[len(b.rows)-1]); err != nil {
			b.rows = b.rows[:len(b.rows)-1]
			bad, ok := errors.AsType[*format.RowError](err)
			if !ok {
				return err
			}
			b.bad = append(b.bad, bad)
		}
		if offset := b.reader.Position().Offset; n == 0 {
			start = offset
		} else if offset-start > batchBytes {
			break
		}
	}
	return nil
}

func (b *batch[T]) emit(t *topo.Task, path string, out topo.Out[T]) (said bool) {
	for _, row := range b.rows {
		out.Emit(row)
	}
	for _, bad := range b.bad {
		t.DeadLetter(fmt.Sprintf("%s line %d", path, bad.Line), bad.Raw, bad.Err)
	}
	return len(b.rows)+len(b.bad) > 0
}
