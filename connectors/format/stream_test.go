package format_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/freshet-stream/freshet/connectors/format"
	ft "github.com/freshet-stream/freshet/connectors/format/internal/formattest"
)

var declared = format.Columns(ft.Columns...)

func TestConformance(t *testing.T) {
	for name, f := range map[string]func(...format.Option) format.Format[ft.Sale]{
		"CSV": format.CSV[ft.Sale], "JSON": format.JSON[ft.Sale], "Avro": format.Avro[ft.Sale],
	} {
		t.Run(name, func(t *testing.T) { conform(t, f(), ft.Sales(40)) })
	}
	for name, f := range map[string]func(...format.Option) format.Format[format.Row]{
		"CSV": format.CSV[format.Row], "JSON": format.JSON[format.Row], "Avro": format.Avro[format.Row],
	} {
		t.Run(name+" Row", func(t *testing.T) { conform(t, f(declared), ft.Rows(40)) })
	}
	t.Run("CSV settings", func(t *testing.T) {
		conform(t, format.CSV[ft.Sale](format.Delimiter(';'), format.DecimalMark(','), format.NoHeader(), format.TimeLayout("unixmilli")), ft.Sales(40))
	})
	t.Run("CSV undeclared", func(t *testing.T) {
		rows := []format.Row{row("a", "01", "b", "x\ny"), row("a", "", "b", ""), row("a", "-5", "b", "z")}
		ft.Conform(t, format.CSV[format.Row](), rows)
	})
	t.Run("Text", func(t *testing.T) { conform(t, format.Text(), []string{"é", "", " b ", "c"}) })
	t.Run("Bytes", func(t *testing.T) { conform(t, format.Bytes(), [][]byte{[]byte("a"), {0xe9}}) })
}

func conform[T any](t *testing.T, f format.Format[T], rows []T) {
	ft.Conform(t, f, rows)
	encode, err := f.Encoder()
	ft.Must(t, err)
	decode, err := f.Decoder()
	ft.Must(t, err)
	var got T
	for _, want := range rows {
		data, err := encode(t.Context(), []byte("key"), &want)
		ft.Must(t, err)
		ft.Must(t, decode(t.Context(), bytes.TrimPrefix(data, []byte("key")), &got))
		ft.Equal(t, got, want)
	}
}

func row(pairs ...any) (r format.Row) {
	for i := 0; i < len(pairs); i += 2 {
		r.Names, r.Values = append(r.Names, pairs[i].(string)), append(r.Values, pairs[i+1])
	}
	return r
}

func decode[T any](t *testing.T, f format.Message[T], data string) (v T, err error) {
	t.Helper()
	decode, err := f.Decoder()
	ft.Must(t, err)
	err = decode(t.Context(), []byte(data), &v)
	return v, err
}

func TestLineEndingsAndMarks(t *testing.T) {
	for _, file := range []string{"a\né\n", "a\né", "\ufeffa\r\né\r\n", "a\ré\r", "a\r\r\né\r\r\n", "\xff\xfea\x00\n\x00\xe9\x00", "\xfe\xff\x00a\x00\n\x00\xe9"} {
		ft.Equal(t, ft.Clean(t, format.Text(), file), []string{"a", "é"})
	}
	res := ft.Read(t, format.Text(), "a\n\xe9\nb")
	ft.Equal(t, res.Rows, []string{"a", "b"})
	ft.Fails(t, res.Bad[0], "line 2: the text is not UTF-8")
}

// endless is a line that never ends.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, bytes.Repeat([]byte("x"), len(p))), nil
}

func TestOverlongLine(t *testing.T) {
	var src endless
	ft.Fails(t, ft.Open(t, format.Text(), &src, format.ReadOptions{}).Read(new(string)), "limit of 16 MiB")
	if src.read > 3*format.MaxRowBytes {
		t.Fatalf("read %d bytes before refusing", src.read)
	}

	file := "name,qty\n" + strings.Repeat("x", format.MaxRowBytes+1) + "\nb,2\n"
	r := ft.Open(t, format.CSV[stock](), strings.NewReader(file), format.ReadOptions{})
	var res ft.Result[stock]
	res.Drain(r, 1)
	res.Drain(ft.Open(t, format.CSV[stock](), strings.NewReader(file), format.ReadOptions{From: r.Position()}), 9)
	ft.Equal(t, res.Rows, []stock{{"b", 2}})
	ft.Equal(t, res.Lines, []int64{2, 3})
	ft.Equal(t, len(res.Bad[0].Raw), 1024)
}

