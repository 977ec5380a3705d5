package host

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Silence is how long a runner can go unheard before it counts as gone.
const Silence = 10 * time.Second

// A notice is one record of the runners topic: a serving runner's heartbeat, or word that a topology's orders have changed.
type notice struct {
	Presence *Presence `json:"presence,omitempty"`
	Changed  string    `json:"changed,omitempty"`
}

// A Presence is what a serving runner says of itself.
type Presence struct {
	Runner string         `json:"runner"`
	Has    []string       `json:"has"`
	Jobs   map[string]Job `json:"jobs,omitempty"` // by topology
	Left   bool           `json:"left,omitempty"`
	Heard  time.Time      `json:"-"`
}

// A Job is a serving runner's answer to a submission.
type Job struct {
	Submission string `json:"submission"`
	// Since is when it began to run the topology, under this submission or an earlier one. It is zero if it does not.
	Since time.Time `json:"since,omitzero"`
	// Lacks is set if it has no code for the topology, and Deployed once it has run the submission.
	Lacks    bool   `json:"lacks,omitempty"`
	Deployed bool   `json:"deployed,omitempty"`
	Error    string `json:"error,omitempty"`
}

// A Roster knows the serving runners.
type Roster struct {
	mu      sync.Mutex
	runners map[string]Presence
}

// Follow keeps the roster up to date until ctx ends or there is an error. Once it is, news gets the name of each
// topology whose orders change, and nothing for any other notice.
func (r *Roster) Follow(ctx context.Context, cluster *kafka.Cluster, prefix string, news func(changed string)) error {
	live := false
	return cluster.Follow(ctx, plan.Names{Prefix: prefix}.Runners(), 4*keptReports, func(record *log.Record, current bool) {
		var n notice
		if record != nil && json.Unmarshal(record.Value, &n) == nil && n.Presence != nil {
			n.Presence.Heard = HeardAt(record, live)
			r.put(*n.Presence)
		}
		if live = current; live {
			news(n.Changed)
		}
	})
}

// HeardAt is when a runner was alive to write a record. Our own clock is the better judge of one that has just come.
func HeardAt(r *log.Record, justCome bool) time.Time {
	if justCome {
		return time.Now()
	}
	return r.Timestamp
}

func (r *Roster) put(p Presence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runners == nil {
		r.runners = map[string]Presence{}
	}
	r.runners[p.Runner] = p
}

// Live returns the runners that have lately been heard, in the order of their ids.
func (r *Roster) Live() []Presence {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.runners, func(_ string, p Presence) bool { return p.Left || time.Since(p.Heard) > Silence })
	return slices.SortedFunc(maps.Values(r.runners), func(a, b Presence) int { return strings.Compare(a.Runner, b.Runner) })
}

func announce(ctx context.Context, cluster *kafka.Cluster, prefix string, n notice) error {
	value, _ := json.Marshal(n) // it cannot fail
	return cluster.Append(ctx, &log.Record{Topic: plan.Names{Prefix: prefix}.Runners(), Value: value})
}

// OpenRoster makes the runners topic if there is none.
func OpenRoster(ctx context.Context, cluster *kafka.Cluster, prefix string) error {
	_, err := ensure(ctx, cluster, kafka.Hourly, plan.Topic{Name: plan.Names{Prefix: prefix}.Runners(), Partitions: 1})
	return err
}

// Ring tells the serving runners to read a topology's orders now. They would within a minute anyway.
func Ring(ctx context.Context, cluster *kafka.Cluster, names plan.Names) error {
	return announce(ctx, cluster, names.Prefix, notice{Changed: names.Topology})
}

// Topologies names those that have a meta topic under a prefix.
func Topologies(ctx context.Context, cluster *kafka.Cluster, prefix string) (names []string, err error) {
	topics, err := cluster.Topics(ctx)
	for topic := range topics {
		name, _, _ := strings.Cut(strings.TrimPrefix(topic, prefix+"."), ".")
		if (plan.Names{Prefix: prefix, Topology: name}).Meta() == topic {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}
