package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/connectors/format/internal/fields"
	"github.com/freshet-stream/freshet/connectors/format/internal/spelling"
)

// headerRows is how many rows that are not empty are searched for the header.
const headerRows = 50

// open reads the header, and goes to the first row that is wanted.
func (r *csvReader[T]) open() error {
	if err := r.begin(); err != nil {
		return err
	}
	d := dialect{delimiter: cmp.Or(r.delimiter, ',')}
	var err error
	switch stored := r.o.From.Dialect; {
	case stored != "":
		if _, err = fmt.Sscanf(stored, dialectLayout, &d.header, &d.delimiter, &d.mark, &d.order); err != nil || d.header < 0 {
			return fmt.Errorf("the stored position is not from a CSV reader: %q", stored)
		}
	case r.noHeader:
	case r.columns != nil:
		d, err = r.headerByNames()
	default:
		d, err = r.headerByShape()
	}
	if err != nil {
		return err
	}
	r.useDelimiter(d.delimiter)
	r.style.Mark, r.style.Order = cmp.Or(r.style.Mark, d.mark), cmp.Or(r.style.Order, d.order)
	if !r.noHeader {
		if err := r.takeHeader(d.header); err != nil {
			return err
		}
	}
	if r.o.Start > 0 && r.o.From.Dialect == "" { // all parts of a file go by the evidence at its top
		for _, choice := range []*spelling.Choice{&r.style.Mark, &r.style.Order} {
			if *choice == spelling.Unknown {
				r.survey(choice, false)
			}
		}
	}
	return r.place()
}

func (r *csvReader[T]) delimiters() []byte {
	if r.delimiter != 0 {
		return []byte{r.delimiter}
	}
	return []byte(",;\t|")
}

// headerByNames finds the first row that names every column.
func (r *csvReader[T]) headerByNames() (dialect, error) {
	var nearest, lacking []string
	most, rows, tabular := -1, 0, 0
	for at := 0; rows < headerRows && at < MaxRowBytes; {
		end, next, err := r.peek(at)
		if errors.Is(err, io.EOF) {
			if rows == 0 || r.follow && most <= 0 && tabular < 2 { // only a title so far
				return dialect{}, err
			}
			break
		} else if err != nil {
			return dialect{}, fmt.Errorf("looking for the header: %w", err)
		}
		widest := len(bytes.TrimSpace(r.rest()[at:end]))
		if widest > 0 {
			widest = 0
			for _, delimiter := range r.delimiters() {
				rec, _, err := r.record(at, delimiter)
				if err != nil || rec.flaw != nil {
					widest = max(widest, 1)
					continue
				}
				cells := splitCells(nil, string(r.rest()[at:rec.end]), delimiter, false)
				places, missing, _ := fields.Match(r.columns, cells)
				found := len(slices.DeleteFunc(places, func(i int) bool { return i < 0 }))
				if found > 0 && missing == nil {
					return dialect{header: at, delimiter: delimiter}, nil
				}
				if widest = max(widest, filled(cells)); found > most {
					most, nearest, lacking = found, cells, missing
				}
			}
			if rows++; widest > 1 {
				tabular++
			}
		}
		at = next
	}
	if most <= 0 {
		lacking = r.names
	}
	return dialect{}, missingColumns(lacking, nearest)
}

func missingColumns(missing, header []string) error {
	text := strings.Join(header, ", ")
	if strings.Contains(text, "\x00") || checkText([]byte(text)) != nil {
		return fmt.Errorf("the header: %w", errNotUTF8)
	}
	return fmt.Errorf("the header has no column %q, only %.300q; if the file has no header, set NoHeader", missing, text)
}

