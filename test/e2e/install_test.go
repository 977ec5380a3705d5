package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestInstalledElsewhere installs the runner, counts words, and starts a new module that does not need the checkout.
// It is not parallel, since compiling would starve the other tests' runners.
func TestInstalledElsewhere(t *testing.T) {
	root, err := filepath.Abs("../..")
	must(t, err)
	dir := t.TempDir()
	run := func(in, program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = filepath.Join(dir, in), append(os.Environ(), "GOBIN="+dir, "GOWORK=off")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s %q: %v\n%s", program, args, err, out)
		}
		return string(out)
	}
	run("", "go", "install", "-C", root, "-ldflags=-w", "./cmd/runner")
	runner := filepath.Join(dir, "runner")
	run("", runner, "new", "orders")
	if modules := run("orders", "go", "list", "-deps", "-f", "{{.Dir}}", "."); strings.Contains(modules, root+string(filepath.Separator)) {
		t.Errorf("the new module builds from the checkout:\n%s", modules)
	}

	must(t, os.WriteFile(filepath.Join(dir, "text"), []byte("to be or not to be\n"), 0o600))
	mentions(t, run("", runner, "run", "wordcount", "--set", "input=text"), "be\t2\n", "not\t1\n")
	const quickly = "-gcflags=github.com/freshet-stream/freshet/...=-N -l -dwarf=false"
	mentions(t, run("orders", "go", "test", quickly, "-vet=off", "."), "ok ")
	mentions(t, run("orders", "go", "run", quickly, ".", "run", "orders"), "300")
}
