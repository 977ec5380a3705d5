//go:build unix

package e2e

import (
	"syscall"
	"testing"
)

func TestCountsAreExactAfterARunnerSleepsPastItsSession(t *testing.T) {
	j := newLoadedTally(t)
	awake, sleeper := j.start(), j.start()
	j.awaitWorking(awake, sleeper)
	sleeper.signal(syscall.SIGSTOP)
	j.awaitWorking(awake)
	sleeper.signal(syscall.SIGCONT)
	j.awaitWorking(awake, sleeper)
	j.finish(awake, sleeper)
}
