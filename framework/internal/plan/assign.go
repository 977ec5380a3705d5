package plan

import (
	"cmp"
	"hash/fnv"
	"slices"
)

// A Member is an executor that asks for tasks.
type Member struct {
	Instance string `json:"instance"`
	Owns     []int  `json:"owns"`
	// Follows lists the tasks whose changelogs it reads, and Warm those of them that it has caught up with.
	Follows []int `json:"follows,omitempty"`
	Warm    []int `json:"warm,omitempty"`
	// Stored lists the tasks that have a copy on its runner's disk, however old, and Spilled those that can run straight from it.
	Stored  []int `json:"stored,omitempty"`
	Spilled []int `json:"spilled,omitempty"`
	// Standbys is how many spare copies it wants each task to have. The highest wish holds.
	Standbys int `json:"standbys,omitempty"`
}

// A Share is what one member is to run, and to keep copies of.
type Share struct{ Tasks, Follow []int }

// How much of a task's state a member has.
const (
	cold = iota
	stored
	following
	warm
	holding
)

type assignment struct {
	members []Member
	runners [][]int // the members of each
	home    []int   // each member's runner
	owner   []int   // by task; -1 for none
	holder  []int   // the owner, or else a member that can run it at once
	shares  []Share
}

// Assign shares a component's tasks evenly between runners, then between each runner's executors, moving as few as it can.
// Only the first busy tasks have input, so they are spread first.
//
// A task stays where it is while its next owner copies its state. It then goes to nobody until its owner has given it up
// and asks again, so no two members ever hold it.
func Assign(component string, tasks, busy int, members []Member) []Share {
	a := &assignment{members: members, home: make([]int, len(members)), shares: make([]Share, len(members))}
	a.groupByRunner(component)
	a.findHolders(tasks)
	target := make([]int, tasks)
	perRunner := spread(a.leavingOrder(), busy, len(a.runners), func(r, task int) int { return a.has(a.best(a.runners[r], task), task) })
	for r, share := range perRunner {
		executors := a.runners[r]
		for x, own := range spread(share, busy, len(executors), func(x, task int) int { return a.has(executors[x], task) }) {
			for _, task := range own {
				target[task] = executors[x]
			}
		}
	}
	for task := 0; task < tasks && len(members) > 0; task++ {
		a.move(task, target[task])
	}
	for task := 0; task < tasks && len(members) > 0; task++ {
		a.addStandbys(task, target[task])
	}
	return a.shares
}

func (a *assignment) groupByRunner(component string) {
	var names []string
	for _, m := range a.members {
		names = append(names, RunnerOf(m.Instance))
	}
	// Ties fall differently for each component, so that the odd tasks do not all land on one runner.
	slices.SortFunc(names, func(x, y string) int {
		return cmp.Or(cmp.Compare(rank(component, x), rank(component, y)), cmp.Compare(x, y))
	})
	names = slices.Compact(names)
	a.runners = make([][]int, len(names))
	for m, member := range a.members {
		a.home[m] = slices.Index(names, RunnerOf(member.Instance))
		a.runners[a.home[m]] = append(a.runners[a.home[m]], m)
	}
}

func rank(component, runner string) uint32 {
	h := fnv.New32a()
	h.Write([]byte(runner + "/" + component))
	return h.Sum32()
}

func (a *assignment) findHolders(tasks int) {
	a.owner, a.holder = slices.Repeat([]int{-1}, tasks), slices.Repeat([]int{-1}, tasks)
	load, runnerLoad := make([]int, len(a.members)), make([]int, len(a.runners))
	hold := func(m, task int) {
		a.holder[task] = m
		load[m]++
		runnerLoad[a.home[m]]++
	}
	for m, member := range a.members {
		for _, task := range member.Owns {
			if task >= 0 && task < tasks {
				a.owner[task] = m
				hold(m, task)
			}
		}
	}
	for task := range tasks {
		best := -1
		for m := 0; m < len(a.members) && a.owner[task] < 0; m++ {
			if has := a.has(m, task); has > cold && (best < 0 ||
				cmp.Or(a.has(best, task)-has, runnerLoad[a.home[m]]-runnerLoad[a.home[best]], load[m]-load[best]) < 0) {
				best = m
			}
		}
		if best >= 0 {
			hold(best, task)
		}
	}
}

func (a *assignment) has(m, task int) int {
	switch member := &a.members[m]; {
	case a.holder[task] == m:
		return holding
	case slices.Contains(member.Warm, task):
		return warm
	case slices.Contains(member.Follows, task):
		return following
	case slices.Contains(member.Stored, task):
		return stored
	}
	return cold
}

