package ledger

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestBooksBalanceThroughCrashes(t *testing.T) {
	printed, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = printed
	defer func() { os.Stdout = stdout; _ = printed.Close() }()

	sim, rng := topotest.New(t, Topology, topotest.Set("rate", "100")), rand.New(rand.NewPCG(1, 2))
	for range 5 {
		sim.Advance(time.Second)
		sim.Crash()
		sim.Shake(rng, 100)
	}
	// Ticks come before the payments of their moment, so each report covers whole payments.
	sim.Advance(5 * time.Second)

	text, err := os.ReadFile(printed.Name())
	if err != nil {
		t.Fatal(err)
	}
	var tasks, entries, cents int
	for line := range strings.Lines(string(text)) {
		var task, e, c int
		if _, err := fmt.Sscanf(line, "task %d: %d entries, %d cents", &task, &e, &c); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		tasks, entries, cents = tasks+1, entries+e, cents+c
	}
	if tasks != 8 || entries < 1000 || cents != 0 {
		t.Errorf("%d tasks report %d entries that add up to %d cents:\n%s", tasks, entries, cents, text)
	}
}
