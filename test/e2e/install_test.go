package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestInstalledElsewhere does what a newcomer does: clone, build, count words, and start a module of their own.
func TestInstalledElsewhere(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("../..")
	must(t, err)
	if err := exec.Command("git", "-C", root, "rev-parse", "HEAD").Run(); err != nil {
		lacking(t, "this test needs git and a checkout: %v", err)
	}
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
