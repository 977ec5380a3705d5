package kafka_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

const compacted = "compacted away"

// A hollower shows each batch whose one record is compacted as a broker's cleaner leaves it: with its offsets and no record.
type hollower struct{ net.Listener }

func (h hollower) Accept() (net.Conn, error) {
	conn, err := h.Listener.Accept()
	return hollowConn{conn}, err
}

type hollowConn struct{ net.Conn }

func (c hollowConn) Write(response []byte) (int, error) {
	const header, beforeValue = 61, 6
	response = bytes.Clone(response)
	for rest := response; bytes.Contains(rest, []byte(compacted)); {
		at := bytes.Index(rest, []byte(compacted))
		batch := rest[at-header-beforeValue : at+len(compacted)+1]
		clear(batch[header-4:])
		binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	}
	return c.Conn.Write(response)
}

func TestBoundedReadEndsOnATailWithNoRecord(t *testing.T) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "in"), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return hollower{listener}, err
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for partition, values := range [][]string{{"a", compacted, "b", compacted, compacted}, {compacted}} {
		for _, v := range values {
			if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "in", Partition: int32(partition), Value: []byte(v)}).FirstErr(); err != nil {
				t.Fatal(err)
			}
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var read atomic.Int64
	config := runner.Config{Brokers: broker.ListenAddrs(), DataDir: t.TempDir(), Tasks: 1, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	err = runner.Run(ctx, config, topo.Define("test", "", func(b *topo.Builder) {
		values := kafka.Read(b, "in", topo.Topics{Names: in, Bounded: true}, format.Text())
		topo.AddBolt(b, "count", topo.Func(func(context.Context, string, topo.Out[string]) error {
			read.Add(1)
			return nil
		}), topo.Chain(values))
	}))
	if err != nil || ctx.Err() != nil || read.Load() != 2 {
		t.Errorf("read %d records, with errors %v and %v", read.Load(), err, ctx.Err())
	}
}
