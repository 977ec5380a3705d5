package runner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/internal/printable"
)

// oneLine keeps users' text from passing for a line or a column of ours.
var oneLine = strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace

// A printer is the only way to standard output. It keeps the first error.
type printer struct {
	to  io.Writer
	err error
}

func (p *printer) line(format string, args ...any) {
	_, err := fmt.Fprintln(p.to, printable.Lines(fmt.Sprintf(format, args...)))
	p.err = cmp.Or(p.err, err)
}

func (p *printer) json(v any, indent string) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	p.err = cmp.Or(p.err, encoder.Encode(v))
	p.line("%s", strings.TrimSuffix(b.String(), "\n"))
}

// table prints nothing if there are no rows. Its heading has a tab between columns.
func (p *printer) table(heading string, rows [][]any) {
	if len(rows) == 0 {
		return
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, heading) // a Builder takes everything
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, v := range row {
			cells[i] = cmp.Or(printable.Lines(oneLine(cell(v))), "-")
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
	p.line("%s", strings.TrimSuffix(b.String(), "\n"))
}

// section is a table with an empty line before it.
func (p *printer) section(heading string, rows [][]any) {
	if len(rows) > 0 {
		p.line("")
		p.table(heading, rows)
	}
}

type size int64

func cell(v any) string {
	switch v := v.(type) {
	case int64:
		return humanize.Comma(v)
	case size:
		return humanize.IBytes(uint64(v))
	case []string:
		return strings.Join(v, ", ")
	case time.Time:
		if v.IsZero() {
			return ""
		}
		return v.UTC().Format(time.RFC3339)
	}
	return fmt.Sprint(v)
}

// shorten cuts text to fit a column.
func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}

func indent(text, by string) string {
	return by + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+by)
}

// payload shows a record's text as it is, a tuple as JSON, and other bytes in hex.
func payload(p ops.Payload) string {
	var text string
	if p.Bytes != nil {
		text = fmt.Sprintf("0x%x", p.Bytes)
	} else if json.Unmarshal(p.Value, &text) != nil || text == "" {
		text = string(p.Value)
	}
	switch {
	case p.KeyBytes != nil:
		return fmt.Sprintf("0x%x: %s", p.KeyBytes, text)
	case p.Key != "":
		return p.Key + ": " + text
	}
	return text
}
