package flux_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux"
)

func ExampleBolt() {
	shout := flux.Bolt("com.example.Shout", func(v *flux.Vertex, s *struct{ Suffix string }) {
		flux.AddBolt(v, topo.Func(func(_ context.Context, r flux.Row, out topo.Out[flux.Row]) error {
			out.Emit(flux.Row{Names: []string{"word"}, Values: []any{fmt.Sprint(r.Values[0], s.Suffix)}})
			return nil
		}), "word")
	})
	topology, err := flux.NewLoader(shout).Open("testdata/shout.yaml")
	if err == nil {
		err = runner.Run(context.Background(), runner.Config{}, topology)
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output: {"word":"hello!"}
}
