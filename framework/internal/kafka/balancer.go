package kafka

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// balancer carries plan.Assign over Kafka's consumer protocol. Task i is partition i of the empty tasks topic. An
// assignment also lists each task's input partitions, for lag tools, and the client is told only of the tasks.
type balancer struct{ *conn }

// claim is what a member says when it joins.
type claim struct {
	plan.Member
	Generation int32 `json:"generation"`
	Started    int64 `json:"started"` // its process, in nanoseconds since 1970
}

// verdict goes with each assignment.
type verdict struct {
	Incomplete bool  `json:"incomplete"` // some task waits for its owner to let go
	Follow     []int `json:"follow,omitempty"`
}

func (balancer) ProtocolName() string { return "freshet" }

func (balancer) IsCooperative() bool { return true }

func (b balancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	<-b.ready
	// A lost connection's client still sends this, and its claim would bear the generation that it has only just heard of.
	if b.sawGeneration(generation); b.ctx.Err() != nil {
		owned = nil
	}
	meta := kmsg.NewConsumerMemberMetadata()
	// A group keeps its offsets only for the topics that it subscribes to.
	for _, p := range b.Inputs(0) {
		topics = append(topics, p.Topic)
	}
	slices.Sort(topics)
	meta.Topics = slices.Compact(topics)
	me := plan.Member{Instance: b.Instance, Owns: tasksOf(owned[b.Names.Tasks()]), Follows: b.follows, Standbys: b.Standbys}
	if warm := b.warm.Load(); warm != nil {
		me.Warm = slices.DeleteFunc(slices.Clone(*warm), func(task int) bool { return !slices.Contains(b.follows, task) })
	}
	for task := range b.Component.Tasks {
		spilled, stored := b.Stored(task)
		if stored {
			me.Stored = append(me.Stored, task)
		}
		if spilled {
			me.Spilled = append(me.Spilled, task)
		}
	}
	meta.UserData, _ = json.Marshal(claim{me, generation, b.cluster.started}) // it cannot fail
	return meta.AppendTo(nil)
}

func (b balancer) ParseSyncAssignment(data []byte) (map[string][]int32, error) {
	var assignment kmsg.ConsumerMemberAssignment
	var v verdict
	if len(data) > 0 {
		if err := assignment.ReadFrom(data); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(assignment.UserData, &v); err != nil {
			return nil, err
		}
	}
	b.synced(v.Incomplete || len(data) == 0)
	tasks := map[string][]int32{}
	for _, topic := range assignment.Topics {
		if topic.Topic == b.Names.Tasks() {
			tasks[topic.Topic] = topic.Partitions
		}
	}
	if len(v.Follow)+len(b.follows) > 0 {
		b.follows = v.Follow
		b.post(log.Event{Kind: log.Follow, Tasks: append(tasksOf(tasks[b.Names.Tasks()]), v.Follow...)})
	}
	return tasks, nil
}

// Warm asks for a rebalance when a copy has caught up, since the group hears from its members only then.
func (k *conn) Warm(tasks []int) {
	if before := k.warm.Swap(&tasks); slices.ContainsFunc(tasks, func(task int) bool { return before == nil || !slices.Contains(*before, task) }) {
		k.member.ForceRebalance()
	}
}

// A round is one rebalance, as the leader sees it.
type round struct {
	*conn
	ids     []string
	members []plan.Member
}

func (b balancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	r := &round{conn: b.conn}
	for _, m := range members {
		var meta kmsg.ConsumerMemberMetadata
		var c claim
		if err := meta.ReadFrom(m.ProtocolMetadata); err != nil {
			return nil, nil, err
		}
		if err := json.Unmarshal(meta.UserData, &c); err != nil {
			return nil, nil, err
		}
		// A member that has missed a generation drops its tasks as soon as it hears so.
		if _, generation := b.member.GroupMetadata(); c.Generation < generation-1 {
			c.Owns = nil
		}
		r.ids, r.members = append(r.ids, m.MemberID), append(r.members, c.Member)
	}
	return r, map[string]struct{}{b.Names.Tasks(): {}}, nil
}

func (r *round) Balance(map[string]int32) kgo.IntoSyncAssignment { return r }

func (r *round) IntoSyncAssignment() (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	busy := 0
	for busy < r.Component.Tasks && len(r.Inputs(busy)) > 0 {
		busy++
	}
	shares := plan.Assign(r.Component.Name, r.Component.Tasks, busy, r.members)
	given := 0
	for _, share := range shares {
		given += len(share.Tasks)
	}
	for i, share := range shares {
		userData, _ := json.Marshal(verdict{given < r.Component.Tasks, share.Follow}) // it cannot fail
		partitions := map[string][]int32{}
		for _, task := range share.Tasks {
			partitions[r.Names.Tasks()] = append(partitions[r.Names.Tasks()], int32(task))
			for _, p := range r.Inputs(task) {
				partitions[p.Topic] = append(partitions[p.Topic], p.Index)
			}
		}
		assignment := kmsg.ConsumerMemberAssignment{UserData: userData}
		for _, topic := range slices.Sorted(maps.Keys(partitions)) {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions[topic]})
		}
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: r.ids[i], MemberAssignment: assignment.AppendTo(nil)})
	}
	return assignments
}
