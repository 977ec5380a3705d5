package multilang

import (
	"log/slog"
	"sync"
	"time"
)

// parking keeps the sessions of tasks that aborted, until the task starts again in this runner or AckTimeout has passed.
type parking struct {
	mu       sync.Mutex
	sessions map[string]parked
}

type parked struct {
	session *session
	expiry  *time.Timer
}

func (p *parking) put(place string, s *session, log *slog.Logger) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sessions == nil {
		p.sessions = map[string]parked{}
	}
	p.sessions[place] = parked{s, time.AfterFunc(s.spec.AckTimeout, func() {
		log.Warn("stopping a spout's child, whose task has not started again here")
		s.farewell()
	})}
}

func (p *parking) take(place string) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	found, ok := p.sessions[place]
	if delete(p.sessions, place); ok && found.expiry.Stop() {
		return found.session
	}
	return nil
}
