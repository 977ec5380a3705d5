package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/connectors/format/internal/spelling"
)

// surveyBytes is how far a reader looks for values that contradict the first evidence of a spelling.
const surveyBytes = 256 << 10

// dialect is what a reader has learned of its file. It travels in the Position, so that a resumed reader agrees with
// the first one even if the file has grown.
type dialect struct {
	header      int // where the header starts, after any byte-order mark
	delimiter   byte
	mark, order spelling.Choice
}

const dialectLayout = "csv %d %d %d %d"

type csvReader[T any] struct {
	records
	*table[T]
	header   []string
	headerAt int
	cells    []string

	stored     dialect // as storedText spells it
	storedText string
}

func (r *csvReader[T]) Position() Position {
	p := r.lines.Position()
	if r.placed {
		if d := (dialect{r.headerAt, r.delimiter, r.style.Mark, r.style.Order}); d != r.stored {
			r.stored, r.storedText = d, fmt.Sprintf(dialectLayout, d.header, d.delimiter, d.mark, d.order)
		}
		p.Dialect = r.storedText
	}
	return p
}

func (r *csvReader[T]) Read(v *T) error {
	if !r.placed {
		if err := r.open(); err != nil {
			return r.unplaced(err)
		}
	}
	for {
		early, err := r.atRow()
		if err != nil {
			return err
		}
		rec, followed, err := r.record(0, r.delimiter)
		if errors.Is(err, errTooLong) {
			if err = r.refuseOverlong(); early {
				continue
			}
		}
		if err != nil {
			return err
		}
		r.doubtful = max(r.doubtful, r.offset()+int64(followed))
		if early {
			r.consume(rec.next, rec.lines)
			continue
		}
		if err = rec.flaw; err == nil {
			err = r.decodeRecord(r.rest()[:rec.end], v)
		}
		if _, ok := errors.AsType[*spelling.AmbiguousError](err); ok {
			return fmt.Errorf("line %d: %w", r.done+1, err)
		}
		raw := r.rest()[:rec.end]
		r.consume(rec.next, rec.lines)
		if err == nil {
			return nil
		}
		if !errors.Is(err, errBlank) {
			return r.bad(raw, err)
		}
	}
}

func (r *csvReader[T]) decodeRecord(raw []byte, v *T) error {
	if err := checkText(raw); err != nil {
		return err
	}
	text := strings.TrimPrefix(string(raw), "\ufeff")
	if len(text) < len(raw) { // files were joined here, and the mark may have hidden a quote
		if open, err := scanQuotes(raw[len(bom):], r.delimiter, false); open || err != nil {
			return errOpenQuote
		}
	}
	r.cells = splitCells(r.cells[:0], text, r.delimiter, r.verbatim)
	// Our writer marks a row of empty values by quoting only the last of them.
	if filled(r.cells) == 0 && strings.TrimLeft(text, string(rune(r.delimiter))) != `""` {
		return errBlank
	}
	if len(r.header) > 1 && slices.Equal(r.cells, r.header) { // joined files repeat it
		return errBlank
	}
	return r.decode(r.cells, v)
}

// survey settles the decimal mark or the order of dates from the rows ahead.
func (r *csvReader[T]) survey(choice *spelling.Choice, needed bool) {
	kinds, evidence := []kind{intKind, uintKind, floatKind}, spelling.MarkOf
	if choice == &r.style.Order {
		kinds, evidence = []kind{timeKind}, spelling.OrderOf
	}
	if !slices.ContainsFunc(r.kinds, func(k kind) bool { return slices.Contains(kinds, k) }) {
		return
	}
	wanting := func() bool { return needed && *choice == spelling.Unknown }
	// An error only ends the survey. Reading meets it again when it gets there.
	_ = r.ahead(r.delimiter, wanting, func(at int, cells []string) bool {
		if len(cells) >= r.least && filled(cells[min(r.width, len(cells)):]) == 0 {
			for i, k := range r.kinds {
				if r.at[i] >= 0 && slices.Contains(kinds, k) {
					*choice = choice.With(evidence(strings.TrimSpace(cells[r.at[i]])))
				}
			}
		}
		return at < surveyBytes || wanting()
	})
}
