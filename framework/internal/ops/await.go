package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
)

const pollPeriod = 200 * time.Millisecond

// Await calls done with fresh views of a topology until it returns true or an error. If ctx ends first, the error has
// the last view's findings.
func (c *Client) Await(ctx context.Context, topology string, done func(*View) (bool, error)) (last *View, err error) {
	for {
		v, err := c.View(ctx, topology)
		if err == nil {
			last = v
			if over, err := done(v); over || err != nil {
				return v, err
			}
		} else if errors.Is(err, ErrNotFound) || kafka.Forbidden(err) {
			return last, err
		}
		select {
		case <-time.After(pollPeriod):
		case <-ctx.Done():
			if last == nil {
				return nil, cmp.Or(err, context.Cause(ctx))
			}
			return last, fmt.Errorf("%w, and %w", context.Cause(ctx), last.Trouble())
		}
	}
}

// Trouble returns a topology's state and findings as an error.
func (s *Summary) Trouble() error {
	lines := []string{fmt.Sprintf("topology %s is %s", s.Name, s.State)}
	for _, f := range s.Findings {
		if f.Severity != Info || len(lines) == 1 {
			lines = append(lines, strings.TrimSpace(f.What+"\n  "+f.Advice))
		}
	}
	return errors.New(strings.Join(lines, "\n  "))
}

// failingFor is the attempts after which a task is taken not to start.
const failingFor = 4

// Started waits until every task runs under a submission. If all the runners that have the topology refuse the submission,
// it is withdrawn, and the one before it stays in force.
func (c *Client) Started(ctx context.Context, topology, id string, progress func(*View)) (*View, error) {
	start := time.Now()
	return c.Await(ctx, topology, func(v *View) (bool, error) {
		if progress(v); v.Submission == nil || v.Submission.ID != id {
			return false, fmt.Errorf("topology %s was killed or submitted again meanwhile", topology)
		}
		servers, err := c.servers(ctx)
		if v.State == Finished || v.RunningUnder(id) == v.Tasks && v.Tasks > 0 && v.FinishedAt.IsZero() {
			return true, nil
		}
		var refusal string
		able, deployed := 0, false
		for _, p := range servers {
			job := p.Jobs[topology]
			if job.Submission != id || job.Error == "" {
				able++
			} else if !job.Lacks {
				refusal = fmt.Sprintf("runner %s cannot run it: %s", p.Runner, job.Error)
			}
			deployed = deployed || job.Submission == id && job.Deployed
		}
		switch {
		case err != nil:
		case able == 0 && refusal != "" && !deployed:
			return false, errors.Join(refuse("%s\nThe submission is withdrawn", refusal), c.order(ctx, topology, host.Order{Withdraw: id}))
		case able == 0 && refusal != "", v.blocked(id):
			return false, fmt.Errorf("%w\nIt stays submitted", v.Trouble())
		case able == 0 && time.Since(start) > host.Silence:
			return false, fmt.Errorf("%w\nIt stays submitted, for runners that start later", v.Trouble())
		}
		return false, nil
	})
}

// RunningUnder counts the tasks that run, or have ended, under a submission.
func (v *View) RunningUnder(id string) int {
	return len(v.under(id, func(t Task) bool { return t.Phase == TaskRunning || t.Phase == TaskEnded }))
}

func (v *View) blocked(id string) bool {
	return len(v.under(id, func(t Task) bool { return t.Phase == TaskFailed && t.Failure.Attempts >= failingFor })) > 0
}

func (v *View) under(id string, test func(Task) bool) (tasks []Task) {
	for _, c := range v.Components {
		tasks = append(tasks, c.where(func(t Task) bool {
			return test(t) && slices.ContainsFunc(v.Runners, func(r Runner) bool { return r.ID == t.Runner && r.Live && r.Submission == id })
		})...)
	}
	return tasks
}

// Ended waits until a topology has finished. It is an error if it fails or is killed first.
func (c *Client) Ended(ctx context.Context, topology string, progress func(*View)) (*View, error) {
	return c.Await(ctx, topology, func(v *View) (bool, error) {
		if progress(v); v.State == Failed || v.State == Killed || v.State == Stopped {
			return false, v.Trouble()
		}
		return v.State == Finished, nil
	})
}

// Halted waits until no runner runs a topology that was killed.
func (c *Client) Halted(ctx context.Context, topology string, progress func(*View)) (*View, error) {
	return c.Await(ctx, topology, func(v *View) (bool, error) {
		if progress(v); v.LiveRunners > 0 && v.State != Draining {
			return false, fmt.Errorf("topology %s was started again meanwhile", topology)
		}
		return v.LiveRunners == 0, nil
	})
}
