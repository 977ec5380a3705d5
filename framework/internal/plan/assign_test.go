package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// settle rebalances until nothing changes, and checks that no task ever has two owners.
func settle(t *testing.T, tasks, busy int, members []Member) {
	t.Helper()
	for range 3 {
		shares := Assign("c", tasks, busy, members)
		for i, share := range shares {
			for j, other := range members {
				if i != j && slices.ContainsFunc(share, func(task int) bool { return slices.Contains(other.Owns, task) }) {
					t.Fatalf("%s is given a task that %s still owns", members[i].Instance, other.Instance)
				}
			}
		}
		for i := range members {
			members[i].Owns = shares[i]
		}
	}
	for i, share := range Assign("c", tasks, busy, members) {
		if !slices.Equal(share, members[i].Owns) {
			t.Fatalf("the assignment does not settle: %v", members)
		}
	}
}

func TestAssignIsEvenWholeAndStable(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		tasks := 1 + rng.IntN(20)
		busy := rng.IntN(tasks + 1)
		var members []Member
		for step := range 8 {
			if len(members) > 0 && rng.IntN(3) == 0 {
				gone := RunnerOf(members[rng.IntN(len(members))].Instance)
				members = slices.DeleteFunc(members, func(m Member) bool { return RunnerOf(m.Instance) == gone })
			}
			for x := range 1 + rng.IntN(3) {
				members = append(members, Member{Instance: Instance(fmt.Sprint("r", step), x)})
			}
			settle(t, tasks, busy, members)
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
			for _, load := range []map[string]int{all, working} {
				if counts := slices.Collect(maps.Values(load)); slices.Max(counts)-slices.Min(counts) > 1 {
					t.Fatalf("seed %d: uneven, with %d busy: %v", seed, busy, members)
				}
			}
		}
	}
}

func TestASecondRunnerTakesHalfOfTheTasksThatHaveInput(t *testing.T) {
	members := []Member{{"a.0", []int{0, 1, 2, 3, 4, 5, 6, 7}}, {"b.0", nil}}
	if settle(t, 8, 4, members); !slices.Equal(members[1].Owns, []int{2, 3, 6, 7}) {
		t.Errorf("the second runner has %v", members[1].Owns)
	}
}
