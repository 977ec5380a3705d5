package file_test

import (
	"context"
	"log"
	"os"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// One job fills a folder, and another reads it.
func Example() {
	type sale struct {
		Item  string
		Units int
	}
	dir, err := os.MkdirTemp("", "sales")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	write := topo.Define("write", "", func(b *topo.Builder) {
		sales := generator.Values(b, "sales", sale{"tea", 2}, sale{"salt", 1})
		file.Write(b, "files", topo.Global(sales), dir, format.CSV[sale]())
	})
	read := topo.Define("read", "", func(b *topo.Builder) {
		console.Print(b, "print", topo.Global(file.Read(b, "files", dir, format.CSV[sale]())))
	})
	for _, job := range []*topo.Topology{write, read} {
		if err := runner.Run(context.Background(), runner.Config{}, job); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// {Item:tea Units:2}
	// {Item:salt Units:1}
}
