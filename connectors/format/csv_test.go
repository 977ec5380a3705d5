package format_test

import (
	"encoding/csv"
	"io"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	ft "github.com/freshet-stream/freshet/connectors/format/internal/formattest"
)

type stock struct {
	Name string
	Qty  int
}

type order struct {
	Item      string
	UnitPrice float64
	Day       time.Time
}

func day(month time.Month, d int) time.Time { return time.Date(2026, month, d, 0, 0, 0, 0, time.UTC) }

func TestCSVAsPeopleSaveIt(t *testing.T) {
	want := []order{{"tea", 1234, day(4, 3)}, {"a b", 2.5, day(4, 25)}}
	for name, file := range map[string]string{
		"clean":        "item,unit_price,day\ntea,1234,2026-04-03\na b,2.5,2026-04-25\n",
		"Windows":      "\ufeff\"Item\",\"Unit Price\",DAY\r\ntea,1234,2026-04-03\r\na b,2.5,2026-04-25",
		"German":       "sep=;\nItem;Unit price;Day\ntea;1.234;03.04.2026\na b;2,5;25.04.2026\n",
		"American":     "item,unit_price,day\ntea,\"1,234\",4/3/26\na b,2.50,4/25/26\n",
		"British tabs": "item\tunit_price\tday\ntea\t1 234\t03/04/2026\na b\t2.5\t25/04/2026\n",
		"title":        "Sales, \"April\n,,\n\nitem,unit_price,day\n\ntea,1234,3 Apr 2026\n,,\na b,2.5,\"April 25th, 2026\"\n\n",
		"spaces":       " item , unit_price , day ,\ntea , 1234, 20260403,\n \"a b\" ,2.5 ,2026/4/25,\n",
		"reordered":    "day|x|unit_price|item\n2026-04-03|1|1.234e3|tea\n2026-04-25|2|+2.5|a b\n",
		"joined":       "item,unit_price,day\ntea,1234,2026-04-03\n\ufeffitem,unit_price,day\na b,2.5,2026-04-25\n",
	} {
		t.Run(name, func(t *testing.T) { ft.Equal(t, ft.Clean(t, format.CSV[order](), file), want) })
	}
}

func TestCSVUndeclaredHeader(t *testing.T) {
	want := []format.Row{row("zip", "01234", "sum", "1,5"), row("zip", "99999", "sum", "2,5")}
	for _, file := range []string{
		"zip;sum\n01234;1,5\n99999;2,5\n", "Report, May\n\nzip\tsum\n01234\t1,5\n99999\t2,5", "Report,\n,\nzip,sum\n01234,\"1,5\"\n99999,\"2,5\"\n",
	} {
		ft.Equal(t, ft.Clean(t, format.CSV[format.Row](), file), want)
	}
	for file, want := range map[string]format.Row{
		"\"a\",\"b\"\n\"x\",\"y\"\n\"z\",\"w\"\n": row("a", "x", "b", "y"),
		",b\nx,y\n":      row("column1", "x", "b", "y"),
		"a\nx\ny\nz;w\n": row("a", "x"),
	} {
		ft.Equal(t, ft.Read(t, format.CSV[format.Row](), file).Rows[0], want)
		var followed ft.Result[format.Row]
		followed.Drain(ft.Open(t, format.CSV[format.Row](), strings.NewReader(file), format.ReadOptions{Follow: true}), 1)
		ft.Equal(t, followed.Rows, []format.Row{want})
	}
	ft.Fails(t, ft.Read(t, format.CSV[format.Row](), "a,1\nb,2\n").Fault, "NoHeader")
	ft.Fails(t, ft.Read(t, format.CSV[format.Row](), "a,a\nb,2\n").Fault, "two columns")
}

func TestCSVFaultsOfTheFile(t *testing.T) {
	for want, file := range map[string]string{
		`no column ["UnitPrice"]`: "item,price,day\ntea,1,2026-04-03\n",
		"NoHeader":                "tea,1,2026-04-03\n",
		"both named":              "item,unit_price,unit price,day\n",
		`line 2: column "Day": "03/04/2026" is ambiguous`: "item,unit_price,day\ntea,1,03/04/2026\n",
		"set DayFirst or MonthFirst":                      "item,unit_price,day\na,1,25/04/2026\nb,1,04/25/2026\nc,1,03/04/2026\n",
		"set DecimalMark":                                 "item;unit_price;day\ntea;1.234;2026-04-03\n",
		"1234 with a decimal point":                       "item,unit_price,day\ntea,\"1,234\",2026-04-03\n",
	} {
		ft.Fails(t, ft.Read(t, format.CSV[order](), file).Fault, want)
	}
	berlin := time.FixedZone("", 7200)
	settled := format.CSV[order](format.MonthFirst(), format.DecimalMark(','), format.TimeZone(berlin))
	ft.Equal(t, ft.Clean(t, settled, "item;unit_price;day\ntea;1.234;03/04/2026 2:00 AM"), []order{{"tea", 1234, day(3, 4)}})
}

func TestCSVResumeKeepsWhatItLearned(t *testing.T) {
	ft.SameEveryWay(t, format.CSV[order](), "Title\nitem;unit_price;day\na;2,5;25/04/2026\nb;1.234;03/04/2026\nc;1,234;04/03/2026\n")
}

