package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/log"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

const (
	// stuckAfter is how long a task can have input and commit nothing before that is worth saying.
	stuckAfter = 45 * time.Second
	// A component is the bottleneck with so many bytes, or records of a user's topic, waiting for it.
	heavyBacklog, heavyLag = 32 << 20, 1_000_000
	// A task that takes this many times its share is skewed, once there are enough tuples to tell.
	heavySkew, skewSample = 2, 10_000
	// timeGap is how far one input's event time can trail before it is worth saying.
	timeGap = 5 * time.Minute
)

type diagnosis struct {
	*facts
	*View
}

func (d diagnosis) add(severity Severity, component, advice, format string, args ...any) {
	d.Findings = append(d.Findings, Finding{severity, component, fmt.Sprintf(format, args...), advice})
}

func (f *facts) diagnose(v *View) {
	d := diagnosis{f, v}
	v.Findings = []Finding{}
	if v.State != Finished && v.State != Killed {
		for _, c := range v.Components {
			d.failures(c)
		}
		if !f.meta.At(host.Halted) {
			d.absences()
		}
	}
	if v.State == Rescaling {
		d.add(Warning, "", "If its command has died, run that again, or undo it: resume "+v.Name, "A rescale or a restore is under way, so it takes no input.")
	} else if f.meta.At(host.Draining) {
		d.add(Info, "", "It goes on by itself.", "A savepoint holds its spouts and sources until it has drained.")
	}
	if v.LiveRunners > 0 {
		for _, c := range v.Components {
			d.delays(c)
		}
		d.bottleneck()
		d.time()
	}
	if parts := f.meta.Lineage.GivenUp; len(parts) > 0 && !f.meta.Over() {
		d.add(Info, "", "To take that back: give-up "+v.Name+" --undo", "The next upgrade may lose %s.", strings.Join(parts, ", "))
	}
	if f.meta.Paused && v.State != Finished {
		d.add(Info, "", "To go on: resume "+v.Name, "It is paused, so its spouts and sources take no input.")
	}
	for _, c := range v.Components {
		if c.Dead > 0 {
			d.add(Info, c.Name, "To see why: dlq list "+v.Name, "%s has set aside %s.", c.Name, count(c.Dead, "input"))
		}
	}
	order := []Severity{Error, Warning, Info}
	slices.SortStableFunc(v.Findings, func(a, b Finding) int { return slices.Index(order, a.Severity) - slices.Index(order, b.Severity) })
}

func count[N int | int64](n N, noun string) string { return english.Plural(int(n), noun, "") }

func (d diagnosis) since(t time.Time) time.Duration { return max(d.now.Sub(t), 0).Round(time.Second) }

func (c Component) where(test func(Task) bool) []Task {
	return slices.DeleteFunc(slices.Clone(c.Tasks), func(t Task) bool { return !test(t) })
}

func (c Component) in(phase Phase) []Task {
	return c.where(func(t Task) bool { return t.Phase == phase })
}

func (d diagnosis) failures(c Component) {
	failed := c.where(func(t Task) bool { return t.Failure != nil && (t.Phase == TaskFailed || d.State == Failed) })
	if len(failed) == 0 {
		return
	}
	t, advice, others := failed[0], "Mend the cause. The task is tried again from its last commit, and nothing is lost.", ""
	if t.Failure.At != nil {
		advice = fmt.Sprintf("Mend the code or what it calls, and the task goes on. If the tuple is at fault, set it aside: skip %s %s %d", d.Name, c.Name, t.Index)
	}
	if len(failed) > 1 {
		others = fmt.Sprintf(" (%d of its %d tasks fail)", len(failed), len(c.Tasks))
	}
	d.add(Error, c.Name, advice, "%s is blocked%s, after %s in %s: %s", c.Name, others, count(t.Failure.Attempts, "attempt"), d.since(t.Failure.Since), t.Failure.Error)
}

// absences explains runners that are not there, or cannot run the topology.
func (d diagnosis) absences() {
	said := map[string]bool{}
	for _, r := range d.Runners {
		switch {
		case r.Stale && r.Tasks > 0:
			d.add(Error, "", "See whether its process is alive and can reach Kafka. Any other runners take its tasks within seconds of its session's end.",
				"Runner %s has not reported for %s, and had %s.", r.ID, d.since(r.Heard), count(r.Tasks, "task"))
		case r.Live && r.Blocked != "":
			d.add(Error, "", "Start a runner of the newer version, or give up what stands in the way.", "Runner %s has an older version, and cannot take over: %s", r.ID, r.Blocked)
		case r.Live && r.Standby:
			d.add(Info, "", "Restart it with the newer version.", "Runner %s has an older version, and stands by.", r.ID)
		case r.Error != "" && !said[r.Error]:
			said[r.Error] = true
			severity, advice := Warning, "Mend the cause, and start the runner again."
			if d.LiveRunners == 0 {
				severity = Error
			}
			if d.Submission != nil {
				advice = "Mend the cause. The runner tries again by itself, and at once if you submit again."
			}
			d.add(severity, "", advice, "Runner %s cannot run it: %s", r.ID, r.Error)
		}
	}
	lacking := !slices.ContainsFunc(d.servers, func(p host.Presence) bool { return !p.Jobs[d.Name].Lacks })
	switch {
	case d.State == Stopped:
		d.add(Warning, "", "To start it: run "+d.Name+", or submit "+d.Name, "No runner runs it.")
	case d.State == Waiting && len(d.servers) == 0:
		d.add(Error, "", "Start one with the serve command, with the same brokers and prefix.", "It is submitted, and no runner is serving.")
	case d.State == Waiting && lacking:
		d.add(Error, "", "Start a runner whose binary has it, with the serve command.", "It is submitted, and no serving runner has its code (of %d).", len(d.servers))
	}
}

