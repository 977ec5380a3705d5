package multilang

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

const (
	maxMessage = 16 << 20
	terminator = "\nend\n"
	// cmdPid stands for the answer to the handshake, which has no command.
	cmdPid = "pid"
)

// A message is what a child says.
type message struct {
	command string
	id      any // a string or a number, or nil
	size    int

	values    []any
	stream    string
	task      int64 // 0 unless the emit is direct
	anchors   []any
	wantTasks bool       // the child waits to hear where its tuple went
	route     topo.Route // if it has been told

	text   any // of log and error
	level  any
	name   any // of metrics
	params any
}

// A reader splits a child's output into messages.
type reader struct {
	in   *bufio.Reader
	body []byte
}

func newReader(r io.Reader) *reader { return &reader{in: bufio.NewReaderSize(r, 64<<10)} }

// ready reports whether next is sure not to wait.
func (r *reader) ready() bool {
	buffered, _ := r.in.Peek(r.in.Buffered())
	buffered = bytes.TrimLeft(buffered, " \t\r\n")
	return bytes.Contains(buffered, []byte(terminator))
}

// next returns io.EOF only between messages.
func (r *reader) next() (message, error) {
	r.body = r.body[:0]
	for lineStart := true; ; {
		line, err := r.in.ReadSlice('\n')
		if lineStart && err == nil && string(bytes.TrimRight(line, "\r\n")) == "end" {
			return parse(r.body)
		}
		if lineStart = err == nil; len(r.body) == 0 {
			line = bytes.TrimLeft(line, " \t\r\n")
		}
		switch r.body = append(r.body, line...); {
		case len(r.body) > 0 && r.body[0] != '{':
			return message{}, fmt.Errorf("it printed %s, which is not a message: standard output is for the protocol alone", excerpt(r.body))
		case len(r.body) > maxMessage:
			return message{}, fmt.Errorf("it sent a message of more than %d MiB, starting %s", maxMessage>>20, excerpt(r.body))
		case err == nil || errors.Is(err, bufio.ErrBufferFull):
		case len(r.body) > 0:
			return message{}, fmt.Errorf("its output ended within the message %s", excerpt(r.body))
		default:
			return message{}, err
		}
	}
}

func excerpt(text []byte) string {
	const most = 200
	if text = bytes.TrimSpace(text); len(text) > most {
		return fmt.Sprintf("%q...", text[:most])
	}
	return fmt.Sprintf("%q", text)
}

func parse(body []byte) (message, error) {
	var object tuple.Row
	if err := object.UnmarshalJSON(body); err != nil {
		return message{}, fmt.Errorf("it sent %s, which is not a JSON object: %w", excerpt(body), err)
	}
	m := message{size: len(body), stream: topo.DefaultStream, wantTasks: true}
	for i, key := range object.Names {
		if v := object.Values[i]; v != nil && !m.set(key, v) {
			return message{}, fmt.Errorf("it sent %s, whose %q is of the wrong type", excerpt(body), key)
		}
	}
	if m.command == "" {
		pid, _ := object.Get("pid")
		if _, ok := pid.(int64); !ok {
			return message{}, fmt.Errorf("it sent %s, which has no command", excerpt(body))
		}
		m.command = cmdPid
	}
	if m.command == "emit" && m.values == nil {
		return message{}, fmt.Errorf("it sent %s, which has no tuple", excerpt(body))
	}
	m.wantTasks = m.wantTasks && m.command == "emit" && m.task == 0
	return m, nil
}

func (m *message) set(key string, v any) (ok bool) {
	ok = true
	switch key {
	case "command":
		m.command, ok = v.(string)
	case "tuple":
		m.values, ok = v.([]any)
	case "stream":
		m.stream, ok = v.(string)
	case "task":
		m.task, ok = v.(int64)
	case "need_task_ids":
		m.wantTasks, ok = v.(bool)
	case "anchors":
		if m.anchors, ok = v.([]any); !ok {
			m.anchors = []any{v}
			_, ok = v.(string)
		}
	case "id":
		m.id = v
	case "msg":
		m.text = v
	case "level":
		m.level = v
	case "name":
		m.name = v
	case "params":
		m.params = v
	}
	return ok
}

// encode writes an object as rows are written, so that every value keeps its type and digits.
func encode(object map[string]any) (json.RawMessage, error) {
	row := tuple.Row{Names: slices.Sorted(maps.Keys(object))}
	for _, name := range row.Names {
		row.Values = append(row.Values, object[name])
	}
	return row.MarshalJSON()
}
