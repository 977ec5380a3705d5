package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// deploy agrees the plan with what is stored, and makes the topics that were never made.
func (h *Host) deploy(ctx context.Context) error {
	p := h.topology.Plan
	if err := h.checkUsersTopics(ctx); err != nil {
		return err
	}
	stored, err := h.readOrders(ctx)
	if err != nil {
		return err
	}
	generation := stored.Generation
	if stored.Over() || generation == 0 {
		generation = stored.Next()
	}
	if err := stored.Admit(h.options.Again || h.options.Submission.redoes(stored)); err != nil {
		return err
	}
	if h.meta, h.names.Generation = stored, stored.Generation; generation == stored.Generation {
		if err := h.agree(ctx); err != nil || h.standby {
			return err
		}
	}
	proposals, err := newSchemas(p, h.meta)
	if err != nil {
		return err
	}
	if generation != stored.Generation {
		proposals = append(proposals, entry{Generation: generation, Plan: p})
	}
	if stored.Killed != nil && h.options.Submission == nil && !h.options.Moved {
		proposals = append(proposals, entry{Order: &Order{Start: true}})
	}
	if len(proposals) > 0 {
		if err := writeMeta(ctx, h.cluster, h.names, proposals...); err != nil {
			return err
		}
		// Another runner's proposal may have come first.
		if h.meta, err = ReadMeta(ctx, h.cluster, h.names); err != nil {
			return err
		}
		if err := h.agree(ctx); err != nil || h.standby {
			return err
		}
	}
	if h.names.Generation = stored.Generation; h.meta.Generation > stored.Generation && len(stored.Topics) > 0 && stored.Over() && stored.Reset == nil {
		if err := h.cluster.Delete(ctx, slices.Collect(maps.Keys(stored.Topics))...); err != nil {
			h.log.Warn("the topics of the finished run could not be deleted", "error", err)
		}
	}
	h.names.Generation = h.meta.Generation
	return h.makeTopics(ctx)
}

// readOrders reads the meta topic. A runner may hold a submission long after its job has finished elsewhere and been deleted.
func (h *Host) readOrders(ctx context.Context) (*Meta, error) {
	if h.options.Submission == nil {
		return OpenMeta(ctx, h.cluster, h.names)
	}
	m, err := ReadMeta(ctx, h.cluster, h.names)
	if errors.Is(err, log.ErrGone) || err == nil && (m.Submission == nil || m.Submission.ID != h.options.Submission.ID) {
		return nil, ErrRedeploy
	}
	return m, err
}

// OpenMeta reads a topology's meta topic, which it makes if there is none.
func OpenMeta(ctx context.Context, cluster *kafka.Cluster, names plan.Names) (*Meta, error) {
	if _, err := ensure(ctx, cluster, kafka.Compacted, plan.Topic{Name: names.Meta(), Partitions: 1}); err != nil {
		return nil, err
	}
	return ReadMeta(ctx, cluster, names)
}

// ensure makes the topics that are missing. Others may be an administrator's, so all have their settings checked.
func ensure(ctx context.Context, cluster *kafka.Cluster, retention kafka.Retention, topics ...plan.Topic) (map[string]kafka.TopicInfo, error) {
	found, err := cluster.Ensure(ctx, retention, topics...)
	if err == nil {
		err = cluster.CheckRetention(ctx, retention, slices.Sorted(maps.Keys(found))...)
	}
	if kafka.Forbidden(err) {
		err = fmt.Errorf("%w\nThe plan command lists the topics to create beforehand, and the ACLs that a runner needs", err)
	}
	return found, err
}

// Admit says why the topology may not run, whatever its plan.
func (m *Meta) Admit(again bool) error {
	if m.At(Halted) && m.move.Counts != nil {
		return fmt.Errorf("topology %s is being restored from a savepoint: let that finish, run it again if it has died, or undo it with resume", m.move.Plan.Name)
	}
	if m.Reset == nil && !m.Finished.IsZero() && !again {
		return fmt.Errorf("topology %s ran to its end at %s: pass --again to run it from the beginning, and write its output again",
			m.Plan.Name, m.Finished.Format(time.RFC3339))
	}
	return nil
}

