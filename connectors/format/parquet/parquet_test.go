package parquet_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	ft "github.com/freshet-stream/freshet/connectors/format/internal/formattest"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
)

type part struct {
	Name  string  `json:"name"`
	Sizes []int16 `json:"sizes"`
}

type nested struct {
	Parts []part            `json:"parts"`
	Main  *part             `parquet:"main" json:"main"`
	Grid  [][]*uint32       `json:"grid"`
	Attrs map[string]string `json:"attrs"`
	Big   uint64            `json:"big"`
	Host  netip.Addr        `json:"host"`
	Ratio float32           `json:"ratio"`
}

var nestedRows = []nested{
	{
		Parts: []part{{"a", []int16{-1, 2}}, {"b", nil}}, Main: &part{"m", []int16{3}}, Grid: [][]*uint32{{new(uint32(math.MaxUint32)), nil}, nil, {nil}},
		Attrs: map[string]string{"k": "v", "l": "w"}, Big: math.MaxUint64, Host: netip.MustParseAddr("::1"), Ratio: 0.5,
	},
	{},
	{Main: &part{}},
}

func TestConformance(t *testing.T) {
	t.Run("struct", func(t *testing.T) { ft.Conform(t, parquet.Format[ft.Sale](), ft.Sales(40)) })
	t.Run("Row", func(t *testing.T) { ft.Conform(t, parquet.Format[format.Row](ft.Columns...), ft.Rows(40)) })
	t.Run("nested", func(t *testing.T) { ft.Conform(t, parquet.Format[nested](), nestedRows) })
}

func TestResumeInALargeRowGroup(t *testing.T) {
	f, sales := parquet.Format[ft.Sale](), ft.Sales(100_000)
	var file bytes.Buffer
	w, err := f.NewWriter(&file)
	ft.Must(t, err)
	for i := range sales {
		ft.Must(t, w.Write(&sales[i]))
	}
	ft.Must(t, w.Close())
	var res ft.Result[ft.Sale]
	for o, more := (format.ReadOptions{}), true; more; {
		r := ft.Open(t, f, bytes.NewReader(file.Bytes()), o)
		more = res.Drain(r, 30_001)
		o.From = r.Position()
	}
	ft.Equal(t, res.Rows, sales)
}

func TestPyarrowReadsOurs(t *testing.T) {
	const toJSON = `
import pyarrow as pa, pyarrow.parquet as pq, json, sys
for r in pq.ParquetFile(pa.BufferReader(sys.stdin.buffer.read())).read(use_threads=False).to_pylist():
    if "attrs" in r: r["attrs"] = dict(r["attrs"])
    print(json.dumps(r, default=lambda t: t.isoformat()))`
	got := ft.Python(t, "pyarrow", toJSON, ft.Write(t, parquet.Format[ft.Sale](), ft.Sales(50)...))
	ft.Equal(t, ft.Clean(t, format.JSON[format.Row](format.Columns(ft.Columns...)), got), ft.Rows(50))

	got = ft.Python(t, "pyarrow", toJSON, ft.Write(t, parquet.Format[nested](), nestedRows[0]))
	ft.Equal(t, ft.Write(t, format.JSON[format.Row](), ft.Clean(t, format.JSON[format.Row](), got)...),
		`{"parts":[{"name":"a","sizes":[-1,2]},{"name":"b","sizes":[]}],"main":{"name":"m","sizes":[3]},"grid":[[4294967295,null],[],[null]],`+
			`"attrs":{"k":"v","l":"w"},"big":18446744073709551615,"host":"::1","ratio":0.5}`+"\n")
}

