package format_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	ft "github.com/freshet-stream/freshet/connectors/format/internal/formattest"
)

type inner struct {
	Tags []string `json:"tags,omitempty"`
}

type document struct {
	inner
	N     int64          `json:"n"`
	Small uint8          `json:"small"`
	F     float64        `json:"f"`
	S     string         `json:"s"`
	At    time.Time      `json:"at,omitzero"`
	P     *inner         `json:"p"`
	M     map[string]int `json:"m"`
	Any   any            `json:"any"`
	Q     int            `json:"q,string"`
	B     []byte         `json:"b"`
}

const sample = `{"n":-12,"f":1.5e3,"s":"a\u00e9\n<b>","at":"2026-03-04T10:11:12Z","tags":["x"],"m":{"k":1},"any":[1,{"a":null}],"q":"7","b":"aGk="}`

// documents gives every change of one byte to the sample, and awkward values in every field.
func documents() (docs []string) {
	for i := range len(sample) {
		docs = append(docs, sample[:i], sample[:i]+sample[i+1:])
		for _, c := range "\"\\,:{}[]09-.eE \n\x00An" {
			docs = append(docs, sample[:i]+string(c)+sample[i+1:], sample[:i]+string(c)+sample[i:])
		}
	}
	for key := range strings.FieldsSeq("n small f s at p m any q b tags unknown SMALL") {
		for value := range strings.FieldsSeq(`9223372036854775807 9223372036854775808 18446744073709551617 256 -1 -0 1.0 1e2 1e-7 1e21 1e999 01 1.
			null true tru "1" "" "\ud800" "\ud83d\ude00" "\u2028" "\x" [] [1,] [null] {} {"a":} {"tags":["y"]} 0.1234567890123456789012 NaN`) {
			docs = append(docs, `{"`+key+`":`+value+`}`)
		}
	}
	return docs
}

func TestJSONAgreesWithEncodingJSON(t *testing.T) {
	encode, err := format.JSON[document]().Encoder()
	ft.Must(t, err)
	for _, doc := range documents() {
		var want document
		wantErr := json.Unmarshal([]byte(doc), &want)
		got, err := decode(t, format.JSON[document](), doc)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v, %v", doc, got, err, want, wantErr)
		}
		if wantErr != nil {
			continue
		}
		var theirs bytes.Buffer
		enc := json.NewEncoder(&theirs)
		enc.SetEscapeHTML(false)
		ft.Must(t, enc.Encode(want))
		if ours, err := encode(t.Context(), nil, &want); err != nil || string(ours)+"\n" != theirs.String() {
			t.Errorf("wrote %s, %v; want %s", ours, err, &theirs)
		}
	}
}

func TestJSONRowAgreesWithEncodingJSON(t *testing.T) {
	for _, doc := range documents() {
		got, err := decode(t, format.JSON[format.Row](), doc)
		if err != nil && strings.Contains(err.Error(), "twice") {
			continue
		}
		if valid := json.Valid([]byte(doc)); valid != (err == nil) {
			t.Errorf("%q: got %v", doc, err)
		}
		var want, back any
		if err != nil || json.Unmarshal([]byte(doc), &want) != nil {
			continue
		}
		text, err := json.Marshal(got)
		ft.Must(t, err)
		ft.Must(t, json.Unmarshal(text, &back))
		ft.Equal(t, back, want)
	}
}

func TestJSONRowKeepsOrderAndDigits(t *testing.T) {
	file := `{"z":1,"a":1.0,"big":18446744073709551617,"pi":3.14159265358979323846,"tiny":1e-999,"in":{"k":[null,true,"é"]}}` + "\n" +
		`{"z":2,"b":0.1}` + "\n" + `{"z":3}` + "\n{}\n"
	rows := ft.Clean(t, format.JSON[format.Row](), file)
	ft.Equal(t, rows[0].Values[:3], []any{int64(1), 1.0, json.Number("18446744073709551617")})
	ft.Equal(t, ft.Write(t, format.JSON[format.Row](), rows...), file)
}

func TestJSONDeclaredColumns(t *testing.T) {
	f := format.JSON[format.Row](format.Columns(format.Column{Name: "n", Type: format.Int}, format.Column{Name: "at", Type: format.Time, Optional: true}))
	res := ft.Read(t, f, `{"x":1,"AT":"2026-04-03","n":2.0}`+"\n"+`{"n":"3"}`+"\n"+`{"n":1.5}`+"\n"+`{"m":1}`+"\n"+`{"n":1,"at":20260403}`)
	ft.Equal(t, res.Rows, []format.Row{row("n", int64(2), "at", day(4, 3)), row("n", int64(3), "at", nil)})
	for i, want := range []string{"not a whole number", `no column "n"`, "TimeLayout"} {
		ft.Fails(t, res.Bad[i], want)
	}
}

func TestJSONLinesBadInput(t *testing.T) {
	file := "\ufeff{\"name\":\"a\"}\r\n\r\n{\"name\":\nnull\n{\"name\":\"\xe9\"}\n{\"qty\":\"x\"}\n{} {}\n{\"qty\":2}"
	res := ft.Read(t, format.JSON[stock](), file)
	ft.Equal(t, res.Rows, []stock{{"a", 0}, {"", 2}})
	ft.Equal(t, res.Lines, []int64{1, 3, 4, 5, 6, 7, 8})
	ft.SameEveryWay(t, format.JSON[stock](), file)
	for _, file := range []string{"[\n{\"qty\":1},\n{\"qty\":2}\n]", `[{"qty":1}]`, "{\n\"qty\": 1\n}"} {
		ft.Fails(t, ft.Read(t, format.JSON[stock](), file).Fault, "not JSON Lines")
	}
}

func TestJSONNesting(t *testing.T) {
	for _, key := range []string{"any", "unknown"} {
		for depth, ok := range map[int]bool{9000: true, 10001: false, 4 << 20: false} {
			doc := `{"` + key + `":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"
			_, typed := decode(t, format.JSON[document](), doc)
			_, untyped := decode(t, format.JSON[format.Row](), doc)
			ft.Equal(t, []bool{typed == nil, untyped == nil}, []bool{ok, ok})
		}
	}
}

func BenchmarkJSONLibrary(b *testing.B) {
	data, err := json.Marshal(ft.Sales(2)[1])
	ft.Must(b, err)
	decode, err := format.JSON[ft.Sale]().Decoder()
	ft.Must(b, err)
	var v ft.Sale
	b.Run("ours", func(b *testing.B) {
		for b.Loop() {
			err = decode(b.Context(), data, &v)
		}
	})
	b.Run("standard", func(b *testing.B) {
		for b.Loop() {
			v = ft.Sale{}
			err = json.Unmarshal(data, &v)
		}
	})
	ft.Must(b, err)
}
