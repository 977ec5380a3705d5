package engine

import (
	"slices"

	"github.com/freshet-stream/freshet/framework/internal/frame"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// drift is how far ahead in event time a partition may always be, in milliseconds.
const drift = 60_000

// A peak is the highest event time seen. What the last tuple did to it can be undone.
type peak struct {
	at, before int64
	tuple      uint64 // the last that raised it
}

func (p *peak) see(at int64, tuple uint64) {
	if at > p.at {
		if p.tuple != tuple {
			p.before, p.tuple = p.at, tuple
		}
		p.at = at
	}
}

func (p *peak) undo(tuple uint64) {
	if p.tuple == tuple {
		p.at = p.before
	}
}

// A strand is the event time of one partition of a source, or of one task of a spout.
type strand struct {
	latest peak
	heard  int64 // when it last had data, by the clock
	idle   bool

	read    int64 // bytes
	samples []sample
}

type sample struct{ latest, read int64 }

func (s *strand) observe(t *Task, at int64) {
	t.observed = &s.latest
	s.latest.see(at, t.tuple)
}

func (s *strand) mark(rules TimeRules, now int64) frame.Mark {
	mark := startMark
	if s.latest.at > frame.MinTime+millis(rules.Disorder) {
		mark.Watermark = s.latest.at - millis(rules.Disorder)
	}
	if s.idle {
		if mark.State = frame.Idle; rules.FollowClock {
			mark.Watermark = max(mark.Watermark, (now-millis(rules.Disorder+rules.Idle))/silencePeriod*silencePeriod)
		}
	}
	return mark
}

// ahead reports whether the strand should wait for slower ones: it has read more than limit bytes since it passed their time.
// Counting bytes as well as time keeps a replay of sparse data from crawling.
func (s *strand) ahead(slowest, limit int64, rules TimeRules) bool {
	if n := len(s.samples); n == 0 || s.read-s.samples[n-1].read > limit/8 {
		s.samples = append(s.samples, sample{s.latest.at, s.read})
	}
	within := func(latest int64) bool {
		return slowest == frame.MaxTime || latest <= slowest+drift+millis(rules.Disorder)
	}
	if within(s.latest.at) {
		s.samples = s.samples[:0]
		return false
	}
	for len(s.samples) > 1 && within(s.samples[1].latest) {
		s.samples = slices.Delete(s.samples, 0, 1)
	}
	return s.read-s.samples[0].read > limit
}

// surroundings is what an executor works out once from the plan.
type surroundings struct {
	loop       map[string]bool
	downstream []*plan.Edge     // whose backlog holds this spout or source
	room       map[string]int64 // what each component's edges may hold beyond the limit on backlog
	upstream   map[string]bool  // whose progress reaches this bolt
	peers      []string         // spouts and sources whose event time meets this one's
	grace      int64            // how long idle senders get to wake, in milliseconds
}

func survey(env *Env, def *Component) surroundings {
	p := env.Plan
	s := surroundings{loop: p.Loop(def.Name), room: map[string]int64{}, upstream: map[string]bool{}}
	mine, myHearers := p.Downstream(def.Name, true), p.Hearers(def.Name)
	mine[def.Name], myHearers[def.Name] = true, true
	for _, e := range p.Edges {
		if mine[e.From] {
			s.downstream = append(s.downstream, e)
		}
	}
	for _, c := range env.Components {
		s.room[c.Name] = c.DelayLimit * int64(c.Tasks)
		theirs := p.Hearers(c.Name)
		if theirs[c.Name] = true; c != def && theirs[def.Name] {
			s.upstream[c.Name], s.grace = true, max(s.grace, millis(c.Time.Idle))
		}
		meets := func(user *plan.Component) bool { return user.UsesTime && myHearers[user.Name] && theirs[user.Name] }
		if c.Kind != plan.Bolt && slices.ContainsFunc(p.Components, meets) {
			s.peers = append(s.peers, c.Name)
		}
	}
	return s
}

// throttled reports whether the topology is paused, or an edge downstream has more unread than it should.
func (e *Executor) throttled() bool {
	return e.env.Board.Orders().Paused || slices.ContainsFunc(e.downstream, func(edge *plan.Edge) bool {
		return e.env.Board.Backlog(edge) > e.env.Limits.Backlog+e.room[edge.To]
	})
}

func (e *Executor) upstreamRunning() bool {
	return e.env.Board.every(func(c *plan.Component) bool { return e.upstream[c.Name] },
		func(s *Status) bool { return s.Phase == Running || s.checkpoint().Ended })
}
