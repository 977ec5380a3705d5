package runner_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

var greeter = topo.Define("greeter", "Greet someone (--set name=NAME)", func(b *topo.Builder) {
	greetings := generator.Values(b, "greetings", "hello, "+topo.Setting(b, "name", "world"))
	console.Print(b, "print", topo.Global(greetings))
})

// With no brokers in its Config, a runner has one of its own.
func ExampleRun() {
	if err := runner.Run(context.Background(), runner.Config{Settings: map[string]string{"name": "Kafka"}}, greeter); err != nil {
		log.Fatal(err)
	}
	// Output: hello, Kafka
}

func ExampleStartLocal() {
	ctx := context.Background()
	cluster, err := runner.StartLocal(ctx, runner.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err = cluster.Submit(ctx, greeter, runner.Submission{}); err == nil {
		err = cluster.Wait(ctx, "greeter")
	}
	fmt.Println(err, cluster.Shutdown())
	// Output:
	// hello, world
	// <nil> <nil>
}
