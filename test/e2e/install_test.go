package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestInstalledElsewhere clones, builds, counts words, and starts a new module. It is not parallel, since compiling would
// starve the other tests' runners.
func TestInstalledElsewhere(t *testing.T) {
	root, err := filepath.Abs("../..")
	must(t, err)
	if err := exec.Command("git", "-C", root, "rev-parse", "HEAD").Run(); err != nil {
		lacking(t, "this test needs git and a checkout: %v", err)
	}
	dir := t.TempDir()
	run := func(in, program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = filepath.Join(dir, in), append(os.Environ(), "GOBIN="+dir, "GOWORK=off",
			`GOFLAGS=-buildvcs=false "-gcflags=github.com/freshet-stream/freshet/...=-N -l -dwarf=false"`) // twice as quick
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s %q: %v\n%s", program, args, err, out)
		}
		return string(out)
	}
	run("", "git", "clone", "--depth=1", "file://"+filepath.ToSlash(root), "clone")
	run("clone", "go", "install", "./cmd/runner")
	runner := filepath.Join(dir, "runner")
	run("", runner, "new", "orders")
	must(t, os.RemoveAll(filepath.Join(dir, "clone")))

	must(t, os.WriteFile(filepath.Join(dir, "text"), []byte("to be or not to be\n"), 0o600))
	mentions(t, run("", runner, "run", "wordcount", "--set", "input=text"), "be\t2\n", "not\t1\n")
	mentions(t, run("orders", "go", "test", "."), "ok ")
	mentions(t, run("orders", "go", "run", ".", "run", "orders"), "300")
}
