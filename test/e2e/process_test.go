package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// A process is a runner: this test binary, started again as runner.Main with the registered topologies.
// It is killed when the test ends, and its log is shown if the test has failed.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	dir    string
	exited chan struct{}
}

// run starts a runner of a topology on the test's cluster. args are more flags, such as "--set=in=" + topic.
func (c *cluster) run(topology *topo.Topology, args ...string) *process {
	c.t.Helper()
	return c.command(append([]string{"run", topology.Name, "--data-dir", c.dataDir}, args...)...)
}

// command starts any of the runner's commands on the test's cluster.
func (c *cluster) command(args ...string) *process {
	c.t.Helper()
	return spawn(c.t, slices.Concat(args, []string{"--brokers", c.brokers, "--prefix", c.prefix})...)
}

// spawn starts a runner with just the given arguments, and none of the caller's FRESHET_ variables.
func spawn(t testing.TB, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	p := &process{t: t, cmd: exec.Command(self, args...), dir: t.TempDir(), exited: make(chan struct{})}
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "FRESHET_") && !strings.HasPrefix(v, "FRESHET_TEST_")
	})
	p.cmd.Env = append(p.cmd.Env, parentVariable+"="+strconv.Itoa(os.Getpid()), "GOMAXPROCS=2", "TMPDIR="+p.dir)
	p.cmd.Stdout, p.cmd.Stderr = p.create("stdout"), p.create("stderr")
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reads the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.kill(); strings.Contains(p.stderr(), "DATA RACE") {
			t.Error("a runner had a data race")
		}
		if log := p.stderr(); t.Failed() {
			t.Logf("runner %d, %s, %s:\n%s", p.pid(), args, p.cmd.ProcessState, log[max(0, len(log)-16<<10):])
		}
	})
	return p
}

func (p *process) create(name string) *os.File {
	f, err := os.Create(filepath.Join(p.dir, name))
	must(p.t, err)
	p.t.Cleanup(func() { must(p.t, f.Close()) })
	return f
}

func (p *process) printed(name string) string {
	data, err := os.ReadFile(filepath.Join(p.dir, name))
	must(p.t, err)
	return string(data)
}

func (p *process) pid() int       { return p.cmd.Process.Pid }
func (p *process) stdout() string { return p.printed("stdout") }
func (p *process) stderr() string { return p.printed("stderr") }

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(s))
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // for its stacks
		time.Sleep(time.Second)
		p.t.Fatalf("runner %d has not exited after %s", p.pid(), patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// succeeds waits for exit code 0.
func (p *process) succeeds() {
	p.t.Helper()
	if code := p.wait(); code != 0 {
		p.t.Fatalf("runner %d exited with code %d, want 0", p.pid(), code)
	}
}

// fails waits for exit code 1, and an error that has each of the texts in it.
func (p *process) fails(texts ...string) {
	p.t.Helper()
	if code := p.wait(); code != 1 {
		p.t.Fatalf("runner %d exited with code %d, want 1", p.pid(), code)
	}
	_, message, _ := strings.Cut("\n"+p.stderr(), "\nerror: ")
	for _, text := range texts {
		if !strings.Contains(message, text) {
			p.t.Errorf("the error %q does not say %q", message, text)
		}
	}
}

// stop sends SIGTERM, and waits for exit code 0.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.succeeds()
}

// kill sends SIGKILL, and waits for the end.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// awaitLog waits until the runner's log has a text in it.
func (p *process) awaitLog(text string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if !strings.Contains(p.stderr(), text) {
			return fmt.Errorf("runner %d has not logged %q", p.pid(), text)
		}
		return nil
	})
}
