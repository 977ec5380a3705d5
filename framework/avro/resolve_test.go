package avro

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"time"
)

// record makes a schema from "name type" pairs that are set apart by semicolons.
func record(fields string) string {
	var out []string
	for f := range strings.SplitSeq(fields, ";") {
		if name, typ, ok := strings.Cut(strings.TrimSpace(f), " "); ok {
			out = append(out, `{"name":"`+name+`","type":`+typ+`}`)
		}
	}
	return `{"type":"record","name":"com.example.Foreign","fields":[` + strings.Join(out, ",") + `]}`
}

func logical(typ, name string) string { return `{"type":"` + typ + `","logicalType":"` + name + `"}` }

// reads writes native under the writer's schema, and expects c to read it as want.
func reads[T any](t *testing.T, c *Codec[T], writer string, native any, want T) {
	t.Helper()
	r, err := c.Reading(writer)
	if err != nil {
		t.Errorf("%s: %v", writer, err)
		return
	}
	var got T
	data := must(must(Parse(writer)).Append(nil, &native))
	if rest, err := r.Decode(append(data, '>'), &got); err != nil || string(rest) != ">" || !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, %q, %v; want %#v", writer, got, rest, err, want)
	}
}

type object = map[string]any

func TestReading(t *testing.T) {
	type user struct {
		UserID int64
		Score  float64
		Name   *string
		Seen   time.Time
		Tags   []string
	}
	users := must(For[user]())
	reads(t, users, record(`name "string"; gone {"type":"map","values":["null","double"]}; score "float"; user_id "int"`),
		object{"name": "a", "gone": object{"x": nil}, "score": 1.5, "user_id": 7}, user{UserID: 7, Score: 1.5, Name: new("a"), Tags: []string{}})
	reads(t, users, record(`userId "long"; UserID "long"; Score "long"; Name ["string","null"]`),
		object{"userId": 1, "UserID": 2, "Score": 3, "Name": nil}, user{UserID: 2, Score: 3, Tags: []string{}})
	reads(t, must(For[string]()), `{"type":"enum","name":"E","symbols":["A","B"]}`, "B", "B")
	reads(t, must(For[int64]()), `["int","long"]`, object{"int": 3}, 3)
	reads(t, must(For[int64]()), logical("long", timestampMillis), time.UnixMilli(5), 5)
	reads(t, must(For[time.Duration]()), logical("int", "time-millis"), time.Second, time.Second)
	reads(t, must(For[Tree]()), record(`next ["null","Foreign"]; name "string"`),
		object{"name": "a", "next": object{"com.example.Foreign": object{"name": "b", "next": nil}}}, leaf("a", new(leaf("b", nil))))
}

func TestReadingTimes(t *testing.T) {
	for schema, want := range map[string]time.Time{
		logical("int", "date"):             time.Unix(-1001*86400, 0),
		logical("long", timestampMillis):   time.UnixMilli(-1001),
		logical("long", timestampMicros):   time.UnixMicro(-1001),
		logical("long", "timestamp-nanos"): time.UnixMicro(-2),
	} {
		var got time.Time
		if _, err := must(must(For[time.Time]()).Reading(schema)).Decode(encode(-1001), &got); err != nil || !got.Equal(want) {
			t.Errorf("%s: got %v, %v; want %v", schema, got, err, want)
		}
	}
}

func TestReadingSizedBlocks(t *testing.T) {
	var got []float64
	c := must(must(For[[]float64]()).Reading(`{"type":"array","items":"int"}`))
	if _, err := c.Decode([]byte{3, 4, 2, 4, 2, 6, 0}, &got); err != nil || !reflect.DeepEqual(got, []float64{1, 2, 3}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestNewNamesAloneKeepTheFastPath(t *testing.T) {
	c := must(must(For[Result[int64, string]]()).Reading(record(`key "int"; value "string"`)))
	if c.plan != nil {
		t.Error("the input is rewritten")
	}
}

func TestDynamic(t *testing.T) {
	const letters = `{"type":"enum","name":"E","symbols":["B","Z"],"default":"Z"}`
	c := must(Parse(record(`id "long"; e ` + letters + `; other "E", "default":"B"; title ["null","string"], "aliases":["name"]`)))
	reads(t, c, record(`name "string"; e {"type":"enum","name":"F","symbols":["A","B"]}; id "int"`),
		object{"name": "a", "e": "A", "id": 1}, any(object{"id": int64(1), "e": "Z", "other": "B", "title": object{"string": "a"}}))

	two := `[` + record(`a "int"`) + `,{"type":"record","name":"Other","fields":[{"name":"a","type":"int"}]}]`
	reads(t, must(Parse(two)), two, object{"Other": object{"a": 1}}, any(object{"Other": object{"a": int32(1)}}))
}

func TestCustom(t *testing.T) {
	c := must(Custom(`"double"`,
		func(dst []byte, v *[]float64) ([]byte, error) { return binary.Append(dst, binary.LittleEndian, *v) },
		func(src []byte, v *[]float64) ([]byte, error) {
			*v = append(*v, 0)
			_, err := binary.Decode(src[:8:len(src)], binary.LittleEndian, *v)
			return src[8:], err
		}))
	reads(t, c, `"int"`, 3, []float64{3})
	original := []float64{1}
	v := original
	c.Clone(&v)
	if original[0] = 2; v[0] != 1 || c.Flat() {
		t.Errorf("the clone is %v", v)
	}
	wantErrors(t, map[string]error{"panicked": second(c.Decode(nil, &v))})
}

func TestIncompatible(t *testing.T) {
	into := func(reader, writer string) error { return Compatible(writer, reader) }
	bids := must(For[Bid]()).Schema()
	wantErrors(t, map[string]error{
		"field Price: the writer's string cannot be read as long": into(bids, record(`price "string"`)),
		"field Price: the writer may write null":                  into(bids, record(`price ["null","long"]`)),
		"shares no field":                                         into(bids, record(`colour "string"`)),
		"price and PRICE both match":                              into(bids, record(`price "long"; PRICE "long"`)),
		"field b: the writer lacks it":                            into(record(`a "int"; b "int"`), record(`a "int"`)),
		"long cannot be read as int":                              into(`"int"`, `"long"`),
		"long cannot be read as timestamp-micros":                 into(must(For[time.Time]()).Schema(), `"long"`),
		"field Value[].Key:":                                      second(must(For[Result[int, []Result[int, int]]]()).Reading(must(For[Result[int, []Result[bool, int]]]()).Schema())),
		"fixed(2) cannot be read as fixed(3)":                     into(must(For[[3]byte]()).Schema(), must(For[[2]byte]()).Schema()),
		"invalid schema":                                          into(bids, `{`),
	})
}
