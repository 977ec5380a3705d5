// Package fuzztest has what the fuzz tests share.
package fuzztest

import (
	"runtime"
	"testing"
)

// Frugal fails the test if parse allocates more than an input of that size can justify, as it would by believing a length in it.
func Frugal(t *testing.T, size int, parse func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	parse()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > uint64(16<<20+size<<10) {
		t.Errorf("%d bytes were allocated for an input of %d", used, size)
	}
}