func newSchemas(p *plan.Plan, stored *Meta) (entries []entry, err error) {
	seen := map[string]bool{}
	for _, e := range p.Edges {
		fingerprint, err := engine.Fingerprint(e)
		if err != nil {
			return nil, err
		}
		schema := Schema{fmt.Sprintf("%016x", fingerprint), frame.Schema(e.Schema), e.Schema}
		if _, ok := stored.Schemas[schema.Fingerprint]; !ok && !seen[schema.Fingerprint] {
			entries, seen[schema.Fingerprint] = append(entries, entry{Schema: &schema}), true
		}
	}
	return entries, nil
}

// checkUsersTopics refuses to start without the topics that the user reads and writes, whose sizes and retention are not ours to choose.
func (h *Host) checkUsersTopics(ctx context.Context) error {
	for _, c := range h.topology.Plan.Components {
		names := slices.Clone(c.Writes)
		if c.Reads != nil {
			names = append(names, c.Reads.Names...)
		}
		for _, name := range names {
			if h.options.Embedded {
				if _, err := h.cluster.Ensure(ctx, kafka.Trimmed, plan.Topic{Name: name, Partitions: 1}); err != nil {
					return err
				}
			} else if missing, err := h.missing(ctx, map[string]string{name: ""}); err != nil {
				return err
			} else if missing != "" {
				return fmt.Errorf("%s: topic %s does not exist: create it first", c.Name, name)
			}
		}
	}
	return nil
}

// missing returns one of the topics that is not there with the given id, if any. It asks for a while, since a broker can be behind.
func (h *Host) missing(ctx context.Context, ids map[string]string) (string, error) {
	names := slices.Sorted(maps.Keys(ids))
	for tries := 0; len(names) > 0; tries++ {
		found, err := h.cluster.Topics(ctx, names...)
		if err != nil {
			return "", err
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			info, ok := found[name]
			return ok && (ids[name] == "" || ids[name] == info.ID)
		})
		if len(names) > 0 && tries == 10 {
			return names[0], nil
		} else if len(names) > 0 {
			time.Sleep(200 * time.Millisecond)
		}
	}
	return "", nil
}

func lostTopic(name string) error {
	return fmt.Errorf("internal topic %s was deleted, and with it state or unread tuples: the topology cannot go on from where it was", name)
}

// ensureGeneration makes a generation's topics, of which the first is for status.
func ensureGeneration(ctx context.Context, cluster *kafka.Cluster, topics []plan.Topic) (map[string]kafka.TopicInfo, error) {
	status, err := ensure(ctx, cluster, kafka.Hourly, topics[0])
	if err != nil {
		return nil, err
	}
	found, err := ensure(ctx, cluster, kafka.Trimmed, topics[1:]...)
	maps.Copy(status, found)
	return status, err
}

func (h *Host) makeTopics(ctx context.Context) error {
	if name, err := h.missing(ctx, h.meta.Topics); err != nil {
		return err
	} else if name != "" {
		return lostTopic(name)
	}
	topics := h.topology.Plan.Topics(h.names)
	found, err := ensureGeneration(ctx, h.cluster, topics)
	if err != nil {
		return err
	}
	// An administrator may give dead letters a time limit.
	if _, err := h.cluster.Ensure(ctx, kafka.Trimmed, plan.Topic{Name: h.names.Dead(), Partitions: 1}); err != nil {
		return err
	}
	if err := h.cluster.CheckRetention(ctx, kafka.Hourly, h.names.Dead()); err != nil {
		return err
	}
	made := map[string]string{}
	for _, t := range topics {
		if _, ok := h.meta.Topics[t.Name]; !ok {
			made[t.Name] = found[t.Name].ID
		}
	}
	if maps.Copy(h.meta.Topics, made); len(made) == 0 {
		return nil
	}
	return writeMeta(ctx, h.cluster, h.names, entry{Generation: h.names.Generation, Topics: made})
}
