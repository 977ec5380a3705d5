package topotest

import "github.com/freshet-stream/freshet/framework/internal/plan"

// Rescale does what the rescale command does: it gives that many tasks to the named components, or else to all that have
// the default count. Input that has not been read stays unread. It returns the error with which the command would refuse.
func (s *Sim) Rescale(tasks int, components ...string) error {
	s.t.Helper()
	counts := plan.Counts{Of: map[string]int{}}
	for _, name := range components {
		counts.Of[name] = tasks
	}
	if len(components) == 0 {
		counts.Default = tasks
	}
	from, err := s.cluster.Halt()
	if s.check(); err == nil {
		err = s.cluster.Move(from, s.cluster.Plan(), counts)
	}
	if err == nil && counts.Default != 0 {
		s.options.Tasks = tasks
	}
	s.cluster.Start(1)
	return err
}
