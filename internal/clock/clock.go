// Package clock is a runner's time of day.
package clock

import (
	"sync/atomic"
	"time"
)

var (
	start = time.Now()
	// In nanoseconds: the error that a test has given the machine's clock, and the most that Now less half the uptime has been.
	skew, floor atomic.Int64
)

// Skew makes the machine's clock seem wrong by d, for tests.
func Skew(d time.Duration) { skew.Store(int64(d)) }

// Wall is what the machine's clock says.
func Wall() time.Time { return time.Now().Add(time.Duration(skew.Load())) }

// Now is Wall, but never goes back. When the machine's clock is set back, Now runs at half speed until they meet,
// so that retries, commits and watermarks that are due in a moment do not wait for the whole step.
func Now() time.Time {
	now := time.Now()
	wall, half := now.UnixNano()+skew.Load(), int64(now.Sub(start)/2)
	for {
		least := floor.Load()
		if wall-half <= least {
			return time.Unix(0, least+half)
		}
		// Writing once a millisecond keeps cores from fighting over the word.
		if wall-half < least+int64(time.Millisecond) || floor.CompareAndSwap(least, wall-half) {
			return time.Unix(0, wall)
		}
	}
}
