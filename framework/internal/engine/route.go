package engine

import (
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/partition"
)

// A router chooses the partitions of one edge that a task's tuples go to.
type router[T any] struct {
	link  *link
	tasks int
	// A direct grouping has neither of these, and every other has one.
	pick   func(v *T) int
	custom func(v T, tasks int, dst []int) []int
}

func (r *router[T]) route(v *T, direct int, dst []int) []int {
	switch {
	case direct == NoTask && r.pick != nil:
		return append(dst, r.pick(v))
	case direct == NoTask && r.custom != nil:
		return r.custom(*v, r.tasks, dst)
	case direct != NoTask && r.link.edge.Grouping == plan.Direct:
		return append(dst, direct)
	}
	return dst
}

// localRefresh is how many tuples go by before local-or-shuffle looks again at which tasks are local.
const localRefresh = 256

func newRouter[T any](op *Op, route Route[T], l *link) router[T] {
	edge, self, board := route.Edge, op.Index(), op.Env().Board
	tasks := op.Env().Plan.Component(edge.To).Tasks
	r := router[T]{link: l, tasks: tasks}
	// Senders start at different tasks, so that a few tuples from each still spread.
	turn := self * tasks / op.Component().Tasks
	shuffle := func(*T) int {
		if turn++; turn > tasks {
			turn = 1
		}
		return turn - 1
	}
	var key []byte
	switch edge.Grouping {
	case plan.Shuffle, plan.None:
		r.pick = shuffle
	case plan.All, plan.Global:
		r.pick = func(*T) int { return 0 }
	case plan.Forward:
		r.pick = func(*T) int { return self }
	case plan.Custom:
		r.custom = route.Custom
	case plan.Fields:
		keyOf := route.Key()
		r.pick = func(v *T) int {
			key = keyOf(key[:0], v)
			return partition.Of(key, tasks)
		}
	case plan.PartialKey:
		keyOf, load := route.Key(), make([]int64, tasks)
		r.pick = func(v *T) int {
			key = keyOf(key[:0], v)
			hash := int(partition.Hash(key))
			first := hash % tasks
			if second := (first + 1 + hash/tasks%max(tasks-1, 1)) % tasks; load[second] < load[first] {
				first = second
			}
			load[first]++
			return first
		}
	case plan.LocalOrShuffle:
		var local []int
		sent, looked := 0, int64(0)
		r.pick = func(v *T) int {
			if seals := op.task.exec.seals.Load(); sent%localRefresh == 0 || seals != looked {
				local, looked = board.local(edge.To, local[:0]), seals
			}
			if sent++; len(local) == 0 {
				return shuffle(v)
			}
			return local[(self+sent)%len(local)]
		}
	case plan.Direct:
	}
	return r
}
