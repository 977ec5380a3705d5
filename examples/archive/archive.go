// Package archive copies JSON events from a Kafka topic to Parquet files, exactly once, with a folder for each day.
//
//	go run ./cmd/runner run archive --brokers localhost:9092 --set topic=events --set output=archive
package archive

import (
	"time"

	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/format/parquet"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
)

// An Event is a JSON object on the topic, and a row of the files.
type Event struct {
	ID     int64     `json:"id"`
	Time   time.Time `json:"time"`
	User   string    `json:"user"`
	Action string    `json:"action"`
	Amount *float64  `json:"amount"`
}

// Topology writes folders such as date=2030-01-31, which query engines read as a partitioned table.
// A record that is not such an event, or has no time, is dead-lettered.
var Topology = topo.Define("archive", "Copy JSON events from Kafka to Parquet files (--set topic=NAME --set output=FOLDER)", func(b *topo.Builder) {
	events := kafka.Read(b, "events", kafka.Topic(topo.Setting(b, "topic", "events")), format.JSON[Event]()).
		EventTime(func(e Event) time.Time { return e.Time })
	file.Write(b, "archive", topo.Forward(events), topo.Setting(b, "output", "archive"), parquet.Format[Event](),
		file.Folders("date=2006-01-02"), file.RollEvery(topo.Setting(b, "roll", time.Minute)))
})
