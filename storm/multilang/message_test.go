package multilang

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/freshet-stream/freshet/storm/tuple"
)

func readAll(in io.Reader) (all []message, err error) {
	for r := newReader(in); ; {
		m, err := r.next()
		if err != nil {
			return all, err
		}
		m.size = 0
		all = append(all, m)
	}
}

func TestMessagesAreReadHoweverTheyAreLaidOut(t *testing.T) {
	want := []message{{command: "emit", stream: "default", values: []any{"end", 1.0}, anchors: []any{"7"}, wantTasks: true}}
	for _, text := range []string{
		`{"command":"emit","tuple":["end",1.0],"anchors":["7"]}` + "\nend\n",
		`{"command":"emit","tuple":["end",1.0],"anchors":"7","stream":null,"task":0}` + "\r\nend\r\n",
		"\n\n {\n\"command\": \"emit\",\n\n\"tuple\": [\n\"end\"\n, 1.0], \"anchors\": [\"7\"], \"extra\": {}\n}\nend\n\n",
	} {
		if got, err := readAll(strings.NewReader(text)); !errors.Is(err, io.EOF) || !reflect.DeepEqual(got, want) {
			t.Errorf("%q is read as %+v, %v", text, got, err)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestBadMessagesAreRefusedWithTheCause(t *testing.T) {
	framed := func(text string) io.Reader { return strings.NewReader(text + terminator) }
	for cause, in := range map[string]io.Reader{
		"more than 16 MiB":             io.MultiReader(strings.NewReader(`{"a":"`), endless{}),
		"which is not a message":       endless{},
		"exceeded max depth":           framed(`{"a":` + strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + "}"),
		"ended within the message":     strings.NewReader(`{"command":"sync"}` + "\n"),
		"has no command":               framed(`{"id":"1"}`),
		"has no tuple":                 framed(`{"command":"emit"}`),
		`"tuple" is of the wrong type`: framed(`{"command":"emit","tuple":"a"}`),
		"invalid character 'N'":        framed(`{"command":"emit","tuple":[NaN]}`),
	} {
		if _, err := readAll(in); !strings.Contains(err.Error(), cause) || len(err.Error()) > 500 {
			t.Errorf("the error is %.600v, want a short one with %q", err, cause)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("{\"pid\": 12}\nend\n{\"command\":\"sync\"}\r\nend\r\n"))
	f.Add([]byte(`{"command":"emit","id":1,"tuple":[1.0,-0,1e999,18446744073709551616,"\u00e9\n",null,{"k":[true]}]}` + terminator))
	f.Add([]byte("{\"command\":\"ack\",\n\"id\":\"3\"}\nend\nstray\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, wholeErr := readAll(bytes.NewReader(data))
		split, splitErr := readAll(iotest.OneByteReader(bytes.NewReader(data)))
		if !reflect.DeepEqual(whole, split) || fmt.Sprint(wholeErr) != fmt.Sprint(splitErr) {
			t.Fatalf("whole: %+v, %v; a byte at a time: %+v, %v", whole, wholeErr, split, splitErr)
		}
		for _, m := range whole {
			if m.command != "emit" {
				continue
			}
			write := func(values []any) []byte {
				text, err := tuple.Row{Names: []string{"command", "tuple"}, Values: []any{"emit", values}}.MarshalJSON()
				if err != nil {
					t.Fatalf("%#v was read and cannot be written: %v", values, err)
				}
				return append(text, terminator...)
			}
			again, _ := readAll(bytes.NewReader(write(m.values)))
			// Bytes that are not UTF-8 are replaced on the way out.
			if len(again) != 1 || bytes.Equal(data, bytes.ToValidUTF8(data, nil)) && !reflect.DeepEqual(again[0].values, m.values) {
				t.Fatalf("%#v came back as %+v", m.values, again)
			}
		}
	})
}
