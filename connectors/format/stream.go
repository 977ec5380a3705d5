package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// MaxRowBytes is the size of the longest row that is written, and that a text format reads.
const MaxRowBytes = 16 << 20

// Format serves both for single messages and for streams of rows.
type Format[T any] interface {
	Message[T]
	Stream[T]
}

// Stream is a format with many rows in one run of bytes: a file, standard input, a socket.
type Stream[T any] interface {
	// NewReader reads src, which must be at its first byte even when o asks for a later place: the reader looks at
	// the header, then seeks if src is an [io.Seeker] and discards bytes if not. Nothing is read before the first Read.
	NewReader(src io.Reader, o ReadOptions) (Reader[T], error)
	// NewWriter starts a file.
	NewWriter(dst io.Writer) (Writer[T], error)
	// Traits says what connectors may do with files of this format.
	Traits() Traits
}

// Traits are the abilities of a [Stream].
type Traits struct {
	Extension string // usual ending of a file's name, with its dot
	Split     bool   // readers take ReadOptions.Start and End
	Follow    bool   // readers take ReadOptions.Follow
}

// ReadOptions choose what a [Reader] reads. The zero value reads everything.
type ReadOptions struct {
	// From resumes where an earlier reader of this part, or of one before it, stopped.
	From Position
	// Start and End keep to the rows, or blocks of rows, whose first byte is in [Start, End); an End of 0 is no bound.
	// Cut a file at any offsets: each row falls in exactly one part, under its true line number.
	Start, End int64
	// Follow says that the source may grow. An unfinished last row is left unread, and Read may be called again
	// after io.EOF. To take that row once the file is finished, resume without Follow.
	Follow bool
}

// Position is a place between two rows. A connector stores it whole with its commit.
type Position struct {
	Offset  int64  // bytes that are done with
	Line    int64  // lines, or rows of a binary format, that are done with
	Skip    int64  // progress within the block or overlong line at Offset
	Dialect string // what the reader has learned of how the file is written
}

// Reader gives the rows of a stream to one goroutine.
type Reader[T any] interface {
	// Read overwrites *v with the next row, which shares no memory that the reader changes later. It returns io.EOF at
	// the end, and a *RowError for a bad row, after which reading goes on. Any other error is a fault of the whole
	// file or of its source, and ends this reader.
	Read(v *T) error
	// Line is the line on which the last row began, from 1. In a binary format it is the number of the row.
	Line() int64
	// Position is the place after the last row, good or bad.
	Position() Position
}

// Writer writes rows for one goroutine, with the header first. It buffers, and never closes its destination.
type Writer[T any] interface {
	// Write adds a row. A *RowError means that the format cannot hold v: nothing was written, and writing goes on.
	Write(v *T) error
	// Size is about how long the file would be if it were closed now.
	Size() int64
	// Flush hands all rows to the destination.
	Flush() error
	// Close flushes and completes the file.
	Close() error
}

// RowError is one bad row in a stream that is otherwise sound.
type RowError struct {
	Line int64  // as Reader.Line; 0 from a writer
	Raw  []byte // the row as it was read, or the first KiB of one over MaxRowBytes; nil from a writer
	Err  error  // the cause
}

func badRow(line int64, raw []byte, cause error) error {
	if errors.Is(cause, io.EOF) { // a type's own decoder must not seem to end the file
		cause = io.ErrUnexpectedEOF
	}
	return &RowError{Line: line, Raw: bytes.Clone(raw), Err: cause}
}

// Error gives the line and the cause.
func (e *RowError) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

// Unwrap gives the cause.
func (e *RowError) Unwrap() error { return e.Err }
