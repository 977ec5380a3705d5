package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/multilang"
	"github.com/freshet-stream/freshet/storm/tuple"
)

const shellChildVariable = "E2E_SHELL_CHILD"

// This runs before TestMain, which would take a child for a runner.
func init() {
	if os.Getenv(shellChildVariable) != "" {
		runShellChild()
		os.Exit(0)
	}
}

// runShellChild is a bolt that keeps its tuples in memory, and at each tick emits and acks a few, with its pid.
// So whenever it is killed, it has many that are not done. It stops after 400, unless its gate, a file, exists.
func runShellChild() {
	type input struct {
		ID, Stream, PidDir string
		Tuple              []any
	}
	var kept []input
	ticks := 0
	say := func(format string, args ...any) { fmt.Printf(format+"\nend\n", args...) }
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); lines.Scan() {
		var in input
		if err := json.Unmarshal(lines.Bytes(), &in); err != nil {
			panic(err)
		}
		switch {
		case in.PidDir != "":
			say(`{"pid":%d}`, os.Getpid())
		case in.Stream == "__heartbeat":
			say(`{"command":"sync"}`)
		case in.Stream == "__tick":
			if _, err := os.Stat(os.Getenv(shellChildVariable)); len(kept) == 0 || err != nil && ticks == 40 {
				continue
			}
			ticks++
			for n := min(len(kept), 10); n > 0; n, kept = n-1, kept[1:] {
				say(`{"command":"emit","tuple":["%s %d"],"anchors":[%q],"need_task_ids":false}`, kept[0].Tuple[0], os.Getpid(), kept[0].ID)
				say(`{"command":"ack","id":%q}`, kept[0].ID)
			}
		default:
			kept = append(kept, in)
		}
	}
}

var shellEcho = register(topo.Define("shell-echo", "", func(b *topo.Builder) {
	self, err := os.Executable()
	b.Fail(err)
	fields := []string{"text"}
	in := topo.AddSource(b, "in", topo.Topics{Names: []string{topo.Setting(b, "in", "in")}, Bounded: true},
		topo.Func(func(_ context.Context, r *topo.Record, out topo.Out[tuple.Row]) error {
			out.Emit(tuple.Row{Names: fields, Values: []any{string(r.Value)}})
			return nil
		})).Tasks(1)
	echo := multilang.New(b, nil).AddBolt("echo", multilang.Spec{Command: []string{self}, Env: []string{shellChildVariable + "=" + topo.Setting(b, "gate", "")},
		Streams: map[string][]string{topo.DefaultStream: fields}, Tick: 50 * time.Millisecond, MaxPending: 400})
	echo.Input(tuple.Declare(in, fields...), fields, tuple.Grouping{Type: tuple.Shuffle}).Tasks(2)
	topo.WriteTopic(echo, topo.Setting(b, "out", "out"), func(*topo.Task) (topo.Encoder[tuple.Row], error) {
		return func(_ context.Context, row *tuple.Row, r *topo.Record) error {
			r.Value = fmt.Append(r.Value, row.Values...)
			return nil
		}, nil
	})
}))

func TestShellBoltLosesNoTupleWhenAChildAndTheRunnerAreKilled(t *testing.T) {
	c := newCluster(t)
	in, out := c.topic("in", 1), c.topic("out", 1)
	values := make([]string, 3000)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	c.produceText(in, values...)
	// awaitChildren waits for the output of that many children, and returns their pids and the tuples that have come out.
	awaitChildren := func(n int) (pids map[int]bool, seen map[string]bool) {
		eventually(t, func() error {
			pids, seen = map[int]bool{}, map[string]bool{}
			for _, text := range texts(c.read(out)) {
				value, digits, _ := strings.Cut(text, " ")
				pid, err := strconv.Atoi(digits)
				must(t, err)
				pids[pid], seen[value] = true, true
			}
			if len(pids) < n {
				return fmt.Errorf("%d children have emitted, want %d", len(pids), n)
			}
			return nil
		})
		return pids, seen
	}

	gate := filepath.Join(t.TempDir(), "gate")
	args := []string{"--set=in=" + in, "--set=out=" + out, "--set=gate=" + gate}
	first := c.run(shellEcho, args...)
	pids, _ := awaitChildren(2)
	for pid := range pids {
		child, err := os.FindProcess(pid)
		must(t, err)
		must(t, child.Kill())
		break
	}
	first.awaitLog("signal: killed")
	awaitChildren(3)
	first.kill()
	if pids, seen := awaitChildren(3); len(pids) != 3 || len(seen) == len(values) {
		t.Fatalf("the first runner had %d children and passed %d tuples, want 3 and not all", len(pids), len(seen))
	}

	must(t, os.WriteFile(gate, nil, 0o600))
	c.run(shellEcho, args...).succeeds()
	_, seen := awaitChildren(4)
	for _, value := range values {
		if !seen[value] {
			t.Errorf("tuple %s is lost", value)
		}
	}
}
