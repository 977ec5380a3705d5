package host

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// A supervisor keeps one topology on one serving runner in line with its submission. A submission that cannot be built
// or deployed leaves the one before it running.
type supervisor struct {
	*Server
	names plan.Names

	want  *Submission
	built *engine.Topology
	job   Job
	skips int
	// A failure is tried again at retryAt, and the runners that can run a submission get until chooseAt to say so.
	failures          int
	retryAt, chooseAt time.Time

	host *Host
	stop context.CancelFunc
	done chan error
}

const (
	firstRetry, longestRetry = 10 * time.Second, 5 * time.Minute
	choosePeriod             = time.Second
)

func newSupervisor(s *Server, topology string) *supervisor {
	return &supervisor{Server: s, names: plan.Names{Prefix: s.options.Prefix, Topology: topology}}
}

func (s *supervisor) run(ctx context.Context, bell <-chan struct{}) {
	defer s.halt()
	for stale := false; ; {
		var tick <-chan time.Time
		if stale || s.want != nil && (s.host == nil || s.want.Workers > 0 || s.job.Error != "") {
			tick = time.After(choosePeriod)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-bell:
			stale = true
		case err := <-s.done:
			s.stop()
			if errors.Is(err, ErrMoved) && s.want != nil && s.want.ID == s.host.options.Submission.ID {
				s.built = s.host.topology // its spouts may hold input that they cannot get again
			} else {
				s.job.Since = time.Time{}
			}
			s.host, s.done, stale = nil, nil, true
			if failed(err) {
				s.fail(err)
			}
		}
		if stale {
			if stale = !s.read(ctx); stale {
				continue
			}
		}
		if s.want != nil && ctx.Err() == nil {
			s.reconcile(ctx)
		}
		s.note(s.names.Topology, s.job, s.host)
	}
}

// read takes in the topology's orders, and reports whether it could.
func (s *supervisor) read(ctx context.Context) bool {
	attempt, cancel := context.WithTimeout(ctx, chorePatience)
	defer cancel()
	meta, err := ReadMeta(attempt, s.cluster, s.names)
	if errors.Is(err, log.ErrGone) {
		meta, err = new(Meta), nil
	}
	if err != nil {
		if ctx.Err() == nil {
			s.options.Log.Warn("cannot read a topology's orders", "topology", s.names.Topology, "error", err)
		}
		return s.want == nil && s.host == nil // the next search asks again
	}
	switch want := meta.Wanted(); {
	case want == nil:
		// A topology that is killed or has finished stops by itself.
		if meta.Submission == nil && meta.Killed == nil {
			s.halt()
		}
		s.want, s.built, s.job = nil, nil, Job{Since: s.job.Since}
	case s.want == nil || want.ID != s.want.ID:
		s.want, s.built, s.job = want, nil, Job{Submission: want.ID, Since: s.job.Since}
		s.failures, s.retryAt, s.chooseAt = 0, time.Time{}, time.Now().Add(choosePeriod)
	case s.host == nil && len(meta.Skips) != s.skips:
		s.retryAt = time.Time{}
	}
	s.skips = len(meta.Skips)
	return true
}

func (s *supervisor) reconcile(ctx context.Context) {
	if s.host != nil && s.host.options.Submission.ID == s.want.ID {
		if s.job.Deployed = true; !s.chosen() {
			s.halt()
		}
		return
	}
	if time.Now().Before(s.retryAt) {
		return
	}
	if s.built == nil {
		var err error
		if s.built, err = s.library.Build(s.names.Topology, s.want); err != nil {
			s.fail(err)
			return
		}
	}
	if s.job.Error, s.job.Lacks = "", false; s.want.Workers > 0 && time.Now().Before(s.chooseAt) {
		return
	}
	if !s.chosen() {
		s.halt()
		return
	}
	options := s.options
	options.Submission = s.want
	h, err := Deploy(ctx, s.cluster, s.built, options)
	if s.built = nil; err != nil { // a topology's code may keep things from one run
		if errors.Is(err, ErrRedeploy) {
			s.read(ctx) // if that fails, the next attempt comes here again
		} else if ctx.Err() == nil {
			s.fail(err)
		}
		return
	}
	since := cmp.Or(s.job.Since, time.Now())
	s.halt()
	running, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	s.host, s.stop, s.done, s.job.Since, s.job.Deployed = h, stop, done, since, true
	go func() {
		finished, err := h.Run(running)
		if finished {
			h.log.Info("finished")
		}
		done <- err
	}()
}

func failed(err error) bool {
	return err != nil && !errors.Is(err, ErrRedeploy) && !errors.Is(err, ErrMoved)
}

func (s *supervisor) fail(err error) {
	wait := min(firstRetry<<min(s.failures, 10), longestRetry)
	s.job.Error, s.job.Lacks = clip(s.options.Secrets.Redact(err.Error())), errors.Is(err, ErrLacking)
	if s.failures, s.retryAt = s.failures+1, time.Now().Add(wait); !s.job.Lacks {
		s.options.Log.Error("a topology cannot run here, and will be tried again", "topology", s.names.Topology, "in", wait, "error", err)
	}
}

func (s *supervisor) halt() {
	if s.host == nil {
		return
	}
	s.stop()
	if err := <-s.done; failed(err) {
		s.options.Log.Error("a topology failed as it stopped", "topology", s.names.Topology, "error", err)
	}
	s.host, s.done, s.job.Since = nil, nil, time.Time{}
}

// chosen reports whether this runner is among the submission's workers. Runners need not agree at each moment,
// since the consumer groups share the tasks between however many join.
func (s *supervisor) chosen() bool {
	if s.want.Workers == 0 {
		return true
	}
	rivals := map[string]Job{}
	for _, p := range s.roster.Live() {
		if job := p.Jobs[s.names.Topology]; job.Submission == s.want.ID && job.Error == "" {
			rivals[p.Runner] = job
		}
	}
	rivals[s.options.Runner] = s.job
	return slices.Index(rank(s.names.Topology, rivals), s.options.Runner) < s.want.Workers
}

// rank puts the runners that have run a topology longest first, and the rest in an order that differs between topologies.
func rank(topology string, jobs map[string]Job) (runners []string) {
	for runner := range jobs {
		runners = append(runners, runner)
	}
	since := func(runner string) int64 {
		if jobs[runner].Since.IsZero() {
			return 1<<63 - 1
		}
		return jobs[runner].Since.UnixMilli()
	}
	lot := func(runner string) uint32 { return crc32.ChecksumIEEE([]byte(runner + "/" + topology)) }
	slices.SortFunc(runners, func(a, b string) int {
		return cmp.Or(cmp.Compare(since(a), since(b)), cmp.Compare(lot(a), lot(b)), cmp.Compare(a, b))
	})
	return runners
}