// headerByShape finds a header whose names are not known, under the delimiter that makes the most regular table.
func (r *csvReader[T]) headerByShape() (dialect, error) {
	var best dialect
	var bestScore, bestWidth, mostRows int
	for _, delimiter := range r.delimiters() {
		var rows []rowShape
		err := r.ahead(delimiter, func() bool { return len(rows) < 2 }, func(at int, cells []string) bool {
			if n := filled(cells); n > 0 || cells == nil {
				if n > 0 && cells[0] == "" && cells[len(cells)-1] != "" { // a column of row labels may have no name
					n++
				}
				rows = append(rows, rowShape{at, len(cells), n})
			}
			return len(rows) < headerRows
		})
		if err != nil && !errors.Is(err, io.EOF) && (!errors.Is(err, errTooLong) || len(rows) == 0) {
			return best, fmt.Errorf("looking for the header: %w", err)
		}
		mostRows = max(mostRows, len(rows))
		header, width, score := judge(rows)
		if width > 0 && (bestWidth == 0 || cmp.Or(score-bestScore, width-bestWidth) > 0) {
			best, bestScore, bestWidth = dialect{header: header, delimiter: delimiter}, score, width
		}
	}
	switch {
	case mostRows == 0, mostRows == 1 && r.follow: // one row may be a title
		return best, io.EOF
	case bestWidth == 0:
		return best, fmt.Errorf("the header: %w", errOpenQuote)
	}
	return best, nil
}

// rowShape is a row's place, and its counts of cells. Both are 0 if its quotes are broken.
type rowShape struct{ at, width, filled int }

// judge takes the commonest width for the table's, and the first row that fills most of it for the header. Each row from
// there on adds to the score if it has that width, and takes from it if not.
func judge(rows []rowShape) (header, width, score int) {
	counts := map[int]int{}
	for _, row := range rows {
		if row.width > 0 {
			if counts[row.width]++; cmp.Or(counts[row.width]-counts[width], row.width-width) > 0 {
				width = row.width
			}
		}
	}
	if width == 0 {
		return 0, 0, 0
	}
	rows = rows[max(0, slices.IndexFunc(rows, func(row rowShape) bool { return 2*row.filled > width })):]
	for _, row := range rows {
		if row.width != width {
			score--
		} else {
			score += 2
		}
	}
	if width == 1 { // any delimiter that a file lacks gives one column
		score = 0
	}
	return rows[0].at, width, score
}

// takeHeader maps the columns to the header at rest()[at], and consumes it and all above it.
func (r *csvReader[T]) takeHeader(at int) error {
	if err := r.need(at); err != nil {
		return err
	}
	rec, _, err := r.record(at, r.delimiter)
	if err = cmp.Or(err, rec.flaw); err != nil {
		return err
	}
	header := splitCells(nil, string(r.rest()[at:rec.end]), r.delimiter, false)
	names := slices.Clone(header)
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	for len(names) > 0 && names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	if r.columns == nil {
		if err := nameColumns(names); err != nil {
			return fmt.Errorf("the header: %w", err)
		}
		r.adopt(names)
	} else {
		places, missing, err := fields.Match(r.columns, names)
		if err != nil {
			return fmt.Errorf("the header: %w", err)
		}
		if missing != nil {
			return missingColumns(missing, names)
		}
		r.at = places
	}
	r.header, r.headerAt, r.least, r.width = header, at, len(names), len(names)
	r.consume(rec.next, bytes.Count(r.rest()[:at], []byte{r.eol})+rec.lines)
	return nil
}

// nameColumns checks names that are taken on trust, and fills the gaps among them.
func nameColumns(names []string) error {
	for i, name := range names {
		_, notTime := new(spelling.Style).Time(name)
		switch {
		case name == "":
			names[i] = fmt.Sprintf("column%d", i+1)
		case strings.Contains(name, "\x00") || checkText([]byte(name)) != nil:
			return errNotUTF8
		case spelling.Plain(name) || notTime == nil:
			return fmt.Errorf("%s looks like a value, not a name; declare Columns, and set NoHeader if the file has none", spelling.Quote(name))
		}
	}
	if name, ok := repeated(names); ok {
		return fmt.Errorf("two columns are named %s", spelling.Quote(name))
	}
	return nil
}
