package format

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/freshet-stream/freshet/connectors/format/internal/spelling"
)

// CSV is cut up here because encoding/csv cannot give a bad row's bytes, bound a row's size, wait for the rest of a
// row, or go on from the line after a stray quote.

var (
	errOpenQuote  = errors.New("a quoted cell is never closed")
	errAfterQuote = errors.New(`text follows a closing quote; a quote inside a quoted cell is written ""`)
)

// scanQuotes follows the quotes through one line, and reports whether it ends inside a quoted cell. A quote opens
// one only at the start of a cell, so 5" is plain text.
func scanQuotes(line []byte, delimiter byte, open bool) (bool, error) {
	for i := 0; ; {
		j := bytes.IndexByte(line[i:], '"')
		if j < 0 {
			return open, nil
		}
		i += j + 1
		switch {
		case !open:
			before := bytes.TrimRight(line[:i-1], " ")
			open = len(before) == 0 || before[len(before)-1] == delimiter
		case i < len(line) && line[i] == '"':
			i++
		default:
			if after := bytes.TrimLeft(line[i:], " "); len(after) > 0 && after[0] != delimiter {
				return false, errAfterQuote
			}
			open = false
		}
	}
}

// splitCells appends the cells of a record that scanQuotes has passed.
func splitCells(cells []string, s string, delimiter byte, verbatim bool) []string {
	for {
		var cell string
		quoted := false
		if t := strings.TrimLeft(s, " "); t != "" && t[0] == '"' {
			quoted = true
			cell, s = unquote(t[1:])
		}
		end := strings.IndexByte(s, delimiter)
		last := end < 0
		if last {
			end = len(s)
		}
		if !quoted {
			if cell = s[:end]; !verbatim {
				cell = strings.TrimSpace(cell)
			}
		}
		if cells = append(cells, cell); last {
			return cells
		}
		s = s[end+1:]
	}
}

func unquote(s string) (cell, rest string) {
	end := strings.IndexByte(s, '"')
	for end+1 < len(s) && s[end+1] == '"' {
		end += 2 + strings.IndexByte(s[end+2:], '"')
	}
	return strings.ReplaceAll(strings.ReplaceAll(s[:end], `""`, `"`), "\r\n", "\n"), s[end+1:]
}

// record is where a CSV row lies among the unconsumed bytes.
type record struct {
	end, next int
	lines     int
	flaw      error // of its quotes
}

// records finds CSV rows, which may take several lines.
type records struct {
	lines
	// A quote that was open up to this offset came to nothing. Rows before it get one line each, or a file full of
	// such quotes would be scanned once for every line.
	doubtful int64
}

// record finds the row that starts at rest()[from]. One with broken quotes is cut to its first line, so that it does
// not take sound rows with it. It also gives how far such quotes were followed.
func (r *records) record(from int, delimiter byte) (rec record, followed int, err error) {
	end, next, err := r.peek(from)
	if err != nil {
		return rec, 0, err
	}
	first := record{end: end, next: next, lines: 1}
	open, flaw := scanQuotes(r.rest()[from:end], delimiter, false)
	for rec = first; open && flaw == nil; rec.lines++ {
		followed = rec.next
		if r.offset()+int64(from) < r.doubtful || followed-from > MaxRowBytes {
			flaw = errOpenQuote
			break
		}
		rec.end, rec.next, err = r.peek(followed)
		switch {
		case err == nil && rec.end-from <= MaxRowBytes:
			open, flaw = scanQuotes(r.rest()[followed:rec.end], delimiter, true)
		case err == nil, errors.Is(err, errTooLong), errors.Is(err, io.EOF) && !r.follow:
			flaw = errOpenQuote
		default:
			return rec, 0, err
		}
	}
	if flaw != nil {
		first.flaw = flaw
		return first, followed, nil
	}
	return rec, 0, nil
}

// ahead calls visit with the place in rest() and the cells of each row from the present one on, until it returns false.
// A row with broken quotes has nil cells. It consumes nothing. Where reading might block, it goes past the buffer only
// while wait says so.
func (r *records) ahead(delimiter byte, wait func() bool, visit func(at int, cells []string) bool) error {
	defer func(doubtful int64) { r.doubtful = doubtful }(r.doubtful)
	var cells []string
	for at := 0; at < MaxRowBytes; {
		if r.seeker == nil && !r.ended && !wait() && bytes.IndexByte(r.rest()[at:], r.eol) < 0 {
			break
		}
		rec, followed, err := r.record(at, delimiter)
		if err != nil {
			return err
		}
		if rec.flaw != nil {
			cells, r.doubtful = nil, max(r.doubtful, r.offset()+int64(followed))
		} else {
			cells = splitCells(cells[:0], string(r.rest()[at:rec.end]), delimiter, false)
		}
		if !visit(at, cells) {
			break
		}
		at = rec.next
	}
	return nil
}

// filled counts the cells that are not empty.
func filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// finishCell quotes the cell at dst[start:] if it needs that. With guard, text that a spreadsheet would run as a
// formula gets an apostrophe first.
func finishCell(dst []byte, start int, delimiter byte, guard bool) []byte {
	cell := dst[start:]
	if len(cell) == 0 {
		return dst
	}
	trimmed := bytes.TrimSpace(cell)
	guard = guard && isFormula(cell, trimmed)
	quote := guard || len(trimmed) != len(cell)
	for i := 0; i < len(cell) && !quote; i++ {
		// A spreadsheet may split at any usual delimiter, whichever one we meant.
		quote = needsQuotes[cell[i]] || cell[i] == delimiter
	}
	if !quote {
		return dst
	}
	text := strings.ReplaceAll(string(cell), `"`, `""`)
	if dst = append(dst[:start], '"'); guard {
		dst = append(dst, '\'')
	}
	return append(append(dst, text...), '"')
}

var needsQuotes = [256]bool{'"': true, '\r': true, '\n': true, ',': true, ';': true, '\t': true}

func isFormula(cell, trimmed []byte) bool {
	if cell[0] == '\t' || cell[0] == '\r' {
		return true
	}
	// A negative number runs nothing, and is text only because its column was not declared.
	first, _ := utf8.DecodeRune(trimmed)
	return strings.ContainsRune("=+-@＝＋－＠", first) && !spelling.Plain(string(cell))
}
