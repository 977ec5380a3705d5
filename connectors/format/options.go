package format

import (
	"fmt"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/connectors/format/internal/spelling"
)

// Option is a setting of a format. Each names the formats that take it; the others refuse it.
type Option struct {
	name    string
	formats []string
	apply   func(*settings) error
}

type settings struct {
	columns      []Column
	delimiter    byte
	noHeader     bool
	verbatim     bool
	style        spelling.Style
	writerSchema string
}

func configure(format string, opts []Option) (settings, error) {
	var s settings
	for _, o := range opts {
		if !slices.Contains(o.formats, format) {
			return s, fmt.Errorf("%s has no setting %s", format, o.name)
		}
		if err := o.apply(&s); err != nil {
			return s, fmt.Errorf("%s setting %s: %w", format, o.name, err)
		}
	}
	return s, nil
}

var (
	forCSV  = []string{"CSV"}
	forText = []string{"CSV", "JSON"}
)

// Columns declares the columns of a [Row] in CSV, JSON or Avro. Rows then have exactly these, in this order.
func Columns(columns ...Column) Option {
	columns = slices.Clone(columns)
	return Option{"Columns", []string{"CSV", "JSON", "Avro"}, func(s *settings) error {
		s.columns = columns
		return nil
	}}
}

// Delimiter sets what separates CSV cells. Without it, files are read with whichever of comma, semicolon, tab and bar
// their header has, and everything else uses the comma.
func Delimiter(r rune) Option {
	return Option{"Delimiter", forCSV, func(s *settings) error {
		if r != '\t' && (r <= 0 || r > '~' || r == ' ' || r == '"' || r == '\r' || r == '\n') {
			return fmt.Errorf("%q is not an ASCII character other than a space, quote or line break", r)
		}
		s.delimiter = byte(r)
		return nil
	}}
}

// NoHeader says that a CSV file has no header: its cells are in the order of the struct's fields or of [Columns].
func NoHeader() Option {
	return Option{"NoHeader", forCSV, func(s *settings) error { s.noHeader = true; return nil }}
}

// Verbatim is for CSV that passes between programs: the reader keeps the spaces around text, and the writer puts no
// apostrophe before text that a spreadsheet would run as a formula.
func Verbatim() Option {
	return Option{"Verbatim", forCSV, func(s *settings) error { s.verbatim = true; return nil }}
}

// DecimalMark says whether fractions in CSV follow a '.' or a ',', for reading and writing.
func DecimalMark(r rune) Option {
	return Option{"DecimalMark", forCSV, func(s *settings) error {
		if r != '.' && r != ',' {
			return fmt.Errorf("%q is neither '.' nor ','", r)
		}
		s.style.Mark = spelling.Choice(r)
		return nil
	}}
}

// DayFirst reads 03/04/2026 as 3 April, in CSV and in the declared [Columns] of JSON.
func DayFirst() Option {
	return Option{"DayFirst", forText, func(s *settings) error { s.style.Order = spelling.DayFirst; return nil }}
}

// MonthFirst reads 03/04/2026 as March 4, in CSV and in the declared [Columns] of JSON.
func MonthFirst() Option {
	return Option{"MonthFirst", forText, func(s *settings) error { s.style.Order = spelling.MonthFirst; return nil }}
}

// TimeLayout fixes how times are read and written in CSV, and read in the declared [Columns] of JSON: a layout of
// package time, or "unix" or "unixmilli" for a count since 1970.
func TimeLayout(layout string) Option {
	return Option{"TimeLayout", forText, func(s *settings) error { s.style.Layout = layout; return nil }}
}

// TimeZone is the zone of times that state none, in CSV and in the declared [Columns] of JSON. The default is UTC.
func TimeZone(zone *time.Location) Option {
	return Option{"TimeZone", forText, func(s *settings) error { s.style.Zone = zone; return nil }}
}

// WriterSchema is the schema under which plain Avro messages were written, if it is not the type's own. It is resolved
// against the type. Container files carry their own, and encoding always uses the type's.
func WriterSchema(schema string) Option {
	return Option{"WriterSchema", []string{"Avro"}, func(s *settings) error { s.writerSchema = schema; return nil }}
}
