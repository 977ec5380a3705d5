// Package prefetch asks the processor to bring memory into its cache, without waiting for it. A plain load would do the
// first, but the processor cannot run far past one. Go's own prefetch is private to its runtime.
package prefetch

import "unsafe"

// All starts fetching the cache line at each pointer. A nil pointer does no harm.
func All[T any](pointers []*T) {
	if len(pointers) > 0 {
		lines(unsafe.Pointer(&pointers[0]), len(pointers))
	}
}
