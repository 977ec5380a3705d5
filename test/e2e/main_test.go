package e2e

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/flux"
)

// parentVariable holds the test process's id in a copy of this binary that is to be a runner.
const parentVariable = "E2E_RUNNER_OF"

var topologies []*topo.Topology

// register makes a topology known to runner processes. Call it for a package-level variable:
//
//	var echo = register(topo.Define("echo", "", func(b *topo.Builder) { ... }))
func register(t *topo.Topology) *topo.Topology {
	topologies = append(topologies, t)
	return t
}

func TestMain(m *testing.M) {
	if parent := os.Getenv(parentVariable); parent != "" {
		go dieWith(parent)
		runner.Program{Topologies: topologies, Loaders: []runner.Loader{flux.NewLoader()}}.Main()
	}
	// The tests mostly wait, so more can run at once than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	code := m.Run()
	if err := stopContainer(); err != nil {
		fmt.Fprintln(os.Stderr, "stop Kafka's container:", err)
		code = 1
	}
	os.Exit(code)
}

// dieWith keeps a runner from outliving a test process that panicked or timed out.
func dieWith(parent string) {
	for strconv.Itoa(os.Getppid()) == parent {
		time.Sleep(time.Second)
	}
	os.Exit(3)
}

// lacking skips a test for want of something that it needs, or fails it under CI=true.
func lacking(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// patience bounds every wait. It only turns a hang into a failure, and says nothing about speed.
const patience = 90 * time.Second

// eventually calls check until it returns nil, and fails the test with its last error if it never does.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

// must fails the test on an error.
func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
