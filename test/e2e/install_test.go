package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestInstalledElsewhere installs the runner, counts words, and starts a new module from a clone, which has only what is
// committed. It is not parallel, since compiling would starve the other tests' runners.
func TestInstalledElsewhere(t *testing.T) {
	root, err := filepath.Abs("../..")
	must(t, err)
	if err := exec.Command("git", "-C", root, "rev-parse", "HEAD").Run(); err != nil {
		lacking(t, "this test needs git and a checkout: %v", err)
	}
	dir := t.TempDir()
	env := append(os.Environ(), "GOBIN="+dir, "GOWORK=off")
	run := func(in, program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = filepath.Join(dir, in), env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s %q: %v\n%s", program, args, err, out)
		}
		return string(out)
	}
	run("", "go", "-C", root, "install", "./cmd/runner") // the build cache knows packages by their folders
	run("", "git", "clone", "--depth=1", "file://"+filepath.ToSlash(root), "clone")
	runner := filepath.Join(dir, "runner")
	run("", runner, "new", "nearby") // from the folder that the runner was built in
	_, err = os.Stat(filepath.Join(dir, "nearby/third_party/freshet/framework/topo"))
	must(t, err)
	run("", runner, "new", "orders", "--source", "clone")
	must(t, os.RemoveAll(filepath.Join(dir, "clone")))

	must(t, os.WriteFile(filepath.Join(dir, "text"), []byte("to be or not to be\n"), 0o600))
	mentions(t, run("", runner, "run", "wordcount", "--set", "input=text"), "be\t2\n", "not\t1\n")
	env = append(env, `GOFLAGS=-buildvcs=false -vet=off "-gcflags=github.com/freshet-stream/freshet/...=-N -l -dwarf=false"`) // twice as quick
	mentions(t, run("orders", "go", "test", "."), "ok ")
	mentions(t, run("orders", "go", "run", ".", "run", "orders"), "300")
}
