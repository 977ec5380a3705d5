//go:build linux

package faults

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/internal/clock"
)

var (
	releases  = flag.String("kafka", newest+","+oldest, "the `releases` of Apache Kafka to run on")
	seeds     = flag.Int("seeds", 0, "how many seeds to run on each release (default: one short run)")
	firstSeed = flag.Int("seed", 1, "the first seed")
	quota     = flag.Int("faults", 50, "how many faults each of -seeds injects")
	soak      = flag.Duration("soak", 0, "how long TestSoak runs")
	brokers   = flag.Int("brokers", 3, "how many brokers BenchmarkRecovery starts")
	patience  = flag.Duration("patience", 4*time.Minute, "the limit of every wait, which turns a hang into a failure")
)

const newest, oldest = "4.4.0", "3.9.2"

// runnerVariable is set in a copy of this binary that is to be a runner.
const runnerVariable = "FAULTS_RUNNER"

func TestMain(m *testing.M) {
	if os.Getenv(runnerVariable) != "" {
		go obey()
		runner.Main(subject)
	}
	// The tests mostly wait. -parallel overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// obey lets the test do to a runner what only its machine could.
func obey() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var order string
		var n int64
		_, err := fmt.Sscan(lines.Text(), &order, &n)
		switch order {
		case "skew":
			clock.Skew(time.Duration(n))
		case "largest-file": // -1 is no limit
			err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(n), Max: ^uint64(0)})
		}
		if err != nil {
			panic(err)
		}
	}
}

// A child is a process that cannot outlive the test's.
type child struct {
	*exec.Cmd
	exited chan struct{}
}

func spawn(cmd *exec.Cmd) (*child, error) {
	c := &child{cmd, make(chan struct{})}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(c.exited)
	}()
	return c, nil
}

func (c *child) signal(s syscall.Signal) { _ = c.Process.Signal(s) } // it may have exited

func (c *child) kill() {
	c.signal(syscall.SIGKILL)
	<-c.exited
}

func (c *child) alive() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// lacking skips a test for want of something that it needs, or fails it under CI=true.
func lacking(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually calls try until it returns nil, and returns its last error if ctx or patience ends first.
func eventually(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
		err := try(attempt)
		if cancel(); err == nil || !clock.Sleep(ctx, pause) {
			return err
		}
	}
}