func TestCSVBadRows(t *testing.T) {
	file := "name,qty\n\"a\nb\",1\nc,x\nd\ne,1,2\n\"f,3\ng,4\n\"h\",5\n\xe9,6\ni,\nj,1.5\nk,1.2E+11\n5\" nail,7\n\"open,8\nz,9"
	res := ft.Read(t, format.CSV[stock](), file)
	ft.Equal(t, res.Rows, []stock{{"a\nb", 1}, {"g", 4}, {"h", 5}, {`5" nail`, 7}, {"z", 9}})
	want := []string{
		`line 4: column "Qty": "x" is not a number`, "line 5: the row has 1 cells", "line 6: the row has 3 cells", "line 7: text follows",
		"line 10: the text is not UTF-8", "line 11: column \"Qty\": the cell is empty", "not a whole number", "written in full", "line 15: a quoted cell",
	}
	ft.Equal(t, len(res.Bad), len(want))
	for i, bad := range res.Bad {
		ft.Fails(t, bad, want[i])
		ft.Equal(t, string(bad.Raw), strings.Split(file, "\n")[bad.Line-1])
	}
	ft.SameEveryWay(t, format.CSV[stock](), file)
}

func TestCSVQuotesThatNeverCloseCostOneLineEach(t *testing.T) {
	const n = 100_000
	res := ft.Read(t, format.CSV[stock](), "name,qty\n"+strings.Repeat("a\",\"b\n", n))
	ft.Equal(t, len(res.Bad), n)
}

func TestCSVDoesNotWaitOnASocket(t *testing.T) {
	src, dst := io.Pipe()
	go func() { _, _ = io.WriteString(dst, "item,unit_price,day\ntea,1.234,25/04/2026\n") }()
	var got order
	ft.Must(t, ft.Open(t, format.CSV[order](), src, format.ReadOptions{}).Read(&got))
	ft.Equal(t, got, order{"tea", 1.234, day(4, 25)})
}

func TestCSVTextStaysText(t *testing.T) {
	rows := []stock{{"=1+1", -1}, {" @SUM(A1)", 2}, {"+49 30", 3}, {"-2+3", 4}, {"\tx", 5}, {"a;=1", 6}, {"-7.5", 7}}
	ft.Equal(t, ft.Write(t, format.CSV[stock](), rows...),
		"Name,Qty\n\"'=1+1\",-1\n\"' @SUM(A1)\",2\n\"'+49 30\",3\n\"'-2+3\",4\n\"'\tx\",5\n\"a;=1\",6\n-7.5,7\n")
	ft.Equal(t, ft.Write(t, format.CSV[format.Row](), row("=a", "=b", "n", -1e-9)), "\"'=a\",n\n\"'=b\",-1e-09\n")
	verbatim := format.CSV[stock](format.Verbatim())
	ft.Equal(t, ft.Clean(t, verbatim, ft.Write(t, verbatim, rows...)), rows)
}

func TestCSVFieldTypes(t *testing.T) {
	type base struct {
		Small uint8 `csv:"s" json:"ignored"`
	}
	type wide struct {
		base
		Host   netip.Addr `avro:"ip"`
		Tags   []string
		Note   *string
		Extra  int `csv:",optional"`
		Secret int `json:"-"`
	}
	want := wide{base: base{255}, Host: netip.MustParseAddr("::1"), Tags: []string{"a"}}
	ft.Equal(t, ft.Write(t, format.CSV[wide](), want), "s,ip,Tags,Note,Extra\n255,::1,\"[\"\"a\"\"]\",,0\n")
	res := ft.Read(t, format.CSV[wide](), "s,ip,tags,note\n255,::1,[\"a\"],\n256,::1,[],\n")
	ft.Equal(t, res.Rows, []wide{want})
	ft.Fails(t, res.Bad[0], "out of range")
}

func TestCSVAgreesWithEncodingCSV(t *testing.T) {
	type cells struct{ A, B, C string }
	r := rand.New(rand.NewPCG(3, 4))
	cell := func() string {
		s := []byte("x")
		for range r.IntN(6) {
			s = append(s, "ab \",;\n\t"[r.IntN(8)])
		}
		return string(s)
	}
	records := [][]string{{"A", "B", "C"}}
	var rows []cells
	for range 2000 {
		c := cells{cell(), cell()[1:], cell()[1:]}
		rows, records = append(rows, c), append(records, []string{c.A, c.B, c.C})
	}
	f := format.CSV[cells](format.Verbatim())
	var theirs strings.Builder
	ft.Must(t, csv.NewWriter(&theirs).WriteAll(records))
	ft.Equal(t, ft.Clean(t, f, theirs.String()), rows)
	got, err := csv.NewReader(strings.NewReader(ft.Write(t, f, rows...))).ReadAll()
	ft.Must(t, err)
	ft.Equal(t, got, records)
}

// Whatever a file holds, reading ends, and cutting the file in parts changes no row.
func TestCSVRandomText(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	pieces := []string{"a", "1", ",", ",", "\"", "\"", "\n", "\n", "\r\n", " ", ";", "\ufeff"}
	for range 3000 {
		var body strings.Builder
		for range r.IntN(30) {
			body.WriteString(pieces[r.IntN(len(pieces))])
		}
		ft.Read(t, format.CSV[format.Row](), body.String())
		_, _ = decode(t, format.CSV[stock](), body.String())
		file, f := "name,qty\n"+body.String(), format.CSV[struct{ Name, Qty string }]()
		var got ft.Result[struct{ Name, Qty string }]
		cut := 1 + r.Int64N(int64(len(file)))
		for _, o := range []format.ReadOptions{{End: cut}, {Start: cut}} {
			got.Drain(ft.Open(t, f, strings.NewReader(file), o), 99)
		}
		ft.Equal(t, got, ft.Read(t, f, file))
	}
}
