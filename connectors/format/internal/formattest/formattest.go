// Package formattest holds what the tests of every stream format share.
package formattest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
)

// Sale is a typical row.
type Sale struct {
	ID    int64     `json:"id" avro:"id"`
	Item  string    `json:"item" avro:"item"`
	Price float64   `json:"unit_price" avro:"unit_price"`
	Paid  bool      `json:"paid" avro:"paid"`
	At    time.Time `json:"at" avro:"at"`
	Units *int64    `json:"units" avro:"units"`
}

// Columns declares a Sale's columns for a Row.
var Columns = []format.Column{
	{Name: "id", Type: format.Int}, {Name: "item", Type: format.String}, {Name: "unit_price", Type: format.Float},
	{Name: "paid", Type: format.Bool}, {Name: "at", Type: format.Time}, {Name: "units", Type: format.Int},
}

// Sales gives n seeded rows with awkward text.
func Sales(n int) []Sale {
	r := rand.New(rand.NewPCG(1, 2))
	items := []string{"tea", "green tea", "", " padded ", "a,b;c", `5" "nail"`, "two\nlines", "crème 茶", "pepper", "salt"}
	sales := make([]Sale, n)
	for i := range sales {
		sales[i] = Sale{
			ID: int64(i), Item: items[r.IntN(len(items))], Price: float64(r.IntN(2e6)-1e5) / 1000, Paid: r.IntN(2) == 0,
			At: time.UnixMilli(1.77e12 + r.Int64N(1e10)).UTC(),
		}
		if i%3 > 0 {
			sales[i].Units = new(r.Int64N(100))
		}
	}
	return sales
}

// Rows gives the same data as Sales.
func Rows(n int) (rows []format.Row) {
	names := []string{"id", "item", "unit_price", "paid", "at", "units"}
	for _, s := range Sales(n) {
		row := format.Row{Names: names, Values: []any{s.ID, s.Item, s.Price, s.Paid, s.At, nil}}
		if s.Units != nil {
			row.Values[5] = *s.Units
		}
		rows = append(rows, row)
	}
	return rows
}

// Must stops the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal stops the test at a difference.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %.1500s\nwant %.1500s", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// Fails stops the test unless err mentions text.
func Fails(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

// Result is all that a reader gave.
type Result[T any] struct {
	Rows  []T
	Lines []int64 // of good and bad rows
	Bad   []*format.RowError
	Fault error
}

// Drain adds up to n rows from r, and reports whether there may be more.
func (res *Result[T]) Drain(r format.Reader[T], n int) bool {
	for range n {
		var v T
		err := r.Read(&v)
		if errors.Is(err, io.EOF) {
			return false
		}
		if bad, ok := errors.AsType[*format.RowError](err); ok {
			res.Bad = append(res.Bad, bad)
		} else if res.Fault = err; err != nil {
			return false
		} else {
			res.Rows = append(res.Rows, v)
		}
		res.Lines = append(res.Lines, r.Line())
	}
	return true
}

// Open makes a reader.
func Open[T any](t testing.TB, f format.Stream[T], src io.Reader, o format.ReadOptions) format.Reader[T] {
	t.Helper()
	r, err := f.NewReader(src, o)
	Must(t, err)
	return r
}

// Read reads a whole file.
func Read[T any](t testing.TB, f format.Stream[T], file string) (res Result[T]) {
	t.Helper()
	res.Drain(Open(t, f, strings.NewReader(file), format.ReadOptions{}), 1<<30)
	return res
}

// Clean reads a whole file that has nothing wrong with it.
func Clean[T any](t testing.TB, f format.Stream[T], file string) []T {
	t.Helper()
	res := Read(t, f, file)
	Must(t, res.Fault)
	Equal(t, res.Bad, nil)
	return res.Rows
}

// Write makes a file, with a flush after every seventh row so that binary files have several blocks.
func Write[T any](t testing.TB, f format.Stream[T], rows ...T) string {
	t.Helper()
	var file bytes.Buffer
	w, err := f.NewWriter(&file)
	Must(t, err)
	for i := range rows {
		if Must(t, w.Write(&rows[i])); i%7 == 6 {
			Must(t, w.Flush())
		}
	}
	Must(t, w.Close())
	return file.String()
}

// Conform checks a format's round trip, and all that its traits promise.
func Conform[T any](t *testing.T, f format.Stream[T], rows []T) {
	file := Write(t, f, rows...)
	Equal(t, Clean(t, f, file), rows)
	Equal(t, Clean(t, f, Write(t, f)), nil)
	SameEveryWay(t, f, file)
}

// SameEveryWay checks that resuming, splitting and following all give what one plain read gives.
func SameEveryWay[T any](t *testing.T, f format.Stream[T], file string) {
	t.Helper()
	want := Read(t, f, file)
	Must(t, want.Fault)
	for _, seekable := range []bool{true, !f.Traits().Follow} { // a pipe suits only what can be followed
		for _, parts := range []int{1, 2, 5, 31} {
			var got Result[T]
			for part := range parts {
				size := len(file) + parts
				o := format.ReadOptions{Start: int64(size * part / parts), End: int64(size * (part + 1) / parts)}
				for more := true; more; {
					var src io.Reader = strings.NewReader(file)
					if !seekable {
						src = io.MultiReader(src)
					}
					r := Open(t, f, src, o)
					more = got.Drain(r, 1+part%3)
					Must(t, got.Fault)
					o.From = r.Position()
				}
			}
			Equal(t, got, want)
		}
	}
	if !f.Traits().Follow {
		return
	}
	var got Result[T]
	var growing bytes.Buffer
	r := Open(t, f, &growing, format.ReadOptions{Follow: true})
	for i := range len(file) {
		growing.WriteByte(file[i])
		got.Drain(r, 1<<30)
		Must(t, got.Fault)
	}
	got.Drain(Open(t, f, strings.NewReader(file), format.ReadOptions{From: r.Position()}), 1<<30)
	Equal(t, got, want)
}

// Python runs a script that needs module, with input on its standard input.
func Python(t *testing.T, module, script, input string) string {
	t.Helper()
	if err := exec.CommandContext(t.Context(), "python3", "-c", "import "+module).Run(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("CI needs python3 with %s: %v", module, err)
		}
		t.Skipf("needs python3 with %s: %v", module, err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "python3", "-c", script)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	return string(out)
}
