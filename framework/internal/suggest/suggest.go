// Package suggest finds the name that someone probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the end of a sentence about an unknown name: the known one that is close to it, or else all of them.
func Nearest(name string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	distance := func(to string) int { return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(to)) }
	best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) <= max(2, len(name)/3) {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return "; there are: " + strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", ")
}
