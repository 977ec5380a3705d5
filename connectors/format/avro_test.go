package format_test

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/freshet-stream/freshet/connectors/format"
	ft "github.com/freshet-stream/freshet/connectors/format/internal/formattest"
)

const widerStock = `{"type":"record","name":"S","fields":[{"name":"added","type":"boolean"},{"name":"qty","type":"int"},{"name":"name","type":"string"}]}`

func TestAvroMessage(t *testing.T) {
	_, err := decode(t, format.Avro[stock](), "\x02a\x04!")
	ft.Fails(t, err, "1 bytes follow")
	got, err := decode(t, format.Avro[stock](format.WriterSchema(widerStock)), "\x01\x04\x02a")
	ft.Must(t, err)
	ft.Equal(t, got, stock{"a", 2})
	untyped, err := decode(t, format.Avro[format.Row](format.WriterSchema(widerStock)), "\x01\x04\x02a")
	ft.Must(t, err)
	ft.Equal(t, untyped, row("added", true, "qty", int64(2), "name", "a"))
}

func TestAvroMessageAllocatesNothing(t *testing.T) {
	encode, err := format.Avro[stock]().Encoder()
	ft.Must(t, err)
	decode, err := format.Avro[stock]().Decoder()
	ft.Must(t, err)
	in, out, buf := stock{"tea", 3}, stock{}, make([]byte, 0, 64)
	ft.Equal(t, testing.AllocsPerRun(100, func() {
		data, _ := encode(t.Context(), buf, &in)
		_ = decode(t.Context(), data, &out)
	}), 0)
	ft.Equal(t, out, in)
}

func TestAvroFilesAndGoavro(t *testing.T) {
	for _, compression := range []string{"null", "deflate", "snappy"} {
		var file bytes.Buffer
		w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: widerStock, CompressionName: compression})
		ft.Must(t, err)
		ft.Must(t, w.Append([]map[string]any{{"added": true, "qty": 2, "name": "a"}, {"added": true, "qty": 3, "name": "b"}}))
		ft.Equal(t, ft.Clean(t, format.Avro[stock](), file.String()), []stock{{"a", 2}, {"b", 3}})
	}
	r, err := goavro.NewOCFReader(strings.NewReader(ft.Write(t, format.Avro[ft.Sale](), ft.Sales(20)...)))
	ft.Must(t, err)
	for _, want := range ft.Sales(20) {
		r.Scan()
		got, err := r.Read()
		ft.Must(t, err)
		ft.Equal(t, got.(map[string]any)["item"], any(want.Item))
	}
}

func TestAvroZstandard(t *testing.T) {
	var file bytes.Buffer
	w, err := ocf.NewWriter(&file, avro.MustParse(widerStock), ocf.WithCodec(ocf.MustZstdCodec(nil, nil)))
	ft.Must(t, err)
	ft.Must(t, errors.Join(w.Encode(map[string]any{"added": true, "qty": 2, "name": "a"}), w.Close()))
	ft.Equal(t, ft.Clean(t, format.Avro[stock](), file.String()), []stock{{"a", 2}})
}

func TestAvroFilesAndFastavro(t *testing.T) {
	const toJSON = `
import fastavro, json, sys
for r in fastavro.reader(sys.stdin.buffer): print(json.dumps(r, default=lambda t: t.isoformat()))`
	for _, file := range []string{ft.Write(t, format.Avro[ft.Sale](), ft.Sales(50)...), ft.Write(t, format.Avro[format.Row](declared), ft.Rows(50)...)} {
		got := ft.Clean(t, format.JSON[format.Row](declared), ft.Python(t, "fastavro", toJSON, file))
		ft.Equal(t, got, ft.Rows(50))
	}

	theirs := ft.Python(t, "fastavro", `
import fastavro, json, sys, datetime, decimal
types = dict(cost={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}, id="int", item="string", unit_price="double",
    paid="boolean", at={"type": "long", "logicalType": "timestamp-millis"}, units=["long", "null"])
rows = [dict(r, at=datetime.datetime.fromisoformat(r["at"].replace("Z", "+00:00")), cost=decimal.Decimal("-1.25")) for r in map(json.loads, sys.stdin)]
fastavro.writer(sys.stdout.buffer, {"type": "record", "name": "Other", "fields": [{"name": k, "type": v} for k, v in types.items()]},
    rows, codec="deflate", sync_interval=200)`, ft.Write(t, format.JSON[ft.Sale](), ft.Sales(50)...))
	ft.Equal(t, ft.Clean(t, format.Avro[ft.Sale](), theirs), ft.Sales(50))
	ft.Equal(t, ft.Clean(t, format.Avro[format.Row](declared), theirs), ft.Rows(50))
	ft.Equal(t, ft.Clean(t, format.Avro[format.Row](), theirs)[0].Values[:2], []any{json.Number("-1.25"), int64(0)})
}

func TestAvroBadRowIsSetAsideAlone(t *testing.T) {
	file := ft.Write(t, format.Avro[format.Row](format.Columns(format.Column{Name: "qty", Type: format.Float})), row("qty", 1), row("qty", 1.5), row("qty", 2))
	whole := format.Avro[format.Row](format.Columns(format.Column{Name: "qty", Type: format.Int}))
	res := ft.Read(t, whole, file)
	ft.Equal(t, res.Rows, []format.Row{row("qty", int64(1)), row("qty", int64(2))})
	ft.Fails(t, res.Bad[0], `line 2: column "qty"`)
	ft.Equal(t, len(res.Bad[0].Raw), 9)
	ft.SameEveryWay(t, whole, file)
	ft.Fails(t, ft.Read(t, format.Avro[stock](), file).Fault, "the Avro file")
}

func TestAvroDamagedFiles(t *testing.T) {
	f := format.Avro[stock]()
	file := ft.Write(t, f, stock{"a", 1}, stock{"b", 2})
	header := file[:strings.Index(file, file[len(file)-16:])+16]
	block := func(size int64, data string) string {
		return header + "\x02" + string(binary.AppendVarint(nil, size)) + data + file[len(file)-16:]
	}
	var huge bytes.Buffer
	packer, err := flate.NewWriter(&huge, flate.BestSpeed)
	ft.Must(t, err)
	_, err = packer.Write(make([]byte, 65<<20))
	ft.Must(t, errors.Join(err, packer.Close()))
	for want, damaged := range map[string]string{
		"does not begin":  "name,qty\n",
		"cut short":       file[:len(file)-1],
		"is damaged":      file[:len(file)-1] + string(file[len(file)-1]^1),
		"exceed":          block(int64(huge.Len()), huge.String()),
		"limit of 64 MiB": block(1<<40, ""),
	} {
		ft.Fails(t, ft.Read(t, f, damaged).Fault, want)
	}
}