func TestWeReadPyarrows(t *testing.T) {
	files := ft.Python(t, "pyarrow", `
import pyarrow as pa, pyarrow.parquet as pq, sys, datetime as dt, decimal
at = dt.datetime(2026, 4, 3, 10, 11, 12, 5000)
table = pa.table({
    "Item Name": pa.array(["tea", None]).dictionary_encode(), "ms": pa.array([at, None], pa.timestamp("ms")), "ns": pa.array([at, None], pa.timestamp("ns", "UTC")),
    "day": [at.date(), None], "clock": [at.time(), None], "cost": [decimal.Decimal("-12.50"), None], "small": pa.array([-3, None], pa.int8()),
    "list": [[1, None], None], "point": [{"x": 1.5, "tags": ["a"]}, None], "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32()))})
for options in [{}, dict(compression="zstd", data_page_version="2.0", row_group_size=1), dict(compression="gzip", use_deprecated_int96_timestamps=True)]:
    out = pa.BufferOutputStream()
    pq.write_table(table, out, **options)
    sys.stdout.buffer.write(out.getvalue().to_pybytes() + b"<next file>")`, "")
	type typed struct {
		ItemName string
		MS       time.Time
		Cost     float64
		List     []*int
		Point    struct{ X float32 }
		Absent   int `parquet:",optional"`
	}
	for file := range strings.SplitSeq(strings.TrimSuffix(files, "<next file>"), "<next file>") {
		ft.Equal(t, ft.Write(t, format.JSON[format.Row](), ft.Clean(t, parquet.Format[format.Row](), file)...),
			`{"Item Name":"tea","ms":"2026-04-03T10:11:12.005Z","ns":"2026-04-03T10:11:12.005Z","day":"2026-04-03T00:00:00Z","clock":"10:11:12.005",`+
				`"cost":-12.50,"small":-3,"list":[1,null],"point":{"tags":["a"],"x":1.5},"map":{"k":1}}`+"\n"+
				`{"Item Name":null,"ms":null,"ns":null,"day":null,"clock":null,"cost":null,"small":null,"list":null,"point":null,"map":{}}`+"\n")
		res := ft.Read(t, parquet.Format[typed](), file)
		ft.Equal(t, res.Rows, []typed{{"tea", time.Date(2026, 4, 3, 10, 11, 12, 5e6, time.UTC), -12.5, []*int{new(1), nil}, struct{ X float32 }{1.5}, 0}})
		ft.Fails(t, res.Bad[0], `line 2: column "ItemName": the value is null`)
		ft.SameEveryWay(t, parquet.Format[typed](), file)
	}
}

func TestBadInput(t *testing.T) {
	f := parquet.Format[ft.Sale]()
	file := ft.Write(t, f, ft.Sales(200)...)
	ft.Fails(t, ft.Read(t, parquet.Format[part](), file).Fault, `no column ["name" "sizes"]`)
	ft.Fails(t, ft.Read(t, f, file[:len(file)-9]).Fault, "not a whole Parquet file")
	ft.Fails(t, ft.Read(t, f, "").Fault, "not a whole Parquet file")
	_, err := f.NewReader(io.MultiReader(), format.ReadOptions{})
	ft.Fails(t, err, "pipe")

	res := ft.Read(t, parquet.Format[struct{ ID int8 }](), file)
	ft.Equal(t, len(res.Rows), 128)
	ft.Equal(t, string(res.Bad[0].Raw), `{"ID":128}`)

	file = ft.Write(t, f, ft.Sale{Item: "checked"})
	if res := ft.Read(t, f, strings.ReplaceAll(file, "checked", "changed")); res.Fault == nil {
		t.Fatalf("a damaged page was read as %v", res.Rows)
	}
}

func TestWriterRefuses(t *testing.T) {
	type tree struct{ Children []tree }
	_, err := parquet.Format[tree]().NewWriter(io.Discard)
	ft.Fails(t, err, "contains itself")
	_, err = parquet.Format[struct{ V *any }]().NewWriter(io.Discard)
	ft.Fails(t, err, "cannot be stored")

	var file bytes.Buffer
	f := parquet.Format[ft.Sale]()
	w, err := f.NewWriter(&file)
	ft.Must(t, err)
	ft.Fails(t, w.Write(&ft.Sale{ID: 1, Item: "\xff"}), "not UTF-8")
	ft.Must(t, errors.Join(w.Write(&ft.Sale{ID: 2}), w.Close()))
	ft.Equal(t, ft.Clean(t, f, file.String()), []ft.Sale{{ID: 2}})
}

func BenchmarkStream(b *testing.B) { ft.Bench(b, parquet.Format[ft.Sale](), ft.Sales(1e4)) }
