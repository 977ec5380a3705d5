package flux

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/socket"
	"github.com/freshet-stream/freshet/connectors/webhook"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
	"github.com/freshet-stream/freshet/storm/tuple"
)

var sinkClasses = stock(
	Bolt("freshet.FileSink", fileSink),
	Bolt("freshet.KafkaSink", kafkaSink),
	Bolt("freshet.SocketSink", socketSink),
	Bolt("freshet.HttpSink", httpSink),
	Bolt("freshet.ConsoleSink", consoleSink),
	Bolt("freshet.PostgresSink", postgresSink),
)

type sinkNode = *topo.Node[topo.Sink[Row], topo.None]

// addSink wires a connector that takes any grouping. With none, and no task count, one task writes all rows.
func (v *Vertex) addSink(s *formatSettings, columns fields, add func(topo.Grouping[Row]) sinkNode) {
	var n sinkNode
	v.subscribe(v.in, func(e *edge) {
		if e.grouping.Type == "" && v.tasks == 0 {
			e.grouping.Type = tuple.Global
		}
		if v.checkFit(s, columns, e.resolve().fields); n == nil {
			n = size(v, add(e.input(v.id)))
			return
		}
		topo.AddInput(n, e.input(v.id).Alike(), func(s topo.Sink[Row], ctx context.Context, r Row, _ topo.Out[topo.None]) error {
			return s.Write(ctx, r)
		})
	})
}

// dealt is the input of a connector that deals rows to its tasks by itself, by key if it has one.
func (v *Vertex) dealt(key []string) *output {
	for _, e := range v.in {
		switch g := e.grouping; {
		case g.Type == tuple.Global:
			v.tasks = 1
		case g.Type == tuple.Fields && slices.Equal(g.Fields, key):
		case !slices.Contains([]tuple.GroupingType{"", tuple.Shuffle, tuple.LocalOrShuffle, tuple.None}, g.Type):
			v.Failf(&e.def.Grouping.Type, "it deals rows to its tasks by itself: leave the grouping out, or use GLOBAL for one task")
		}
		if len(key) > 0 && e.grouping.Type != tuple.Global {
			e.grouping.Type, e.grouping.Fields = tuple.Fields, key // a key's rows keep their order where streams merge
		}
	}
	return v.merged(v.in, "-in", false)
}

type fileSinkSettings struct {
	Path      string         `flux:",required" doc:"The folder of the files."`
	Format    formatSettings `flux:",required"`
	Folders   string         `doc:"A Go time layout that names a folder for each row's event time, as in date=2006-01-02."`
	RollEvery time.Duration  `doc:"The longest that a row waits for its file to appear. The default is 1m."`
	RollSize  int64          `doc:"The bytes at which a file ends."`
}

func fileSink(v *Vertex, s *fileSinkSettings) {
	f, columns := v.streams(&s.Format)
	var options []file.WriteOption
	if s.Folders != "" {
		options = append(options, file.Folders(s.Folders))
	}
	if v.submitted && strings.ContainsAny(s.Folders, `.\`) {
		v.Failf(&s.Folders, "in a submitted topology, folders may have no dot or backslash")
	}
	if s.RollEvery != 0 {
		options = append(options, file.RollEvery(s.RollEvery))
	}
	if s.RollSize != 0 {
		options = append(options, file.RollSize(s.RollSize))
	}
	path, _ := v.permitPath(&s.Path, v.loader.Allow.Write, "write")
	v.addSink(&s.Format, columns, func(in topo.Grouping[Row]) sinkNode { return file.Write(v.b, v.id, in, path, f, options...) })
}

type socketSinkSettings struct {
	Address string         `flux:",required" doc:"host:port"`
	Format  formatSettings `flux:",required"`
}

func socketSink(v *Vertex, s *socketSinkSettings) {
	f, columns := v.streams(&s.Format)
	v.permitAddress(&s.Address, s.Address, false)
	v.addSink(&s.Format, columns, func(in topo.Grouping[Row]) sinkNode { return socket.Write(v.b, v.id, in, s.Address, f) })
}

type consoleSettings struct {
	Format formatSettings `doc:"The default is json."`
}

func consoleSink(v *Vertex, s *consoleSettings) {
	f, columns := v.messages(&s.Format)
	v.addSink(&s.Format, columns, func(in topo.Grouping[Row]) sinkNode { return console.Write(v.b, v.id, in, f) })
}

type kafkaSinkSettings struct {
	Topic  string         `flux:",required"`
	Format formatSettings `doc:"The format of values. The default is json."`
	Key    string         `doc:"The field whose value, as text, is each record's key."`
}

func kafkaSink(v *Vertex, s *kafkaSinkSettings) {
	f, columns := v.messages(&s.Format)
	in := v.rows()
	if v.checkFit(&s.Format, columns, in.fields); s.Key == "" {
		kafka.Write(in, s.Topic, f)
		return
	}
	v.has(in.fields, &s.Key)
	type message = kafka.Message[string, Row]
	kafka.WriteMessages(flow.TryMap(in, func(r Row) (message, error) {
		m := message{Value: &r}
		switch key, _ := r.Get(s.Key); key := key.(type) {
		case nil:
		case []byte:
			m.Key = new(string(key))
		case time.Time:
			m.Key = new(key.UTC().Format(time.RFC3339Nano))
		default:
			m.Key = new(fmt.Sprint(key))
		}
		return m, v.checkKey(r, []string{s.Key})
	}), s.Topic, format.Text(), f)
}

type httpSinkSettings struct {
	URL     string               `flux:",required"`
	Format  formatSettings       `doc:"The default is json."`
	Headers source.Pairs[string] `doc:"Sent with every request."`
	Timeout time.Duration        `doc:"Of one request. The default is 15s."`
}

func httpSink(v *Vertex, s *httpSinkSettings) {
	f, columns := v.messages(&s.Format)
	to := webhook.Endpoint{Header: http.Header{}, Timeout: s.Timeout}
	for i, header := range s.Headers {
		to.Header.Add(header.Key, v.secret(&s.Headers[i].Value))
	}
	in := v.dealt(nil)
	v.checkFit(&s.Format, columns, in.fields)
	if u := v.permitURL(&s.URL); u != nil {
		to.URL = u.String()
		size(v, webhook.Write(in, v.id, to, f))
	}
}
