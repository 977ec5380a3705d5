//go:build unix

package multilang

import (
	"os"
	"syscall"
)

// outputPipe is os.Pipe outside Go's poller, which each of the child's small writes would otherwise have to wake.
func outputPipe() (r, w *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "|0"), os.NewFile(uintptr(ends[1]), "|1"), nil
}

// tryWrite writes as much as a pipe from os.Pipe takes without waiting. An error shows again when the rest is written.
func tryWrite(pipe *os.File, data []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) bool {
			n, _ = syscall.Write(int(fd), data)
			return true
		})
	}
	return max(n, 0)
}
