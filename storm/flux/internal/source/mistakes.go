package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-stream/freshet/framework/runner"
)

const maxMistakes = 100

type mistake struct {
	Place
	text string
}

// Mistakes collects all that is wrong with a topology.
type Mistakes struct {
	found []mistake
	count int
}

// Addf records a mistake.
func (m *Mistakes) Addf(at Place, format string, args ...any) {
	if m.count++; len(m.found) < maxMistakes {
		if next := (mistake{at, fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))}); !slices.Contains(m.found, next) {
			m.found = append(m.found, next)
		}
	}
}

// Nearest is runner.Nearest, unless its cost would be wasted.
func (m *Mistakes) Nearest(name string, known []string) string {
	const longest, most = 100, 2000
	if len(m.found) == maxMistakes || len(name) > longest || len(known) > most {
		return ""
	}
	return runner.Nearest(name, slices.DeleteFunc(slices.Clone(known), func(k string) bool { return len(k) > longest }))
}

// Count is how many have been recorded.
func (m *Mistakes) Count() int { return m.count }

// Has reports whether one is recorded at a place.
func (m *Mistakes) Has(at Place) bool {
	return slices.ContainsFunc(m.found, func(other mistake) bool { return other.Place == at })
}

// Err lists the mistakes in the order of their places, one a line. It is nil if there are none.
func (m *Mistakes) Err() error {
	if m.count == 0 {
		return nil
	}
	slices.SortStableFunc(m.found, func(a, b mistake) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	var lines []string
	for _, f := range m.found {
		if f.Line == 0 {
			lines = append(lines, f.File+": "+f.text)
		} else {
			lines = append(lines, fmt.Sprintf("%s:%d:%d: %s", f.File, f.Line, f.Column, f.text))
		}
	}
	if len(m.found) == maxMistakes {
		lines = append(lines, fmt.Sprintf("no more than %d mistakes are listed", maxMistakes))
	}
	return errors.New(strings.Join(lines, "\n"))
}
