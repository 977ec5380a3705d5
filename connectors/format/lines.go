package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
)

var (
	errTooLong = fmt.Errorf("the row is longer than the limit of %d MiB", MaxRowBytes>>20)
	errNotUTF8 = errors.New("the text is not UTF-8; save the file as UTF-8")
	bom        = []byte("\ufeff")
)

// lines cuts a source into lines, and keeps the place and the line count for every text format.
type lines struct {
	source
	o        ReadOptions
	eol      byte  // 0 until the first line has ended
	done     int64 // lines consumed
	last     int64 // line on which the last row began
	overlong bool  // in the middle of a line that has been reported
	begun    bool  // past the byte-order mark
	placed   bool  // past the header, and at o.From
}

func newLines(src io.Reader, o ReadOptions) lines {
	return lines{source: newSource(src, o.Follow), o: o}
}

// begin passes the byte-order mark and learns how lines end.
func (l *lines) begin() error {
	if !l.begun {
		if err := l.passMark(); err != nil {
			return err
		}
		l.begun = true
	}
	for seen := 0; l.eol == 0; {
		rest := l.rest()
		if bytes.IndexByte(rest[seen:], '\n') < 0 && len(rest) < bufferSize {
			seen = len(rest)
			if err := l.fill(); err == nil {
				continue
			} else if l.follow || !errors.Is(err, io.EOF) {
				return err
			}
			rest = l.rest()
		}
		// Spreadsheets on a Mac may end lines with a carriage return alone.
		l.eol = '\n'
		first := bytes.IndexAny(rest, "\r\n")
		if first >= 0 && !bytes.HasPrefix(bytes.TrimLeft(rest[first:], "\r"), []byte("\n")) && first < bufferSize-1 &&
			bytes.Count(rest, []byte("\r"))-bytes.Count(rest, []byte("\r\n")) > bytes.Count(rest, []byte("\n")) {
			l.eol = '\r'
		}
	}
	return nil
}

func (l *lines) passMark() error {
	if err := l.need(1); err != nil {
		return err
	}
	if l.rest()[0] < bom[0] {
		return nil
	}
	if err := l.need(len(bom)); err != nil && (l.follow || !errors.Is(err, io.EOF)) {
		return err
	}
	switch rest := l.rest(); {
	case bytes.HasPrefix(rest, bom):
		l.pos += len(bom)
	case bytes.HasPrefix(rest, []byte("\xff\xfe")), bytes.HasPrefix(rest, []byte("\xfe\xff")):
		// Offsets now count decoded bytes, which the caller cannot know. So the first part takes the whole file.
		if l.follow {
			return errors.New("a UTF-16 file cannot be followed; save it as UTF-8")
		}
		text := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(io.MultiReader(bytes.NewReader(rest), l.r))
		l.source = source{r: text, ended: l.o.Start > 0}
		if l.o.End = 0; l.ended {
			l.o.From = Position{} // that of an earlier part, perhaps
		}
	}
	return nil
}

// place goes to the stored position, if there is one.
func (l *lines) place() error {
	if from := l.o.From; from.Offset > 0 {
		if err := l.skipTo(from.Offset); err != nil {
			return err
		}
		l.done, l.overlong = from.Line, from.Skip != 0
	}
	l.placed = true
	return nil
}

// unplaced explains an error that came before the stored position was reached.
func (l *lines) unplaced(err error) error {
	if errors.Is(err, io.EOF) && l.o.From.Offset > l.base+int64(len(l.buf)) {
		return errShrunk(l.o.From.Offset)
	}
	return err
}

// peek finds the line that starts at rest()[from]. Its text ends at end, and the following line starts at next.
func (l *lines) peek(from int) (end, next int, err error) {
	for seen := from; ; {
		rest := l.rest()
		if i := bytes.IndexByte(rest[seen:], l.eol); i >= 0 {
			end, next = seen+i, seen+i+1
			break
		}
		if seen = len(rest); seen-from > MaxRowBytes+1 {
			return 0, 0, errTooLong
		}
		if err := l.fill(); err != nil {
			if l.follow || seen == from || !errors.Is(err, io.EOF) {
				return 0, 0, err
			}
			end, next = seen, seen
			break
		}
	}
	for end > from && l.buf[l.pos+end-1] == '\r' {
		end--
	}
	if end-from > MaxRowBytes {
		return 0, 0, errTooLong
	}
	return end, next, nil
}

// atRow moves to where a row can start, and reports whether that row belongs to an earlier part of the file.
func (l *lines) atRow() (early bool, err error) {
	for l.overlong {
		if i := bytes.IndexByte(l.rest(), l.eol); i >= 0 {
			l.pos, l.overlong = l.pos+i+1, false
			break
		}
		l.pos = len(l.buf)
		if err := l.fill(); err != nil {
			return false, err
		}
	}
	if l.o.End > 0 && l.offset() >= l.o.End {
		return false, io.EOF
	}
	return l.offset() < l.o.Start, nil
}

// consume passes a row of n bytes on count lines.
func (l *lines) consume(n, count int) {
	l.pos += n
	l.last = l.done + 1
	l.done += int64(count)
}

// refuseOverlong reports a line at once; the next read looks for its end.
func (l *lines) refuseOverlong() error {
	raw := l.rest()[:1024]
	l.consume(len(raw), 1)
	l.overlong = true
	return l.bad(raw, errTooLong)
}

func (l *lines) bad(raw []byte, cause error) error { return badRow(l.last, raw, cause) }

func (l *lines) Line() int64 { return l.last }

func (l *lines) Position() Position {
	if !l.placed {
		return l.o.From
	}
	p := Position{Offset: l.offset(), Line: l.done}
	if l.overlong {
		p.Skip = 1
	}
	return p
}

// lineReader reads a format that has one row on each line.
type lineReader[T any] struct {
	lines
	// decode must not keep line. It returns errBlank for a line that is no row.
	decode func(line []byte, v *T) error
	// inspect, if set, may refuse the whole file when its first line is bad.
	inspect func(line []byte) error
}

var errBlank = errors.New("the value is empty")

func (r *lineReader[T]) Read(v *T) error {
	if !r.placed {
		if err := r.begin(); err != nil {
			return r.unplaced(err)
		}
		if err := r.place(); err != nil {
			return err
		}
	}
	for {
		early, err := r.atRow()
		if err != nil {
			return err
		}
		end, next, err := r.peek(0)
		if errors.Is(err, errTooLong) {
			if err = r.refuseOverlong(); early {
				continue
			}
		}
		if err != nil {
			return err
		}
		line := r.rest()[:end]
		if early {
			r.consume(next, 1)
			continue
		}
		err = r.decode(line, v)
		if err != nil && r.done == 0 && r.inspect != nil {
			if err := r.inspect(line); err != nil {
				return err
			}
		}
		r.consume(next, 1)
		if err == nil {
			return nil
		}
		if !errors.Is(err, errBlank) {
			return r.bad(line, err)
		}
	}
}
