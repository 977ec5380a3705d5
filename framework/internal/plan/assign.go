package plan

import (
	"cmp"
	"hash/fnv"
	"slices"
)

// A Member is an executor that asks for tasks.
type Member struct {
	Instance string
	Owns     []int
}

// Assign shares a component's tasks evenly between runners, then between each runner's executors, moving as few as it can.
// Only the first busy tasks have input, so they are spread first. A task that must move goes to nobody until
// its owner has given it up and asks again, so no two members ever hold it.
func Assign(component string, tasks, busy int, members []Member) [][]int {
	owner := slices.Repeat([]int{-1}, tasks)
	byRunner := map[string][]int{}
	var runners []string
	for m, member := range members {
		for _, task := range member.Owns {
			if task >= 0 && task < tasks {
				owner[task] = m
			}
		}
		runner := RunnerOf(member.Instance)
		if byRunner[runner] == nil {
			runners = append(runners, runner)
		}
		byRunner[runner] = append(byRunner[runner], m)
	}
	// Ties fall differently for each component, so that the odd tasks do not all land on one runner.
	slices.SortFunc(runners, func(a, b string) int { return cmp.Compare(rank(component, a), rank(component, b)) })

	all := make([]int, tasks)
	for task := range all {
		all[task] = task
	}
	given := make([][]int, len(members))
	perRunner := spread(all, busy, len(runners), func(r, task int) bool { return slices.Contains(byRunner[runners[r]], owner[task]) })
	for r, share := range perRunner {
		executors := byRunner[runners[r]]
		for x, own := range spread(share, busy, len(executors), func(x, task int) bool { return owner[task] == executors[x] }) {
			m := executors[x]
			given[m] = slices.DeleteFunc(own, func(task int) bool { return owner[task] != m && owner[task] != -1 })
			slices.Sort(given[m])
		}
	}
	return given
}

func rank(component, runner string) uint32 {
	h := fnv.New32a()
	h.Write([]byte(runner + "/" + component))
	return h.Sum32()
}

// spread deals tasks into n shares that differ by one at most, both in busy tasks and in all.
func spread(tasks []int, busy, n int, holds func(share, task int) bool) [][]int {
	shares := make([][]int, n)
	if n == 0 {
		return shares
	}
	dealt := 0
	for _, wantBusy := range []bool{true, false} {
		class := slices.DeleteFunc(slices.Clone(tasks), func(task int) bool { return task < busy != wantBusy })
		dealt += len(class)
		held := make([][]int, n)
		order := make([]int, n)
		for s := range n {
			order[s] = s
			held[s] = slices.DeleteFunc(slices.Clone(class), func(task int) bool { return !holds(s, task) })
		}
		// The shares that already have most get the places left over by the division.
		slices.SortStableFunc(order, func(a, b int) int {
			over := func(s int) bool { return len(shares[s]) > dealt/n }
			if over(a) != over(b) {
				return len(shares[b]) - len(shares[a])
			}
			return len(shares[b]) + len(held[b]) - len(shares[a]) - len(held[a])
		})
		room := make([]int, n)
		for i, s := range order {
			room[s] = (dealt+n-1-i)/n - len(shares[s])
			keep := held[s][:min(room[s], len(held[s]))]
			shares[s], room[s] = append(shares[s], keep...), room[s]-len(keep)
			class = slices.DeleteFunc(class, func(task int) bool { return slices.Contains(keep, task) })
		}
		for s := 0; len(class) > 0; s = (s + 1) % n {
			if room[s] > 0 {
				shares[s], class, room[s] = append(shares[s], class[0]), class[1:], room[s]-1
			}
		}
	}
	return shares
}
