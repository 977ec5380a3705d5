package kafka_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// This writes a record and reads it back, on the embedded broker, which creates the topic.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	echo := topo.Define("echo", "", func(b *topo.Builder) {
		kafka.Write(generator.Values(b, "out", "hello"), "greetings", format.Text())

		greetings := kafka.Read(b, "in", kafka.Topic("greetings"), format.Text())
		topo.AddBolt(b, "print", topo.Func(func(_ context.Context, greeting string, _ topo.Out[topo.None]) error {
			fmt.Println(greeting)
			stop() // a topic has no end
			return nil
		}), topo.Chain(greetings))
	})
	if err := runner.Run(ctx, runner.Config{}, echo); err != nil {
		log.Fatal(err)
	}
	// Output: hello
}