func (d diagnosis) delays(c Component) {
	if restoring := c.in(TaskRestoring); len(restoring) > 0 {
		least := slices.MinFunc(restoring, func(a, b Task) int { return cmp.Compare(a.Restored, b.Restored) })
		d.add(Info, c.Name, "", "%s is restoring the state of %s; the slowest is at %.0f%%.", c.Name, count(len(restoring), "task"), 100*least.Restored)
	}
	if waiting := c.in(TaskUnassigned); len(waiting) > 0 && d.State != Draining {
		d.add(Warning, c.Name, "This passes within seconds of a runner joining or leaving. If it lasts, read the runners' logs.",
			"%s has %s with no runner.", c.Name, count(len(waiting), "task"))
	}
	// A spout or source is held on purpose by a pause, a full edge, or a slower partition.
	if c.Kind != string(plan.Bolt) && (d.meta.Paused || d.meta.Killed != nil || d.HoldsTime != nil && d.HoldsTime.Component != c.Name || d.full()) {
		return
	}
	stuck := c.where(func(t Task) bool {
		return t.Phase == TaskRunning && d.since(t.Changed) > stuckAfter && slices.ContainsFunc(t.Inputs, d.overdue)
	})
	if len(stuck) > 0 {
		t := stuck[0]
		d.add(Warning, c.Name, "Its code may be waiting on something outside. A goroutine dump of that runner shows where.",
			"%s task %d, on runner %s, has unread input and has committed nothing for %s.", c.Name, t.Index, t.Runner, d.since(t.Changed))
	}
}

// overdue reports whether some of an input has been waiting for a while, and has not only just come after a silence.
func (d diagnosis) overdue(in Input) bool {
	return in.Offset < d.earlier[log.Partition{Topic: in.Topic, Index: in.Partition}]
}

func (d diagnosis) full() bool {
	return slices.ContainsFunc(d.Edges, func(e Edge) bool { return e.Full })
}

// bottleneck blames the component with the most waiting for it. Only spouts are ever held back, so that one is the slow one.
func (d diagnosis) bottleneck() {
	var what string
	waiting := map[string]int64{}
	for _, e := range d.Edges {
		waiting[e.To] += e.Backlog
	}
	c := slices.MaxFunc(d.Components, func(a, b Component) int { return cmp.Compare(waiting[a.Name], waiting[b.Name]) })
	if waiting[c.Name] >= heavyBacklog {
		if what = humanize.IBytes(uint64(waiting[c.Name])) + " of tuples wait for it"; d.full() {
			what += ", which holds the input back"
		}
	} else if c = slices.MaxFunc(d.Components, func(a, b Component) int { return cmp.Compare(a.Lag, b.Lag) }); c.Lag >= heavyLag && !d.meta.Paused {
		what = "it has " + count(c.Lag, "record") + " yet to read"
	} else {
		return
	}
	if d.Bottleneck = c.Name; len(c.in(TaskFailed)) > 0 {
		return
	}
	advice := fmt.Sprintf("Add runners or cores (its %s can use one core each), or make its code cheaper.", count(len(c.Tasks), "task"))
	if c.Skew >= heavySkew && c.In >= skewSample {
		hot := slices.MaxFunc(c.Tasks, func(a, b Task) int { return cmp.Compare(a.In, b.In) })
		advice = fmt.Sprintf("Task %d takes %.1f times its share, so more runners will not help: spread the keys, or combine before the edge.", hot.Index, c.Skew)
	}
	d.add(Warning, c.Name, advice, "%s is the bottleneck: %s.", c.Name, what)
}

func (d diagnosis) time() {
	l := d.HoldsTime
	if l == nil || l.Ahead.IsZero() || l.Ahead.Sub(l.Watermark) < timeGap {
		return
	}
	who, gap := fmt.Sprintf("%s task %d", l.Component, l.Task), "it has had no tuple yet"
	if l.Topic != "" {
		who = fmt.Sprintf("Partition %d of %s", l.Partition, l.Topic)
	}
	if !l.Watermark.IsZero() {
		gap = fmt.Sprintf("it is %s behind the furthest input", l.Ahead.Sub(l.Watermark).Round(time.Second))
	}
	d.add(Warning, l.Component, "Windows close when it catches up or goes idle. Look at its lag, and at its producer's clock.", "%s holds event time back: %s.", who, gap)
}
