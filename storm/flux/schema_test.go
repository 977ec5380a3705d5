package flux_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/freshet-stream/freshet/storm/flux"
)

var update = flag.Bool("update", false, "write topology.schema.json anew")

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	const file = "topology.schema.json"
	l := flux.NewLoader()
	if *update {
		must(0, os.WriteFile(file, l.Schema(), 0o644))
	}
	if !bytes.Equal(must(os.ReadFile(file)), l.Schema()) {
		t.Fatalf("%s is out of date: go test ./storm/flux -run Schema -update", file)
	}
	var schema jsonschema.Schema
	must(0, json.Unmarshal(l.Schema(), &schema))
	resolved := must(schema.Resolve(nil))
	sales := string(must(os.ReadFile("../../examples/yaml/sales.yaml")))
	texts := map[string]bool{}
	for _, example := range must(filepath.Glob("../../examples/yaml/*.yaml")) {
		texts[string(must(os.ReadFile(example)))] = true
	}
	for right, wrong := range map[string]string{
		"bolts:": "bolt:", "eventTime:": "evenTime:", "FIELDS": "FIELD", "units: int": "units: long", "{daily: UTC}": "soon", "format: csv": "format: xml",
		"freshet.FileSink": "freshet.FileSpout", "from: daily, ": "", "args: [store]": "args: store",
	} {
		texts[strings.Replace(sales, right, wrong, 1)] = false
	}
	l.Properties = []string{"input=in.csv"}
	for text, sound := range texts {
		write(t, "t.yaml", text)
		var value any
		must(0, yaml.Unmarshal([]byte(text), &value))
		_, byLoader := l.Open("t.yaml")
		if bySchema := resolved.Validate(value); (byLoader == nil) != sound || (bySchema == nil) != sound {
			t.Errorf("%s\nthe loader says %v\nthe schema says %v", text, byLoader, bySchema)
		}
	}
}
