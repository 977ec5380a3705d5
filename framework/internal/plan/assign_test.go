package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// settle rebalances until nothing changes, and returns how often a task was given to a member that had no warm copy
// although it had an owner at first. It checks that no task ever has two owners.
func settle(t *testing.T, tasks, busy int, members []Member) (coldMoves int) {
	t.Helper()
	owned := map[int]bool{}
	for _, m := range members {
		for _, task := range m.Owns {
			owned[task] = true
		}
	}
	for range 8 {
		shares, changed := Assign("c", tasks, busy, members), false
		for i, share := range shares {
			for j, other := range members {
				if i != j && slices.ContainsFunc(share.Tasks, func(task int) bool { return slices.Contains(other.Owns, task) }) {
					t.Fatalf("%s is given a task that %s still owns", members[i].Instance, other.Instance)
				}
			}
		}
		for i, share := range shares {
			m := &members[i]
			for _, task := range share.Tasks {
				if owned[task] && !slices.Contains(m.Owns, task) && !slices.Contains(m.Warm, task) {
					coldMoves++
				}
			}
			changed = changed || !slices.Equal(m.Owns, share.Tasks) || !slices.Equal(m.Warm, share.Follow)
			m.Owns, m.Follows, m.Warm = share.Tasks, share.Follow, share.Follow
		}
		if !changed {
			return coldMoves
		}
	}
	t.Fatalf("the assignment does not settle: %v", members)
	return 0
}

func TestAssignIsEvenWholeAndStable(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		tasks := 1 + rng.IntN(20)
		busy, standbys := rng.IntN(tasks+1), rng.IntN(3)
		var members []Member
		for step := range 8 {
			if len(members) > 0 && rng.IntN(3) == 0 {
				gone := RunnerOf(members[rng.IntN(len(members))].Instance)
				members = slices.DeleteFunc(members, func(m Member) bool { return RunnerOf(m.Instance) == gone })
			}
			for x := range 1 + rng.IntN(3) {
				members = append(members, Member{Instance: Instance(fmt.Sprint("r", step), x), Standbys: standbys})
			}
			if moves := settle(t, tasks, busy, members); moves > 0 {
				t.Fatalf("seed %d: %d tasks left a live owner for a member with no copy", seed, moves)
			}
			copies := make([]map[string]bool, tasks)
			for task := range copies {
				copies[task] = map[string]bool{}
			}
			for _, m := range members {
				for _, task := range slices.Concat(m.Owns, m.Follows) {
					if copies[task][RunnerOf(m.Instance)] {
						t.Fatalf("seed %d: a runner has task %d twice: %v", seed, task, members)
					}
					copies[task][RunnerOf(m.Instance)] = true
				}
			}
			all, working := map[string]int{}, map[string]int{}
			var owned []int
			for _, m := range members {
				all[RunnerOf(m.Instance)] += len(m.Owns)
				working[RunnerOf(m.Instance)] += len(slices.DeleteFunc(slices.Clone(m.Owns), func(task int) bool { return task >= busy }))
				owned = append(owned, m.Owns...)
			}
			if slices.Sort(owned); len(owned) != tasks || len(slices.Compact(owned)) != tasks {
				t.Fatalf("seed %d: %d tasks are shared as %v", seed, tasks, members)
			}
			if slices.ContainsFunc(copies, func(on map[string]bool) bool { return len(on) != min(1+standbys, len(all)) }) {
				t.Fatalf("seed %d: not every task has %d standbys: %v", seed, standbys, members)
			}
			for _, load := range []map[string]int{all, working} {
				if counts := slices.Collect(maps.Values(load)); slices.Max(counts)-slices.Min(counts) > 1 {
					t.Fatalf("seed %d: uneven, with %d busy: %v", seed, busy, members)
				}
			}
		}
	}
}

func TestASecondRunnerTakesHalfOfTheTasksThatHaveInput(t *testing.T) {
	members := []Member{{Instance: "a.0", Owns: []int{0, 1, 2, 3, 4, 5, 6, 7}}, {Instance: "b.0"}}
	if settle(t, 8, 4, members); !slices.Equal(members[1].Owns, []int{2, 3, 6, 7}) {
		t.Errorf("the second runner has %v", members[1].Owns)
	}
}

func TestALostRunnersTasksGoAtOnceToThoseThatHaveTheirState(t *testing.T) {
	shares := Assign("c", 4, 4, []Member{
		{Instance: "a.0", Owns: []int{0}, Follows: []int{2, 3}, Warm: []int{2, 3}},
		{Instance: "b.0", Stored: []int{1, 2}},
	})
	if !slices.Equal(shares[0].Tasks, []int{0, 2, 3}) || !slices.Equal(shares[1].Tasks, []int{1}) || !slices.Equal(shares[1].Follow, []int{2}) {
		t.Errorf("shares = %v", shares)
	}
}
