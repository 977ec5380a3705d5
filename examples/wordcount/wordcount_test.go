package wordcount

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/topotest"
)

// captureStdout returns a function that gives the lines printed so far, sorted.
func captureStdout(t *testing.T) func() []string {
	f, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = f
	t.Cleanup(func() { os.Stdout = stdout; _ = f.Close() })
	return func() []string {
		text, err := os.ReadFile(f.Name())
		if err != nil {
			t.Fatal(err)
		}
		return slices.Sorted(strings.Lines(string(text)))
	}
}

func TestCountsSurviveACrash(t *testing.T) {
	input := filepath.Join(t.TempDir(), "input.txt")
	if err := os.WriteFile(input, []byte(strings.Repeat("Été, été: it's 42!\r\n\n", 1500)+"E\u0301TÉ"), 0o600); err != nil {
		t.Fatal(err)
	}
	printed := captureStdout(t)
	sim := topotest.New(t, Topology, topotest.Set("input", input))
	for range 3 {
		for range 500 {
			sim.Step()
		}
		sim.Crash()
	}
	sim.Drain()
	if got, want := printed(), []string{"42\t1500\n", "it\t1500\n", "s\t1500\n", "été\t3001\n"}; !slices.Equal(got, want) || !sim.Ended() {
		t.Errorf("printed %q, want %q; ended: %v", got, want, sim.Ended())
	}
}

func TestBuiltInText(t *testing.T) {
	printed := captureStdout(t)
	topotest.New(t, Topology).Drain()
	if got := printed(); len(got) != 9 || !slices.Contains(got, "the\t4\n") {
		t.Errorf("printed %q", got)
	}
}