// best returns the member with most of a task's state, or else the one with least to do so far.
func (a *assignment) best(members []int, task int) int {
	return slices.MinFunc(members, func(x, y int) int { return cmp.Or(a.has(y, task)-a.has(x, task), a.load(x)-a.load(y)) })
}

func (a *assignment) load(m int) int { return len(a.shares[m].Tasks) + len(a.shares[m].Follow) }

// leavingOrder lists the tasks so that a runner gives them up from each of its executors in turn.
func (a *assignment) leavingOrder() []int {
	order, depth, held := make([]int, len(a.holder)), make([]int, len(a.holder)), map[int]int{}
	for task, m := range a.holder {
		if order[task] = task; m >= 0 {
			held[m]++
			depth[task] = held[m]
		}
	}
	slices.SortStableFunc(order, func(x, y int) int { return depth[y] - depth[x] })
	return order
}

// move takes the next step in bringing a task to its target.
func (a *assignment) move(task, target int) {
	holder, to := a.holder[task], &a.shares[target]
	sameDisk := holder >= 0 && a.home[holder] == a.home[target] && slices.Contains(a.members[target].Spilled, task)
	switch ready := holder < 0 || a.has(target, task) >= warm || sameDisk; {
	case !ready:
		a.shares[holder].Tasks, to.Follow = append(a.shares[holder].Tasks, task), append(to.Follow, task)
	case a.owner[task] < 0 || a.owner[task] == target:
		to.Tasks = append(to.Tasks, task)
	case !sameDisk:
		to.Follow = append(to.Follow, task)
	}
}

// addStandbys puts a task's spare copies on other runners. Those that there are stay.
func (a *assignment) addStandbys(task, target int) {
	wanted := slices.MaxFunc(a.members, func(x, y Member) int { return x.Standbys - y.Standbys }).Standbys
	var candidates []int
	for r, executors := range a.runners {
		if wanted > 0 && r != a.home[target] && (a.holder[task] < 0 || r != a.home[a.holder[task]]) {
			candidates = append(candidates, a.best(executors, task))
		}
	}
	for ; wanted > 0 && len(candidates) > 0; wanted-- {
		m := a.best(candidates, task)
		a.shares[m].Follow = append(a.shares[m].Follow, task)
		candidates = slices.DeleteFunc(candidates, func(other int) bool { return other == m })
	}
}

// spread deals tasks into n shares that differ by one at most, both in busy tasks and in all.
func spread(tasks []int, busy, n int, has func(share, task int) int) [][]int {
	shares := make([][]int, n)
	dealt := 0
	for _, wantBusy := range []bool{true, false} {
		class := slices.DeleteFunc(slices.Clone(tasks), func(task int) bool { return task < busy != wantBusy })
		if dealt += len(class); n > 0 {
			deal(shares, class, dealt, has)
		}
	}
	return shares
}

// deal adds tasks to the shares, which then have total between them.
func deal(shares [][]int, tasks []int, total int, has func(share, task int) int) {
	n := len(shares)
	level, at, held, order := map[int][]int{}, map[int]int{}, make([]int, n), make([]int, n)
	for s := range n {
		order[s] = s
		for _, task := range tasks {
			if level[task] = append(level[task], has(s, task)); level[task][s] == holding {
				at[task] = s
				held[s]++
			}
		}
	}
	// The shares that already have most get the places left over by the division.
	slices.SortStableFunc(order, func(a, b int) int {
		over := func(s int) bool { return len(shares[s]) > total/n }
		if over(a) != over(b) {
			return len(shares[b]) - len(shares[a])
		}
		return len(shares[b]) + held[b] - len(shares[a]) - held[a]
	})
	room := make([]int, n) // negative where a share has too many
	for i, s := range order {
		room[s] = (total+n-1-i)/n - len(shares[s]) - held[s]
	}
	for least, turn := warm, 0; least >= cold; least-- {
		for _, task := range tasks {
			from, placed := at[task]
			for i := 0; i < n && (!placed || room[from] < 0); i++ {
				if s := (turn + i) % n; room[s] > 0 && level[task][s] >= least {
					if at[task], room[s], turn = s, room[s]-1, s+1; placed {
						room[from]++
					}
					break
				}
			}
		}
	}
	for _, task := range tasks {
		shares[at[task]] = append(shares[at[task]], task)
	}
}
