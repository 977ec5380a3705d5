//go:build unix && !linux

package multilang

import "syscall"

// dieWithParent leaves the job to the guard, since the kernel offers nothing for it.
func dieWithParent(*syscall.SysProcAttr) {}
