// Package spelling reads numbers, times and truth values as people write them, and refuses to guess.
package spelling

import (
	"fmt"
	"strings"
	"time"
)

// Choice is a file's answer to a question of spelling: its decimal mark, or its order of day and month.
type Choice byte

// The answers.
const (
	Unknown    Choice = 0
	Mixed      Choice = '?'
	Point      Choice = '.'
	Comma      Choice = ','
	DayFirst   Choice = 'd'
	MonthFirst Choice = 'm'
)

// With adds one value's evidence to c.
func (c Choice) With(vote Choice) Choice {
	switch {
	case vote == Unknown || vote == c:
		return c
	case c == Unknown:
		return vote
	}
	return Mixed
}

// Style is what is known of how a source spells its values.
type Style struct {
	Mark, Order Choice
	Layout      string
	Zone        *time.Location
	// AssumePoint reads 1.234 as a fraction where nothing speaks against it.
	AssumePoint bool
	// Survey, if set, looks ahead in the source to settle *choice, which is Mark or Order. If needed is false, the
	// value at hand can be read anyway, so it should not wait for input.
	Survey func(choice *Choice, needed bool)
}

func (st *Style) settle(choice *Choice, needed bool) Choice {
	if *choice == Unknown && st.Survey != nil {
		st.Survey(choice, needed)
	}
	return *choice
}

// AmbiguousError is a value with two readings. It names the setting that chooses one.
type AmbiguousError struct{ value, advice string }

func (e *AmbiguousError) Error() string { return Quote(e.value) + " is ambiguous: " + e.advice }

// Quote shows a value in a message, cut short if it is long.
func Quote(s string) string {
	if len(s) > 80 {
		return fmt.Sprintf("%q...", s[:80])
	}
	return fmt.Sprintf("%q", s)
}

// Missing reports whether s is a usual way to leave out a value that is not text.
func Missing(s string) bool {
	if len(s) > 4 {
		return false
	}
	switch strings.ToLower(s) {
	case "", "-", "na", "n/a", "#n/a", "nan", "null", "none", `\n`:
		return true
	}
	return false
}

// Bool reads a truth value.
func Bool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "t", "yes", "y", "1":
		return true, nil
	case "false", "f", "no", "n", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is not true or false", Quote(s))
}