type counting struct {
	io.ReadSeeker
	read int
}

func (c *counting) Read(p []byte) (int, error) {
	n, err := c.ReadSeeker.Read(p)
	c.read += n
	return n, err
}

func TestResumeSeeksAndNoticesAShorterFile(t *testing.T) {
	sales := ft.Sales(30000)
	for _, f := range []format.Stream[ft.Sale]{format.CSV[ft.Sale](), format.JSON[ft.Sale](), format.Avro[ft.Sale]()} {
		file := ft.Write(t, f, sales...)
		r := ft.Open(t, f, strings.NewReader(file), format.ReadOptions{})
		new(ft.Result[ft.Sale]).Drain(r, len(sales)-1)
		o := format.ReadOptions{From: r.Position()}

		src, res := &counting{ReadSeeker: strings.NewReader(file)}, ft.Result[ft.Sale]{}
		res.Drain(ft.Open(t, f, src, o), 9)
		ft.Equal(t, res.Rows, sales[len(sales)-1:])
		if src.read > len(file)/4 {
			t.Errorf("read %d of %d bytes to resume", src.read, len(file))
		}
		for _, size := range []int{0, len(file) / 2} {
			ft.Fails(t, ft.Open(t, f, strings.NewReader(file[:size]), o).Read(new(ft.Sale)), "it has changed")
		}
	}
}

func TestFailingSourceIsNoEnd(t *testing.T) {
	for _, cause := range []error{io.ErrUnexpectedEOF, errors.New("disk")} {
		var res ft.Result[string]
		src := io.MultiReader(strings.NewReader("a\nhalf"), iotest.ErrReader(cause))
		res.Drain(ft.Open(t, format.Text(), src, format.ReadOptions{}), 9)
		ft.Equal(t, res, ft.Result[string]{Rows: []string{"a"}, Lines: []int64{1}, Fault: cause})
	}
}

func TestWriterRefusesARowAndGoesOn(t *testing.T) {
	var out bytes.Buffer
	w, err := format.Text().NewWriter(&out)
	ft.Must(t, err)
	if _, ok := errors.AsType[*format.RowError](w.Write(new("a\nb"))); !ok {
		t.Fatal("a line break was let through")
	}
	ft.Must(t, errors.Join(w.Write(new("c")), w.Close()))
	ft.Equal(t, out.String(), "c\n")
}

func TestMistakenSettings(t *testing.T) {
	for want, f := range map[string]format.Message[format.Row]{
		"JSON has no setting Delimiter": format.JSON[format.Row](format.Delimiter(';')),
		"needs Columns":                 format.CSV[format.Row](),
		"for reading a WriterSchema":    format.Avro[format.Row](),
		`type "date"`:                   format.CSV[format.Row](format.Columns(format.Column{Name: "a", Type: "date"})),
		"setting Delimiter":             format.CSV[format.Row](format.Delimiter('"')),
	} {
		_, err := f.Decoder()
		ft.Fails(t, err, want)
	}
}

func BenchmarkStream(b *testing.B) {
	sales, rows := ft.Sales(1e4), ft.Rows(1e4)
	b.Run("Text", func(b *testing.B) { ft.Bench(b, format.Text(), []string{strings.Repeat("some words ", 6)}) })
	b.Run("CSV", func(b *testing.B) { ft.Bench(b, format.CSV[ft.Sale](), sales) })
	b.Run("CSVRow", func(b *testing.B) { ft.Bench(b, format.CSV[format.Row](declared), rows) })
	b.Run("JSON", func(b *testing.B) { ft.Bench(b, format.JSON[ft.Sale](), sales) })
	b.Run("JSONRow", func(b *testing.B) { ft.Bench(b, format.JSON[format.Row](), rows) })
	b.Run("Avro", func(b *testing.B) { ft.Bench(b, format.Avro[ft.Sale](), sales) })
}
