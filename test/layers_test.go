// Package test holds the checks that concern the whole module.
package test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/freshet-stream/freshet/"

// layers runs from the bottom up. A package is in the layer of the longest path that it is under, and imports from that
// layer or lower ones. Tests may import anything.
var layers = [][]string{
	{"partition", "framework/avro", "internal"},
	{"framework/internal"},
	{"framework/internal/engine"},
	{"framework/topo", "framework/internal/sim", "framework/internal/host", "framework/internal/savepoint"},
	{"framework/internal/ops", "framework/internal/web"},
	{"framework"},
	{"connectors", "storm"},
	{"examples"},
	{"cmd", "bench", "test"},
}

// forbidden lists what a package must not import, whatever the layers say.
var forbidden = map[string][]string{
	"framework/flow":            {"framework/internal", "framework/runner", "framework/topotest"},
	"framework/topo":            {"framework/internal/sim", "framework/internal/host", "framework/internal/kafka"},
	"framework/internal/engine": {"framework/internal/kafka", "framework/internal/memlog", "net", "github.com/twmb/franz-go"},
}

func under(pkg, path string) bool { return strings.HasPrefix(pkg+"/", path+"/") }

// layerOf returns -1 for a package in no layer.
func layerOf(pkg string) int {
	layer, longest := -1, 0
	for i, paths := range layers {
		for _, path := range paths {
			if under(pkg, path) && len(path) > longest {
				layer, longest = i, len(path)
			}
		}
	}
	return layer
}

// list runs go list, and returns the words of each package's line.
func list(t *testing.T, format string, args ...string) (packages [][]string) {
	t.Helper()
	// The test cache sees only the files that this process looks at, and not those that go list reads.
	if err := filepath.Walk("..", func(_ string, _ fs.FileInfo, _ error) error { return nil }); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("go", append([]string{"list", "-e", "-f", format}, args...)...)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	if err != nil || !strings.Contains(string(output), module+"framework/topo ") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	for line := range strings.Lines(string(output)) {
		packages = append(packages, strings.Fields(line))
	}
	return packages
}

func TestPackagesImportOnlyFromBelow(t *testing.T) {
	for _, imports := range list(t, `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		for i := range imports {
			imports[i] = strings.TrimPrefix(imports[i], module)
		}
		pkg := imports[0]
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
			continue
		}
		for _, imported := range imports[1:] {
			if layerOf(imported) > layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
			for from, paths := range forbidden {
				if under(pkg, from) && slices.ContainsFunc(paths, func(path string) bool { return under(imported, path) }) {
					t.Errorf("%s must not import %s", pkg, imported)
				}
			}
		}
	}
}
