package multilang_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/multilang"
)

// runUntilKilled runs a child that starts a process of its own, and then never reads its input again.
func runUntilKilled() {
	must(0, runner.Run(context.Background(), runner.Config{Tasks: 1}, topo.Define("test", "", func(b *topo.Builder) {
		multilang.New(b, nil).AddBolt("bolt", specFor("bolt", journal(os.Getenv(journalVariable)))).Input(feed(b, "spawn"), nil, shuffle)
	})))
}

func awaitEnds(t *testing.T, j journal) {
	t.Helper()
	for _, start := range j.lines("start") {
		eventually(t, "the end of "+start, func() bool {
			stat, err := os.ReadFile("/proc/" + strings.TrimPrefix(start, "start ") + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func needProc(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it looks for processes in /proc")
	}
}

func TestNoProcessOutlivesAKilledRunner(t *testing.T) {
	needProc(t)
	spec, j := puppetSpec(t, "runner")
	temp := t.TempDir()
	cmd := exec.CommandContext(t.Context(), spec.Command[0])
	cmd.Env = append(append(os.Environ(), spec.Env...), "TMPDIR="+temp)
	must(0, cmd.Start())
	eventually(t, "a child and a grandchild", func() bool { return len(j.lines("start")) == 2 })
	must(0, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	awaitEnds(t, j)
	if left := must(filepath.Glob(filepath.Join(temp, "freshet-pid-*"))); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestNoProcessOutlivesItsTask(t *testing.T) {
	needProc(t)
	spec, j := puppetSpec(t, "bolt")
	sim := through(t, spec, "spawn")
	drainUntil(t, sim, "a child and a grandchild", func() bool { return len(j.lines("start")) == 2 })
	sim.Crash()
	awaitEnds(t, j)
}
