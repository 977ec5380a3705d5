package flux

import (
	"cmp"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/socket"
	"github.com/freshet-stream/freshet/connectors/webhook"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

var spoutClasses = stock(
	Spout("freshet.FileSpout", fileSpout),
	Spout("freshet.KafkaSpout", kafkaSpout),
	Spout("freshet.SocketSpout", socketSpout),
	Spout("freshet.HttpSpout", httpSpout),
	Spout("freshet.StdinSpout", stdinSpout),
	Spout("freshet.Generator", generatorSpout),
	Component("freshet.Format", func(s *formatSettings) (formatSettings, error) { return *s, nil }),
)

type timeSettings struct {
	EventTime   string         `doc:"The field that holds each row's time."`
	Disorder    *time.Duration `doc:"How far behind the latest time a row may be without being late. The default is 5s."`
	IdleAfter   *time.Duration `doc:"How long silent input holds time back. The default is 10s."`
	MaxFuture   *time.Duration `doc:"How far ahead of the clock a time may be. The default is 10m."`
	FollowClock bool           `doc:"Silence closes windows."`
}

// timed applies the settings of a spout or source. row gives the row in one of its tuples.
func timed[B, T any](v *Vertex, n *topo.Node[B, T], s *timeSettings, f fields, row func(T) Row) *topo.Node[B, T] {
	if name := s.EventTime; name != "" && v.has(f, &s.EventTime) {
		if t := f.pick([]string{name})[0].Type; t != "" && t != format.Time {
			v.Failf(&s.EventTime, "%q is declared as %s, and an event time must be a time", name, t)
		}
		// The engine sets aside a row whose time is zero.
		n.EventTime(func(tuple T) time.Time {
			value, _ := row(tuple).Get(name)
			at, _ := value.(time.Time)
			if text, ok := value.(string); ok {
				at, _ = time.Parse(time.RFC3339, text)
			}
			return at
		})
	}
	for rule, set := range map[**time.Duration]func(time.Duration) *topo.Node[B, T]{&s.Disorder: n.Disorder, &s.IdleAfter: n.IdleAfter, &s.MaxFuture: n.MaxFuture} {
		if *rule != nil {
			set(**rule)
		}
	}
	if s.FollowClock {
		n.FollowClock()
	}
	return size(v, n)
}

func offerSpout[B any](v *Vertex, n *topo.Node[B, Row], s *timeSettings, f fields) {
	v.offer(topo.DefaultStream, timed(v, n, s, f, func(r Row) Row { return r }), f)
}

type fileSpoutSettings struct {
	Path        string         `flux:",required" doc:"A file, a folder or a glob."`
	Format      formatSettings `flux:",required"`
	Follow      bool           `doc:"Go on reading as rows and files are added."`
	FinishAfter time.Duration  `doc:"Follow, and take a file that is quiet for so long as complete."`
	Sorted      bool           `doc:"Rows come in the order of their times, so windows can close during the read."`
	timeSettings
}

func fileSpout(v *Vertex, s *fileSpoutSettings) {
	f, columns := v.streams(&s.Format)
	var options []file.ReadOption
	if s.Follow {
		options = append(options, file.Follow())
	}
	if s.FinishAfter > 0 {
		options = append(options, file.FinishAfter(s.FinishAfter))
	}
	if s.Sorted {
		options = append(options, file.Sorted())
	}
	path, _ := v.permitPath(&s.Path, v.loader.Allow.Read, "read")
	offerSpout(v, file.Read(v.b, v.id, path, f, options...), &s.timeSettings, columns)
}

type kafkaSpoutSettings struct {
	Topics    []string       `doc:"The topics to read."`
	Format    formatSettings `doc:"The format of values. The default is json."`
	Pattern   string         `doc:"Also read the topics whose whole name matches."`
	Key       string         `doc:"A field to add, with each record's key as text."`
	FromEnd   bool           `doc:"The first start skips what is already there."`
	FromTime  string         `doc:"The first start begins at this time, as in 2026-03-01T00:00:00Z."`
	FromGroup string         `doc:"The first start begins at this consumer group's offsets."`
	Bounded   bool           `doc:"End at the offsets of the first start."`
	SkipLost  bool           `doc:"Go on when records are deleted before they are read."`
	timeSettings
}

func kafkaSpout(v *Vertex, s *kafkaSpoutSettings) {
	f, columns := v.messages(&s.Format)
	topics := topo.Topics{Names: s.Topics, Pattern: s.Pattern, FromEnd: s.FromEnd, FromGroup: s.FromGroup, Bounded: s.Bounded, SkipLost: s.SkipLost}
	var err error
	if topics.FromTime, err = time.Parse(time.RFC3339, s.FromTime); err != nil && s.FromTime != "" {
		v.Failf(&s.FromTime, "%q is not a time like 2026-03-01T00:00:00Z", s.FromTime)
	}
	if s.Key == "" {
		offerSpout(v, kafka.Read(v.b, v.id, topics, f), &s.timeSettings, columns)
		return
	}
	type message = kafka.Message[string, Row]
	row := func(m message) Row { return *cmp.Or(m.Value, &Row{}) }
	source := timed(v, kafka.ReadMessages(v.b, v.id, topics, format.Text(), f), &s.timeSettings, columns, row)
	key := newExtension(columns, fields{{Name: s.Key, Type: format.String}})
	v.offer(topo.DefaultStream, flow.FlatMap(source, func(m message, out topo.Out[Row]) {
		var text any
		if m.Key != nil {
			text = *m.Key
		}
		if m.Value != nil {
			out.Emit(key.of(*m.Value, text))
		}
	}), key.fields)
}

type socketSpoutSettings struct {
	Address string         `flux:",required" doc:"host:port"`
	Format  formatSettings `flux:",required"`
	Mode    string         `enum:"connect connectOnce listen" doc:"The default is to connect, and again when the server hangs up."`
	timeSettings
}

func socketSpout(v *Vertex, s *socketSpoutSettings) {
	f, columns := v.streams(&s.Format)
	v.permitAddress(&s.Address, s.Address, s.Mode == "listen")
	add := socket.Read[Row]
	switch s.Mode {
	case "listen":
		add = socket.Listen[Row]
	case "connectOnce":
		add = socket.ReadOnce[Row]
	}
	offerSpout(v, add(v.b, v.id, s.Address, f), &s.timeSettings, columns)
}

type httpSpoutSettings struct {
	Address  string         `flux:",required" doc:"host:port to listen on"`
	Format   formatSettings `doc:"The default is json."`
	Token    string         `doc:"The bearer token that requests must have."`
	MaxBody  int64          `doc:"In bytes. The default is 1 MiB."`
	ManyRows bool           `doc:"A body is many rows, such as JSON Lines or CSV."`
	timeSettings
}

func httpSpout(v *Vertex, s *httpSpoutSettings) {
	v.permitAddress(&s.Address, s.Address, true)
	on := webhook.Listener{Address: s.Address, Token: v.secret(&s.Token), MaxBody: s.MaxBody}
	if s.ManyRows {
		f, columns := v.streams(&s.Format)
		offerSpout(v, webhook.ReadRows(v.b, v.id, on, f), &s.timeSettings, columns)
	} else {
		f, columns := v.messages(&s.Format)
		offerSpout(v, webhook.Read(v.b, v.id, on, f), &s.timeSettings, columns)
	}
}

type stdinSettings struct {
	Format formatSettings `flux:",required"`
	Sorted bool           `doc:"Rows come in the order of their times, so windows can close during the read."`
	timeSettings
}

func stdinSpout(v *Vertex, s *stdinSettings) {
	if v.submitted {
		v.Failf(nil, "a submitted topology cannot read a runner's standard input")
	}
	f, columns := v.streams(&s.Format)
	var options []console.ReadOption
	if s.Sorted {
		options = append(options, console.Sorted())
	}
	offerSpout(v, console.Read(v.b, v.id, f, options...), &s.timeSettings, columns)
}

type generatorSettings struct {
	Fields []string `doc:"The names of the values in rows. Without rows, there is one field, n, which counts from 0."`
	Rows   [][]any  `doc:"Rows to emit in turn."`
	Count  *int64   `doc:"How many to emit. The default is each of rows once, or without those no end."`
	Rate   float64  `doc:"The most rows a second."`
	timeSettings
}

func generatorSpout(v *Vertex, s *generatorSettings) {
	f := fields{{Name: "n", Type: format.Int}}
	if len(s.Rows) > 0 {
		f, s.Count = named(s.Fields), cmp.Or(s.Count, new(int64(len(s.Rows))))
	} else if s.Fields != nil {
		v.Failf(&s.Fields, "fields are the names of the values in rows, and there are no rows")
	}
	for i, row := range s.Rows {
		if len(row) != len(f) || len(f) == 0 {
			v.Failf(&s.Rows[i], "this row has %d values, and fields has %d names", len(row), len(f))
		}
	}
	var options []generator.Option
	if s.Count != nil {
		options = append(options, generator.Count(*s.Count))
	}
	if s.Rate != 0 {
		options = append(options, generator.Rate(s.Rate))
	}
	names := f.names()
	offerSpout(v, generator.New(v.b, v.id, func(n int64) Row {
		if len(s.Rows) == 0 {
			return Row{Names: names, Values: []any{n}}
		}
		return Row{Names: names, Values: slices.Clone(s.Rows[n%int64(len(s.Rows))])}
	}, options...), &s.timeSettings, f)
}
