package flux

import (
	"cmp"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/connectors/format/registry"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

type formatSettings struct {
	source.Short
	Type         string               `flux:",required" enum:"csv json text bytes avro parquet"`
	Columns      source.Pairs[string] `enum:"string int float bool time string? int? float? bool? time?" doc:"Each column's type. With ? it may be absent."`
	Delimiter    string               `doc:"What separates CSV cells."`
	DecimalMark  string               `enum:". ,"`
	NoHeader     bool                 `doc:"A CSV file's cells are in the order of columns."`
	DateOrder    string               `enum:"dayFirst monthFirst" doc:"How to read 03/04/2026."`
	TimeLayout   string               `doc:"A Go layout, unix or unixmilli."`
	TimeZone     string               `doc:"The zone of times that state none. The default is UTC."`
	Verbatim     bool                 `doc:"CSV keeps spaces, and formulas get no apostrophe."`
	WriterSchema string               `doc:"The schema of plain Avro messages."`
	Registry     *registrySettings    `doc:"Avro or JSON messages are framed for a schema registry."`
}

type registrySettings struct {
	URLs       []string `flux:"urls,required"`
	Subject    string   `doc:"Where a sink registers its schema."`
	User       string
	Password   string
	Token      string
	NoRegister bool   `doc:"A sink only looks its schema up."`
	Schema     string `doc:"The JSON Schema that a sink of JSON registers."`
}

// lineField is the one field of text and bytes.
const lineField = "line"

// A rowFormat has nil for what its type cannot do.
type rowFormat struct {
	message format.Message[Row]
	stream  format.Stream[Row]
	fields  fields
}

func (v *Vertex) zone(name *string) *time.Location {
	zone, err := time.LoadLocation(*name)
	if err != nil || *name == "Local" {
		v.Failf(name, "there is no time zone %q; write one like Europe/Paris", *name)
		return time.UTC
	}
	return zone
}

func (v *Vertex) formatOptions(s *formatSettings, columns fields) (options []format.Option) {
	add := func(wanted bool, option format.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	character := func(setting *string) rune {
		characters := []rune(cmp.Or(*setting, " "))
		if len(characters) > 1 {
			v.Failf(setting, `this must be one character; a tab is "\t", in double quotes`)
		}
		return characters[0]
	}
	add(columns != nil, format.Columns(columns...))
	add(s.Delimiter != "", format.Delimiter(character(&s.Delimiter)))
	add(s.DecimalMark != "", format.DecimalMark(character(&s.DecimalMark)))
	add(s.NoHeader, format.NoHeader())
	add(s.DateOrder == "dayFirst", format.DayFirst())
	add(s.DateOrder == "monthFirst", format.MonthFirst())
	add(s.TimeLayout != "", format.TimeLayout(s.TimeLayout))
	add(s.TimeZone != "", format.TimeZone(v.zone(&s.TimeZone)))
	add(s.Verbatim, format.Verbatim())
	add(s.WriterSchema != "", format.WriterSchema(s.WriterSchema))
	return options
}

// format is JSON unless the settings say otherwise.
func (v *Vertex) format(s *formatSettings) rowFormat {
	var columns fields
	for _, c := range s.Columns {
		name, optional := strings.CutSuffix(c.Value, "?")
		if name == "" && !v.undecoded {
			v.Failf(&s.Columns, "column %q has no type", c.Key)
		}
		columns = append(columns, format.Column{Name: c.Key, Type: format.Type(name), Optional: optional})
	}
	options := v.formatOptions(s, columns)
	extra := len(options)
	both := func(f format.Format[Row]) rowFormat { return rowFormat{f, f, columns} }
	switch {
	case s.Registry != nil:
		return rowFormat{message: v.framed(s, options), fields: columns}
	case s.Type == "csv":
		return both(format.CSV[Row](options...))
	case s.Type == "avro":
		return both(format.Avro[Row](options...))
	case s.Type == "parquet":
		if columns != nil && extra > 1 || columns == nil && extra > 0 {
			v.Failf(&s.Type, "parquet takes no setting but columns")
		}
		return rowFormat{stream: parquet.Format[Row](columns...), fields: columns}
	case s.Type == "text" || s.Type == "bytes":
		if extra > 0 {
			v.Failf(&s.Type, "%s takes no settings: its rows have the one field %q", s.Type, lineField)
		}
		if columns = named(lineNames); s.Type == "bytes" {
			return both(lines[[]byte]{format.Bytes()})
		}
		columns[0].Type = format.String
		return both(lines[string]{format.Text()})
	}
	return both(format.JSON[Row](options...))
}

func (v *Vertex) framed(s *formatSettings, options []format.Option) format.Message[Row] {
	r := s.Registry
	config := registry.Config{Subject: r.Subject, User: r.User, Password: v.secret(&r.Password), Token: v.secret(&r.Token), NoRegister: r.NoRegister}
	for i := range r.URLs {
		if u := v.permitURL(&r.URLs[i]); u != nil {
			config.URLs = append(config.URLs, u.String())
		}
	}
	if s.Type == "json" {
		return registry.JSON[Row](config, r.Schema, options...)
	}
	if s.Type != "avro" {
		v.Failf(&s.Type, "a schema registry is for avro or json")
	}
	return registry.Avro[Row](config, options...)
}

// messages is the format of a connector that has one row in each message.
func (v *Vertex) messages(s *formatSettings) (format.Message[Row], fields) {
	f := v.format(s)
	if f.message == nil {
		v.Failf(&s.Type, "%s is for files, and this has a row in each message", s.Type)
		return format.JSON[Row](), f.fields
	}
	return f.message, f.fields
}

// streams is the format of a connector that has many rows in a run of bytes.
func (v *Vertex) streams(s *formatSettings) (format.Stream[Row], fields) {
	f := v.format(s)
	if f.stream == nil {
		v.Failf(&s.Registry, "a schema registry is for messages, and this has many rows in a file or stream")
		return format.JSON[Row](), f.fields
	}
	return f.stream, f.fields
}

// checkFit finds at load time what would have a sink set every row aside.
func (v *Vertex) checkFit(s *formatSettings, columns, given fields) {
	switch {
	case given == nil || columns == nil:
	case s.Type == "text" || s.Type == "bytes":
		if len(given) != 1 {
			v.Failf(&s.Type, "%s writes rows of one field, and these have %q", s.Type, given.names())
		}
	default:
		if layout, err := format.NewLayout(columns...); err == nil {
			if _, err := layout.Fit(Row{Names: given.names(), Values: make([]any, len(given))}); err != nil {
				v.Failf(&s.Columns, "%v; its input has %q", err, given.names())
			}
		}
	}
}
