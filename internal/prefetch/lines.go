//go:build amd64 || arm64

package prefetch

import "unsafe"

//go:noescape
func lines(pointers unsafe.Pointer, n int)
