package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const loadedTasks = 6

// A loadedTally is a tally with a spout, under a steady flow.
type loadedTally struct {
	*tallyJob
	numbers  string
	stopFlow func()
}

func newLoadedTally(t *testing.T) *loadedTally {
	j := &loadedTally{tallyJob: newTally(newCluster(t), loadedTasks)}
	j.numbers, j.stopFlow = j.topic("numbers", 1), j.flow(2)
	j.args = append(j.args, "--set=numbers="+j.numbers)
	return j
}

// awaitWorking waits until just these runners share the tasks, and the output is moving.
func (j *loadedTally) awaitWorking(runners ...*process) {
	j.t.Helper()
	j.awaitShared(tally, "read", loadedTasks, runners...)
	j.awaitShared(tally, "count", loadedTasks, runners...)
	j.awaitShared(tally, "numbers", tallySpouts, runners...)
	j.awaitProgress()
}

// finish stops the flow and the runners, and checks that neither the source nor the spout lost or repeated anything.
func (j *loadedTally) finish(runners ...*process) {
	j.t.Helper()
	j.stopFlow()
	j.checkExact()
	for _, p := range runners {
		p.stop()
	}
	j.checkExact()
	var made [tallySpouts]int
	for _, r := range j.read(j.numbers) {
		n, err := strconv.Atoi(string(r.Value))
		must(j.t, err)
		if task := n % tallySpouts; n != made[task]*tallySpouts+task {
			j.t.Fatalf("spout task %d emitted %d as its tuple number %d", task, n, made[task])
		}
		made[n%tallySpouts]++
	}
	if slices.Contains(made[:], 0) {
		j.t.Errorf("the spout's tasks emitted %v tuples", made)
	}
}

func TestCountsAreExactFromOneToThreeToOneRunners(t *testing.T) {
	j := newLoadedTally(t)
	first := j.start()
	j.awaitWorking(first)
	second := j.start()
	j.awaitWorking(first, second)
	third := j.start()
	j.awaitWorking(first, second, third)

	// One that is stopped has left its groups by the time it exits, with no session to run out.
	for _, p := range []*process{first, third} {
		p.stop()
		groups, err := j.admin.DescribeGroups(t.Context(), j.internal(tally, "g1.count"))
		must(t, err)
		for _, member := range groups.Sorted()[0].Members {
			if strings.HasPrefix(*member.InstanceID, p.identity()) {
				t.Errorf("%s is still a member after SIGTERM", *member.InstanceID)
			}
		}
	}
	j.awaitWorking(second)
	j.finish(second)
}

func TestCountsAreExactAfterKillsAndRestarts(t *testing.T) {
	j := newLoadedTally(t)
	steady, victim := j.start(), j.start()
	for range 3 {
		j.awaitWorking(steady, victim)
		victim.kill()
		restarted := j.start()
		if restarted.identity() != victim.identity() {
			t.Errorf("runner %s came back as %s", victim.identity(), restarted.identity())
		}
		victim = restarted
	}
	j.awaitWorking(steady, victim)
	j.finish(steady, victim)
}

func TestCountsAreExactAfterARunnerDiesForGood(t *testing.T) {
	j := newLoadedTally(t)
	survivor, victim := j.start(), j.start()
	j.awaitWorking(survivor, victim)
	victim.kill()
	j.awaitWorking(survivor)
	j.finish(survivor)
}

func TestOneOfTwoRunnersWithACopiedIdentityExits(t *testing.T) {
	j := newLoadedTally(t)
	original := j.start()
	j.awaitWorking(original)
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(j.dataDir)))
	twin := j.start("--data-dir", copied)

	var loser, winner *process
	eventually(t, func() error {
		select {
		case <-original.exited:
			loser, winner = original, twin
		case <-twin.exited:
			loser, winner = twin, original
		default:
			return fmt.Errorf("both runners named %s are running", original.identity())
		}
		return nil
	})
	loser.fails("another process uses this runner's identity")
	j.awaitWorking(winner)
	j.finish(winner)
}
