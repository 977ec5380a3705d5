package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/secret"
)

// A Request is a topology to submit.
type Request struct {
	Topology string
	host.Submission
	// Plan, if the submitter could build it, is checked against what is stored.
	Plan          *plan.Plan
	Again, Paused bool
}

// maxSubmission leaves room in a Kafka record for base64.
const maxSubmission = 512 << 10

func (r *Request) check() error {
	errs, size := []error{plan.CheckName("topology", r.Topology)}, len(r.Document)
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		if size += len(r.Settings[name]); len(secret.InClear(name, r.Settings[name])) > 0 {
			errs = append(errs, refuse("setting %s seems to hold a secret, and submitted settings are stored in Kafka: write {secret:NAME} in its place, "+
				"and give the runners FRESHET_SECRET_NAME", name))
		}
	}
	if size > maxSubmission {
		errs = append(errs, refuse("the submission has %d bytes, and the limit is %d", size, maxSubmission))
	}
	if r.Workers < 0 {
		errs = append(errs, refuse("the number of workers must not be negative"))
	}
	return errors.Join(errs...)
}

// Submit stores a topology for serving runners to pick up, and returns the submission's id.
func (c *Client) Submit(ctx context.Context, r Request) (string, error) {
	if err := r.check(); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	names := plan.Names{Prefix: c.prefix, Topology: r.Topology}
	if err := host.OpenRoster(ctx, c.cluster, c.prefix); err != nil {
		return "", err
	}
	m, err := host.OpenMeta(ctx, c.cluster, names)
	if err != nil {
		return "", err
	}
	if err := cmp.Or(m.Admit(r.Again), plan.Refusal(r.Topology, m.Conflicts(ctx, c.cluster, names, r.Plan))); err != nil {
		return "", refuse("%w", err)
	}
	if err := c.rolledOut(ctx, r.Topology, m); err != nil {
		return "", err
	}
	if r.Plan != nil {
		r.Edition = r.Plan.Edition()
	}
	if r.ID, r.At = rand.Text(), time.Now().UTC(); m.Over() {
		r.Redo = m.Generation
	}
	order := host.Order{Submit: &r.Submission}
	if r.Paused {
		order.Pause = &r.Paused
	}
	if err := c.give(ctx, names, order); err != nil {
		return "", err
	}
	return r.ID, host.Ring(ctx, c.cluster, names)
}

// rolledOut refuses a submission in the middle of a rollout. The older binary could make a plan of it that has never run,
// and that would pass for the newest.
func (c *Client) rolledOut(ctx context.Context, topology string, m *host.Meta) error {
	if m.Plan == nil || m.Over() || m.Killed != nil {
		return nil
	}
	v, err := c.View(ctx, topology)
	if err != nil {
		return err
	}
	for _, r := range v.Runners {
		// One that has yet to take up the last submission stands by for a moment, whatever its binary.
		behind := m.Submission != nil && r.Submission != "" && r.Submission != m.Submission.ID && r.Error == ""
		if r.Live && r.Standby && !behind {
			return refuse("runner %s has an older version of topology %s and stands by, and a submission could make that the newest: "+
				"finish the rollout or stop that runner first", r.ID, topology)
		}
	}
	return nil
}
